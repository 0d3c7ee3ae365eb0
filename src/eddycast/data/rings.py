"""Rings: the periodic axes along which all places are alike. The others only wrap round."""

import re
from dataclasses import replace

import numpy as np

from eddycast.data.layout import Axis, Layout
from eddycast.errors import EddycastError, unknown_name


def ring_axes(layout: Layout) -> tuple[int, ...]:
    return tuple(
        index
        for index, axis in enumerate(layout.grid)
        if axis.period is not None and axis.attributes.get("shifts") != "none"
    )


def is_ring(layout: Layout) -> bool:
    return len(layout.grid) == 1 and bool(ring_axes(layout))


def with_shifts(layout: Layout, masked: np.ndarray | None, names: str | None = None) -> Layout:
    """The layout with shifts along the named axes alone, or "none".

    By default a periodic axis has them, unless it is a longitude or the mask varies along it.
    """
    periodic = [axis.name for axis in layout.grid if axis.period is not None]
    named = None if names is None else {each.strip() for each in names.split(",")} - {"none"}
    for name in sorted((named or set()) - {*periodic}):
        raise unknown_name("periodic axis", name, [*periodic, "none"])
    grid = []
    for index, axis in enumerate(layout.grid):
        uneven = masked is not None and np.diff(masked, axis=1 + index).any()
        if named is None:
            alike = index in ring_axes(layout) and not uneven and not _is_longitude(axis)
        elif (alike := axis.name in named) and uneven:
            raise EddycastError(f"the mask varies along {axis.name}; leave it out of shifts")
        attributes = {key: value for key, value in axis.attributes.items() if key != "shifts"}
        if axis.period is not None and not alike:
            attributes["shifts"] = "none"
        grid.append(replace(axis, attributes=attributes))
    return replace(layout, grid=tuple(grid))


def with_shifts_of(other: Layout, layout: Layout) -> Layout:
    """The layout with shifts along those of its periodic axes that have them in the other."""
    grid = [layout.grid[index] for index in ring_axes(other) if index < len(layout.grid)]
    return with_shifts(layout, None, ",".join(axis.name for axis in grid if axis.period) or "none")


def _is_longitude(axis: Axis) -> bool:
    words = [axis.name, *(axis.attributes.get(key, "") for key in ("standard_name", "units"))]
    return any(re.fullmatch(r"lon|longitude|degrees?_?e(ast)?", str(w).lower()) for w in words)
