"""Advance one batch of members by a stretch of intervals."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.dynamics.interface import Dynamics, Parameters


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


def step_once(dynamics: Dynamics, batch: Batch, step: Array | np.integer) -> Batch:
    """Take the interval numbered `step`, with the noise that belongs to that number."""
    times, keys = _clock(batch, step, dynamics.interval)
    return batch._replace(states=dynamics.step_batch(batch.states, batch.parameters, times, keys))


def advance(
    dynamics: Dynamics, batch: Batch, first_step: int, count: int, capacity: int
) -> tuple[Batch, Outputs]:
    """Take `count` steps, and return their outputs on the host as (member, step, ...).

    Calls that share a `capacity`, which is at least `count`, share one compilation.
    """
    if dynamics.traceable:
        numbers = jax.device_put((np.int32(first_step), np.int32(count)))
        batch, buffer = _advance_compiled(dynamics, batch, numbers[0], numbers[1], capacity)
        return batch, jax.tree.map(lambda rows: np.asarray(rows)[:count].swapaxes(0, 1), buffer)
    outputs = []
    for step in range(first_step, first_step + count):
        batch = step_once(dynamics, batch, np.int32(step))
        outputs.append(outputs_of(dynamics, batch))
    return batch, jax.tree.map(lambda *rows: np.stack(rows, axis=1), *outputs)


@eqx.filter_jit
def outputs_of(dynamics: Dynamics, batch: Batch) -> Outputs:
    return Outputs(
        jax.vmap(dynamics.observe)(batch.states),
        jax.vmap(dynamics.diagnose)(batch.states, batch.parameters),
    )


@jax.jit
def _clock(batch: Batch, step: Array, interval: float) -> tuple[Array, PRNGKeyArray]:
    keys = jax.vmap(jax.random.fold_in, in_axes=(0, None))(batch.keys, step)
    return batch.epochs + step.astype(batch.epochs.dtype) * interval, keys


@eqx.filter_jit
def _advance_compiled(
    dynamics: Dynamics, batch: Batch, first_step: Array, count: Array, capacity: int
) -> tuple[Batch, Outputs]:
    def step_and_record(index: Array, carry: tuple[Array, Outputs]) -> tuple[Array, Outputs]:
        states, buffer = carry
        moved = step_once(dynamics, batch._replace(states=states), first_step + index)
        outputs = outputs_of(dynamics, moved)
        return moved.states, jax.tree.map(
            lambda rows, row: rows.at[index].set(row), buffer, outputs
        )

    shapes = eqx.filter_eval_shape(outputs_of, dynamics, batch)
    empty = jax.tree.map(lambda row: jnp.zeros((capacity, *row.shape), row.dtype), shapes)
    states, buffer = jax.lax.fori_loop(jnp.int32(0), count, step_and_record, (batch.states, empty))
    return batch._replace(states=states), buffer
