"""Open one file, of the kind that its first bytes show."""

import glob
import re
from importlib.util import find_spec
from pathlib import Path

import xarray as xr

from eddycast.data.arrays import open_npy, open_npz
from eddycast.data.atomic import require_finished
from eddycast.data.frames import from_table
from eddycast.data.hints import Hints
from eddycast.data.lazy import RELEASE
from eddycast.data.limits import MOST_FILES, require_room
from eddycast.data.tables import read_table
from eddycast.data.tensors import file_format
from eddycast.errors import EddycastError

_RAW = {"decode_times": False, "decode_timedelta": False, "cache": False}
_ZARR_MARKS = ("zarr.json", ".zgroup")
_OTHER_KINDS = {
    b"GRIB": "GRIB",
    b"PAR1": "Parquet",
    b"MATLAB": "a MATLAB file",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed",
    b"\x80": "a pickle, which could run code",
    b"\x89PNG": "a picture",
    b"\xff\xd8": "a picture",
    b"%PDF": "a document",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
    b"{": "JSON",
    b"[{": "JSON",
}


def matches(pattern: str) -> list[str]:
    """The files of a glob, with run2 before run10. Any other name stands for itself."""
    path = Path(pattern).expanduser()
    if not glob.has_magic(pattern) or path.exists():
        return [pattern]
    found = [each for each in glob.glob(str(path), recursive=True) if not each.endswith(".partial")]  # noqa: PTH207
    if not found:
        raise EddycastError(f"no file matches {pattern}; check the pattern")
    require_room(pattern, [len(found)], "join some of them first", MOST_FILES, "files")
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def format_of(path: Path) -> str:
    """One of netcdf3, netcdf4, zarr, npy, npz and table. Anything else is refused by name."""
    if path.is_dir():
        if any((path / mark).exists() for mark in _ZARR_MARKS):
            return "zarr"
        raise EddycastError(f"{path} is a folder; give a file, or a pattern such as '{path}/*.nc'")
    if not path.is_file():
        require_finished(path)
        raise EddycastError(f"there is no file {path}; check the name")
    if (stored_as := file_format(path)) == "safetensors" and path.suffix != ".csv":
        raise EddycastError(f"{path} is a model and not data; give a NetCDF file in its place")
    if stored_as in ("netcdf3", "netcdf4"):
        return stored_as
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return "npz" if head.startswith(b"PK") else "npy"
    for start, kind in _OTHER_KINDS.items():
        if head.startswith(start):
            raise EddycastError(f"{path} is {kind}; give NetCDF, Zarr, CSV, NPY or NPZ")
    if path.suffix.lower() in (".npy", ".npz"):
        raise EddycastError(f"{path} is truncated or is not NumPy's; give a whole copy")
    return "netcdf4" if path.suffix.lower() in (".nc", ".nc4", ".cdf", ".h5") else "table"


def open_file(path: Path, hints: Hints) -> xr.Dataset:
    match format_of(path):
        case "table":
            return from_table(read_table(path, hints))
        case "npy":
            return open_npy(path, hints)
        case "npz":
            return open_npz(path, hints)
        case "zarr":
            return _open_zarr(path)
        case stored_as:
            return _open_netcdf(path, classic=stored_as == "netcdf3")


def _open_netcdf(path: Path, classic: bool) -> xr.Dataset:
    try:
        if classic:  # the netCDF library reads the missing end of such a file as zeros
            xr.open_dataset(path, engine="scipy", decode_cf=False).close()
        store = xr.backends.NetCDF4DataStore.open(str(path.resolve()))
        dataset = xr.open_dataset(store, **_RAW)  # type: ignore[arg-type]
    except (IndexError, OSError, TypeError, ValueError) as error:
        raise EddycastError(f"{path} is truncated or is not NetCDF; give a whole copy") from error
    with path.open("rb") as file:
        uncompressed = file.read(3) == b"CDF"
    stored = (each.size * each.encoding["dtype"].itemsize for each in dataset.variables.values())
    if uncompressed and path.stat().st_size < sum(stored):
        raise EddycastError(f"{path} is truncated; give a whole copy")
    dataset.encoding[RELEASE] = store.close
    return dataset


def _open_zarr(path: Path) -> xr.Dataset:
    if find_spec("zarr") is None:
        raise EddycastError(f"{path} is Zarr; install eddycast with the extra [zarr] to read it")
    try:
        return xr.open_dataset(path.resolve(), engine="zarr", consolidated=False, **_RAW)  # type: ignore[arg-type]
    except (KeyError, OSError, TypeError, ValueError) as error:
        raise EddycastError(
            f"{path} is damaged, or is not Zarr as xarray writes it ({error}); give a whole copy"
        ) from error
