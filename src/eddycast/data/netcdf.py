"""Open and write NetCDF files, and record what made them."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from eddycast.data.atomic import PathLike, replacing
from eddycast.data.tensors import file_format, require_known_format
from eddycast.errors import EddycastError
from eddycast.version import __version__

FORMAT_VERSION = 1
_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset"}

Source = PathLike | xr.Dataset | xr.DataArray
"""Data, as a file or in memory."""


def name_of(source: Source) -> str:
    """How messages refer to `source`."""
    if isinstance(source, xr.Dataset | xr.DataArray):
        return str(source.encoding.get("source", "the data"))
    return str(source)


def open_dataset(source: Source) -> xr.Dataset:
    """A lazy view of `source`, with missing values as NaN and times as plain numbers."""
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "value")
    if isinstance(source, xr.Dataset):
        return _as_if_read(source)
    if not isinstance(source, str | os.PathLike):
        raise EddycastError(
            f"the data is of type {type(source).__name__}; give one file or one xarray object"
        )
    path = Path(source).expanduser()
    if path.is_dir():
        raise EddycastError(f"{path} is a folder; give the name of a file")
    if not path.is_file():
        if path.with_name(path.name + ".partial").is_dir():
            raise EddycastError(f"{path} is unfinished; repeat the command that began it")
        raise EddycastError(f"there is no file {path}; check the name")
    if (stored_as := file_format(path)) == "safetensors":
        raise EddycastError(f"{path} is a model and not data; give a NetCDF file in its place")
    # The netCDF library reads the missing end of a truncated NetCDF 3 file as zeros.
    engine = "scipy" if stored_as == "netcdf3" else "netcdf4"
    try:
        dataset = xr.open_dataset(
            path, engine=engine, decode_times=False, decode_timedelta=False, cache=False
        )
    except (IndexError, OSError, TypeError, ValueError) as error:
        raise EddycastError(f"{path} is truncated or is not NetCDF; give a whole copy") from error
    require_known_format(path, dataset.attrs.get("eddycast_format", 1), FORMAT_VERSION)
    return dataset


def _as_if_read(dataset: xr.Dataset) -> xr.Dataset:
    packed = {
        name: field.variable.drop_encoding()
        for name, field in dataset.data_vars.items()
        if _PACKING & field.attrs.keys()
    }
    decoded = xr.decode_cf(xr.Dataset(packed), decode_times=False, decode_timedelta=False)
    dataset = dataset.assign(decoded.variables)
    if "time" not in dataset.coords:
        return dataset
    time = dataset["time"].variable
    if time.dtype.kind in "mM" and time.isnull().any():
        raise EddycastError(f"a time of {name_of(dataset)} is missing (NaT); drop that snapshot")
    return dataset.assign_coords(time=xr.conventions.encode_cf_variable(time))


def as_sources(data: Source | Sequence[Source]) -> Sequence[Source]:
    return [data] if isinstance(data, str) or not isinstance(data, Sequence) else data


def require_apart(out: PathLike | None, data: Source | Sequence[Source] | None) -> None:
    """Refuse an output that would replace the data it is made from, even with `--overwrite`."""
    if out is None or data is None or not (target := Path(out).expanduser()).exists():
        return
    for source in as_sources(data):
        path = Path(name_of(source)).expanduser()
        if path.exists() and target.samefile(path):
            raise EddycastError(f"{out} is an input too, and would be lost; choose another --out")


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
        dataset.to_netcdf(temporary, engine="netcdf4")
