"""Run an ensemble of any size, tile by tile, and hand out its outputs as they come."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike

from eddycast.dynamics.interface import Dynamics
from eddycast.dynamics.keys import Purpose, member_keys
from eddycast.dynamics.stepping import Batch, Outputs, advance
from eddycast.dynamics.workers import Workers

# Tiles take turns, so that three members keep two cores busy to the end.
_TILES_PER_WORKER = 4
_MOST_LENGTHENING = 4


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

    def part(self, members: range) -> "Ensemble":
        rows = slice(members.start, members.stop)
        return replace(
            self,
            start=lambda tile: self.start(members.start + tile),
            parameters={name: values[rows] for name, values in self.parameters.items()},
            streams=self.streams[rows],
            epoch=self.epoch[rows] if isinstance(self.epoch, np.ndarray) else self.epoch,
        )

    def batch(
        self,
        members: Int[np.ndarray, " tile"],
        states: np.ndarray | None = None,
        streams: Int[np.ndarray, " tile"] | None = None,
    ) -> Batch:
        """These members, with their first states and their own noise unless others are given."""
        streams = self.streams[members] if streams is None else streams
        return jax.device_put(
            Batch(
                states=self.start(members) if states is None else states,  # type: ignore[arg-type]
                parameters={name: row[members] for name, row in self.parameters.items()},  # type: ignore[misc]
                keys=member_keys(self.seed, Purpose.NOISE, streams),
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
    skipped: int = 0
    """Places in the first tile that belong to members of an earlier shard."""

    @classmethod
    def at_start(cls, ensemble: Ensemble, first_member: int = 0) -> "Cursor":
        """Tiles are the same on any number of cores or shards, and go evenly into GPUs."""
        most, size = ensemble.dynamics.tiling.members, ensemble.size
        hands = 2 if jax.default_backend() == "cpu" else max(jax.local_device_count(), 2)
        if size > most // (2 * hands):
            size = -(-size // (hands * -(-size // (hands * most))))
        return cls(tile_size=size, skipped=first_member % size)

    def members_of(self, tile: int, members: int) -> range:
        first = tile * self.tile_size - self.skipped
        return range(max(first, 0), min(first + self.tile_size, members))

    def member_steps(self, members: int, steps: int) -> int:
        """The work done, out of `members` times `steps`."""
        begun = min(max(self.tiles_begun * self.tile_size - self.skipped, 0), members)
        return begun * steps - sum(
            len(self.members_of(tile, members)) * (steps - taken)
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
    capacity = tiling.steps
    if ensemble.dynamics.differentiable:  # so compiled whole: few members cost less than the call
        capacity *= int(np.clip(tiling.members // size // 2, 1, _MOST_LENGTHENING))
    ends = np.append(np.asarray(stops, int), steps)
    tiles, workers = -(-(ensemble.size + cursor.skipped) // size), Workers(tiling)

    def members_of(tile: int) -> np.ndarray:
        # A tile at either end repeats a member rather than compile for another size.
        return np.clip(tile * size - cursor.skipped + np.arange(size), 0, ensemble.size - 1)

    def work(tile: int, taken: int, batch: Batch) -> tuple[int, range, Batch, Outputs]:
        count = int(min(capacity, ends[np.searchsorted(ends, taken, "right")] - taken))
        batch, outputs = advance(
            ensemble.dynamics, batch, ensemble.first_step + taken, count, capacity
        )
        return tile, range(taken + 1, taken + count + 1), batch, outputs

    waiting = deque(
        (tile, taken, ensemble.batch(members_of(tile), states))
        for tile, (taken, states) in cursor.under_way.items()
    )
    running: set[Future[tuple[int, range, Batch, Outputs]]] = set()

    def keep_workers_busy() -> None:
        while (
            cursor.tiles_begun < tiles and len(cursor.under_way) < _TILES_PER_WORKER * workers.count
        ):
            batch = ensemble.batch(members_of(cursor.tiles_begun))
            cursor.under_way[cursor.tiles_begun] = (0, np.asarray(batch.states))
            waiting.append((cursor.tiles_begun, 0, batch))
            cursor.tiles_begun += 1
        while waiting and len(running) <= workers.count:
            running.add(workers.submit(work, *waiting.popleft()))

    with workers:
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
            members, first = cursor.members_of(tile, ensemble.size), cursor.skipped * (tile == 0)
            real = slice(first, first + len(members))
            outputs = jax.tree.map(lambda rows, real=real: rows[real], outputs)
            yield Chunk(slice(members.start, members.stop), taken, outputs, states[real])


def rollout(ensemble: Ensemble, steps: int) -> Float[np.ndarray, "member steps variable *grid"]:
    """What is seen of every member at each of the next `steps`, in memory, less `origin`."""
    seen = np.empty(0)
    for chunk in stream(ensemble, steps):
        rows = chunk.outputs.seen
        if not seen.size:
            seen = np.empty((ensemble.size, steps, *rows.shape[2:]), rows.dtype)
        seen[chunk.members, chunk.steps.start - 1 : chunk.steps.stop - 1] = rows
    return seen
