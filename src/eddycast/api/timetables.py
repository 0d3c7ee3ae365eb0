"""Give an emulator the season and the forcings of the times that it is to run through."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from eddycast.api.launches import Launch
from eddycast.assimilation.model import Transition
from eddycast.assimilation.observations import Observations
from eddycast.data.clock import is_dated, shown
from eddycast.data.drivers import calendar_drivers, drivers_of, units_of
from eddycast.data.labels import Labelled, label
from eddycast.data.months import of_same_months, on_calendar
from eddycast.data.netcdf import Source
from eddycast.data.observations import Record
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
    last_forcings: dict[str, float]


class Driven(NamedTuple):
    transition: Transition
    rows: Observations
    """Timed by the transition's timetable."""
    warnings: list[str]
    last_forcings: dict[str, float]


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
    for name, value in launch.forcings.items():
        series[name][0] = value
    if forcings is not None:
        file = label(forcings, drivers.names, interval=layout.interval)
        _require_aligned(file, launch)
        drivers.require_units(units_of(file, drivers.names), file.name)
        same_members = launch.start is not None and file.members == launch.start.file.members > 1
        _take(file, launch.members if same_members else range(file.members), launch, times, series)
    if launch.start is not None:
        start = launch.start.file
        held = [name for name in series if name in start.dataset.variables]
        drivers.require_units(units_of(start, held), start.name)
        # With another file for the future, the start gives only the present.
        present = {
            name: values[: 1 if forcings is not None else None] for name, values in series.items()
        }
        _take(start, launch.members, launch, times, present)
    for name, values in series.items():
        if np.isnan(values).any():
            dates = on_calendar(times, layout.time_attributes, layout.interval)
            first = shown(dates[np.isnan(values).argmax()], layout.time_attributes)
            raise EddycastError(
                f"the model needs the forcing {name} up to the last step, and has none for "
                f"{first}; give a file that holds it with --forcings, or take fewer steps"
            )
    warnings = drivers.extrapolations(series)
    last = {name: float(values[-1]) for name, values in series.items()}
    series |= calendar_drivers(times[:1], layout)
    return Driving(drivers.rows(series, launch.time, layout.interval, length), warnings, last)


def driven_through(
    transition: Transition,
    rows: Observations,
    record: Record,
    observations: Source,
    forcings: Source | None,
    first_forcings: Mapping[str, float],
) -> Driven:
    """For a filter: the transition with its timetable."""
    model, layout = transition.dynamics, transition.layout
    if forcings is not None and not (isinstance(model, Emulator) and model.drivers.forcings):
        raise EddycastError("the model has no forcings; drop --forcings")
    if not (isinstance(model, Emulator) and model.drivers.count):
        return Driven(transition, rows, [], {})
    if not (is_dated(layout.time_attributes) and is_dated(record.time_attributes)):
        layout = replace(layout, time_attributes=record.time_attributes)
    if forcings is None and model.drivers.forcings:
        forcings = observations
        try:
            label(forcings, model.drivers.names, interval=layout.interval)
        except EddycastError as error:
            raise EddycastError(
                f"the model needs {', '.join(model.drivers.names)} at every step, which "
                f"{record.name} does not give ({str(error).partition(';')[0]}); add --forcings"
            ) from error
    first = of_same_months(np.asarray(rows.times[0, :1]), layout.time_attributes).item()
    steps = rows.stride * np.arange(rows.times.shape[1])
    launch = Launch(
        layout, first, range(1), 1, {}, lambda *_: np.empty(0), {}, None, first_forcings
    )
    table, notes, last = driving_for(model, launch, forcings, int(steps[-1]))
    counted = replace(rows, times=np.broadcast_to(steps * layout.interval, rows.times.shape))
    return Driven(replace(transition, dynamics=model.driven_by(table)), counted, notes, last)


def _require_aligned(file: Labelled, launch: Launch) -> None:
    """Refuse forcings whose rows are not known to be the steps of the run."""
    own, layout = file.layout, launch.layout
    if "counted" in file.dataset.encoding:
        if not _repeats_the_start(file, launch):
            raise EddycastError(
                f"{file.name} has no times, so its rows cannot be matched with the steps; give it "
                "a time column, on which the first step is "
                f"{shown(launch.time + layout.interval, layout.time_attributes)}"
            )
    elif len(file.times) > 1 and not np.isclose(
        own.interval, layout.interval_on(own.time_attributes), rtol=1e-3, atol=0
    ):
        raise EddycastError(
            f"the interval of {file.name} is {own.interval_text} but that of the model is "
            f"{layout.interval_text}; resample the forcings as those in training were"
        )


def _repeats_the_start(file: Labelled, launch: Launch) -> bool:
    """Whether it begins with the start's own forcings, which shows that they count alike."""
    start, names = launch.start, file.layout.names
    if start is None or not {*names} <= {*start.file.dataset.variables}:
        return False
    if start.file.times[0] != 0 or len(file.times) <= start.index:
        return False
    ours, theirs = drivers_of(start.file, names), drivers_of(file, names)
    past = 0, slice(start.index + 1)
    return all(np.allclose(ours[n][past], theirs[n][past], equal_nan=True) for n in names)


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
                "give one at a time, as --member does in a forecast"
            )
        series[name][wanted] = np.where(np.isfinite(values[0]), values[0], np.nan)
