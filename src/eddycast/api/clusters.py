"""Run a command as shards on the workers of a Dask cluster, and merge them."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import xarray as xr

from eddycast.data.hints import Described
from eddycast.data.workspace import wait_for_writer, workspace
from eddycast.dynamics.keys import resolve_seed
from eddycast.errors import EddycastError, EddycastWarning
from eddycast.progress import task

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client | None"
Command = Callable[..., xr.Dataset]

_SHARDS_PER_WORKER, _FEWEST_SHARDS, _SECONDS_TO_CONNECT = 4, 8, 10
_SECONDS_BETWEEN_LOOKS = 5
# A shard uses all of its worker's cores, and the NetCDF library is not safe on threads.
_ONE_AT_A_TIME = threading.Lock()


def on_cluster(
    command: Command, arguments: Mapping[str, Any], job: Mapping[str, Any], most_shards: int
) -> xr.Dataset:
    """`command(**arguments)`, where `job` is all but the seed that decides its result."""
    from eddycast.api.merge import merge_into  # it imports the commands that call this

    if arguments["shard"] is not None:
        raise EddycastError("both --shard and --scheduler are given; give one of them")
    seed, out = arguments["seed"], arguments["out"]
    shared = {name: _absolute(value) for name, value in arguments.items()}
    shared |= {"scheduler": None, "overwrite": False}
    with _connected(arguments["scheduler"]) as client:
        count = min(max(_SHARDS_PER_WORKER * len(client.nthreads()), _FEWEST_SHARDS), most_shards)
        if out is None:
            parts = _gather(client, command, shared | {"seed": resolve_seed(seed)}, [None] * count)
            return merge_into(None, parts)
        job = {"kind": f"{command.__name__} on a cluster", **job}
        with workspace(out, job, seed, arguments["overwrite"]) as space:
            for begun in space.folder.glob("shard-*-of-*"):  # the cluster may have grown since
                count = int(begun.name.split("-")[-1].split(".")[0])
            paths = [space.folder.resolve() / f"shard-{i}-of-{count}.nc" for i in range(count)]
            _gather(client, command, shared | {"seed": space.seed}, [*paths])
            if not all(path.exists() for path in paths):
                raise EddycastError(
                    f"the workers do not share {space.folder}; choose another --out"
                )
            return merge_into(space.out, paths)


def _absolute(value: object) -> object:
    """Workers may have been started in another folder."""
    if isinstance(value, Described):
        return replace(value, source=_absolute(value.source))
    if isinstance(value, list | tuple) and any(isinstance(v, str | os.PathLike) for v in value):
        return [_absolute(each) for each in value]
    if isinstance(value, str | os.PathLike):
        path = Path(value).expanduser()
        if path.is_file() or (path.suffix and (path.exists() or "*" in str(path))):
            return path.absolute()
    return value


@contextmanager
def _connected(scheduler: "str | Client") -> Iterator["Client"]:
    if not isinstance(scheduler, str):
        yield scheduler
        return
    if find_spec("distributed") is None:
        raise EddycastError("--scheduler needs Dask; install it with `pip install distributed`")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EddycastError(
            f"no Dask scheduler answers at {scheduler}; check the address, such as tcp://HOST:8786"
        ) from error
    with client:
        yield client


def _gather(
    client: "Client", command: Command, arguments: dict[str, Any], outs: list[Path | None]
) -> list[xr.Dataset]:
    from distributed import KilledWorker, wait

    # Wrapped, because Dask would take a dictionary or a list apart in search of tasks.
    call, futures = _Call(command, arguments), list[Any]()
    try:
        with task(f"{command.__name__} on the cluster", len(outs)) as report:
            running: set[Any] = set()
            while running or len(futures) < len(outs):
                # One for each worker: a shard that has begun cannot be cancelled or moved.
                room = max(len(client.nthreads()), 1) - len(running)
                for number in range(len(futures), min(len(futures) + room, len(outs))):
                    shard = f"{number}/{len(outs)}"
                    futures.append(client.submit(call, shard, outs[number], pure=False))
                    running.add(futures[-1])
                with client.as_current(), suppress(TimeoutError):
                    done, running = wait(running, _SECONDS_BETWEEN_LOOKS, "FIRST_COMPLETED")
                    client.gather(list(done))  # raises a worker's error
                report(len(futures) - len(running))
        return client.gather(futures)
    except KilledWorker as error:
        raise EddycastError(
            "workers keep dying on one shard; give them more memory or time, and repeat the command"
        ) from error
    finally:
        client.cancel(futures)


class _Call:
    def __init__(self, command: Command, arguments: dict[str, Any]) -> None:
        self.command, self.arguments = command, arguments

    def __call__(self, shard: str, out: Path | None) -> xr.Dataset | None:
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore", category=EddycastWarning):
            if out is None:
                return self.command(**self.arguments | {"shard": shard})
            wait_for_writer(out)  # a worker of an interrupted call may still be at it
            if not out.exists():
                self.command(**self.arguments | {"shard": shard, "out": out}).close()
            return None
