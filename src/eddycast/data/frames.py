"""A table as a dataset: a column for each variable, or a row for each value."""

import math
import re
import statistics
import string
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from eddycast.data.arrays import UNNAMED, from_array
from eddycast.data.cells import MONTHS, Table
from eddycast.data.clock import shown
from eddycast.data.dates import Times, find_times
from eddycast.data.dotted import dotted_months
from eddycast.data.hints import NONE, Hints, named_numbers
from eddycast.data.limits import MOST_VARIABLES, require_room
from eddycast.data.names import MEMBER, PLACES, bare, find, split_units
from eddycast.errors import EddycastError

FAULT = "unreadable"
"""The attribute of a column with a cell that is no number. It holds the message."""
_MOST_COLUMNS_APART = 64
_SPARSEST = 20  # slots for each row, in a table that is not small


def table_of(data: pd.DataFrame | pd.Series, hints: Hints) -> Table:
    frame = data.to_frame(data.name or UNNAMED) if isinstance(data, pd.Series) else data
    frame = frame.T.infer_objects() if hints.transpose else frame
    labels = frame.columns.to_flat_index()
    names = ["_".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in labels]
    frame, index = frame.set_axis(names, axis=1), frame.index
    levels = index.to_frame(index=False).set_axis([str(each or "") for each in index.names], axis=1)
    if isinstance(index, pd.RangeIndex) and not index.name:
        levels = levels.iloc[:, :0]
    elif index.nlevels == 1 and not index.name and index.dtype.kind in "Mm":
        levels.columns = ["" if "time" in map(bare, names) else "time"]
    levels = levels.drop(columns=[each for each in levels if each in names])
    frame = pd.concat([levels, frame.reset_index(drop=True)], axis=1)
    return Table("the table", frame, replace(hints, transpose=False if hints.transpose else None))


def require_distinct_columns(table: Table) -> None:
    if (columns := table.frame.columns).has_duplicates:
        twice = columns[columns.duplicated()][0]
        raise EddycastError(f"{table.name} has two columns named {twice}; rename one")
    if table.frame.empty:
        raise EddycastError(f"{table.name} has no rows; give some data")


def member_column(table: Table) -> Hashable | None:
    columns, asked = table.frame.columns, table.hints.member_dimension
    if asked is not None:
        return None if asked == NONE else find(asked, columns, f"column of {table.name}")
    named = (column for column in columns if bare(column) in MEMBER)
    return next(
        (each for each in named if not (table.parsed(table.frame[each]) % 1 > 0).any()), None
    )


def by_number(columns: list[str]) -> dict[int, str] | None:
    """In order, if they count on like x0, x1, x2. Levels such as u70, u50 do not."""
    matches = [re.fullmatch(r"(\D*)(\d{1,9})", key) for key in columns]
    numbered = {int(each[2]): each[0] for each in matches if each}
    alike = len(numbered) == len(columns) and len({each[1] for each in matches if each}) == 1
    if alike and max(numbered) - min(numbered) == len(columns) - 1:
        return dict(sorted(numbered.items()))
    return None


def require_readable(dataset: xr.Dataset, names: Iterable[Hashable]) -> None:
    for name in names:
        if name in dataset.variables and (fault := dataset.variables[name].attrs.get(FAULT)):
            raise EddycastError(fault)


