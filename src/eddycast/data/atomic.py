"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eddycast.errors import EddycastError

PathLike = str | os.PathLike[str]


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
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, in `scratch` or beside `path`, that becomes `path` on success."""
    temporary = (scratch or path.parent) / f".{secrets.token_hex(4)}.{path.name}"
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
