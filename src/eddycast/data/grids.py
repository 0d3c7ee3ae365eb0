"""Put a grid's axes and points in one order, whatever the file's, and remember the file's."""

import json
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from eddycast.data.clock import shown
from eddycast.data.layout import Attributes, Axis, Style
from eddycast.data.names import axis_rank, is_longitude
from eddycast.data.times import SPACING_TOLERANCE
from eddycast.errors import EddycastError

# These speak of values or variables that an output does not have.
_NOT_INHERITED = {"bounds", "climatology", "ancillary_variables", "grid_mapping", "coordinates"}
_NOT_INHERITED |= {"valid_min", "valid_max", "cell_measures"}


def plain_attributes(attributes: Mapping[object, object]) -> Attributes:
    return {
        str(key): value if isinstance(value, str) else float(value)
        for key, value in attributes.items()
        if isinstance(value, str | Real) and not str(key).startswith("_")
        if key not in _NOT_INHERITED
    }


def in_order(
    dataset: xr.Dataset, grid: Sequence[str], name: str
) -> tuple[xr.Dataset, tuple[Axis, ...], Style]:
    """Every axis ascends, and y and x come last."""
    own = {
        str(key): xr.Variable(each.dims, each.to_numpy(), plain_attributes(each.attrs))
        for key, each in dataset.coords.items()
        if each.dims and set(each.dims) <= set(grid) and each.dtype.kind in "fiuUSO"
    }
    points = {}
    for dimension in grid:
        if isinstance(dataset.indexes.get(dimension), pd.MultiIndex):
            raise EddycastError(f"{dimension} of {name} is stacked; unstack it")
        dataset = dataset.assign_coords({dimension: _as_numbers(dataset[dimension])})
        dataset, order = ascending(dataset, dimension, name)
        if order is not None:
            points[dimension] = np.argsort(order)
    ranked = sorted(grid, key=lambda each: axis_rank(each, dataset.variables[each]))
    time, member = (dataset.encoding.get(f"{each}_name", each) for each in ("time", "member"))
    reordered = "points" if points else "axes" * (ranked != [*grid])
    style = Style(time, member, tuple(grid), points, own, reordered)
    return dataset, tuple(_axis(dataset[each], name) for each in ranked), style


def _as_numbers(coordinate: xr.DataArray) -> xr.Variable:
    values, attributes = coordinate.to_numpy(), coordinate.attrs
    if values.dtype.kind in "USO":  # such as the names of stations
        labels, values = np.unique(values.astype(str), return_inverse=True)
        attributes = attributes | {"labels": json.dumps(labels.tolist())}
    elif is_longitude(coordinate.name, coordinate.variable) and "modulo" not in attributes:
        wraps = (np.diff(values.astype(float)) < -180).sum() == 1  # a region across the date line
        values = np.unwrap(values, period=360) if wraps else values
    return xr.Variable(coordinate.dims, values, attributes)


def ascending(
    dataset: xr.Dataset, dimension: str, name: str
) -> tuple[xr.Dataset, np.ndarray | None]:
    """Still lazy, with the order that sorted it, if it needed one."""
    coordinate = dataset[dimension]
    values = coordinate.to_numpy()
    if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise EddycastError(f"{dimension} of {name} is not all numbers; give it numeric values")
    if (values[1:] > values[:-1]).all():
        return dataset, None
    order = np.argsort(values, kind="stable")
    if (repeated := values[order][1:] == values[order][:-1]).any():
        twice = values[order][repeated.argmax()]
        labels = coordinate.attrs.get("labels")
        said = json.loads(labels)[twice] if labels else shown(twice, coordinate.attrs)
        raise EddycastError(f"{dimension} {said} stands twice in {name}; drop the duplicates")
    descends = (np.diff(order) == -1).all()  # a slice is read far faster than a list
    return dataset.isel({dimension: slice(None, None, -1) if descends else order}), order


def _axis(coordinate: xr.DataArray, name: str) -> Axis:
    values, attributes = coordinate.to_numpy().astype(float), plain_attributes(coordinate.attrs)
    if "modulo" in attributes:
        period = attributes["modulo"]
        if isinstance(period, str) or not np.allclose(
            np.diff(values), period / len(values), rtol=SPACING_TOLERANCE, atol=0
        ):
            raise EddycastError(
                f"the {len(values)} points of {coordinate.name} in {name} do not evenly fill its "
                f"modulo of {period!r}; drop a repeated end point, or correct it with --periodic"
            )
    return Axis(str(coordinate.name), tuple(values.tolist()), attributes)
