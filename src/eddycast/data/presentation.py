"""Give an output the user's own names, order and calendar."""

import json
import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from eddycast.data.layout import Attributes, Axis, Layout
from eddycast.data.months import on_calendar, whole_months, without_rule

_FULL_NAMES = "eddycast_names"
_ILLEGAL = re.compile(r"[/\x00-\x1f\x7f]|^[^\w\x80-\U0010ffff]|\s$")
_LONGEST_NAME = 60  # characters, of up to 4 bytes


def real_times(times: np.ndarray, layout: Layout) -> np.ndarray:
    """From `Labelled.times` or later ones: months get their own lengths again."""
    return on_calendar(np.asarray(times, float), layout.time_attributes, layout.interval)


def time_attributes(layout: Layout) -> Attributes:
    clock = layout.time_attributes
    return clock if whole_months(layout.interval, clock) else without_rule(clock)


def in_users_order(layout: Layout, grid: Sequence[Axis]) -> list[Axis]:
    axes = {axis.name: axis for axis in grid}
    return [axes[name] for name in (layout.style.grid if {*axes} == {*layout.style.grid} else axes)]


def dimensions_of(layout: Layout, grid: Sequence[Axis]) -> tuple[str, ...]:
    """What the user calls (member, time, *grid), in the order of `arranged`."""
    style = layout.style
    return (style.member, style.time, *(axis.name for axis in in_users_order(layout, grid)))


def arranged(values: np.ndarray, layout: Layout, grid: Sequence[Axis]) -> np.ndarray:
    """From (member, time, *grid), with the user's order of axes and of their points."""
    for position, axis in enumerate(grid, 2):
        if axis.name in layout.style.points:
            values = values.take(layout.style.points[axis.name], position)
    names = [axis.name for axis in grid]
    return values.transpose(0, 1, *(2 + names.index(a.name) for a in in_users_order(layout, grid)))


def restyled(frame: xr.Dataset, layout: Layout) -> xr.Dataset:
    """An output's labels, to go with `arranged` values."""
    style = layout.style
    frame = frame.assign_coords(style.coordinates)
    # Both are marked, so that the output is read without the flags that its input needed.
    if style.time != "time":
        frame = frame.assign_coords(time=frame["time"].assign_attrs(axis="T").variable)
        frame = frame.rename(time=style.time)
    if style.member != "member":
        frame = frame.rename(member=style.member) if "member" in frame.dims else frame
        frame = frame.assign_attrs(member_dimension=style.member)
    return frame


def storable(name: str) -> str:
    """NetCDF refuses names such as "m/s" and "=1+1"."""
    legal = _ILLEGAL.sub(lambda found: f"_{ord(found[0]):02x}", name)
    if len(legal.encode()) > 4 * _LONGEST_NAME + 15:
        return f"{legal[:_LONGEST_NAME]}_{zlib.crc32(name.encode()):08x}"
    return legal


def with_storable_names(dataset: xr.Dataset, later: Iterable[str] = ()) -> xr.Dataset:
    """It records the full names, those of variables to be added `later` included."""
    own = {*map(str, dataset.variables), *map(str, dataset.dims)}
    changed = {name: storable(name) for name in sorted({*own, *later}) if storable(name) != name}
    if not changed:
        return dataset
    dataset = dataset.rename({name: changed[name] for name in own & changed.keys()})
    return dataset.assign_attrs({_FULL_NAMES: json.dumps({v: k for k, v in changed.items()})})


def with_full_names(dataset: xr.Dataset) -> xr.Dataset:
    if _FULL_NAMES not in dataset.attrs:
        return dataset
    names = json.loads(dataset.attrs[_FULL_NAMES])
    own = {*dataset.variables, *dataset.dims}
    renamed = dataset.rename({name: full for name, full in names.items() if name in own})
    renamed.attrs = {key: value for key, value in dataset.attrs.items() if key != _FULL_NAMES}
    return renamed
