"""Ensemble Kalman updates. They work in the space that the members span."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from eddycast.assimilation.linalg import factorise, inverse_root, invert
from eddycast.assimilation.localisation import Localisation
from eddycast.assimilation.model import States
from eddycast.assimilation.posterior import Innovations
from eddycast.dynamics.gaussian import Covariance, diagonal_of


class Whitened(NamedTuple):
    """A forecast of one row, in units of its error. Slots that are not used hold zeros."""

    spread: Float[Array, "member slot"]
    """The anomalies of the forecast, over √(members - 1)."""
    misfit: Float[Array, " slot"]
    log_volume: Array
    """The log-determinant of 2π times the error covariance."""


def anomalies(states: States) -> States:
    return states - states.mean(0, keepdims=True)


def whiten(forecasts: Array, innovations: Innovations, noise: Covariance) -> Whitened:
    used, stated = innovations.used, diagonal_of(noise, forecasts.shape[1])
    # Exact observations get the least error that the precision can bear.
    variance = jnp.maximum(stated, jnp.finfo(forecasts.dtype).eps ** 0.75 * innovations.variance)
    used &= variance > 0
    spread = anomalies(forecasts) / math.sqrt(len(forecasts) - 1)
    rows = jnp.concatenate([spread, innovations.values[None]])
    if noise.ndim == 2:
        matrix = jnp.where(used[:, None] & used[None, :], noise + jnp.diag(variance - stated), 0)
        whitener = factorise(matrix)[1]
        rows, scale = rows @ whitener.T, jnp.diagonal(whitener)
    else:
        scale = jnp.where(used, jax.lax.rsqrt(jnp.where(used, variance, 1)), 0)
        rows = rows * scale[None]
    log_volume = -jnp.log(jnp.where(scale > 0, scale**2 / (2 * jnp.pi), 1)).sum()
    return Whitened(rows[:-1], rows[-1], log_volume)


def gain_and_likelihood(row: Whitened) -> tuple[Float[Array, "member slot"], Array]:
    """(I + Y Y')⁻¹ Y for the spread Y, by the smaller system, and the row's log-likelihood."""
    spread, few_slots = row.spread, _few_slots(row)
    inverse, log_determinant = invert(gram(spread.T if few_slots else spread))
    gain = spread @ inverse if few_slots else inverse @ spread
    weights = gain @ row.misfit
    distance = ((row.misfit - weights @ spread) ** 2).sum() + weights @ weights
    log_determinant -= len(inverse) * math.log(2 * math.pi)
    return gain, -(distance + log_determinant + row.log_volume) / 2


def transform_update(states: States, row: Whitened) -> tuple[States, Array]:
    """The ETKF: shift the mean, and shrink the anomalies by the symmetric square root."""
    gain, log_likelihood = gain_and_likelihood(row)
    before, spread = anomalies(states), row.spread
    if _few_slots(row):
        total = gram(spread.T)
        shrink, _ = invert(total + total @ inverse_root(total))
        after = before - spread @ (shrink @ (spread.T @ before))
    else:
        after = inverse_root(gram(spread)) @ before
    shift = gain @ row.misfit @ before / math.sqrt(len(states) - 1)
    return (states.mean(0) + shift)[None] + after, log_likelihood


def perturbed_update(states: States, row: Whitened, key: PRNGKeyArray) -> tuple[States, Array]:
    """The stochastic EnKF: each member assimilates its own noisy copy of the observations."""
    gain, log_likelihood = gain_and_likelihood(row)
    scale = math.sqrt(len(states) - 1)
    noise = anomalies(jax.random.normal(key, row.spread.shape, jnp.float32).astype(states.dtype))
    misfits = row.misfit[None] + noise - scale * row.spread
    return states + jnp.linalg.multi_dot(
        [misfits, gain.T, anomalies(states)]
    ) / scale, log_likelihood


def local_update(
    states: States, row: Whitened, places: Int[Array, " slot"], near: Localisation, own: int
) -> States:
    """The LETKF: an ETKF for each site. The first `own` components lie on the grid.

    The rest are parameters, which take the mean of the sites' updates.
    """
    members, scale = len(states), math.sqrt(len(states) - 1)
    before = anomalies(states)
    layers = before[:, :own].reshape(members, -1, near.sites).T
    shared = jnp.broadcast_to(before[:, own:].T, (near.sites, states.shape[1] - own, members))

    def at_sites(sums: Array, local: Float[Array, "site layer member"]) -> Array:
        root = inverse_root(sums[:, :-1] + jnp.eye(members, dtype=sums.dtype)[None])
        rows = jnp.concatenate([local, sums[:, -1:]], axis=1) @ root
        return rows[:, :-1] + (rows[:, :-1] * rows[:, -1:]).sum(-1, keepdims=True) / scale

    columns = jnp.concatenate([row.spread, row.misfit[None]]).T
    outer = columns[:, :, None] * columns[:, None, :-1]
    after = near.map(at_sites, outer, places, jnp.concatenate([layers, shared], axis=1)).T
    on_grid, parameters = jnp.split(after, [layers.shape[1]], axis=1)
    after = jnp.concatenate([on_grid.reshape(members, -1), parameters.mean(-1)], axis=1)
    return states.mean(0, keepdims=True) + after


def marginal_log_likelihood(row: Whitened) -> Array:
    """As if the innovations were independent: a small ensemble cannot give their joint law."""
    variance = 1 + (row.spread**2).sum(0)
    return -((row.misfit**2 / variance + jnp.log(variance)).sum() + row.log_volume) / 2


def _few_slots(row: Whitened) -> bool:
    members, slots = row.spread.shape
    return 2 * slots <= members


def gram(rows: Array) -> Array:
    return jnp.eye(len(rows), dtype=rows.dtype) + rows @ rows.T
