"""Open and write NetCDF files, and record what made them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from eddycast.data.atomic import PathLike, replacing
from eddycast.data.tensors import require_known_format
from eddycast.errors import EddycastError
from eddycast.version import __version__

FORMAT_VERSION = 1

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
        if "time" not in source.coords:
            return source
        time = xr.conventions.encode_cf_variable(source["time"].variable)
        return source.assign_coords(time=time)
    path = Path(source).expanduser()
    if not path.is_file():
        if path.with_name(path.name + ".partial").is_dir():
            raise EddycastError(f"{path} is unfinished; repeat the command that began it")
        raise EddycastError(f"there is no file {path}; check the name")
    with path.open("rb") as file:
        # The netCDF library reads the missing end of a truncated NetCDF 3 file as zeros.
        engine = "scipy" if file.read(4) in (b"CDF\x01", b"CDF\x02") else "netcdf4"
    try:
        dataset = xr.open_dataset(
            path, engine=engine, decode_times=False, decode_timedelta=False, cache=False
        )
    except (IndexError, OSError, TypeError, ValueError) as error:
        raise EddycastError(f"{path} is truncated or is not NetCDF; give a whole copy") from error
    require_known_format(path, dataset.attrs.get("eddycast_format", 1), FORMAT_VERSION)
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
        dataset.to_netcdf(temporary, engine="netcdf4")
