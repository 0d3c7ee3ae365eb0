"""Files that were written in formats 1 and 2 must give what they gave. Never remake them."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import eddycast

STORED = Path(__file__).with_name("stored")
EXPECTED = xr.merge(xr.load_dataset(STORED / name) for name in ("expected.nc", "map-expected.nc"))


def assert_as_stored(name, result):
    expected = EXPECTED[name].to_numpy()
    tolerance = 2e-3 * np.nanstd(expected)
    np.testing.assert_allclose(result.to_numpy().ravel(), expected, atol=tolerance)


def test_a_run_goes_on():
    later = eddycast.simulate("beta-plane", start=STORED / "run.nc", steps=1, seed=1)
    assert_as_stored("run", later["u"])


@pytest.mark.parametrize("name", ["local", "transformer", "linear"])
def test_an_emulator_forecasts(name):
    model = STORED / f"{name}.safetensors"
    assert_as_stored(name, eddycast.forecast(model, STORED / "run.nc", steps=2, seed=1)["u"])


@pytest.mark.parametrize("name", ["map-local", "map-linear"])
def test_an_emulator_of_a_masked_seasonal_and_forced_map_forecasts(name):
    model = STORED / f"{name}.safetensors"
    assert_as_stored(
        name, eddycast.forecast(model, STORED / "map.nc", at=4, steps=2, seed=1)["sst"]
    )


@pytest.mark.parametrize(("name", "method"), [("filter", "extended-filter"), ("dmm", "network")])
def test_a_learned_model_assimilates(name, method):
    model = STORED / f"{name}.safetensors"
    result = eddycast.assimilate(STORED / "seen.nc", model, method=method, seed=1)
    assert_as_stored(name, result["state_mean"])
