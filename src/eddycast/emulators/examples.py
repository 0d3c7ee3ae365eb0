"""Training data: split into whole stretches, kept on the device, and drawn from in windows."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from eddycast.data.trajectories import Segment, Trajectories
from eddycast.emulators.layers import random_words
from eddycast.emulators.network import Network, Runs
from eddycast.emulators.symmetry import mirror_signs
from eddycast.errors import EddycastError

_USEFUL_LEADS = 8


class Split(NamedTuple):
    training: Trajectories
    held_out: Trajectories
    too_short: int
    """Snapshots left out because their stretch is shorter than a window."""


def split(data: Trajectories, window: int, share: float) -> Split:
    """Hold out the end of every long stretch, and some short stretches whole."""
    usable = [segment for segment in data.segments if len(segment.values) >= window]
    training, held_out, short = [], [], []
    for segment in usable:
        length = len(segment.values)
        tail = max(round(share * length), window)
        if length - tail >= window and (tail >= window + _USEFUL_LEADS or len(usable) * share < 1):
            training.append(_part(segment, 0, length - tail, data))
            held_out.append(_part(segment, length - tail, length, data))
        else:
            short.append(segment)
    count = max(round(share * len(short)), int(not held_out and len(short) > 1))
    chosen = {int((index + 0.5) * len(short) / count) for index in range(count)}
    for index, segment in enumerate(short):
        (held_out if index in chosen else training).append(segment)
    if not training or not held_out:
        raise EddycastError(
            f"training needs two stretches of {window} consecutive, complete snapshots, and the "
            f"longest run has {max(len(each.values) for each in data.segments)}; give longer runs"
        )
    parts = [Trajectories(data.layout, tuple(each)) for each in (training, held_out)]
    return Split(parts[0], parts[1], data.snapshots - sum(part.snapshots for part in parts))


def _part(segment: Segment, first: int, stop: int, data: Trajectories) -> Segment:
    start_time = segment.start_time + first * data.layout.interval
    return replace(segment, values=segment.values[first:stop], start_time=start_time)


class Examples(eqx.Module):
    """Every window of the training data. None spans two stretches."""

    snapshots: Float[Array, "snapshot variable point"]
    starts: Int[Array, " example"]
    features: Float[Array, "example input"]
    window: int = eqx.field(static=True)

    @classmethod
    def of(cls, runs: Runs, features: Float[np.ndarray, "run input"], window: int) -> Self:
        lengths = np.array([len(run) for run in runs])
        counts = lengths - window + 1
        firsts = np.cumsum(lengths) - lengths
        starts = [first + np.arange(n) for first, n in zip(firsts, counts, strict=True)]
        arrays = (
            np.concatenate(runs),
            np.concatenate(starts, dtype=np.int32),
            features.repeat(counts, 0),
        )
        return cls(*jax.device_put(arrays), window=window)  # type: ignore[misc]

    def draw(self, key: PRNGKeyArray, count: int, signs: np.ndarray | None) -> tuple[Array, Array]:
        """Random windows and their features. Given `signs`, half of them are mirrored."""
        numbers = jax.random.randint(key, (count,), 0, 2 * len(self.starts), jnp.int32)
        chosen, mirrored = numbers // 2, numbers % 2 == 1
        windows = self.snapshots[self.starts[chosen][:, None] + np.arange(self.window)[None]]
        if signs is not None:
            reversed_ = signs[None, None] * windows[..., ::-1]
            windows = jnp.where(mirrored[:, None, None, None], reversed_, windows)
        return windows, self.features[chosen]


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
    windows, features = examples.draw(draw_key, batch, mirror_signs(model.layout))
    rows, leads = jax.vmap(model.state_of)(windows), examples.window - history
    shape = leads, batch, members, model.words
    words = random_words(noise_key, math.prod(shape)).reshape(shape)

    # The members of the first step share a start, and so most of their work.
    first = model.predict(rows[:, :history], features, words[0])
    total = model.score(first, rows[:, history])
    if leads == 1:
        return total

    def step(states: Array, lead: tuple[Array, Array]) -> tuple[Array, Array]:
        truth, words = lead
        after = model.predict(states, features.repeat(members, 0), _apart(words))
        score = model.score(after.reshape(first.shape), truth)
        return jnp.concatenate([states[:, 1:], after], axis=1), score

    states = jnp.concatenate([rows[:, 1:history].repeat(members, 0), _apart(first)], axis=1)
    _, later = jax.lax.scan(step, states, (rows[:, history + 1 :].swapaxes(0, 1), words[1:]))
    return (total + later.sum()) / leads


def _apart(array: Array) -> Array:
    """Every member as a start of its own."""
    return array.reshape(-1, 1, *array.shape[2:])
