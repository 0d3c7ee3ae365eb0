"""What drives a state from outside: the time of year, and series that are known beforehand."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from eddycast.data.clock import year_of
from eddycast.data.labels import Labelled
from eddycast.errors import EddycastError, unknown_name

SEASON = "phase of the year"


def year_length(file: Labelled) -> float | None:
    """In intervals, if the times are dates."""
    year = year_of(file.layout.time_attributes)
    return year and year.length / file.layout.interval


def drivers_of(
    file: Labelled, forcings: Sequence[str]
) -> dict[str, Float[np.ndarray, "member time"]]:
    """Each forcing, and the phase of the year if the times are dates."""
    drivers = {name: _series(file, name) for name in forcings}
    if year := year_of(file.layout.time_attributes):
        drivers[SEASON] = year.phase(file.times)
    shape = file.members, len(file.times)
    return {name: np.broadcast_to(series, shape) for name, series in drivers.items()}


def _series(file: Labelled, name: str) -> np.ndarray:
    known = {
        str(key): each
        for key, each in file.dataset.variables.items()
        if key != "time" and "time" in each.dims and each.dtype.kind in "fiub"
    }
    if name not in known:
        raise unknown_name(f"forcing of {file.name}", name, known)
    series = known[name]
    series = series.squeeze([d for d, n in series.sizes.items() if n == 1 and d != "time"])
    if others := [str(each) for each in series.dims if each not in ("member", "time")]:
        raise EddycastError(
            f"the forcing {name} of {file.name} varies along {others[0]}; give one number for "
            "each time, such as its mean or its leading principal components"
        )
    return series.transpose(..., "time").to_numpy().astype(float)
