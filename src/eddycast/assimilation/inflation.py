"""Widen an ensemble after each update, by a fixed factor or as its innovations ask."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from eddycast.assimilation.analysis import Whitened, anomalies
from eddycast.assimilation.model import States

_STIFFNESS, _RATE, _LEAK, _MOST = 10.0, 0.02, 0.005, 1.0


class Inflation(NamedTuple):
    """A region is the whole state, or one site of a localised filter."""

    drift: Float[Array, " region"]
    """The steady part of the logarithm of the factor on variances."""
    ceiling: Float[Array, " size"]
    """The greatest forecast variance so far. Inflation stops there, so it cannot compound."""

    @classmethod
    def at_start(cls, states: States, regions: int) -> "Inflation":
        return cls(jnp.zeros(regions, states.dtype), jnp.zeros_like(states[0]))

    def adapt(
        self, evidence: Float[Array, "region 2"], members: int, fixed: float | None
    ) -> tuple["Inflation", Float[Array, " region"]]:
        """The factor on anomalies, which is 1 where nothing was observed."""
        score, information = evidence.T
        observed = information > 0
        if fixed is not None:
            return self, jnp.where(observed, fixed, 1)
        # A damped Newton step on the likelihood answers at once; its running sum, in the long run.
        step = jnp.clip(score / (information + _STIFFNESS), -_MOST, _MOST)
        drift = jnp.clip((1 - _LEAK) * self.drift + _RATE * step, 0, _MOST)
        exponent = jnp.maximum(1 / members + drift + step, 0)
        adapted = self._replace(drift=jnp.where(observed, drift, self.drift))
        return adapted, jnp.where(observed, jnp.exp(exponent / 2), 1)

    def apply(
        self, forecast: States, analysis: States, factor: Float[Array, " size"]
    ) -> tuple["Inflation", States]:
        ceiling, variance = jnp.maximum(self.ceiling, forecast.var(0)), analysis.var(0)
        capped = factor**2 * variance > jnp.maximum(ceiling, variance)
        room = jnp.sqrt(jnp.where(capped, ceiling, 1) / jnp.where(capped, variance, 1))
        factor = jnp.where(capped, jnp.maximum(room, 1), factor)
        return self._replace(ceiling=ceiling), analysis + (factor - 1)[None] * anomalies(analysis)


def evidence_for_inflation(row: Whitened) -> Float[Array, "slot 2"]:
    """Each slot's score and Fisher information for the logarithm of the forecast's variance."""
    variance = (row.spread**2).sum(0)
    share = variance / (1 + variance)
    return jnp.stack([share * (row.misfit**2 / (1 + variance) - 1), share**2], axis=1) / 2
