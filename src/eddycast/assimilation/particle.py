"""A regularised bootstrap particle filter, for small states whose law is far from Gaussian."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.assimilation.ensemble import EnsembleMethod, summarise
from eddycast.assimilation.linalg import factorise
from eddycast.assimilation.model import States, StateSpaceModel
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Posterior
from eddycast.assimilation.screening import Screen

LogWeights = Float[Array, " member"]
_RESAMPLE_BELOW = 0.2  # of the members, in effective size
_TEMPERINGS = 12


class ParticleFilter(EnsembleMethod):
    members: int = 2000
    bandwidth: float = 0.9
    """Of the jitter that parts copies of a particle, relative to Scott's rule."""

    def run(self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray) -> Posterior:
        start_key, final_key, rows_key = jax.random.split(key, 3)
        states = model.initial.sample(start_key, self.members)
        even = jnp.full(self.members, -math.log(self.members), states.dtype)

        def cycle(carry: tuple[States, LogWeights, Screen], step: tuple) -> tuple[tuple, tuple]:
            (states, log_weights, screen), (index, row, (noise_key, draw_key)) = carry, step
            states = self.forecast(model, states, index, row, noise_key)
            screen, innovations, whitened = self.confront(
                model, states, row, screen, jnp.exp(log_weights)
            )
            misfits = whitened.misfit[None] - math.sqrt(self.members - 1) * whitened.spread
            log_weights -= ((misfits**2).sum(1) + whitened.log_volume) / 2
            fit = jax.nn.logsumexp(log_weights)
            log_weights -= fit
            estimate = summarise(model, states, row, jnp.exp(log_weights))
            states, log_weights = jax.lax.cond(
                _effective_size(log_weights) < _RESAMPLE_BELOW * self.members,
                lambda: (self._resample(states, log_weights, draw_key), even),
                lambda: (states, log_weights),
            )
            return (states, log_weights, screen), (estimate, innovations.adding(fit))

        keys = jax.random.split(rows_key, (len(sequence.times), 2))
        (states, log_weights, _), (estimate, innovations) = jax.lax.scan(
            cycle, (states, even, Screen.at_start(states)), (jnp.arange(len(keys)), sequence, keys)
        )
        return Posterior(estimate, self._resample(states, log_weights, final_key), innovations)

    def _resample(self, states: States, log_weights: LogWeights, key: PRNGKeyArray) -> States:
        """Draw systematically, and jitter every copy of a particle but the first."""
        (members, size), (offset_key, jitter_key) = states.shape, jax.random.split(key)
        marks = (jnp.arange(members) + jax.random.uniform(offset_key, dtype=states.dtype)) / members
        chosen = jnp.minimum(jnp.searchsorted(jnp.cumsum(jnp.exp(log_weights)), marks), members - 1)
        copies = jnp.diff(chosen, prepend=-1) == 0

        # If a few particles hold all the weight, their spread says nothing: flatten the weights.
        flatter = jax.nn.log_softmax(0.5 ** jnp.arange(_TEMPERINGS)[:, None] * log_weights[None])
        scarce = _effective_size(flatter) < min(5 * (size + 1), members / 2)
        weights = jnp.exp(flatter[jnp.minimum(scarce.sum(), _TEMPERINGS - 1)])
        centred = states - (jnp.exp(log_weights) @ states)[None]
        root, _ = factorise((weights[:, None] * centred).T @ centred)
        jitter = jax.random.normal(jitter_key, states.shape, states.dtype) @ root.T
        width = self.bandwidth * members ** (-1 / (size + 4))
        return states[chosen] + jnp.where(copies[:, None], width * jitter, 0)


def _effective_size(log_weights: Array) -> Array:
    return 1 / jnp.exp(2 * log_weights).sum(-1)
