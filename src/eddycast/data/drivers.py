"""What drives a state from outside: the time of year, and series that are known beforehand."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from eddycast.data.clock import year_of
from eddycast.data.labels import Labelled
from eddycast.data.layout import Layout
from eddycast.data.names import find
from eddycast.errors import EddycastError

SEASON = "phase of the year"
ELAPSED = "intervals since the epoch"


def year_length(file: Labelled) -> float | None:
    """In intervals, if the times are dates."""
    year = year_of(file.layout.time_attributes)
    return year and year.length / file.layout.interval


def drivers_of(
    file: Labelled, forcings: Sequence[str]
) -> dict[str, Float[np.ndarray, "member time"]]:
    """Each forcing, and the calendar's drivers if the times are dates."""
    drivers = {name: _series(file, forcing_name(file, name)) for name in forcings}
    drivers |= calendar_drivers(file.times, file.layout)
    shape = file.members, len(file.times)
    return {name: np.broadcast_to(series, shape) for name, series in drivers.items()}


def calendar_drivers(times: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
    """They depend on the dates alone, and not on the date from which the clock counts."""
    if not (year := year_of(layout.time_attributes)):
        return {}
    return {SEASON: year.phase(times), ELAPSED: (times - year.start) / layout.interval}


def units_of(file: Labelled, forcings: Sequence[str]) -> dict[str, str]:
    """Of those that state them."""
    stated = {name: file.dataset[forcing_name(file, name)].attrs.get("units") for name in forcings}
    return {name: str(units) for name, units in stated.items() if units}


def require_units(ours: Mapping[str, str], theirs: Mapping[str, str], this: str, that: str) -> None:
    for name, units in ours.items():
        if theirs.get(name, units) != units:
            raise EddycastError(
                f"the forcing {name} is in {theirs[name]} in {that} but in {units} in {this}; "
                "convert one of them"
            )


def forcing_name(file: Labelled, name: str) -> str:
    """The series that a user means by `name`."""
    known = [
        key
        for key, each in file.dataset.variables.items()
        if key != "time" and "time" in each.dims and each.dtype.kind in "fiub"
    ]
    return str(find(name, known, f"forcing of {file.name}"))


def _series(file: Labelled, name: str) -> np.ndarray:
    series = file.dataset.variables[name]
    series = series.squeeze([d for d, n in series.sizes.items() if n == 1 and d != "time"])
    if others := [str(each) for each in series.dims if each not in ("member", "time")]:
        raise EddycastError(
            f"the forcing {name} of {file.name} varies along {others[0]}; give one number for "
            "each time, such as its mean or its leading principal components"
        )
    return file.with_gaps(name, series.transpose(..., "time").to_numpy().astype(float))
