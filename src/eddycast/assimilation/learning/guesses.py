"""Scales and first guesses, from the observations. Gross outliers barely move them."""

import warnings
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.assimilation.learning.layers import Scale
from eddycast.assimilation.learning.plan import Plan
from eddycast.assimilation.model import Initial, Transition
from eddycast.assimilation.observations import Observations
from eddycast.dynamics.gaussian import diagonal_of
from eddycast.errors import EddycastError

_MEDIAN_SQUARE = 0.4549  # of a standard normal
_MOST_VALUES, _SIMULATED_VALUES = 20_000_000, 2000


class Guesses(NamedTuple):
    state: Scale
    signal: Scale
    change: np.ndarray
    """The typical step of a random walk over one interval, in spreads."""
    error: np.ndarray
    """The typical error of an observation, in spreads."""
    prior: Initial | None
    """The one that is known, if any."""

    @property
    def need_double(self) -> bool:
        """Whether single precision would lose the noise beside the values, or overflow."""
        noise = min(self.change, self.error)
        return any(
            (np.abs(centre) > 1e3 * noise * spread).any() or (np.abs(np.log10(spread)) > 4).any()
            for centre, spread in (self.state, self.signal)
        )


def guess(plan: Plan, observations: Observations) -> Guesses:
    values = _by_channel(observations, plan.emission.size)
    signal = _scale(values, plan.signal_radius is not None)
    stated = np.asarray(plan.emission.noise_variance)
    with warnings.catch_warnings(action="ignore"):  # of statistics of no values
        # Successive values differ by one step and two errors.
        squares = np.diff((values - signal.centre) / signal.spread, axis=1) ** 2
        jump = np.clip(np.nan_to_num(np.nanmedian(squares) / _MEDIAN_SQUARE, nan=1), 1e-6, 2)
        noise = np.diagonal(stated) if stated.ndim == 2 else stated
        if observations.variances is not None:
            noise = np.nanmedian(
                np.where(np.isnan(observations.values), np.nan, observations.variances)
            )
        error = np.nan_to_num(np.median(noise / signal.spread**2), nan=jump / 4)
    change = np.sqrt(max(jump - 2 * error, jump / 10) / observations.stride)
    prior = None
    if plan.prior_known:
        prior = plan.file.initial(plan.transition, "transition" in plan.unknown)
        if prior.anomalies is not None:
            prior = Initial(prior.mean, np.asarray(prior.covariance, float))
    state = _state_scale(plan, values, prior, observations.stride)
    return Guesses(
        state, signal, np.asarray(change), np.asarray(max(error, 1e-6 * jump) ** 0.5), prior
    )


def unobserved_sites(plan: Plan, observations: Observations) -> int:
    """How many sites have no value at any time, if values lie at sites."""
    if plan.emission.sites is None:
        return 0
    seen = np.isfinite(_by_channel(observations, plan.emission.size)).any((0, 1))
    return plan.transition.size - len(np.unique(np.asarray(plan.emission.sites)[seen]))


def _state_scale(plan: Plan, values: np.ndarray, prior: Initial | None, stride: int) -> Scale:
    emission, size, pooled = plan.emission, plan.transition.size, plan.radius is not None
    if "emission" not in plan.unknown and emission.sites is not None:
        states = np.full((*values.shape[:2], size), np.nan)
        states[..., emission.sites] = values
    elif "transition" not in plan.unknown:
        rows = min(values.shape[1], int(plan.settings["window"]))
        start = prior or plan.file.initial(plan.transition)
        states = np.asarray(_free_runs(start, plan.transition, rows, stride), float)
        if not np.isfinite(states).all():
            raise EddycastError("the known transition blows up from the prior; check both")
    elif "emission" in plan.unknown:
        states = values if emission.size == size else np.array([-1.0, 1.0])[:, None] * np.ones(size)
    else:  # invert the emission, as if it were linear
        with jax.enable_x64():
            about = jnp.zeros(size) if prior is None else jnp.asarray(prior.mean)
            slope, offset = np.asarray(jax.jacfwd(emission)(about)), np.asarray(emission(about))
        filled = np.where(np.isnan(values), _scale(values, False).centre, values)
        inverse = np.linalg.pinv(np.nan_to_num(slope), rcond=0.05)
        states = np.asarray(about) + np.nan_to_num(filled - offset) @ inverse.T
        if not inverse.any():
            variance = np.asarray(diagonal_of(prior.variance if prior else np.ones(()), size))
            states = np.asarray(about) + np.array([-1.0, 1.0])[:, None] * variance**0.5
    return _scale(states, pooled)


@eqx.filter_jit
def _free_runs(prior: Initial, transition: Transition, rows: int, stride: int) -> Array:
    def advance(states: Array, key: Array) -> tuple[Array, Array]:
        return transition.sample(states, jnp.zeros(()), key, stride), states

    keys = jax.random.split(jax.random.key(0), rows + 1)
    start = prior.sample(keys[0], max(_SIMULATED_VALUES // transition.size, 8))
    return jax.lax.scan(advance, start, keys[1:])[1]


def _by_channel(
    observations: Observations, channels: int
) -> Float[np.ndarray, "sequence time channel"]:
    """Enough of the values to take statistics of, each in its nearest channel."""
    sequences, rows, _ = observations.values.shape
    rows = min(rows, max(_MOST_VALUES // channels, 50))
    some = observations[:: -(-sequences * rows * channels // _MOST_VALUES), :rows]
    if some.channels is None:
        return np.asarray(some.values)
    values = np.full((*some.values.shape[:2], channels), np.nan)
    sequence, row, _ = where = np.nonzero(np.isfinite(some.values))
    values[sequence, row, np.asarray(some.nearest(np.arange(channels)))[where]] = some.values[where]
    return values


def _scale(values: np.ndarray, pooled: bool) -> Scale:
    """The moments of values clipped near their extremes. An empty column gets the others' mean."""
    columns = values.reshape(-1, 1 if pooled else values.shape[-1])
    with warnings.catch_warnings(action="ignore"):
        columns = np.clip(columns, *np.nanquantile(columns, [0.01, 0.99], axis=0))
        moments = np.nanmean(columns, 0), np.nanstd(columns, 0)
    centre, spread = (np.where(np.isnan(x), np.nanmean(x), x) for x in moments)
    spread = np.where(spread > 1e-12 * np.abs(centre), spread, 1e-6 * np.maximum(np.abs(centre), 1))
    return Scale(centre.reshape(()), spread.reshape(())) if pooled else Scale(centre, spread)
