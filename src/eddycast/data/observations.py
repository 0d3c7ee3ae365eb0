"""Observations from arrays and tables, before any model gives them a clock or a grid."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Shaped

from eddycast.data.cells import Table
from eddycast.data.clock import converted, is_dated
from eddycast.data.formats import format_of, matches
from eddycast.data.frames import by_number, require_readable, table_of
from eddycast.data.hints import Hints, unwrapped
from eddycast.data.layout import Attributes
from eddycast.data.limits import require_room
from eddycast.data.names import describes_others
from eddycast.data.netcdf import Source, name_of, open_dataset, settings_of
from eddycast.data.observations_table import LABELS, as_numbers, in_days, known_name
from eddycast.data.tables import read_table
from eddycast.data.times import rows_within
from eddycast.errors import EddycastError, unknown_name

ObservationSource: TypeAlias = Source


@dataclass(frozen=True)
class Record:
    """Values in slots, at ascending times. The other arrays broadcast against `values`."""

    name: str
    values: Float[np.ndarray, "sequence time slot"]
    """NaN where there is none."""
    times: Float[np.ndarray, " time"]
    variables: Shaped[np.ndarray, "#sequence #time #slot"]
    """The name of what each value measures."""
    positions: dict[str, Float[np.ndarray, "#sequence #time slot"]]
    errors: Float[np.ndarray, "#sequence #time #slot"] | None = None
    """Standard deviations."""
    ordered: bool = True
    """Whether a slot means the same at every time, as in an array and unlike in a long table."""
    members: Shaped[np.ndarray, " sequence"] | None = None
    time_attributes: Attributes = field(default_factory=dict)
    dimensions: dict[str, str] = field(default_factory=dict)
    """The user's names for time and member, where they differ."""

    def without(self, names: Sequence[str]) -> "Record":
        """Less the values of these variables."""
        if not (gone := np.isin(self.variables, names)).any():
            return self
        if not self.ordered:
            values, variables = (
                np.where(gone, np.nan, self.values),
                np.where(gone, "", self.variables),
            )
            return replace(self, values=values, variables=variables)
        return self._taken(2, ~gone[0, 0])

    def _taken(self, axis: int, index: np.ndarray | slice) -> "Record":
        def cut(array: np.ndarray) -> np.ndarray:
            whole = array.shape[axis] == self.values.shape[axis]
            return array[(*[slice(None)] * axis, index)] if whole else array

        return replace(
            self,
            values=cut(self.values),
            variables=cut(self.variables),
            positions={key: cut(each) for key, each in self.positions.items()},
            errors=None if self.errors is None else cut(self.errors),
        )

    def on_clock(self, clock: Attributes) -> "Record":
        """With its times in other units or from another date, if both clocks have dates."""
        if not all(" since " in str(each.get("units")) for each in (clock, self.time_attributes)):
            return self
        try:
            times = converted(self.times, self.time_attributes, clock)
        except (OverflowError, ValueError) as error:
            raise EddycastError(
                f"the times of {self.name}, in {self.time_attributes['units']}, cannot be put in "
                f"{clock['units']} ({error}); convert them"
            ) from error
        return replace(self, times=times, time_attributes=_calendar(clock))

    def within(self, period: str) -> "Record":
        time = xr.DataArray(self.times, dims="time", attrs=self.time_attributes)
        rows = rows_within(time, period, np.diff(self.times).min() if len(time) > 1 else 1.0)
        if not len(self.times[rows]):
            raise EddycastError(f"{self.name} has nothing in the period {period}; choose another")
        return replace(self._taken(1, rows), times=self.times[rows])


def read_record(
    source: ObservationSource, variables: Sequence[str] = (), period: str | None = None
) -> Record:
    """From NetCDF, CSV, xarray or pandas: an array, a column per channel, or a row per value."""
    record = _read(source, [variables] if isinstance(variables, str) else variables)
    return record if period is None else record.within(period)


