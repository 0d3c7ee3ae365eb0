"""Open data of any kind, write NetCDF files, and record what made them."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from eddycast.data.arrays import UNNAMED, from_array
from eddycast.data.atomic import PathLike, replacing
from eddycast.data.formats import format_of, matches, open_file
from eddycast.data.frames import from_table, table_of
from eddycast.data.hints import Described, Hints, unwrapped
from eddycast.data.joining import as_members, is_timed, runs_of
from eddycast.data.lazy import release
from eddycast.data.limits import MOST_FILES, require_room
from eddycast.data.presentation import with_full_names, with_storable_names
from eddycast.data.tensors import require_known_format
from eddycast.data.tidy import tidied
from eddycast.errors import EddycastError
from eddycast.version import __version__

FORMAT_VERSION = 1

Source: TypeAlias = PathLike | xr.Dataset | xr.DataArray | pd.DataFrame | pd.Series | np.ndarray
"""Data, as a file, a glob or an object in memory. `Described` adds the user's hints to any."""


def name_of(source: Source | Sequence[Source]) -> str:
    """How messages refer to `source`."""
    source, _ = unwrapped(source)
    if isinstance(source, xr.Dataset | xr.DataArray):
        return str(source.encoding.get("source", "the data"))
    if isinstance(source, list | tuple) and source:
        return name_of(source[0]) + f" and {len(source) - 1:,} more" * (len(source) > 1)
    if isinstance(source, pd.DataFrame | pd.Series):
        return "the table"
    return str(source) if _is_path(source) else "the array"


def open_dataset(source: Source | Sequence[Source]) -> xr.Dataset:
    """A lazy view with `time` and `member` so named, NaN for gaps, and times as plain numbers."""
    if len(parts := _parts(source)) == 1:
        return _open(*unwrapped(parts[0]))
    if not parts:
        raise EddycastError("no data was given; name at least one file")
    runs = [_open(*unwrapped(each)) for each in as_sources(parts)]
    return runs[0] if len(runs) == 1 else as_members(runs, name_of(source))


def kind_of(source: Source) -> str | None:
    """What eddycast wrote it as, such as "forecast". No table is parsed to find out."""
    data, _ = unwrapped(next(iter(_parts(source)), None))
    if _is_path(data) and format_of(path := Path(data).expanduser()).startswith(("netcdf", "zarr")):
        with open_file(path, Hints()) as dataset:
            return kind_of(dataset)
    return data.attrs.get("kind") if isinstance(data, xr.Dataset) else None


def as_sources(data: Source | Sequence[Source]) -> Sequence[Source]:
    """The separate runs in `data`. Globs are expanded, and files that follow on are joined."""
    sources = dict(enumerate(_parts(data)))
    files = [at for at, each in sources.items() if _is_path(unwrapped(each)[0])]
    opened = {}
    for at in files if len(files) > 1 else ():
        opened[at] = _open(*unwrapped(sources[at]))
        release(opened[at])
    if timed := [at for at, each in opened.items() if is_timed(each)]:
        runs = runs_of([opened[at] for at in timed])
        for at in timed:
            del sources[at]
        sources |= {timed[position]: run for position, run in runs.items()}
    return [sources[at] for at in sorted(sources)]


def require_apart(out: PathLike | None, data: Source | Sequence[Source] | None) -> None:
    """Refuse an output that would replace the data it is made from, even with `--overwrite`."""
    if out is None or data is None or not (target := Path(out).expanduser()).exists():
        return
    for source, _ in map(unwrapped, _parts(data)):
        joined = source.encoding.get("sources", ()) if isinstance(source, xr.Dataset) else ()
        for path in (Path(name).expanduser() for name in joined or [name_of(source)]):
            if path.exists() and target.samefile(path):
                raise EddycastError(
                    f"{out} is an input too, and would be lost; choose another --out"
                )


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _parts(data: Source | Sequence[Source]) -> list[Any]:
    """Each file or object, with its hints."""
    source, hints = unwrapped(data)
    if _is_path(source):
        parts: list[Any] = matches(os.fspath(source))
    elif isinstance(source, Sequence):
        require_room("the list", [len(source)], "give an array, or fewer", MOST_FILES, "sources")
        parts = [part for each in source for part in _parts(each)]
    else:
        parts = [source]
    return [Described(each, hints) for each in parts] if isinstance(data, Described) else parts


def _open(source: Any, hints: Hints) -> xr.Dataset:
    name = name_of(source)
    if isinstance(source, xr.DataArray):
        opened = source.to_dataset(name=source.name or UNNAMED)
    elif isinstance(source, xr.Dataset):
        opened = source
    elif isinstance(source, pd.DataFrame | pd.Series):
        opened = from_table(table_of(source, hints))
    elif _is_path(source):
        opened = open_file(Path(source).expanduser(), hints)
    elif hasattr(source, "__array__") and np.ndim(source):
        if isinstance(source, np.ma.MaskedArray):
            source = np.ma.filled(source.astype(np.result_type(source.dtype, np.float32)), np.nan)
        opened = from_array(np.asarray(source), name, hints)
    else:
        raise EddycastError(
            f"the data is of type {type(source).__name__}; give a file, or an xarray, pandas or "
            "NumPy object"
        )
    require_known_format(name, opened.attrs.get("eddycast_format", 1), FORMAT_VERSION)
    dataset = tidied(with_full_names(opened), name, hints)
    dataset.encoding = {"sources": [name]} | dataset.encoding | {"source": name, "tidied": True}
    dataset.encoding.pop("from_table", None)
    if _is_path(source):
        dataset.set_close(opened.close)
    return dataset


def provenance(kind: str, settings: Mapping[str, Any], seed: int | None) -> dict[str, object]:
    """The global attributes of every NetCDF file that eddycast writes."""
    return {
        "eddycast_format": FORMAT_VERSION,
        "eddycast_version": __version__,
        "kind": kind,
        "settings": json.dumps(settings),
    } | ({} if seed is None else {"seed": seed})


def settings_of(dataset: xr.Dataset) -> dict[str, Any]:
    """The settings that `provenance` recorded; empty for a file from elsewhere."""
    if "eddycast_format" not in dataset.attrs:
        return {}
    return dict(json.loads(dataset.attrs.get("settings", "{}")))


def write_dataset(dataset: xr.Dataset, path: Path) -> None:
    with replacing(path) as temporary:
        with_storable_names(dataset).to_netcdf(temporary, engine="netcdf4")