def from_table(table: Table) -> xr.Dataset:
    require_distinct_columns(table)
    if isinstance(table.frame.columns[0], int | np.integer):
        return _without_header(table)
    table = _months_down(table)
    member, times = member_column(table), None
    dense = without_empty_rows(table)
    rest = replace(dense, frame=dense.frame.drop(columns=[member] if member else []))
    if not rest.frame.empty and (times := find_times(rest)) and len(times.values):
        table = dense
    frame, taken = table.frame, {member, "", *(times.columns if times else ())}
    others = [column for column in frame if column not in taken]
    words = [column for column in others if table.is_text(column)]
    columns = [c for c in others if c not in words and frame[c].notna().any()]
    axes = _axes(table, member, times)
    by = _keys(table, axes, times, words, columns)
    for column in [each for each in by if each not in words]:
        axes[split_units(column)[0]] = _axis(table, column)
    columns = [column for column in columns if column not in by]
    if not columns:
        raise EddycastError(f"{table.name} has no column of numbers beside its time; add one")
    shape = tuple(len(labels) for _, labels in axes.values())
    kinds = next((_axis(table, each) for each in by if each in words), None)
    slots = (*shape, len(kinds[1]) if kinds else 1)
    if math.prod(slots) > max(_SPARSEST * len(frame), 10**6):
        raise EddycastError(
            f"the rows of {table.name} share few of their times or places; give each run as a file "
            "of its own, or put them on one grid"
        )
    fields, places = {}, (*(codes for codes, _ in axes.values()), kinds[0] if kinds else 0)
    for name, (column, units) in _variable_names(columns).items():
        filled, attributes = np.full(slots, np.nan), {"units": units} if units else {}
        try:
            filled[places] = table.numbers(column)
        except EddycastError as error:  # which matters only if the column is used
            attributes[FAULT] = str(error)
        for at, kind in enumerate(kinds[1] if kinds else [None]):
            own = name if kind is None else str(kind) if len(columns) == 1 else f"{name}_{kind}"
            fields[own] = xr.Variable([*axes], filled[..., at], attributes)
    coordinates = {key: xr.Variable(key, labels) for key, (_, labels) in axes.items()}
    if times and len(times.values):
        coordinates["time"].attrs = dict(times.clock)
    else:
        del coordinates["time"]
    fields = _folded(fields, coordinates, table.hints)
    require_room(table.name, [len(fields)], "save it as an array", MOST_VARIABLES, "variables")
    dataset = xr.Dataset({k: v for k, v in fields.items() if k not in coordinates}, coordinates)
    dataset.encoding["unused"] = [str(c) for c in others if c not in columns and c not in by]
    dataset.encoding |= {"from_table": True, "unmarked": True}  # marks were judged by whole columns
    if times and len(times.values):
        dataset.encoding |= {"time_column": times.name, "any_unit": True}
    if member is not None:
        dataset.encoding["member_column"] = str(member)
    return dataset if table.hints.parameters else _with_parameters(dataset)


def without_empty_rows(table: Table) -> Table:
    empty = table.frame.isna().all(axis=1)
    return replace(table, frame=table.frame[~empty]) if empty.any() else table


def _without_header(table: Table) -> xr.Dataset:
    frame, hints = table.frame, table.hints
    months = dotted_months(frame[0].dropna(), bool(hints.date_format))
    dotted = months is not None and frame.shape[1] > 1
    dated = (frame[0].dtype.kind not in "fiu" or dotted) and hints.time != NONE
    first = replace(table, frame=frame[[0]].dropna(), hints=replace(hints, time=None))
    if times := (find_times(first) if dated else None):
        frame = without_empty_rows(table).frame
        if len(frame) > len(times.values):
            raise table.fault(frame[0], frame[0].isna().to_numpy(), "give each row a time")
        frame, hints = frame.drop(columns=0), replace(hints, time=NONE, transpose=False)
    table = replace(table, frame=frame)
    plain = all(dtype.kind in "fiu" for dtype in set(frame.dtypes))
    if plain and not np.isinf(values := frame.to_numpy(float)).any():
        dataset = from_array(values, table.name, hints)
    else:
        dataset = from_array(np.stack([table.numbers(c) for c in frame], 1), table.name, hints)
    return dataset.assign_coords(time=("time", times.values, times.clock)) if times else dataset


def _months_down(table: Table) -> Table:
    """A row for each month, from a row for each year, as climate indices are published."""
    frame = table.frame
    months = [column for column in frame if bare(column)[:3] in MONTHS and bare(column).isalpha()]
    if [bare(column)[:3] for column in months] != list(MONTHS) or frame.columns[0] in months:
        return table
    frame = without_empty_rows(table).frame
    rows = {
        "year": np.repeat(frame.iloc[:, 0].to_numpy(), 12),
        "month": np.tile(np.arange(1, 13), len(frame)),
        UNNAMED: frame[months].to_numpy().ravel(),
    }
    long = pd.DataFrame(rows, frame.index.repeat(12))
    last = np.flatnonzero(long[UNNAMED].notna()).max(initial=0)
    return replace(table, frame=long.iloc[: last + 1].infer_objects())


def _axis(table: Table, column: Hashable) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the column's labels, and those labels."""
    cells = table.frame[column]
    if cells.isna().any():
        raise table.fault(cells, cells.isna().to_numpy(), "fill it in")
    numbers = table.parsed(cells)
    if np.isfinite(numbers).all():
        return pd.factorize(numbers, sort=bare(column) not in PLACES)
    codes, labels = pd.factorize(cells.astype(str).str.strip())
    return codes, np.array(labels, str)


