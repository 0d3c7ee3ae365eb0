import numpy as np
import pytest
import xarray as xr

from eddycast.data.netcdf import provenance


@pytest.fixture
def run():
    """A small simulation, as eddycast writes one."""
    random, y = np.random.default_rng(0), ("y", np.arange(8.0), {"modulo": 8.0})
    return xr.Dataset(
        {
            "u": (("member", "time", "y"), random.normal(size=(6, 30, 8)), {"units": "m/s"}),
            "energy": (("member", "time"), random.random((6, 30))),
            "vorticity": (("member", "time", "y", "x"), random.normal(size=(6, 30, 8, 5))),
            "start_member": ("member", [0, 0, 0, 1, 1, 1]),
        },
        {"time": 10 + 2.0 * np.arange(30), "y": y, "beta": ("member", [0.5] * 3 + [1.5] * 3)},
        provenance("simulation", {"variables": ["u"], "n": 8}, 7),
    )
