"""Training data: split into whole stretches, kept on the device, and drawn from in windows."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from eddycast.data.trajectories import VALUES_IN_MEMORY, Trajectories
from eddycast.emulators.layers import random_words
from eddycast.emulators.network import Network
from eddycast.emulators.symmetry import mirror_signs
from eddycast.errors import EddycastError

_USEFUL_LEADS = 8
_BLOCKS_IN_A_POOL, _LARGER_ON_A_GPU = 128, 16


class Split(NamedTuple):
    training: Trajectories
    held_out: Trajectories
    too_short: int
    """Snapshots left out because their stretch is shorter than a window."""


def split(data: Trajectories, window: int, share: float) -> Split:
    """Hold out the end of every long stretch, and some short stretches whole."""
    usable = [segment for segment in data.segments if len(segment) >= window]
    training, held_out, short = [], [], []
    for segment in usable:
        length = len(segment)
        tail = max(round(share * length), window)
        if length - tail >= window and (tail >= window + _USEFUL_LEADS or len(usable) * share < 1):
            training.append(segment.part(0, length - tail))
            held_out.append(segment.part(length - tail, length))
        else:
            short.append(segment)
    count = max(round(share * len(short)), int(not held_out and len(short) > 1))
    chosen = {int((index + 0.5) * len(short) / count) for index in range(count)}
    for index, segment in enumerate(short):
        (held_out if index in chosen else training).append(segment)
    if not training or not held_out:
        raise EddycastError(
            f"training needs two stretches of {window} consecutive snapshots, and the "
            f"longest run has {max(map(len, data.segments))}; give longer runs"
        )
    parts = [replace(data, segments=tuple(each)) for each in (training, held_out)]
    return Split(parts[0], parts[1], data.snapshots - sum(part.snapshots for part in parts))


class Examples(eqx.Module):
    """Windows of the training data. None spans two stretches."""

    snapshots: Float[Array, "snapshot variable point"]
    known: Bool[Array, "snapshot variable point"] | None
    """False where a snapshot holds only an estimate."""
    features: Float[Array, "snapshot input"]
    """Of the step from each snapshot."""
    starts: Int[Array, " example"]
    window: int = eqx.field(static=True)

    @classmethod
    def of(cls, data: Trajectories, model: Network, window: int, room: int | None = None) -> Self:
        """Given `room` for so many snapshots, the shapes do not depend on the data."""
        scaling, conditioning = model.scaling, model.blueprint.conditioning
        snapshots = np.zeros((room or data.snapshots, *scaling.scale.shape), np.float32)
        known = None if scaling.gaps is None else np.ones(snapshots.shape, bool)
        features = np.zeros((len(snapshots), conditioning.count), np.float32)
        first, inputs, each = 0, len(conditioning.inputs), []
        for segment, parameters in zip(data.segments, conditioning.table(data), strict=True):
            rows = slice(first, first + len(segment))
            parts = [scaling.normalise(block.values, leading=1) for block in segment.blocks()]
            np.concatenate(parts, out=snapshots[rows])
            if known is not None:
                known[rows] = np.isfinite(snapshots[rows])
                snapshots[rows] = scaling.filled(snapshots[rows])
            features[rows, :inputs] = parameters
            features[rows][:-1, inputs:] = conditioning.driving(segment)
            each.append(np.arange(first, rows.stop - window + 1, dtype=np.int32))
            first = rows.stop
        starts = np.resize(np.concatenate(each), room) if room else np.concatenate(each)
        return cls(*jax.device_put((snapshots, known, features, starts)), window=window)  # type: ignore[misc]

    def draw(
        self, key: PRNGKeyArray, count: int, signs: np.ndarray | None
    ) -> tuple[Array, Array | None, Array]:
        """Random windows, what is known of them, and their features. `signs` mirror half."""
        numbers = jax.random.randint(key, (count,), 0, 2 * len(self.starts), jnp.int32)
        rows = self.starts[numbers // 2][:, None] + np.arange(self.window)[None]
        windows, known = self.snapshots[rows], None if self.known is None else self.known[rows]
        if signs is not None:
            mirrored = (numbers % 2 == 1)[:, None, None, None]
            windows = jnp.where(mirrored, signs[None, None] * windows[..., ::-1], windows)
            known = None if known is None else jnp.where(mirrored, known[..., ::-1], known)
        return windows, known, self.features[rows]


class Pools:
    """Data of any size, shuffled by blocks into pools that each fit in memory."""

    def __init__(self, data: Trajectories, model: Network, window: int, seed: int) -> None:
        self.model, self.window, self.pools = model, window, [data]
        capacity = VALUES_IN_MEMORY * (1 if jax.default_backend() == "cpu" else _LARGER_ON_A_GPU)
        if data.size > capacity:
            blocks = list(data.blocks(window - 1, VALUES_IN_MEMORY // _BLOCKS_IN_A_POOL))
            order = np.random.default_rng(seed).permutation(len(blocks))
            self.pools = [
                replace(data, segments=tuple(blocks[index] for index in sorted(indices)))
                for indices in np.array_split(order, min(-(-data.size // capacity), len(blocks)))
            ]
        self.room = max(pool.snapshots for pool in self.pools) if len(self.pools) > 1 else None

    def examples(self, turn: int) -> Examples:
        return Examples.of(self.pools[turn % len(self.pools)], self.model, self.window, self.room)


def batch_loss(weights: PyTree, context: tuple[Network, Examples], key: PRNGKeyArray) -> Array:
    """The model's own score of ensemble forecasts from a random batch of windows."""
    model, examples = context[0].with_weights(weights), context[1]
    count = model.blueprint.count
    history, members, batch = (
        count("history"),
        count("members"),
        -(-count("batch") // count("replicas")),
    )

    draw_key, noise_key = jax.random.split(key)
    windows, known, features = examples.draw(draw_key, batch, mirror_signs(model.layout))
    rows, leads = jax.vmap(model.state_of)(windows), examples.window - history
    shape = leads, batch, members, model.words
    words = random_words(noise_key, math.prod(shape)).reshape(shape)

    def score(after: Array, index: Array | int) -> Array:
        truth = rows[:, index]
        if known is not None:  # where the truth is missing, no forecast has an error
            errors = model.field_of(after - truth[:, None]) * known[:, index, None]
            after = truth[:, None] + model.state_of(errors)
        return model.score(after, truth)

    # The members of the first step share a start, and so most of their work.
    first = model.predict(rows[:, :history], features[:, history - 1], words[0])
    total = score(first, history)
    if leads == 1:
        return total

    def step(states: Array, lead: tuple[Array, Array]) -> tuple[Array, Array]:
        index, words = lead
        after = model.predict(states, features[:, index - 1].repeat(members, 0), _apart(words))
        loss = score(after.reshape(first.shape), index)
        return jnp.concatenate([states[:, 1:], after], axis=1), loss

    states = jnp.concatenate([rows[:, 1:history].repeat(members, 0), _apart(first)], axis=1)
    _, later = jax.lax.scan(step, states, (jnp.arange(history + 1, examples.window), words[1:]))
    return (total + later.sum()) / leads


def _apart(array: Array) -> Array:
    """Every member as a start of its own."""
    return array.reshape(-1, 1, *array.shape[2:])
