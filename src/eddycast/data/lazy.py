"""Variables that read their values only when asked, with no need of Dask."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Key = tuple[slice | np.ndarray, ...]
RELEASE = "release"
"""In a dataset's `encoding`: what closes its file. `Dataset.close` does so only once."""


class _Lazy(BackendArray):
    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[Key], np.ndarray]
    ) -> None:
        self.shape, self.dtype, self._read = shape, dtype, read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        outer = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, outer, self._outer)

    def _outer(self, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        kept = [each if isinstance(each, slice | np.ndarray) else np.array([each]) for each in key]
        single = tuple(axis for axis, each in enumerate(key) if each is not kept[axis])
        return self._read(tuple(kept)).astype(self.dtype, copy=False).squeeze(single)


def lazy_variable(
    dimensions: Sequence[str],
    shape: tuple[int, ...],
    dtype: np.dtype,
    read: Callable[[Key], np.ndarray],
) -> xr.Variable:
    """`read` takes a slice or ascending indices for each axis."""
    return xr.Variable(dimensions, indexing.LazilyIndexedArray(_Lazy(shape, dtype, read)))


def release(dataset: xr.Dataset) -> None:
    """Close its file until the next read. Many open files would each keep a cache of chunks."""
    if RELEASE in dataset.encoding:
        dataset.encoding[RELEASE]()


def joined(parts: Sequence[xr.Dataset], name: str, dimension: str) -> xr.Variable:
    """One variable of each part, end to end. A part without `dimension` counts as one along it."""
    fields = [part.variables[name] for part in parts]
    edges = np.cumsum([0, *(field.sizes.get(dimension, 1) for field in fields)])
    sizes = (
        dict(fields[0].sizes) if dimension in fields[0].dims else {dimension: 0} | fields[0].sizes
    )
    sizes[dimension] = int(edges[-1])
    dimensions, dtype = tuple(map(str, sizes)), np.result_type(*{field.dtype for field in fields})
    read = partial(_read_joined, parts, name, dimension, edges, dimensions)
    variable = lazy_variable(dimensions, tuple(sizes.values()), dtype, read)
    variable.attrs = fields[0].attrs
    return variable


def _read_joined(
    parts: Sequence[xr.Dataset],
    name: str,
    dimension: str,
    edges: np.ndarray,
    dimensions: tuple[str, ...],
    key: Key,
) -> np.ndarray:
    wanted = dict(zip(dimensions, key, strict=True))
    rows = wanted[dimension]
    rows = np.arange(*rows.indices(edges[-1])) if isinstance(rows, slice) else rows
    owners, firsts = np.unique(np.searchsorted(edges, rows, "right") - 1, return_index=True)
    blocks = []
    for owner, own in zip(owners if len(rows) else [0], np.split(rows, firsts[1:]), strict=True):
        field = parts[owner].variables[name]
        field = field.isel(wanted | {dimension: own - edges[owner]}, missing_dims="ignore")
        blocks.append(field.compute().set_dims(dimensions).to_numpy())
        release(parts[owner])
    axis = dimensions.index(dimension)
    return np.concatenate(blocks, axis)[(slice(None),) * axis + (slice(len(rows)),)]
