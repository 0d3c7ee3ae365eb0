"""Advance members until something happens to each. Those that are done cost nothing more."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.interface import Dynamics
from eddycast.dynamics.stepping import Batch, Outputs, by_member, collect, outputs_of
from eddycast.errors import EddycastError
from eddycast.events.blocks import Blocks
from eddycast.events.interface import Event, Memories, Memory, Readings

_STRIDE, _GAUGED_STRIDE, _SMALL_STATE = 32, 8, 16


class Walkers(NamedTuple):
    """Members under way. Every field has them along its first axis."""

    members: Int[np.ndarray, " walker"]
    """Their places in the ensemble, which give their parameters."""
    streams: Int[np.ndarray, " walker"]
    steps: Int[np.ndarray, " walker"]
    """Taken so far."""
    memory: Int[np.ndarray, "walker event"]
    states: np.ndarray

    def take(self, rows: np.ndarray) -> "Walkers":
        return Walkers(*(field[rows] for field in self))

    @staticmethod
    def join(groups: Sequence["Walkers"]) -> "Walkers":
        return Walkers(*map(np.concatenate, zip(*groups, strict=True)))


class Leg(NamedTuple):
    """A stretch of one tile. Where a walker's run ends within it, the later times are not live."""

    rows: Int[np.ndarray, " walker"]
    """Their places among the walkers that set out."""
    before: Walkers
    steps: Int[np.ndarray, "walker time"]
    live: Bool[np.ndarray, "walker time"]
    ended: Bool[np.ndarray, "walker time"]
    happened: Bool[np.ndarray, "walker time"]
    rivalled: Bool[np.ndarray, "walker time"]
    memories: Int[np.ndarray, "walker time event"]
    gauges: Readings | None
    states: np.ndarray | None
    outputs: Outputs
    """On the device, as (time, walker, ...), with padding at the end of both."""

    def walkers_at(self, rows: np.ndarray, times: np.ndarray) -> Walkers:
        assert self.states is not None
        moved = self.steps[rows, times], self.memories[rows, times], self.states[rows, times]
        return Walkers(self.before.members[rows], self.before.streams[rows], *moved)

    def outputs_at(self, rows: np.ndarray, times: np.ndarray) -> Outputs:
        each = np.zeros(self.outputs.seen.shape[1], np.int32)
        each[rows] = times
        return jax.tree.map(lambda row: np.asarray(row)[rows], _pick(self.outputs, each))

    @property
    def target_memories(self) -> Memories:
        return self.memories[..., 0]


