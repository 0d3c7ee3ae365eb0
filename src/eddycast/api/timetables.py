"""Give an emulator the season and the forcings of the times that it is to run through."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from eddycast.api.launches import Launch
from eddycast.data.clock import shown, year_of
from eddycast.data.drivers import SEASON, drivers_of
from eddycast.data.labels import Labelled, label
from eddycast.data.netcdf import Source
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.stepping import Batch
from eddycast.emulators.drivers import MOST_DRIVEN_STEPS
from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError

_SAME_TIME = 0.05


class CountedEnsemble(Ensemble):
    """Its dynamics see only the count of steps, which single precision holds and a date not."""

    def batch(self, *arguments: np.ndarray | None, **named: np.ndarray | None) -> Batch:  # type: ignore[override]
        batch = super().batch(*arguments, **named)  # type: ignore[arg-type]
        return batch._replace(epochs=0 * batch.epochs)


class Driving(NamedTuple):
    rows: Float[np.ndarray, "time column"]
    warnings: list[str]


def driving_for(
    model: Emulator, launch: Launch, forcings: Source | None, horizon: int | None
) -> Driving:
    """The timetable of a run of `horizon` steps. With no `forcings`, the start holds them."""
    drivers, layout = model.drivers, launch.layout
    if drivers.forcings and horizon is None:
        raise EddycastError("a model with forcings cannot run here; use forecast or events")
    if (horizon or 0) > MOST_DRIVEN_STEPS:
        raise EddycastError(
            f"a model with a season or forcings runs at most {MOST_DRIVEN_STEPS:,} steps at a "
            "time; go on from the end of a shorter forecast"
        )
    length = 1 + (horizon or 0) * bool(drivers.forcings)
    times = launch.time + layout.interval * np.arange(length)
    series = {name: np.full(length, np.nan) for name in drivers.names}
    if forcings is not None:
        file = label(forcings, drivers.names, interval=layout.interval)
        same_members = launch.start is not None and file.members == launch.start.file.members > 1
        _take(file, launch.members if same_members else range(file.members), launch, times, series)
    if launch.start is not None:
        # With another file for the future, the start gives only the present.
        present = {
            name: values[: 1 if forcings is not None else None] for name, values in series.items()
        }
        _take(launch.start.file, launch.members, launch, times, present)
    for name, values in series.items():
        if np.isnan(values).any():
            first = shown(times[np.isnan(values).argmax()], layout.time_attributes)
            raise EddycastError(
                f"the model needs the forcing {name} up to the last step, and has none for "
                f"{first}; give a file that holds it with --forcings, or take fewer steps"
            )
    warnings = drivers.extrapolations(series)
    if year := year_of(layout.time_attributes):
        series[SEASON] = year.phase(times[:1])
    return Driving(drivers.rows(series, launch.time, layout.interval, length), warnings)


def _take(
    file: Labelled, members: range, launch: Launch, times: np.ndarray, series: dict[str, np.ndarray]
) -> None:
    """Fill in what the series lack and the file has."""
    names = [name for name in series if name in file.dataset.variables]
    found, own = drivers_of(file, names), file.times_on(launch.layout)
    reach = _SAME_TIME * launch.layout.interval
    rows = np.minimum(own.searchsorted(times - reach), len(own) - 1)
    there = np.abs(own[rows] - times) <= reach
    for name in names:
        wanted = np.flatnonzero(there[: len(series[name])] & np.isnan(series[name]))
        values = found[name][members.start : members.stop, rows[wanted]]
        if (np.ptp(values, axis=0) > 0).any():
            raise EddycastError(
                f"the forcing {name} differs between the members of {file.name}; "
                "forecast one at a time, with --member"
            )
        series[name][wanted] = np.where(np.isfinite(values[0]), values[0], np.nan)
