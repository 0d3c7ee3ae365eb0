"""Files that appear whole or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eddycast.errors import EddycastError

PathLike = str | os.PathLike[str]

TEMPORARY = f".{'[0-9a-f]' * 8}.*"
"""Matches what `replacing` leaves if it is killed."""
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def partial_folder(out: Path) -> Path:
    """Where the command that writes `out` keeps its work."""
    return out.with_name(out.name + ".partial")


def require_finished(path: Path) -> None:
    if not path.exists() and partial_folder(path).is_dir():
        raise EddycastError(f"{path} is unfinished; repeat the command that began it")


def require_writable(path: PathLike, overwrite: bool) -> Path:
    """Refuse, before any work is done, an output that exists or cannot be made."""
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise EddycastError(f"{path} is {kind}; give the name of a file to write")
    if path.exists() and not overwrite:
        raise EddycastError(f"{path} exists already; choose another name, or add --overwrite")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EddycastError(f"cannot write {path}: {error.strerror}; choose another") from error
    if not os.access(path.parent, os.W_OK):
        raise EddycastError(f"cannot write in {path.parent}; choose another folder")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` on success."""
    scratch = partial_folder(path) if partial_folder(path).is_dir() else path.parent
    temporary = scratch / f".{secrets.token_hex(4)}.{path.name}"
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except (RuntimeError, PermissionError):
        # The NetCDF library reports a full disk as one of these. A plain write names the cause.
        with temporary.open("ab") as file:
            file.write(bytes(2**23))
        raise
    finally:
        if temporary.exists():
            os.truncate(temporary, 0)  # a library that failed may hold it open, and so its space
            temporary.unlink()
