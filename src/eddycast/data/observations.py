"""Observations from arrays and tables, before any model gives them a clock or a grid."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Shaped

from eddycast.data.clock import DAYS, converted, is_dated
from eddycast.data.layout import Attributes
from eddycast.data.netcdf import Source, name_of, open_dataset, settings_of
from eddycast.data.observations_table import LABELS, as_numbers, known_name, read_table
from eddycast.data.times import rows_within
from eddycast.errors import EddycastError, unknown_name

ObservationSource: TypeAlias = Source | pd.DataFrame | pd.Series
MOST_VALUES = 100_000_000
_TEXT = (".csv", ".tsv", ".txt")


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

    def on_clock(self, clock: Attributes) -> "Record":
        """With its times in other units or from another date, if both clocks have dates."""
        if not (is_dated(clock) and is_dated(self.time_attributes)):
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

        def cut(array: np.ndarray) -> np.ndarray:
            return array[:, rows] if array.shape[1] > 1 else array

        return replace(
            self,
            values=cut(self.values),
            times=self.times[rows],
            variables=cut(self.variables),
            positions={key: cut(each) for key, each in self.positions.items()},
            errors=None if self.errors is None else cut(self.errors),
        )


def read_record(
    source: ObservationSource, variables: Sequence[str] = (), period: str | None = None
) -> Record:
    """From NetCDF, CSV, xarray or pandas: an array, a column per channel, or a row per value."""
    record = _read(source, [variables] if isinstance(variables, str) else variables)
    return record if period is None else record.within(period)


def _read(source: ObservationSource, variables: Sequence[str]) -> Record:
    if isinstance(source, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(source)
        if isinstance(frame.index, pd.DatetimeIndex) and "time" not in map(known_name, frame):
            frame = frame.rename_axis("time")
        frame = frame.reset_index(drop=not any(frame.index.names))
        return _from_frame(frame, "the table", variables)
    name = name_of(source)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() in _TEXT and path.is_file():
            return _from_frame(read_table(path), name, variables)
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "value")
    if isinstance(source, xr.Dataset):
        source = _dated_in_days(_with_known_names(source))
    dataset = _with_known_names(open_dataset(source))
    if "time" not in dataset.variables and "time" not in dataset.dims:
        raise EddycastError(f"{name} has no 'time'; rename a dimension or a variable")
    if "time" in dataset.dims and not dataset["time"].to_index().has_duplicates:
        return _from_array(dataset, name, variables)
    if len(dataset.dims) != 1 or "value" not in dataset:
        raise EddycastError(f"{name} has a time twice, or no 'time' dimension; give each time once")
    frame = dataset.to_dataframe().reset_index(drop="time" not in dataset.dims)
    return _from_frame(frame, name, variables, _calendar(dataset["time"].attrs))


def _with_known_names(data: xr.Dataset) -> xr.Dataset:
    """With `time` and `member` so named, however they were spelled."""
    names = {*data.dims, *data.coords}
    wanted = {known_name(key): key for key in sorted(names, key=str)}
    return data.rename({wanted[key]: key for key in {"time", "member"} & wanted.keys() - names})


def _dated_in_days(data: xr.Dataset) -> xr.Dataset:
    """Dates that came from no file count in days: xarray would pick a unit from their spacing."""
    if "time" not in data.coords or not (
        data["time"].dtype.kind == "M" or isinstance(data.indexes.get("time"), xr.CFTimeIndex)
    ):
        return data
    time = data["time"].variable.copy()
    if "units" not in time.encoding:
        time.encoding = {**DAYS, "dtype": np.dtype(float)}
    return data.assign_coords(time=time)


def require_room(name: str, shape: Sequence[int], remedy: str) -> None:
    if np.prod(shape, dtype=float) > MOST_VALUES:
        raise EddycastError(
            f"{name} spans {' x '.join(f'{size:,}' for size in shape)} values, and the most is "
            f"{MOST_VALUES:,}; {remedy}"
        )


def _from_array(dataset: xr.Dataset, name: str, asked: Sequence[str]) -> Record:
    if dataset["time"].dtype.kind not in "fiu" or not np.isfinite(dataset["time"]).all():
        raise EddycastError(f"time of {name} is not all numbers; give it numeric values")
    series = {
        str(key): each
        for key, each in dataset.data_vars.items()
        if "time" in each.dims and each.dtype.kind in "fiu" and str(key).split("_")[-1] != "error"
    }
    most = max((each.ndim for each in series.values()), default=0)
    declared = [key for key in settings_of(dataset).get("variables", ()) if key in series]
    names = list(asked) or declared or [key for key, each in series.items() if each.ndim == most]
    for key in names or ["any"]:
        if key not in series:
            raise unknown_name(f"variable of {name}", key, series)
        if set(series[key].dims) != set(series[names[0]].dims):
            raise EddycastError(f"{key} and {names[0]} of {name} differ; pick with --variable")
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
    )


def _from_frame(
    frame: pd.DataFrame, name: str, asked: Sequence[str], calendar: Attributes | None = None
) -> Record:
    long = "value" in map(known_name, frame.columns)
    frame, dated = as_numbers(frame, name, keep=() if long else asked)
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
        others = others if asked else _by_number(others)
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
        time_attributes=DAYS if dated else calendar or {},
    )


def _by_number(columns: list[str]) -> list[str]:
    """In order, if they count on like x0, x1, x2. Levels such as u70, u50 stay as they are."""
    matches = [re.fullmatch(r"(\D*)(\d+)", key) for key in columns]
    numbered = {int(each[2]): each[0] for each in matches if each}
    alike = len(numbered) == len(columns) and len({each[1] for each in matches if each}) == 1
    if alike and max(numbered) - min(numbered) == len(columns) - 1:
        return [numbered[number] for number in sorted(numbered)]
    return columns


def _calendar(attributes: Attributes) -> Attributes:
    return {key: str(attributes[key]) for key in ("units", "calendar") if key in attributes}
