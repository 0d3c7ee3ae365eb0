"""A deep Markov model's inference networks, and the bound on the likelihood that trains them.

A recurrent cell reads the observations backwards. Paths are then drawn forwards, each state from a
Gaussian that depends on the state before it and on what the cell holds of the future.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from eddycast.assimilation.learning.layers import Affine, Scale, Wiring
from eddycast.assimilation.model import StateSpaceModel, Transition
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Estimate, Method, Posterior
from eddycast.dynamics.gaussian import GaussianMap, diagonal_of

FEATURES = 3
_DRAWS_PER_PATH, _NOISE_PERIOD = 5, 4099


class Normal(NamedTuple):
    mean: Array
    variance: Array


class InferenceNetwork(Method):
    wiring: Wiring = eqx.field(static=True)
    paths: int = eqx.field(static=True)
    double: bool = eqx.field(static=True)
    state: Scale
    signal: Scale
    error: Array | np.ndarray
    """The typical error of an observation, in spreads."""
    cell: Affine

    @property
    def precision(self) -> type:  # type: ignore[override]
        return np.float64 if self.double else np.float32

    @abstractmethod
    def message(self, memory: Array, inputs: Array, informed: Array) -> Any:
        """What to tell a state of its own row and all later ones."""

    @abstractmethod
    def combine(self, message: Any, previous: Array, prior: Normal) -> Normal:
        """The law of a state, given the one before and its message."""

    def run(self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray) -> Posterior:
        """Moments over mirrored pairs of paths, whose noise is the same for every sequence."""
        rows, size = _every_interval(sequence, model), model.transition.size
        messages = self.read(model, rows)
        half = np.random.default_rng(0).normal(size=(self.paths // 2, _NOISE_PERIOD))
        half /= np.sqrt((half**2).mean(0))
        pool = jnp.asarray(np.concatenate([half, -half]), rows.values.dtype)

        def noise(index: Array) -> Array:
            first = index % _NOISE_PERIOD * (size % _NOISE_PERIOD or 1)
            return pool[:, (first + jnp.arange(size)) % _NOISE_PERIOD]

        def summarise(row: Observations, states: Array, posterior: Normal) -> Estimate:
            signals = jax.vmap(model.signal)(states)
            variance = posterior.variance.mean(0) + posterior.mean.var(0)
            fitted = jax.vmap(row.read)(signals).var(0)
            return Estimate(posterior.mean.mean(0), variance, signals.mean(0), fitted)

        def advance(carry: tuple, step: tuple) -> tuple[tuple, Estimate]:
            (previous, prior, _), (row, message, index) = carry, step
            posterior = jax.vmap(self.combine, (None, 0, 0))(message, previous, prior)
            states = posterior.mean + jnp.sqrt(posterior.variance) * noise(index)
            following = jax.vmap(forecast_of, (None, 0, None))(model.transition, states, row.times)
            return (states, following, posterior), summarise(row, states, posterior)

        first = jax.tree.map(lambda x: jnp.tile(x, (self.paths, 1)), first_prior(model))
        steps = rows, messages, jnp.arange(len(rows.times))
        (*_, last), estimate = jax.lax.scan(advance, (first.mean, first, first), steps)
        fresh = jax.vmap(noise)(len(rows.times) + jnp.arange(_DRAWS_PER_PATH))
        final = (last.mean[None] + jnp.sqrt(last.variance)[None] * fresh).reshape(-1, size)
        return Posterior(jax.tree.map(lambda x: x[:: sequence.stride], estimate), final)

    def lower_bound(
        self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray
    ) -> Array:
        """The ELBO, from one path, with each step's divergence in closed form."""
        rows = _every_interval(sequence, model)

        def advance(carry: tuple[Array, Normal], step: tuple) -> tuple[tuple, tuple]:
            (previous, prior), (time, message, noise) = carry, step
            mean, variance = self.combine(message, previous, prior)
            state = mean + jnp.sqrt(variance) * noise
            ratio = variance / prior.variance
            divergence = ratio - 1 - jnp.log(ratio) + (mean - prior.mean) ** 2 / prior.variance
            return (state, forecast_of(model.transition, state, time)), (state, divergence)

        def misfit(state: Array, row: Observations) -> Array:
            present, variance = ~jnp.isnan(row.values), model.error_variance(row)
            squares = (jnp.where(present, row.values, 0) - model.predict(state, row)) ** 2
            return jnp.where(present, squares / variance + jnp.log(2 * jnp.pi * variance), 0)

        first = first_prior(model)
        noise = jax.random.normal(key, (len(rows.times), len(first.mean)), first.mean.dtype)
        _, (states, divergences) = jax.lax.scan(
            advance, (first.mean, first), (rows.times, self.read(model, rows), noise)
        )
        divergence = jnp.where(_informed(rows)[:, None], divergences, 0).sum()
        return -(jax.vmap(misfit)(states, rows).sum() + divergence) / 2

    def read(self, model: StateSpaceModel, rows: Observations) -> Any:
        """Each row's message. The cell wakes at the last row with a value, so padding is inert."""

        def recede(carry: tuple[Array, Array], step: tuple) -> tuple[tuple, Any]:
            (memory, later), (row, informed) = carry, step
            values, trust = self._on_inputs(model, row)
            nearest = jnp.where(trust > 0, self.signal.standardise(values), later[0])
            rise = later[1] * (later[0] - nearest) / (2 * self.error)
            features = [self.wiring.gather(each) for each in (nearest, rise, trust)]
            inputs = jnp.concatenate(features, -1)
            gate, candidate = jnp.split(jnp.tanh(self.cell(jnp.hstack([inputs, memory]))), 2, -1)
            memory = jnp.where(informed, memory + (1 + gate) / 2 * (candidate - memory), 0)
            later = jnp.stack([nearest, jnp.maximum(later[1], trust > 0)])
            return (memory, later), self.message(memory, inputs, informed)

        later = jnp.zeros((2, self.wiring.inputs), rows.values.dtype)
        shape = len(self.wiring.gather(later[0])), len(self.cell.bias) // 2
        start = jnp.zeros(shape, later.dtype), later
        return jax.lax.scan(recede, start, (rows, _informed(rows)), reverse=True)[1]

    def _on_inputs(self, model: StateSpaceModel, row: Observations) -> tuple[Array, Array]:
        """The value at each site of a ring, or in each channel, and a weight that is 0 for none."""
        size, sites = self.wiring.inputs, getattr(model.emission, "chosen", None)
        trust = (~jnp.isnan(row.values)).astype(row.values.dtype)
        values = jnp.where(trust > 0, row.values, 0)
        if row.variances is not None:
            usual = jnp.broadcast_to((self.error * self.signal.spread) ** 2, model.emission.size)
            trust *= 2 / (1 + row.variances / row.nearest(usual))
        in_order = self.wiring.radius is None or sites is None
        if in_order and row.channels is None:
            return values, trust
        places = row.nearest(np.arange(size) if in_order else sites)  # type: ignore[arg-type]
        total, trust = (jax.ops.segment_sum(x, places, size) for x in (trust * values, trust))
        return total / jnp.where(trust > 0, trust, 1), trust


