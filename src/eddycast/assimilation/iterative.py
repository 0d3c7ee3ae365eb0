"""The iterative ensemble Kalman smoother of Bocquet and Sakov, with model noise.

Its unknowns are the state `lag` rows back and the noise since then. Each new row moves them by
Gauss-Newton steps, running the model through the window again for each.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.assimilation.analysis import Whitened, anomalies, gain_and_likelihood, gram, whiten
from eddycast.assimilation.ensemble import Cycle, InflatedMethod, predictions, rotated, summarise
from eddycast.assimilation.linalg import inverse_root
from eddycast.assimilation.model import States, StateSpaceModel, Transition
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Innovations, Posterior

Controls = Float[Array, "window member size"]
"""The ensemble at the window's start, then what noise added to it on the way to each later row."""


class IterativeSmoother(InflatedMethod):
    lag: int = 4
    iterations: int = 3

    def run(self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray) -> Posterior:
        rows, transition = len(sequence.times), model.transition
        start, keys = self.begin(model, rows + self.lag, key)

        def drift(states: States, index: Array) -> States:
            """Into the row `index`, without noise. Beyond either end, time stands still."""
            row = _row(sequence, index)
            return jax.lax.cond(
                (index > 0) & (index < rows),
                lambda: _drift(transition, states, row),
                lambda: states,
            )

        def cycle(carry: tuple[Cycle, Controls], step: tuple[Array, Array]) -> tuple[tuple, tuple]:
            (last, controls), (index, (noise_key, _)) = carry, step
            row = _row(sequence, index)

            def replay(controls: Controls) -> Float[Array, "lag member size"]:
                def advance(states: States, step: tuple[Array, States]) -> tuple[States, States]:
                    return (drift(states, step[0]) + step[1],) * 2

                window = index + jnp.arange(1 - self.lag, 1)
                return jax.lax.scan(advance, controls[0], (window, controls[1:]))[1]

            def refit(controls: Controls, innovations: Innovations) -> Whitened:
                forecasts = predictions(model, replay(controls)[-1], row)
                misfit = jnp.where(innovations.used, row.values - forecasts.mean(0), 0)
                noise = model.error_variance(row)
                return whiten(forecasts, innovations._replace(values=misfit), noise)

            forecast = self.forecast(model, last.states, index * (index < rows), row, noise_key)
            prior = jnp.concatenate([controls, (forecast - drift(last.states, index))[None]])
            screen, innovations, whitened = self.confront(model, forecast, row, last.screen)
            controls = self._minimise(prior, whitened, lambda trial: refit(trial, innovations))
            oldest = transition.bounded(controls[0])
            estimate = summarise(model, oldest, _row(sequence, index - self.lag))

            inflation, factor = self.factor(model, last.inflation, whitened, row)
            inflation, oldest = inflation.apply(prior[0], oldest, factor)
            controls = controls.at[0].set(oldest)
            if self.rotate:
                mixed = jax.vmap(rotated)(controls)
                controls = jnp.where(innovations.used.any(), mixed, controls)
            path = replay(controls)
            innovations = innovations.adding(gain_and_likelihood(whitened)[1])
            filtered = jax.vmap(model.reported)(path[-1]).mean(0)
            carry = Cycle(path[-1], screen, inflation), controls[1:].at[0].set(path[0])
            return carry, (estimate, (innovations, filtered, factor.mean()))

        controls = jnp.zeros((self.lag, *start.states.shape), start.states.dtype)
        (last, _), (estimate, at_arrival) = jax.lax.scan(
            cycle, (start, controls.at[0].set(start.states)), (jnp.arange(len(keys)), keys)
        )
        return Posterior(
            jax.tree.map(lambda leaf: leaf[self.lag :], estimate),
            transition.bounded(last.states),
            *jax.tree.map(lambda leaf: leaf[:rows], at_arrival),
        )

    def _minimise(
        self, prior: Controls, first: Whitened, refit: Callable[[Controls], Whitened]
    ) -> Controls:
        mean, before = prior.mean(1, keepdims=True), jax.vmap(anomalies)(prior)

        def improve(weights: Array, spread: Array, misfit: Array) -> tuple[Array, Array, Controls]:
            curvature = gram(spread)
            root = inverse_root(curvature)
            weights += root @ (root @ (spread @ misfit - weights))
            mixture = root + weights[None] / math.sqrt(self.members - 1)
            return weights, curvature @ root, mean + jnp.einsum("ij,wjs->wis", mixture, before)

        def iterate(_: Array, carry: tuple[Array, Array, Controls]) -> tuple:
            weights, widen, controls = carry
            row = refit(controls)
            return improve(weights, widen @ row.spread, row.misfit)

        start = improve(jnp.zeros(self.members, prior.dtype), first.spread, first.misfit)
        return jax.lax.fori_loop(1, self.iterations, iterate, start)[2]


def _row(sequence: Observations, index: Array) -> Observations:
    """The row `index`, which is empty past the end."""
    last = len(sequence.times) - 1
    row = jax.tree.map(jnp.asarray, sequence)[jnp.clip(index, 0, last)]
    return replace(row, values=jnp.where(index > last, jnp.nan, row.values))


def _drift(transition: Transition, states: States, row: Observations) -> States:
    def advance(count: Array, states: States) -> States:
        time = row.times - (row.stride - count) * transition.layout.interval
        return jax.vmap(transition.mean, in_axes=(0, None))(transition.bounded(states), time)

    return jax.lax.fori_loop(0, row.stride, advance, states)
