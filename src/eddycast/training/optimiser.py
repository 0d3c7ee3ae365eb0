"""Adam with clipping, weight decay and weight averaging, many updates to a compiled call."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

Loss = Callable[[PyTree, PyTree, PRNGKeyArray], Float[Array, ""]]
"""(weights, context, key) to the loss of one batch, which it draws from the context by the key."""

MOST_UPDATES_PER_CALL = 1024
_OPTION_KNOWN_UNTIL = (0, 13)


class Optimiser(NamedTuple):
    weight_decay: float = 0.0
    """Decoupled, and only on arrays of two or more dimensions."""
    clip: float = 0.0
    """The longest gradient, or 0 for no limit."""
    averaging: float = 0.0
    """The share of the updates so far that the averaged weights remember, or 0 for none."""
    second_moment: float = 0.999


class State(NamedTuple):
    """All weights are one vector here: that compiles and runs faster than an array at a time."""

    weights: Float[Array, " weight"]
    average: Float[Array, " weight"]
    first_moment: Float[Array, " weight"]
    second_moment: Float[Array, " weight"]
    applied: Int[Array, ""]
    """Updates whose gradient was finite. The others change nothing."""

    @classmethod
    def at(cls, weights: PyTree) -> "State":
        flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(weights)])
        zeros = np.zeros_like(flat)
        return cls(*jax.device_put((flat, flat, zeros, zeros, np.int32(0))))


def unflatten(flat: Array | np.ndarray, like: PyTree) -> PyTree:
    """A vector of weights in the structure of `like`."""
    leaves, structure = jax.tree.flatten(like)
    parts = np.split(np.asarray(flat), np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    shaped = [p.reshape(x.shape).astype(x.dtype) for p, x in zip(parts, leaves, strict=True)]
    return jax.device_put(jax.tree.unflatten(structure, shaped))


@cache
def compiled_updates() -> Callable[..., tuple[State, Array]]:
    """`run_updates`, compiled for this machine."""
    options = {}
    if jax.default_backend() == "cpu" and jax.__version_info__ < _OPTION_KNOWN_UNTIL:
        # XLA would hand a gradient's sums to the same library as its products, at half the speed.
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    return eqx.filter_jit(run_updates, compiler_options=options)  # type: ignore[call-overload]


def run_updates(
    state: State,
    like: PyTree,
    loss: Loss,
    context: PyTree,
    optimiser: Optimiser,
    key: PRNGKeyArray,
    first: Int[np.ndarray, ""],
    count: Int[np.ndarray, ""],
    rates: Float[np.ndarray, " capacity"],
    axis: str | None = None,
) -> tuple[State, Float[Array, ""]]:
    """Take `count` updates, numbered from `first`, and give their mean loss.

    The count is not compiled in, so the result is the same however the updates are grouped.
    Devices along `axis` average their gradients.
    """
    _, restore = ravel_pytree(like)
    leaves = jax.tree.leaves(like)
    decay = jnp.concatenate(
        [jnp.full(x.size, optimiser.weight_decay * (x.ndim > 1), x.dtype) for x in leaves]
    )
    adam = optax.scale_by_adam(b2=optimiser.second_moment)

    def update(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        old, total = carry
        batch_key = jax.random.fold_in(key, first + index)
        value, gradients = jax.value_and_grad(loss)(restore(old.weights), context, batch_key)
        gradient, _ = ravel_pytree(gradients)
        if axis:
            value, gradient = jax.lax.pmean((value, gradient), axis)
        length = jnp.linalg.norm(gradient)
        if optimiser.clip:
            gradient = gradient / jnp.maximum(length / optimiser.clip, 1)
        direction, moments = adam.update(
            gradient, optax.ScaleByAdamState(old.applied, old.first_moment, old.second_moment)
        )
        rate = jnp.asarray(rates, gradient.dtype)[index]
        weights = old.weights - rate * (direction + decay * old.weights)
        remembered = optimiser.averaging * old.applied.astype(weights.dtype)
        average = weights + (old.average - weights) * (remembered / (remembered + 1))
        new = State(weights, average, moments.mu, moments.nu, moments.count)
        finite = jnp.isfinite(length)
        kept = jax.tree.map(lambda after, before: jnp.where(finite, after, before), new, old)
        return kept, total + jnp.where(finite, value, 0).astype(total.dtype)

    after, total = jax.lax.fori_loop(jnp.int32(0), count, update, (state, jnp.float32(0)))
    return after, total / jnp.maximum(after.applied - state.applied, 1)
