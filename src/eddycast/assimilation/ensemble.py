"""The ensemble Kalman filters: one cycle of forecast, update and inflation."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.assimilation import analysis
from eddycast.assimilation.analysis import Whitened, anomalies, whiten
from eddycast.assimilation.inflation import Inflation, evidence_for_inflation
from eddycast.assimilation.linalg import centred_basis
from eddycast.assimilation.localisation import Localisation
from eddycast.assimilation.model import States, StateSpaceModel
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Estimate, Innovations, Method, Posterior
from eddycast.assimilation.screening import Screen
from eddycast.dynamics.gaussian import diagonal_of

Change = Callable[[States], States]


class Cycle(NamedTuple):
    """What an ensemble method carries from row to row."""

    states: Array
    screen: Screen
    inflation: Inflation


class EnsembleMethod(Method):
    members: int = 40
    outlier_threshold: float | None = None

    def forecast(
        self, model: StateSpaceModel, states: States, index: Array, row: Observations, key: Array
    ) -> States:
        """From the row before to this one, unless this is the first."""
        transition = model.transition
        time = row.times - row.stride * transition.layout.interval
        return jax.lax.cond(
            index > 0, lambda: transition.sample(states, time, key, row.stride), lambda: states
        )

    def confront(
        self,
        model: StateSpaceModel,
        states: States,
        row: Observations,
        screen: Screen,
        weights: Array | None = None,
    ) -> tuple[Screen, Innovations, Whitened]:
        """Compare a forecast with one row of observations."""
        forecasts, noise = predictions(model, states, row), model.error_variance(row)
        mean, variance = moments(forecasts, weights)
        variance += diagonal_of(noise, len(mean))
        screen, innovations = screen(
            jnp.asarray(row.values), mean, variance, self.outlier_threshold
        )
        centred = innovations._replace(values=innovations.values + mean - forecasts.mean(0))
        return (
            screen,
            innovations,
            whiten(forecasts, innovations if weights is None else centred, noise),
        )


class InflatedMethod(EnsembleMethod):
    inflation: float | None = None
    """The factor on anomalies after each update. With none it adapts."""
    rotate: bool = True
    """Mix the members after each update, keeping their moments, lest one drift off alone."""

    def begin(
        self, model: StateSpaceModel, rows: int, key: PRNGKeyArray
    ) -> tuple[Cycle, PRNGKeyArray]:
        """The first carry, and two keys for each row."""
        keys = jax.random.split(key, (rows + 1, 2))
        states = model.initial.sample(keys[0, 0], self.members)
        inflation = Inflation.at_start(self.frame(model)[0](states), self.regions)
        start = Cycle(states, Screen.at_start(states), inflation)
        return start, keys[1:]

    @property
    def regions(self) -> int:
        return 1

    def frame(self, model: StateSpaceModel) -> tuple[Change, Change]:
        """Into the coordinates in which members are updated, and back."""
        return (lambda states: states,) * 2

    def factor(
        self, model: StateSpaceModel, inflation: Inflation, whitened: Whitened, row: Observations
    ) -> tuple[Inflation, Float[Array, " size"]]:
        evidence = evidence_for_inflation(whitened).sum(0, keepdims=True)
        inflation, factor = inflation.adapt(evidence, self.members, self.inflation)
        return inflation, jnp.broadcast_to(factor, (model.transition.size,))


class EnsembleKalman(InflatedMethod):
    def run(self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray) -> Posterior:
        start, keys = self.begin(model, len(sequence.times), key)
        enter, leave = self.frame(model)

        def cycle(carry: Cycle, step: tuple[Array, Observations, Array]) -> tuple[Cycle, tuple]:
            index, row, (noise_key, update_key) = step
            forecast = self.forecast(model, carry.states, index, row, noise_key)
            screen, innovations, whitened = self.confront(model, forecast, row, carry.screen)
            forecast = enter(forecast)
            states, fit = self.update(model, forecast, whitened, row, update_key)
            states = model.transition.bounded(states)
            estimate = summarise(model, leave(states), row)
            inflation, factor = self.factor(model, carry.inflation, whitened, row)
            inflation, states = inflation.apply(forecast, states, factor)
            if self.rotate:
                states = jnp.where(innovations.used.any(), rotated(states), states)
            outputs = estimate, innovations.adding(fit), factor.mean()
            return Cycle(leave(states), screen, inflation), outputs

        last, (estimate, innovations, factors) = jax.lax.scan(
            cycle, start, (jnp.arange(len(keys)), sequence, keys)
        )
        final = model.transition.bounded(last.states)
        return Posterior(estimate, final, innovations, inflation=factors)

    @abstractmethod
    def update(
        self,
        model: StateSpaceModel,
        states: States,
        whitened: Whitened,
        row: Observations,
        key: Array,
    ) -> tuple[States, Array]:
        """The members given one row, and the row's log-likelihood."""