def _read(source: ObservationSource, variables: Sequence[str]) -> Record:
    data, hints = unwrapped(source)
    if isinstance(data, pd.DataFrame | pd.Series):
        return _from_table(table_of(data, hints), variables)
    if isinstance(data, str | os.PathLike) and len(files := matches(os.fspath(data))) == 1:
        path = Path(files[0]).expanduser()
        if format_of(path) == "table" and not (hints.interval or hints.dimensions):
            return _from_table(read_table(path, hints), variables)
    name, dataset = name_of(source), open_dataset(source)
    if "time" not in dataset.dims:
        raise EddycastError(f"{name} has no 'time' dimension; name it with --time")
    if "time" not in dataset.coords and dataset.encoding.get("unnamed"):
        raise EddycastError(f"{name} has no times; give the time between its rows with --interval")
    if dataset.encoding.get("any_unit") and is_dated(clock := dataset["time"].attrs):
        days = converted(dataset["time"].to_numpy().astype(float), clock, in_days(clock))
        dataset = dataset.assign_coords(time=("time", days, in_days(clock)))
    listed = len(dataset.dims) == 1 and "value" in dataset
    repeats = dataset["time"].to_index().has_duplicates
    if not (repeats or (listed and dataset.encoding.get("listed"))):
        return _from_array(dataset, name, variables)
    if not listed:
        raise EddycastError(f"{name} has a time twice; give each time once")
    rows = dataset.drop_vars(dataset.encoding.get("listed", ()), errors="ignore")
    table = Table(name, rows.to_dataframe().reset_index(), Hints(time="time"))
    return _from_table(table, variables, _calendar(dataset["time"].attrs))