def _axes(
    table: Table, member: Hashable | None, times: Times | None
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    axes = {} if member is None else {"member": _axis(table, member)}
    if times and len(times.values):
        ascending = (np.diff(times.values) > 0).all()
        labels, codes = (
            (times.values, np.arange(len(times.values)))
            if ascending
            else np.unique(times.values, return_inverse=True)
        )
    else:
        runs = axes["member"][0] if axes else np.zeros(len(table.frame))
        codes = pd.Series(runs).groupby(runs).cumcount().to_numpy()
        labels = np.arange(codes.max() + 1)
    return axes | {"time": (codes, labels)}


def _keys(
    table: Table,
    axes: dict[str, tuple[np.ndarray, np.ndarray]],
    times: Times | None,
    words: list[Hashable],
    columns: list[Hashable],
) -> list[Hashable]:
    """The columns that tell apart the rows of one time: places, and at most one of words."""
    if len(axes["time"][1]) == len(table.frame):
        return []
    rows = pd.DataFrame({at: codes for at, (codes, _) in enumerate(axes.values())})
    if not (repeated := rows.duplicated().to_numpy()).any():
        return []
    frame = table.frame.reset_index(drop=True)
    places = [c for c in columns if bare(c) in PLACES and 1 < frame[c].nunique() <= len(frame) / 2]
    if repeated.mean() > 0.25:
        choices = [[each] for each in (*words, *places)] + [places, *([*places, w] for w in words)]
        for keys in choices:
            if not pd.concat([rows, frame[keys]], axis=1).duplicated().any():
                return keys
    row = int(repeated.argmax())
    time = shown(times.values[row], times.clock) if times else row
    raise EddycastError(
        f"time {time} stands twice in {table.name}, the second time on line "
        f"{table.frame.index[row]}; drop the duplicates, or name a column with --time or "
        "--member-dimension"
    )


def _variable_names(columns: list[Hashable]) -> dict[str, tuple[Hashable, str]]:
    """Each column and its units, by its name without them, unless that would confuse two."""
    split = [split_units(column) for column in columns]
    if len({name for name, _ in split}) < len(columns):
        split = [(str(column), "") for column in columns]
    split = [(f"other_{name}" if name in ("time", "member") else name, u) for name, u in split]
    return {name: (column, units) for (name, units), column in zip(split, columns, strict=True)}


def _folded(
    fields: dict[str, xr.Variable], coordinates: dict[str, xr.Variable], hints: Hints
) -> dict[str, xr.Variable]:
    """Columns named by numbers, or like x0, x1, x2, as one variable along an axis."""
    like, periodic = hints.like, [*named_numbers(hints.periodic).keys() - {NONE}]
    if len(fields) < 2 or (like and set(like.names) <= set(fields)):
        return fields
    positions = pd.to_numeric([*fields], errors="coerce")
    sites = {at: key for at, key in zip(positions, fields, strict=True) if np.isfinite(at)}
    name = UNNAMED
    if len(sites) < 2 or len(sites) < np.isfinite(positions).sum():
        stem = statistics.mode(key.rstrip(string.digits) for key in fields)
        numbered = by_number([key for key in fields if key.rstrip(string.digits) == stem != key])
        asked = periodic or (like and len(like.grid) == 1)
        if not numbered or not (asked or len(numbered) > _MOST_COLUMNS_APART):
            return fields
        sites, name = dict(enumerate(numbered.values())), stem.rstrip("_ .-") or UNNAMED
    axis = xr.Variable(periodic[0] if periodic else "site", np.array([*sites], float))
    if like and len(like.grid) == 1 and like.shape == (1, len(sites)):
        name, (own,) = like.names[0], like.grid
        counted = np.array_equal(axis, np.arange(len(sites)))
        axis = xr.Variable(own.name, np.array(own.values) if counted else axis.data, own.attributes)
    first = max((fields[key] for key in sites.values()), key=lambda each: FAULT in each.attrs)
    values = np.stack([fields[key].data for key in sites.values()], axis=-1)
    coordinates[str(axis.dims[0])] = axis
    rest = {key: fields[key] for key in fields.keys() - sites.values()}
    return dict(sorted(rest.items())) | {
        name: xr.Variable((*first.dims, *axis.dims), values, first.attrs)
    }


def _with_parameters(dataset: xr.Dataset) -> xr.Dataset:
    """A column that is fixed within each run, and differs between runs, is a parameter."""
    if dataset.sizes.get("member", 1) < 2 or dataset.sizes["time"] < 2:
        return dataset
    for name, field in [*dataset.data_vars.items()]:
        least, most = (each.reduce(field.data, axis=1) for each in (np.fmin, np.fmax))
        if field.ndim == 2 and (least == most).all() and np.ptp(least) and len(dataset) > 1:
            dataset = dataset.drop_vars([name]).assign_coords(
                {name: ("member", least, field.attrs)}
            )
    return dataset
