"""The folder beside an output in which an unfinished job keeps what it needs to resume."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from eddycast.data.atomic import TEMPORARY, PathLike, partial_folder, replacing, require_writable
from eddycast.dynamics.keys import resolve_seed
from eddycast.errors import EddycastError
from eddycast.progress import say

_FORMAT_VERSION = 1
_JOB, _LOCK, _SPENT = "job.json", "lock", "spent"


@dataclass(frozen=True)
class Workspace:
    out: Path
    folder: Path
    seed: int


@contextmanager
def claimed(out: PathLike, overwrite: bool) -> Iterator[Path]:
    """Keep every other command from writing `out` during the block."""
    out = require_writable(out, overwrite)
    folder = partial_folder(out)
    folder.mkdir(exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise EddycastError(
            f"another command is writing {out}; wait for it, or choose another name"
        ) from None
    try:
        for path in folder.glob(TEMPORARY):
            path.unlink()
        if (folder / _SPENT).exists():
            _discard(folder)
        yield require_writable(out, overwrite)  # another may have finished meanwhile
    finally:
        if not _saved_work(folder):
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            folder.rmdir()  # NFS keeps the lock's file until it is closed


def claimed_if_named(out: PathLike | None, overwrite: bool) -> AbstractContextManager[Path | None]:
    """For a command whose output file is optional."""
    return nullcontext() if out is None else claimed(out, overwrite)


@contextmanager
def workspace(
    out: PathLike, job: Mapping[str, Any], seed: int | None, overwrite: bool
) -> Iterator[Workspace]:
    """Claim `out` for a job, and find what an earlier try at the same job left.

    `job` holds, as JSON values, everything but the seed that decides the result. With no `seed`,
    a resumed job keeps the one it drew. The folder goes when the block ends well, and stays if it
    fails with any work saved.
    """
    with claimed(out, overwrite) as path:
        folder = partial_folder(path)
        yield Workspace(path, folder, _begin(folder, dict(job), seed, overwrite))
        _discard(folder)


def wait_for_writer(out: Path) -> None:
    if (lock := partial_folder(out) / _LOCK).exists():
        with FileLock(lock):
            pass


def _saved_work(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.name not in (_JOB, _LOCK, _SPENT)]


def _discard(folder: Path) -> None:
    """The mark keeps a kill from leaving half of the work to be resumed."""
    (folder / _SPENT).touch()
    for path in _saved_work(folder):
        with suppress(OSError):  # NFS again, with a file that is still open
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    (folder / _SPENT).unlink()


def _begin(folder: Path, job: dict[str, Any], seed: int | None, overwrite: bool) -> int:
    wanted = json.loads(json.dumps(job)) | {"format": _FORMAT_VERSION}
    if seed is not None:
        wanted["seed"] = resolve_seed(seed)
    if _saved_work(folder):
        try:
            begun = json.loads((folder / _JOB).read_text())
        except (OSError, ValueError):
            begun = {}
        changed = [name for name in wanted if begun.get(name) != wanted[name]]
        if not changed:
            say(f"resuming from {folder}")
            return int(begun["seed"])
        if not overwrite:
            raise EddycastError(
                f"{folder} holds an unfinished job that differs in {', '.join(changed)}; "
                "repeat that command to finish it, or add --overwrite to discard it"
            )
        _discard(folder)
    wanted["seed"] = resolve_seed(seed)
    with replacing(folder / _JOB) as temporary:
        temporary.write_text(json.dumps(wanted, indent=1))
    return int(wanted["seed"])