def _from_array(dataset: xr.Dataset, name: str, asked: Sequence[str]) -> Record:
    if dataset["time"].dtype.kind not in "fiu" or not np.isfinite(dataset["time"]).all():
        raise EddycastError(f"time of {name} is not all numbers; give it numeric values")
    series = {
        str(key): each
        for key, each in dataset.data_vars.items()
        if "time" in each.dims and each.dtype.kind in "fiu" and str(key).split("_")[-1] != "error"
    }
    others = describes_others(dataset)
    others = others if series.keys() - others else ()
    most = max((each.ndim for key, each in series.items() if key not in others), default=0)
    declared = [key for key in settings_of(dataset).get("variables", ()) if key in series]
    largest = [key for key, each in series.items() if each.ndim == most and key not in others]
    names = list(asked) or declared or largest
    for key in names or ["any"]:
        if key not in series:
            raise unknown_name(f"variable of {name}", key, series)
        if set(series[key].dims) != set(series[names[0]].dims):
            raise EddycastError(f"{key} and {names[0]} of {name} differ; pick with --variable")
    require_readable(dataset, names)
    first = series[names[0]]
    require_room(name, (len(names), *first.shape), "split it, and go on with --start")
    if not first.size:
        raise EddycastError(f"{name} is empty; give some observations")
    grid = {d: first.sizes[d] for d in first.dims if d not in ("member", "time")}
    order = np.argsort(dataset["time"].to_numpy())

    def slots(*fields: xr.Variable) -> np.ndarray:
        """Side by side, as (member, time, slot), with length 1 where none of them varies."""
        rows = {d: max(each.sizes.get(d, 1) for each in fields) for d in ("member", "time")}
        try:
            parts = [each.set_dims(rows | grid).to_numpy() for each in fields]
        except (OSError, RuntimeError) as error:
            raise EddycastError(f"{name} is damaged ({error}); give a whole copy") from error
        joined = np.concatenate([part.reshape(*rows.values(), -1) for part in parts], axis=2)
        return joined.astype(float)[:, order if rows["time"] > 1 else slice(None)]

    errors = [
        dataset.variables.get(f"{key}_error", dataset.variables.get("error")) for key in names
    ]
    stated = [xr.Variable((), np.nan) if each is None else each for each in errors]
    if any(not set(each.dims) <= set(first.dims) for each in stated):
        raise EddycastError(f"the errors in {name} have other dimensions than the values; mend it")
    values = slots(*(series[key].variable for key in names))
    values[values == netCDF4.default_fillvals["f8"]] = np.nan  # never written
    return Record(
        name,
        values,
        times=dataset["time"].to_numpy().astype(float)[order],
        variables=np.repeat(names, values.shape[2] // len(names))[None, None],
        positions={
            str(key): slots(*[each.variable] * len(names))
            for key, each in first.coords.items()
            if each.dtype.kind in "fiu" and key not in ("member", "time")
        },
        errors=slots(*stated) if any(each is not None for each in errors) else None,
        members=dataset["member"].to_numpy() if "member" in first.indexes else None,
        time_attributes=_calendar(dataset["time"].attrs),
        dimensions={
            d: own for d in ("time", "member") if (own := dataset.encoding.get(f"{d}_name"))
        },
    )


def _from_table(table: Table, asked: Sequence[str], calendar: Attributes | None = None) -> Record:
    name, long = table.name, "value" in map(known_name, table.frame.columns)
    frame, clock = as_numbers(table, keep=() if long else asked)
    times, row = np.unique(frame["time"], return_inverse=True)
    labels = frame.get("member", pd.Series(0, frame.index))
    if labels.astype(str).str.fullmatch(r"\d{1,9}").all():
        labels = labels.astype(int)
    sequence, members = pd.factorize(labels, sort=labels.dtype.kind == "i", use_na_sentinel=False)
    if (pd.Series(row).groupby(sequence).min() > 0).any():
        raise EddycastError(
            f"the members of {name} begin at different times, and the prior is of the first; "
            f"count each one's time from its start, or give each an empty row at {times[0]:g}"
        )
    others = [key for key in frame.columns if key not in ("time", "value", "error", *LABELS)]
    if not long:
        others = [key for key in others if key not in {f"{each}_error" for each in others}]
    if not (long or others):
        raise EddycastError(f"{name} has no column of values; add one")
    slot = frame.groupby([sequence, row]).cumcount().to_numpy()
    if not long and slot.any():
        raise EddycastError(
            f"line {frame.index[slot.argmax()]} of {name} repeats a time; give each time once, "
            "or a row per value under the header time, position, value"
        )
    shape = (len(members), len(times), slot.max() + 1)
    require_room(name, (*shape[:2], shape[2] if long else len(others)), "split it by time")

    def slots(*columns: str, empty: float | str = np.nan) -> np.ndarray:
        cells = frame[list(columns)].to_numpy(type(empty))
        array = np.full((*shape, len(columns)), empty, cells.dtype)
        array[sequence, row, slot] = cells
        return array.reshape(*shape[:2], -1)

    errors = slots("error") if "error" in frame else None
    if long:
        values, positions = slots("value"), {key: slots(key) for key in others}
        names = slots("variable", empty="") if "variable" in frame else np.array([[[""]]])
        for key in asked:
            if key not in names:
                raise unknown_name(f"variable of {name}", key, filter(None, np.unique(names)))
        if asked:
            values, names = (
                np.where(np.isin(names, asked), *x) for x in ((values, np.nan), (names, ""))
            )
    else:
        others = others if asked else [*(by_number(others) or dict(enumerate(others))).values()]
        values, positions, names = slots(*others), {}, np.array(others, str)[None, None]
        if any(f"{key}_error" in frame for key in others):
            own = {f"{key}_error": frame.get("error", np.nan) for key in others}
            frame = frame.assign(**{key: own[key] for key in own if key not in frame})
            errors = slots(*own)
    return Record(
        name,
        values,
        times,
        names,
        positions,
        errors,
        ordered=not long or not (others or "variable" in frame or slot.any()),
        members=np.asarray(members) if "member" in frame else None,
        time_attributes=clock or calendar or {},
    )


def _calendar(attributes: Attributes) -> Attributes:
    return {key: str(attributes[key]) for key in ("units", "calendar") if key in attributes}