@dataclass(frozen=True)
class Course:
    """Members run for `steps`, or until the first of `events`. Any second one is its rival."""

    ensemble: Ensemble
    events: tuple[Event, ...]
    steps: int
    remedy: str
    recalled: tuple[Memory | None, ...] = (None, None)
    """For each event, what each member's past has left in its memory."""

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks.of(self.ensemble)

    def with_seed(self, seed: int) -> Self:
        return replace(self, ensemble=replace(self.ensemble, seed=seed))

    def set_out(self, members: np.ndarray) -> Walkers:
        tiles = [*self._tiles(len(members))]
        states = [np.asarray(self.ensemble.start(members[padded])) for _, padded in tiles]
        memory = np.empty((len(members), len(self.events)), int)
        for at, (event, recalled) in enumerate(zip(self.events, self.recalled, strict=False)):
            if recalled is not None:
                memory[:, at] = recalled[members]
                continue
            for (rows, padded), own in zip(tiles, states, strict=True):
                batch = self.ensemble.batch(members[padded], own)
                readings = np.asarray(_first_readings(event, self.ensemble.dynamics, batch))
                memory[rows, at] = event.begin(readings, afresh=not at)[: len(rows)]
        streams, steps = self.ensemble.streams[members], np.zeros(len(members), int)
        return Walkers(members, streams, steps, memory, np.concatenate(states)[: len(members)])

    def walk(
        self, walkers: Walkers, gauged: Event | None = None, stop: bool = True
    ) -> Iterator[Leg]:
        """With a `gauged` event, the legs hold its gauge and every state too."""
        # A walker that is done runs on to the end of its leg, but each leg costs a call.
        stride = _STRIDE if gauged is None else _GAUGED_STRIDE
        stride *= 4 if not stop or math.prod(walkers.states.shape[1:]) <= _SMALL_STATE else 1
        stride *= 4 if gauged is None and self.steps > 4 * _STRIDE else 1
        legs = -(-self.steps // min(stride, self.ensemble.dynamics.tiling.steps))
        stride = -(-self.steps // legs)
        rows = np.argsort(walkers.steps, kind="stable")  # so that a tile's walkers end together
        walkers = walkers.take(rows)
        while len(rows):
            going, moved = [], []
            for real, padded in self._tiles(len(rows)):
                tile = walkers.take(padded)
                leg, after = self._leg(tile, rows[real], stride, gauged, stop)
                going.append(~leg.ended.any(axis=1))
                moved.append(after)
                yield leg
            on = np.concatenate(going)
            rows, walkers = rows[on], Walkers.join(moved).take(on)

    @cached_property
    def _watch(self) -> "_Watch":
        points = [event.enough_points or 0 for event in self.events]
        return _Watch(max(points) if all(points) else None)

    def _tiles(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for first in range(0, count, self.blocks.tile):
            places = first + np.arange(self.blocks.tile)
            yield places[places < count], np.minimum(places, count - 1)

    def _leg(
        self, tile: Walkers, rows: np.ndarray, stride: int, gauged: Event | None, stop: bool
    ) -> tuple[Leg, Walkers]:
        ensemble, real = self.ensemble, slice(len(rows))
        count = int(min(stride, self.steps - tile.steps.min()))
        batch, (outputs, states) = collect(
            ensemble.dynamics,
            ensemble.batch(tile.members, tile.states, tile.streams),
            ensemble.first_step + tile.steps,
            count,
            stride,
            self._watch if gauged is None else _outputs_and_states,
        )
        readings, gauges, finite, states = jax.tree.map(
            lambda each: each[real],
            by_member((*_read(self.events, gauged, outputs), states), count),
        )
        before = tile.take(np.arange(len(rows)))
        followed = [e.follow(before.memory[:, i], readings[i]) for i, e in enumerate(self.events)]
        memories, fired = (np.stack(each, axis=-1) for each in zip(*followed, strict=True))
        steps = before.steps[:, None] + np.arange(1, count + 1)
        over = (steps >= self.steps) | (fired.any(axis=-1) & stop)
        live = over.cumsum(axis=1) <= over
        if (broken := live & ~finite).any():
            row, time = np.argwhere(broken)[0]
            raise EddycastError(
                f"member {before.members[row]} blew up, or its event gave no number, in interval "
                f"{steps[row, time]}; {self.remedy}"
            )
        happened = live & fired[..., 0]
        marks = live, live & over, happened, live & ~happened & fired[..., -1]
        leg = Leg(rows, before, steps, *marks, memories, gauges, states, outputs)
        after = steps[:, -1], memories[:, -1], np.asarray(batch.states)[real]
        return leg, Walkers(before.members, before.streams, *after)


class _Watch(eqx.Module):
    """Keeps no more of each step than the events need."""

    points: int | None

    def __call__(self, dynamics: Dynamics, batch: Batch) -> tuple[Outputs, None]:
        if self.points is None:
            return outputs_of(dynamics, batch), None
        return Outputs(_glimpses(dynamics, batch.states, self.points), {}), None


@eqx.filter_jit
def _glimpses(dynamics: Dynamics, states: Array, points: int) -> Array:
    return jax.vmap(lambda state: dynamics.glimpse(state, points))(states)


def _outputs_and_states(dynamics: Dynamics, batch: Batch) -> tuple[Outputs, Array]:
    return outputs_of(dynamics, batch), batch.states


@eqx.filter_jit
def _first_readings(event: Event, dynamics: Dynamics, batch: Batch) -> Array:
    return event.measure(outputs_of(dynamics, batch))


@eqx.filter_jit
def _read(
    events: tuple[Event, ...], gauged: Event | None, outputs: Outputs
) -> tuple[list[Float[Array, "time walker reading"]], Array | None, Bool[Array, "time walker"]]:
    shape = outputs.seen.shape[:2]
    flat = jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:]), outputs)
    readings = [event.measure(flat) for event in events]
    finite = jnp.isfinite(flat.seen.reshape(len(flat.seen), -1).sum(axis=1))
    for each in readings:
        finite &= ~jnp.isnan(each).any(axis=1)
    found = readings, None if gauged is None else gauged.gauge(flat), finite
    return jax.tree.map(lambda rows: rows.reshape(*shape, *rows.shape[1:]), found)


@jax.jit
def _pick(outputs: Outputs, times: Int[Array, " walker"]) -> Outputs:
    return jax.tree.map(lambda rows: rows[times, jnp.arange(len(times))], outputs)
