"""Named arrays with a JSON header, as safetensors: models, checkpoints and cursors."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike

from eddycast.data.atomic import PathLike, replacing
from eddycast.errors import EddycastError
from eddycast.version import __version__

FORMAT_VERSION = 1


class Tensors(NamedTuple):
    kind: str
    arrays: dict[str, np.ndarray]
    header: dict[str, Any]
    version: str
    """The version of eddycast that wrote the file."""


def write_tensors(
    path: Path, kind: str, arrays: Mapping[str, ArrayLike], header: Mapping[str, Any]
) -> None:
    # safetensors scrambles arrays that are not contiguous.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "eddycast_format": str(FORMAT_VERSION),
        "eddycast_version": __version__,
        "kind": kind,
        "header": text,
        "checksum": _checksum(contiguous, text),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(contiguous, metadata))


def file_format(path: Path) -> Literal["netcdf3", "netcdf4", "safetensors"] | None:
    """What a file's first bytes say that it is."""
    with path.open("rb") as file:
        head = file.read(10)
    if head[:4] in (b"CDF\x01", b"CDF\x02"):
        return "netcdf3"
    if head[:4] in (b"CDF\x05", b"\x89HDF"):
        return "netcdf4"
    return "safetensors" if head[8:] == b'{"' else None


def read_tensors(path: PathLike, kind: str | None = None) -> Tensors:
    """Read a file of `write_tensors`, and refuse it if it is damaged or of another `kind`."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise EddycastError(f"there is no file {path}; check the name")
    if file_format(path) in ("netcdf3", "netcdf4"):
        raise EddycastError(
            f"{path} is data and not a model; give a .safetensors file in its place"
        )
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if "eddycast_format" not in metadata:
                raise EddycastError(f"eddycast did not write {path}; give one of its own files")
            arrays = file.get_tensors()
    except safetensors.SafetensorError as error:
        raise EddycastError(
            f"{path} is truncated or is not a safetensors file; give a whole copy"
        ) from error
    require_known_format(path, metadata["eddycast_format"], FORMAT_VERSION)
    if metadata.get("checksum") != _checksum(arrays, metadata.get("header", "")):
        raise EddycastError(f"{path} is damaged (its checksum differs); give a whole copy")
    if kind not in (None, metadata["kind"]):
        raise EddycastError(f"{path} is of kind {metadata['kind']!r}; give one of kind {kind!r}")
    header = json.loads(metadata["header"])
    return Tensors(metadata["kind"], arrays, header, metadata["eddycast_version"])


@contextmanager
def loading(path: PathLike, kind: str, newest: int, maker: str) -> Iterator[Tensors]:
    """A model's file, to be assembled in the block. A fault there is blamed on the file."""
    stored = read_tensors(path, kind)
    try:
        require_known_format("it", stored.header["format"], newest)
        yield stored
    except EddycastError as error:
        raise EddycastError(f"cannot load {path}: {error}") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise EddycastError(
            f"{path} does not describe a whole model ({error!r}); give a file made by {maker}"
        ) from error


def require_known_format(source: object, stored: object, newest: int) -> None:
    if str(stored) not in map(str, range(1, newest + 1)):
        raise EddycastError(
            f"{source} has format {stored}, and this eddycast reads up to {newest}; upgrade it"
        )


def _checksum(arrays: Mapping[str, np.ndarray], header: str) -> str:
    checksum = zlib.crc32(header.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return f"{checksum:08x}"