class PerturbedFilter(EnsembleKalman):
    rotate: bool = False

    def update(
        self,
        model: StateSpaceModel,
        states: States,
        whitened: Whitened,
        row: Observations,
        key: Array,
    ) -> tuple[States, Array]:
        return analysis.perturbed_update(states, whitened, key)


class TransformFilter(EnsembleKalman):
    def update(
        self,
        model: StateSpaceModel,
        states: States,
        whitened: Whitened,
        row: Observations,
        key: Array,
    ) -> tuple[States, Array]:
        return analysis.transform_update(states, whitened)


class LocalFilter(EnsembleKalman):
    near: Localisation = eqx.field(kw_only=True)

    def update(
        self,
        model: StateSpaceModel,
        states: States,
        whitened: Whitened,
        row: Observations,
        key: Array,
    ) -> tuple[States, Array]:
        places, own = _places(model, row), states.shape[1] - len(model.transition.estimated)
        states = analysis.local_update(states, whitened, places, self.near, own)
        return states, analysis.marginal_log_likelihood(whitened)

    @property
    def regions(self) -> int:
        return self.near.sites

    def frame(self, model: StateSpaceModel) -> tuple[Change, Change]:
        return model.transition.onto_grid, model.transition.off_grid

    def factor(
        self, model: StateSpaceModel, inflation: Inflation, whitened: Whitened, row: Observations
    ) -> tuple[Inflation, Array]:
        places, terms = _places(model, row), evidence_for_inflation(whitened)
        evidence = self.near.map(lambda sums: sums, terms, places)
        inflation, factor = inflation.adapt(evidence, self.members, self.inflation)
        parameters = jnp.full(len(model.transition.estimated), factor.mean())
        on_grid = jnp.tile(factor, (len(inflation.ceiling) - len(parameters)) // self.regions)
        return inflation, jnp.concatenate([on_grid, parameters])


def predictions(model: StateSpaceModel, states: States, row: Observations) -> Array:
    return jax.vmap(model.predict, in_axes=(0, None))(states, row)


def moments(samples: Array, weights: Array | None = None) -> tuple[Array, Array]:
    if weights is None:
        return samples.mean(0), samples.var(0, ddof=1)
    mean = weights @ samples
    return mean, weights @ (samples - mean[None]) ** 2


def summarise(
    model: StateSpaceModel, states: States, row: Observations, weights: Array | None = None
) -> Estimate:
    return Estimate(
        *moments(jax.vmap(model.reported)(states), weights),
        signal=moments(jax.vmap(model.signal)(states), weights)[0],
        fitted_variance=moments(predictions(model, states, row), weights)[1],
    )


def rotated(states: States) -> States:
    """One fixed rotation of the anomalies. Applied at every update, it mixes as fresh ones do."""
    members = len(states)
    first, second = (centred_basis(members, members - 1, seed) for seed in range(2))
    rotation = jnp.asarray(first @ second.T, states.dtype)
    return states.mean(0, keepdims=True) + rotation @ anomalies(states)


def _places(model: StateSpaceModel, row: Observations) -> Array:
    assert model.emission.sites is not None
    return row.nearest(model.emission.sites)