class StructuredRight(InferenceNetwork):
    """The paper's ST-R."""

    from_previous: Affine
    head: Affine

    def message(self, memory: Array, inputs: Array, informed: Array) -> Array:
        return memory

    def combine(self, message: Array, previous: Array, prior: Normal) -> Normal:
        combined = (
            jnp.tanh(self.from_previous(self.state.standardise(previous)[None])) + message
        ) / 2
        mean, variance = jnp.split(self.head(combined).ravel(), 2)
        variance = jax.nn.softplus(variance) * (self.error * self.state.spread) ** 2
        return Normal(self.state.restore(mean), variance)


class ProductOfGaussians(InferenceNetwork):
    """The transition's Gaussian times one from the future, as in an exact smoother."""

    head: Affine
    inverse: Affine
    """From the nearest observations to a first guess of the state, which the head corrects."""

    def message(self, memory: Array, inputs: Array, informed: Array) -> tuple[Array, Array]:
        offset, weight = jnp.split(self.head(jnp.hstack([inputs, memory])), 2, -1)
        guess = self.inverse(inputs[:, : inputs.shape[1] // FEATURES]) + self.error * offset
        precision = jnp.exp(jnp.minimum(weight.ravel(), 20)) / (self.error * self.state.spread) ** 2
        return self.state.restore(guess.ravel()), jnp.where(informed, precision, 0)

    def combine(self, message: tuple[Array, Array], previous: Array, prior: Normal) -> Normal:
        mean, precision = message
        variance = prior.variance / (1 + prior.variance * precision)
        return Normal(prior.mean + variance * precision * (mean - prior.mean), variance)


def first_prior(model: StateSpaceModel) -> Normal:
    mean = jnp.asarray(model.initial.mean)
    return Normal(mean, diagonal_of(model.initial.variance, len(mean)))


def forecast_of(transition: Transition, state: Array, time: Array) -> Normal:
    assert isinstance(transition.dynamics, GaussianMap)
    own = transition.dynamics.noise_variance(*transition.split(state))
    variance = diagonal_of(own, len(state)) + diagonal_of(transition.noise_variance, len(state))
    return Normal(transition.mean(state, time), variance.astype(state.dtype))


def _informed(rows: Observations) -> Bool[Array, " time"]:
    """Whether a row or any later one has a value."""
    return jax.lax.cumsum((~jnp.isnan(rows.values)).sum(-1), reverse=True) > 0


def _every_interval(sequence: Observations, model: StateSpaceModel) -> Observations:
    """With empty rows between those that are several intervals apart."""
    if sequence.stride == 1:
        return sequence
    row, late = np.divmod(
        np.arange((len(sequence.times) - 1) * sequence.stride + 1), sequence.stride
    )
    rows = sequence[row]
    return Observations(
        jnp.where(late[:, None] > 0, jnp.nan, rows.values),
        rows.times + jnp.asarray(late * model.transition.layout.interval, rows.times.dtype),
        rows.variances,
        rows.channels,
        rows.weights,
    )
