"""Run an ensemble of any size, tile by tile, and hand out its outputs as they come."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike

from eddycast.dynamics.interface import Dynamics
from eddycast.dynamics.keys import Purpose, member_keys
from eddycast.dynamics.stepping import Batch, Outputs, advance

# Tiles take turns, so that three members keep two cores busy to the end.
_TILES_PER_WORKER = 4


@dataclass(frozen=True)
class Ensemble:
    """Members ready to run. Their states are built a tile at a time, when it is their turn."""

    dynamics: Dynamics
    start: Callable[[Int[np.ndarray, " tile"]], Array | np.ndarray]
    """The first states of the members with these indices."""
    parameters: Mapping[str, Float[np.ndarray, " member"]]
    streams: Int[np.ndarray, " member"]
    """The number of each member's stream of noise."""
    seed: int
    first_step: int = 0
    epoch: float | Float[np.ndarray, " member"] = 0.0
    """The time at which the count of steps is zero."""

    @property
    def size(self) -> int:
        return len(self.streams)

    def batch(self, members: Int[np.ndarray, " tile"], states: np.ndarray | None = None) -> Batch:
        """These members, at their start or at the given states."""
        return jax.device_put(
            Batch(
                states=self.start(members) if states is None else states,  # type: ignore[arg-type]
                parameters={name: row[members] for name, row in self.parameters.items()},  # type: ignore[misc]
                keys=member_keys(self.seed, Purpose.NOISE, self.streams[members]),
                epochs=np.broadcast_to(np.asarray(self.epoch, float), self.size)[members],  # type: ignore[arg-type]
            )
        )


@dataclass
class Cursor:
    """How far a run has come: all that is needed to take it up again."""

    tile_size: int
    tiles_begun: int = 0
    under_way: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict)
    """For each unfinished tile, the steps that it has taken and its states."""

    @classmethod
    def at_start(cls, ensemble: Ensemble) -> "Cursor":
        tiling = ensemble.dynamics.tiling
        rounds = -(-ensemble.size // (tiling.members * tiling.workers))
        if ensemble.size <= tiling.members // 4:
            return cls(tile_size=ensemble.size)
        return cls(tile_size=-(-ensemble.size // (rounds * tiling.workers)))

    def member_steps(self, members: int, steps: int) -> int:
        """The work done, out of `members` times `steps`."""
        begun = min(self.tiles_begun * self.tile_size, members)
        return begun * steps - sum(
            min(self.tile_size, members - tile * self.tile_size) * (steps - taken)
            for tile, (taken, _) in self.under_way.items()
        )


class Chunk(NamedTuple):
    """The outputs of one tile over consecutive steps, as (member, step, ...)."""

    members: slice
    steps: range
    """Counted from 1, the state one interval after the start."""
    outputs: Outputs
    states: np.ndarray
    """The states after the last of these steps."""


def stream(
    ensemble: Ensemble, steps: int, cursor: Cursor | None = None, stops: ArrayLike = ()
) -> Generator[Chunk]:
    """Yield every step of every member once. Each tile's chunks come in order.

    A chunk ends at each of the sorted `stops`. `cursor` always counts the chunks yielded so far.
    """
    cursor = cursor or Cursor.at_start(ensemble)
    tiling, size = ensemble.dynamics.tiling, cursor.tile_size
    ends = np.append(np.asarray(stops, int), steps)
    tiles = -(-ensemble.size // size)

    def members_of(tile: int) -> np.ndarray:
        # The last tile repeats a member rather than compile for another size.
        return np.minimum(np.arange(tile * size, (tile + 1) * size), ensemble.size - 1)

    def work(tile: int, taken: int, batch: Batch) -> tuple[int, range, Batch, Outputs]:
        count = int(min(tiling.steps, ends[np.searchsorted(ends, taken, "right")] - taken))
        with jax.enable_x64(double_precision):  # the setting is per thread
            batch, outputs = advance(
                ensemble.dynamics, batch, ensemble.first_step + taken, count, tiling.steps
            )
        return tile, range(taken + 1, taken + count + 1), batch, outputs

    double_precision = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    waiting = deque(
        (tile, taken, ensemble.batch(members_of(tile), states))
        for tile, (taken, states) in cursor.under_way.items()
    )
    running: set[Future[tuple[int, range, Batch, Outputs]]] = set()

    def keep_workers_busy() -> None:
        while (
            cursor.tiles_begun < tiles
            and len(cursor.under_way) < _TILES_PER_WORKER * tiling.workers
        ):
            batch = ensemble.batch(members_of(cursor.tiles_begun))
            cursor.under_way[cursor.tiles_begun] = (0, np.asarray(batch.states))
            waiting.append((cursor.tiles_begun, 0, batch))
            cursor.tiles_begun += 1
        while waiting and len(running) <= tiling.workers:
            running.add(pool.submit(work, *waiting.popleft()))

    pool = ThreadPoolExecutor(tiling.workers)
    try:
        keep_workers_busy()
        while running:
            finished = wait(running, return_when=FIRST_COMPLETED).done.pop()
            running.remove(finished)
            tile, taken, batch, outputs = finished.result()
            states = np.asarray(batch.states)
            if taken[-1] < steps:
                cursor.under_way[tile] = (taken[-1], states)
                waiting.append((tile, taken[-1], batch))
            else:
                del cursor.under_way[tile]
            keep_workers_busy()
            members = slice(tile * size, min((tile + 1) * size, ensemble.size))
            real = members.stop - members.start
            outputs = jax.tree.map(lambda rows, real=real: rows[:real], outputs)
            yield Chunk(members, taken, outputs, states[:real])
    finally:
        pool.shutdown(cancel_futures=True)


def rollout(ensemble: Ensemble, steps: int) -> Float[np.ndarray, "member steps variable *grid"]:
    """What is seen of every member at each of the next `steps`, in memory, less `origin`."""
    seen = np.empty(0)
    for chunk in stream(ensemble, steps):
        rows = chunk.outputs.seen
        if not seen.size:
            seen = np.empty((ensemble.size, steps, *rows.shape[2:]), rows.dtype)
        seen[chunk.members, chunk.steps.start - 1 : chunk.steps.stop - 1] = rows
    return seen
