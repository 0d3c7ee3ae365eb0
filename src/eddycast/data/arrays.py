"""Name the axes of bare arrays: NumPy's, NPY and NPZ files, and tables without a header."""

import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from eddycast.data.dates import counts_on
from eddycast.data.dotted import dotted_months
from eddycast.data.hints import NONE, Hints, listed
from eddycast.data.lazy import Key, lazy_variable
from eddycast.data.limits import MOST_ARCHIVE_BYTES, require_room
from eddycast.data.names import MEMBER_DIMENSION, PERHAPS_TIME, TIME, bare, find
from eddycast.errors import EddycastError

UNNAMED = "value"
_GRIDS = ((), ("site",), ("y", "x"), ("z", "y", "x"))
_LEAST_RING, _SAMPLE = 16, 512


def open_npy(path: Path, hints: Hints) -> xr.Dataset:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (EOFError, ValueError) as error:
        raise _unreadable(path, error) from error
    return from_array(array, str(path), hints, path.resolve())


def open_npz(path: Path, hints: Hints) -> xr.Dataset:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if not all(entry.filename.endswith(".npy") for entry in archive.zip.infolist()):
                raise EddycastError(
                    f"{path} is a spreadsheet or another archive, and not NPZ; save it as CSV, or "
                    "unpack it"
                )
            size = [sum(entry.file_size for entry in archive.zip.infolist())]
            require_room(str(path), size, "save it as NPY or NetCDF", MOST_ARCHIVE_BYTES, "bytes")
            arrays = dict(archive)
    except EddycastError:
        raise
    except (EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise _unreadable(path, error) from error
    return from_arrays(arrays, str(path), hints)


def _unreadable(path: Path, error: Exception) -> EddycastError:
    if "object" in str(error).lower():
        return EddycastError(f"{path} holds Python objects, which could run code; save numbers")
    return EddycastError(f"{path} is truncated or damaged; give a whole copy")


def from_array(array: np.ndarray, name: str, hints: Hints, path: Path | None = None) -> xr.Dataset:
    """`path` is the NPY file that `array` maps."""
    if array.dtype.names and array.ndim == 1:
        return from_arrays({field: array[field] for field in array.dtype.names}, name, hints)
    if array.dtype.kind not in "fiu" or not array.ndim or not array.size:
        raise EddycastError(
            f"{name} holds {array.dtype} of shape {array.shape}; give real numbers along time"
        )
    coordinates, first = {}, 0
    if array.ndim == 2 and array.shape[1] > 1 and hints.time != NONE and not hints.transpose:
        fits = hints.like is not None and array.shape[1] == np.prod(hints.like.shape)
        counting = [counts_on(array[:_SAMPLE, column].astype(float)) for column in (0, 1)]
        if counting == [True, False] and not fits and not hints.dimensions:
            coordinates["time"], first = np.array(array[:, 0], float), 1
            if (months := dotted_months(pd.Series(coordinates["time"]))) is not None:
                coordinates["time"] = months.to_numpy()
    dimensions = _dimensions(array[..., first:], name, hints, timed=bool(first))
    if path is None:
        variable = xr.Variable(dimensions, array)
    else:
        dtype = array.dtype.newbyteorder("=")
        variable = lazy_variable(dimensions, array.shape, dtype, partial(_read_npy, path))
    variable = variable[..., first:] if first else variable
    like = hints.like
    if like is None or dimensions[-1] == "time" == dimensions[0]:
        dataset = xr.Dataset({like.names[0] if like else UNNAMED: variable}, coordinates)
        dataset.encoding["unnamed"] = True
        return dataset
    like.require_plain_order(name, bool(hints.dimensions))
    for axis in like.grid:
        if variable.sizes.get(axis.name) == len(axis.values):
            coordinates[axis.name] = (axis.name, np.array(axis.values), axis.attributes)  # type: ignore[assignment]
    if variable.sizes.get("variable") != len(like.names):
        return xr.Dataset({like.names[0]: variable}, coordinates)
    fields = {key: variable.isel(variable=at) for at, key in enumerate(like.names)}
    return xr.Dataset(fields, coordinates)


def _read_npy(path: Path, key: Key) -> np.ndarray:
    # Mapped afresh each time, so that what was read does not stay resident.
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    return np.array(xr.Variable([f"axis_{at}" for at in range(array.ndim)], array)[key].data)


def _dimensions(array: np.ndarray, name: str, hints: Hints, timed: bool) -> list[str]:
    if hints.dimensions:
        return _stated(array, name, hints)
    if like := hints.like:
        state = ["variable"] * (len(like.names) > 1) + [axis.name for axis in like.grid]
        shape, leading = like.shape[len(like.names) == 1 :], array.ndim - len(state)
        if array.shape[leading:] == shape and leading in (1, 2) and not hints.transpose:
            if state or array.ndim == 1 or array.shape[1] > 1:
                return [*["member", "time"][-leading:], *state]
        elif array.ndim == 2 and array.shape[:1] == shape and hints.transpose is not False:
            return [*state, "time"]
    if array.ndim == 1:
        return ["time"]
    if array.ndim == 2:
        turned = hints.transpose
        if turned is None:
            turned = not timed and _time_runs_along_rows(array, name)
        return ["site", "time"] if turned else ["time", "site"]
    choices = [
        ",".join((*leading, *_GRIDS[array.ndim - len(leading)]))
        for leading in (["member", "time"], ["time"])
        if array.ndim - len(leading) < len(_GRIDS)
    ]
    raise EddycastError(
        f"{name} has the shape {array.shape} and no names for its axes; give them with "
        f"--dimensions {' or '.join(choices)}".rstrip()
    )


def _stated(array: np.ndarray, name: str, hints: Hints) -> list[str]:
    stated = listed(hints.dimensions)
    if len(set(stated)) != array.ndim or len(stated) != array.ndim or "" in stated:
        raise EddycastError(
            f"{name} has the shape {array.shape}; give {array.ndim} different names with "
            "--dimensions"
        )
    return stated


def _time_runs_along_rows(array: np.ndarray, name: str) -> bool:
    """Time is the longer axis and runs down, unless the values show a ring, which time is not."""
    rows, columns = array.shape
    down, across = _closes(array[:, :_SAMPLE]), _closes(array[:_SAMPLE].T)
    if 1 in array.shape:
        return rows == 1
    if rows >= columns and (across or not down or columns < _LEAST_RING):
        return False
    if rows < columns and down != across:
        return down
    raise EddycastError(
        f"{name} has {rows:,} rows and {columns:,} columns, and either may be time; give "
        "--no-transpose if each row is a snapshot, or --transpose if each column is"
    )


def _closes(array: np.ndarray) -> bool:
    """Whether the first row follows the last as smoothly as its neighbours follow each other."""
    if len(array) < _LEAST_RING or array.shape[1] < 2:
        return False
    rows = np.array(array[[-2, -1, 0, 1]], float)
    before, seam, after = np.abs(np.diff(rows, axis=0)).mean(axis=1)
    far = np.abs(array[:: len(array) // 8] - rows[2]).mean()
    return bool(seam < 1.5 * max(before, after) and seam < 0.4 * far)


def from_arrays(arrays: Mapping[str, np.ndarray], name: str, hints: Hints) -> xr.Dataset:
    """The largest are the variables. Vectors that fit their axes are coordinates or series."""
    arrays = {key: each for key, each in arrays.items() if each.dtype.kind in "fiuMm"}
    vectors = {key: each for key, each in arrays.items() if each.ndim == 1}
    if hints.time not in (None, NONE):
        times = [str(find(str(hints.time), vectors, f"vector of {name}"))]
    else:
        times = [key for key in vectors if bare(key) in TIME | {"t"} and hints.time is None]
        times += [key for key in vectors if bare(key) in PERHAPS_TIME and hints.time is None]
        times = [key for key in times if bare(key) in TIME or _ordered(vectors[key])]
    fields = {key: each for key, each in arrays.items() if each.ndim and key not in times[:1]}
    if not fields:
        raise EddycastError(f"{name} holds no array of real numbers; give some along time")
    if len(arrays) == 1 and next(iter(fields)).startswith("arr_"):
        return from_array(next(iter(fields.values())), name, hints)
    main = max(fields.values(), key=lambda each: (each.ndim, each.size))
    if hints.dimensions or not times:
        dimensions = _dimensions(main, name, hints, timed=False)
    else:
        dimensions = _around_time(main, len(vectors[times[0]]), name, hints)
    coordinates: dict[str, tuple] = {key: ((), v) for key, v in arrays.items() if not v.ndim}
    if times:
        along = next((each for each in dimensions if bare(each) in TIME | PERHAPS_TIME), "time")
        coordinates[along] = (along, vectors[times[0]])
    series = {}
    for key, each in fields.items():
        fitting = [d for d, size in zip(dimensions, main.shape, strict=True) if size == each.size]
        if each.shape == main.shape:
            series[key] = (dimensions, each)
        elif each.ndim > 1 or not (
            fitting := [d for d in fitting if d not in coordinates] or fitting
        ):
            continue
        elif key in dimensions or bare(fitting[0]) in MEMBER_DIMENSION:
            coordinates[key] = (key if key in dimensions else fitting[0], each)
        elif fitting == ["time"]:
            series[key] = (["time"], each)
        elif not hints.dimensions and len(fitting) == 1 and _ordered(each):
            dimensions[dimensions.index(fitting[0])] = key
            coordinates[key] = (key, each)
    try:
        return xr.Dataset(series, coordinates)
    except ValueError as error:
        raise EddycastError(f"the arrays of {name} do not fit ({error}); mend them") from error


def _ordered(vector: np.ndarray) -> bool:
    return bool((vector[1:] > vector[:-1]).all() or (vector[1:] < vector[:-1]).all())


def _around_time(array: np.ndarray, times: int, name: str, hints: Hints) -> list[str]:
    """Where the length of time shows its axis, one axis before it is of members."""
    if array.shape.count(times) == 1 and array.ndim < 2 + len(_GRIDS):
        before, grid = array.shape.index(times), array.ndim - 1
        if before == 1 and array.ndim > 2:
            return ["member", "time", *_GRIDS[grid - 1]]
        if before in (0, grid) and grid < len(_GRIDS):
            return [*_GRIDS[grid][:before], "time", *_GRIDS[grid][before:]]
    return _dimensions(array, name, hints, timed=array.shape[0] == times)
