"""Advance one batch of members by a stretch of intervals."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from eddycast.dynamics.interface import Dynamics, Parameters
from eddycast.dynamics.keys import hashed
from eddycast.dynamics.workers import own_device

Tree = TypeVar("Tree")


class Batch(NamedTuple):
    """Members that advance together. Every leaf has the members along its first axis."""

    states: Array
    parameters: Parameters
    keys: PRNGKeyArray
    epochs: Float[Array, " member"]
    """The time at which each member's count of steps is zero."""


class Outputs(NamedTuple):
    seen: Array | np.ndarray
    diagnostics: dict[str, Array] | dict[str, np.ndarray]


def step_once(dynamics: Dynamics, batch: Batch, step: Array | np.ndarray | np.integer) -> Batch:
    """Take the interval numbered `step`, with the noise that belongs to that number."""
    times, keys = _clock(batch, step, dynamics.interval)
    return batch._replace(states=dynamics.step_batch(batch.states, batch.parameters, times, keys))


def advance(
    dynamics: Dynamics, batch: Batch, first_step: int, count: int, capacity: int
) -> tuple[Batch, Outputs]:
    """Take `count` steps, and return their outputs on the host as (member, step, ...)."""
    batch, buffer = collect(dynamics, batch, first_step, count, capacity, outputs_of)
    return batch, by_member(buffer, count)


def collect(
    dynamics: Dynamics,
    batch: Batch,
    first_step: int | Int[np.ndarray, " member"],
    count: int,
    capacity: int,
    output: Callable[[Dynamics, Batch], Tree],
) -> tuple[Batch, Tree]:
    """Take `count` steps, and keep each one's `output` on the device, as (step, member, ...).

    Calls that share a `capacity`, which is at least `count`, share one compilation.
    """
    first = np.asarray(first_step, np.int32)
    if dynamics.traceable:
        if device := own_device():  # tiles may move between threads
            batch = jax.device_put(batch, device)
        numbers = first, np.asarray(count, np.int32)
        return _collect_compiled(dynamics, batch, *numbers, capacity, output)
    outputs = []
    for step in range(count):
        batch = step_once(dynamics, batch, first + np.int32(step))
        outputs.append(output(dynamics, batch))
    return batch, jax.tree.map(lambda *rows: np.stack(rows), *outputs)


def by_member(buffer: Tree, count: int) -> Tree:
    """The first `count` steps of what `collect` kept, on the host as (member, step, ...)."""
    return jax.tree.map(lambda rows: np.asarray(rows)[:count].swapaxes(0, 1), buffer)


@eqx.filter_jit
def outputs_of(dynamics: Dynamics, batch: Batch) -> Outputs:
    return Outputs(
        jax.vmap(dynamics.observe)(batch.states),
        jax.vmap(dynamics.diagnose)(batch.states, batch.parameters),
    )


@jax.jit
def _clock(batch: Batch, step: Array, interval: float) -> tuple[Array, PRNGKeyArray]:
    words = jax.vmap(hashed, in_axes=(0, 0 if step.ndim else None))(batch.keys, step)
    keys = jax.random.wrap_key_data(words, impl="threefry2x32")
    return batch.epochs + step.astype(batch.epochs.dtype) * interval, keys


@eqx.filter_jit
def _collect_compiled(
    dynamics: Dynamics,
    batch: Batch,
    first_step: np.ndarray,
    count: np.ndarray,
    capacity: int,
    output: Callable[[Dynamics, Batch], Tree],
) -> tuple[Batch, Tree]:
    def step_and_record(index: Array, carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        states, buffer = carry
        moved = step_once(dynamics, batch._replace(states=states), first_step + index)
        outputs = output(dynamics, moved)
        return moved.states, jax.tree.map(
            lambda rows, row: rows.at[index].set(row), buffer, outputs
        )

    shapes = eqx.filter_eval_shape(output, dynamics, batch)
    empty = jax.tree.map(lambda row: jnp.zeros((capacity, *row.shape), row.dtype), shapes)
    states, buffer = jax.lax.fori_loop(jnp.int32(0), count, step_and_record, (batch.states, empty))
    return batch._replace(states=states), buffer
