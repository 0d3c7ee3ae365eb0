"""Where a running ensemble's outputs go: memory, or files that outlive a kill."""

import math
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
import xarray as xr

from eddycast.data.atomic import replacing
from eddycast.data.clock import with_dates
from eddycast.data.layout import Attributes
from eddycast.data.presentation import storable, with_full_names, with_storable_names
from eddycast.data.tensors import read_tensors, write_tensors
from eddycast.data.workspace import Workspace
from eddycast.dynamics.ensemble import Cursor
from eddycast.errors import EddycastError

MOST_BYTES_IN_MEMORY = 8 * 2**30
_SECONDS_BETWEEN_CHECKPOINTS = 4.0
_BYTES_PER_COPY = 4 * 2**20


class Series(NamedTuple):
    """An output of shape (member, row, ...), which is filled a block at a time."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attributes: Attributes

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[2:]) * self.dtype.itemsize

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class MemoryStore:
    def __init__(self, series: Mapping[str, Series], cursor: Cursor) -> None:
        if (size := sum(each.bytes for each in series.values())) > MOST_BYTES_IN_MEMORY:
            raise EddycastError(
                f"the result would take {size / 2**30:,.1f} GiB, and at most "
                f"{MOST_BYTES_IN_MEMORY // 2**30} are kept in memory; give `out` to stream it"
            )
        self.cursor = cursor
        self._variables = {
            name: xr.Variable(each.dimensions, np.empty(each.shape, each.dtype), each.attributes)
            for name, each in series.items()
        }

    def write(self, name: str, members: slice, first_row: int, block: np.ndarray) -> None:
        self._variables[name].data[members, first_row : first_row + block.shape[1]] = block

    def checkpoint(self, at_once: bool = False) -> None:
        pass

    def finish(self, frame: xr.Dataset) -> xr.Dataset:
        return with_dates(frame.assign(self._variables))

    def close(self) -> None:
        pass


class DiskStore:
    """Raw files and a cursor in the workspace. NetCDF does not survive a kill, so it comes last."""

    def __init__(self, series: Mapping[str, Series], cursor: Cursor, space: Workspace) -> None:
        self._series, self._space = series, space
        self._cursor_path = space.folder / "cursor.safetensors"
        self._paths = {name: space.folder / f"{number}.raw" for number, name in enumerate(series)}
        self.cursor = self._stored_cursor(cursor.skipped) if self._cursor_path.exists() else cursor
        self._require_room()
        for path in self._paths.values():
            path.touch()
        self._files = {name: path.open("rb+") for name, path in self._paths.items()}
        self._last_checkpoint = time.monotonic()

    def write(self, name: str, members: slice, first_row: int, block: np.ndarray) -> None:
        series, file = self._series[name], self._files[name]
        block = np.ascontiguousarray(block, series.dtype)
        whole_members = block.shape[1] == series.shape[1]
        for member, rows in enumerate([block] if whole_members else block, members.start):
            file.seek((member * series.shape[1] + first_row) * series.row_bytes)
            file.write(rows.data)

    def checkpoint(self, at_once: bool = False) -> None:
        """Save the cursor if it is due. Call it only when all that the cursor counts is written."""
        if not at_once and time.monotonic() - self._last_checkpoint < _SECONDS_BETWEEN_CHECKPOINTS:
            return
        self._last_checkpoint = time.monotonic()
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        under_way = self.cursor.under_way
        header = {
            "tile_size": self.cursor.tile_size,
            "tiles_begun": self.cursor.tiles_begun,
            "steps_taken": {tile: taken for tile, (taken, _) in under_way.items()},
            "file_sizes": [path.stat().st_size for path in self._paths.values()],
        }
        states = {str(tile): states for tile, (_, states) in under_way.items()}
        write_tensors(self._cursor_path, "cursor", states, header)

    def finish(self, frame: xr.Dataset) -> xr.Dataset:
        try:
            with replacing(self._space.out) as temporary:
                with_storable_names(frame, self._series).to_netcdf(temporary, engine="netcdf4")
                with netCDF4.Dataset(temporary, "a") as dataset:
                    dataset.set_fill_off()
                    for name in self._series:
                        self._copy(name, dataset)
        except (KeyboardInterrupt, OSError):
            self.checkpoint(at_once=True)
            raise
        return open_output(self._space.out)

    def close(self) -> None:
        for name, file in self._files.items():
            with suppress(OSError):  # what a full disk leaves unwritten is past the cursor
                file.close()
            if not self._cursor_path.exists():
                self._paths[name].unlink()

    def _copy(self, name: str, dataset: netCDF4.Dataset) -> None:
        series, file = self._series[name], self._files[name]
        dimensions = [storable(each) for each in series.dimensions]
        for dimension, size in zip(dimensions, series.shape, strict=True):
            if dimension not in dataset.dimensions:
                dataset.createDimension(dimension, size)
        variable = dataset.createVariable(storable(name), series.dtype, dimensions)
        variable.setncatts(series.attributes)
        members, length = series.shape[:2]
        rows = max(_BYTES_PER_COPY // series.row_bytes, 1)
        together = max(rows // length, 1)
        file.seek(0)
        for member in range(0, members, together):
            for row in range(0, length, rows):
                shape = (min(together, members - member), min(rows, length - row))
                raw = file.read(math.prod(shape) * series.row_bytes)
                block = np.frombuffer(raw, series.dtype).reshape(*shape, *series.shape[2:])
                variable[member : member + shape[0], row : row + shape[1]] = block

    def _stored_cursor(self, skipped: int) -> Cursor:
        remedy = f"delete {self._space.folder} to start again"
        try:
            stored = read_tensors(self._cursor_path, "cursor")
        except EddycastError as error:
            raise EddycastError(f"{self._cursor_path} is damaged; {remedy}") from error
        header = stored.header
        for path, size in zip(self._paths.values(), header["file_sizes"], strict=True):
            if _size(path) < size:
                raise EddycastError(f"{path} is truncated or missing; {remedy}")
        under_way = {
            int(tile): (taken, stored.arrays[tile]) for tile, taken in header["steps_taken"].items()
        }
        return Cursor(header["tile_size"], header["tiles_begun"], under_way, skipped)

    def _require_room(self) -> None:
        size = sum(each.bytes for each in self._series.values())
        needed = 2 * size - sum(map(_size, self._paths.values()))
        if needed > (free := shutil.disk_usage(self._space.folder).free):
            raise EddycastError(
                f"writing {self._space.out} needs {needed / 2**30:,.1f} GiB, and "
                f"{free / 2**30:,.1f} are free; save fewer members or steps, or use another disk"
            )


def open_output(path: Path) -> xr.Dataset:
    """Lazily, with the user's names and dates."""
    opened = xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False)
    dataset = with_dates(with_full_names(opened))
    if dataset is not opened:
        dataset.set_close(opened.close)
    return dataset


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
