"""Run the independent pieces of a job on all cores, and keep each on disk as it is finished."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from eddycast.data.atomic import PathLike
from eddycast.data.tensors import read_tensors, write_tensors
from eddycast.data.workspace import workspace
from eddycast.dynamics.interface import Tiling
from eddycast.dynamics.keys import resolve_seed
from eddycast.dynamics.workers import Workers
from eddycast.progress import task

Arrays = dict[str, np.ndarray]
Tick = Callable[[float], None]
"""A piece calls it often, with the share of itself that is done. It raises if the job stopped."""
Piece = Callable[[Tick], Arrays]

_SECONDS_BETWEEN_REPORTS = 0.25


@contextmanager
def job_space(
    out: PathLike | None, job: Mapping[str, Any], seed: int | None, overwrite: bool
) -> Iterator[tuple[int, Path | None, Path | None]]:
    """The seed, the folder for finished pieces, and the output. With no `out`, only the seed."""
    if out is None:
        yield resolve_seed(seed), None, None
        return
    with workspace(out, job, seed, overwrite) as space:
        yield space.seed, space.folder, space.out


def complete(
    pieces: Mapping[str, Piece], tiling: Tiling, folder: Path | None, description: str
) -> dict[str, Arrays]:
    """The result of each named piece: from `folder` if it is there, and else by running it."""
    shares, stopped = dict.fromkeys(pieces, 0.0), threading.Event()

    def run(name: str) -> Arrays:
        def tick(share: float) -> None:
            if stopped.is_set():
                raise CancelledError
            shares[name] = share

        path = folder and folder / f"{name}.safetensors"
        if path and path.exists():
            arrays = read_tensors(path, "piece").arrays
        else:
            arrays = pieces[name](tick)
            if path:
                write_tensors(path, "piece", arrays, {})
        shares[name] = 1.0
        return arrays

    with task(description, len(pieces)) as report, Workers(tiling) as workers:
        try:
            futures = {name: workers.submit(run, name) for name in pieces}
            waiting = set(futures.values())
            while waiting:
                done, waiting = wait(waiting, _SECONDS_BETWEEN_REPORTS)
                for future in done:
                    future.result()
                report(sum(shares.values()))
        finally:
            stopped.set()
    return {name: future.result() for name, future in futures.items()}
