"""Noisy, thinned observations of a run, for twin experiments."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from eddycast.data.atomic import PathLike
from eddycast.data.labels import label
from eddycast.data.limits import require_room
from eddycast.data.netcdf import Source, provenance, require_apart, write_dataset
from eddycast.data.presentation import (
    arranged,
    dimensions_of,
    real_times,
    restyled,
    time_attributes,
)
from eddycast.data.workspace import claimed_if_named
from eddycast.dynamics.keys import Purpose, resolve_seed
from eddycast.systems.interface import Setting
from eddycast.systems.settings import Given, read_requests

_OUTLIER_SIZES = (10, 100)  # in standard deviations of the noise
_SETTINGS = {
    "noise_variance": Setting(1.0, "of each observation's error", 0.0, shared=True),
    "every": Setting(1, "observe every Kth snapshot", 1, whole=True, shared=True),
    "every_site": Setting(1, "observe every Kth point of each axis", 1, whole=True, shared=True),
    "gaps": Setting(0.0, "share of values lost at random", 0.0, 1.0, shared=True),
    "outliers": Setting(0.0, "share of values with a gross error", 0.0, 1.0, shared=True),
}


def observe(
    run: Source,
    *,
    settings: Mapping[str, Given] | None = None,
    variables: Sequence[str] = (),
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Observe `run` on its own grid, with NaN where nothing is seen, and without its parameters.

    Args:
        settings: `noise_variance` (1); `every` and `every_site` (1), to thin times and sites; and
            `gaps` and `outliers` (0), the shares of values lost or off by 10 to 100 deviations.
    """
    require_apart(out, run)
    with claimed_if_named(out, overwrite) as path:
        chosen, seed, file = observing_plan(settings), resolve_seed(seed), label(run, variables)
        layout, times = file.layout, slice(None, None, int(chosen["every"]))
        require_room(
            file.name, (file.members, len(file.times[times]), *layout.shape), "thin it more"
        )
        truth = file.values(times=times)
        values = np.full_like(truth, np.nan)
        sites: tuple = (..., *[slice(None, None, int(chosen["every_site"]))] * len(layout.grid))
        for member, signal in enumerate(truth[sites]):
            random = np.random.default_rng([seed, Purpose.OBSERVATION, member])
            noise, (lost, gross) = (
                random.normal(size=signal.shape),
                random.random((2, *signal.shape)),
            )
            far = np.sign(noise) * random.uniform(*_OUTLIER_SIZES, signal.shape)
            errors = chosen["noise_variance"] ** 0.5 * np.where(
                gross < chosen["outliers"], far, noise
            )
            values[member][sites] = np.where(lost < chosen["gaps"], np.nan, signal + errors)

        frame = xr.Dataset(
            coords={
                "time": ("time", real_times(file.times[times], layout), time_attributes(layout))
            }
            | {axis.name: (axis.name, list(axis.values), axis.attributes) for axis in layout.grid},
            attrs=provenance(
                "observations", chosen | {"run": file.name, "variables": layout.names}, seed
            ),
        )
        result = restyled(frame, layout)
        for position, each in enumerate(layout.variables):
            seen = arranged(values[:, :, position], layout, layout.grid)
            result[each.name] = dimensions_of(layout, layout.grid), seen, each.attributes
        if path is not None:
            write_dataset(result, path)
    return result


def observing_plan(settings: Mapping[str, Given] | None) -> dict[str, float]:
    """Every setting of `observe`, checked."""
    given = {name: each.values[0] for name, each in read_requests(settings, _SETTINGS).items()}
    return {name: each.default for name, each in _SETTINGS.items()} | given
