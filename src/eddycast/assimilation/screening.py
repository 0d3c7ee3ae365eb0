"""Reject gross outliers, without shutting out the observations that a lost filter needs."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from eddycast.assimilation.posterior import Innovations

_MEMORY = 50  # observations


class Screen(NamedTuple):
    """How well the forecasts have fitted of late."""

    misfit: Array
    """The running mean of squared innovations over their variance, each capped at the limit."""
    doubtful: Array
    """Whether most of the last observations failed the test."""

    @classmethod
    def at_start(cls, like: Array) -> "Screen":
        return cls(jnp.ones((), like.dtype), jnp.array(True))

    def __call__(
        self,
        observed: Float[Array, " slot"],
        forecast: Float[Array, " slot"],
        variance: Float[Array, " slot"],
        threshold: float | None,
    ) -> tuple["Screen", Innovations]:
        """Test each innovation against `threshold` standard deviations.

        The limit widens while the forecasts fit badly, and if most observations fail twice running
        (or at the start) the forecast is blamed instead. The log-likelihood returned is only that
        of the rejected values, each counted as if it lay at the threshold.
        """
        present = ~jnp.isnan(observed)
        innovations = jnp.where(present, observed, forecast) - forecast
        if threshold is None:
            return self, Innovations(innovations, variance, present, jnp.zeros_like(self.misfit))
        positive = jnp.where(variance > 0, variance, 1)
        squares = jnp.where(variance > 0, innovations**2 / positive, 0)
        limit = threshold**2 * jnp.maximum(self.misfit, 1)
        failed, count = squares > limit, present.sum()
        most_failed = 2 * failed.sum() > count
        rejected = failed & ~(most_failed & self.doubtful)
        penalty = jnp.where(rejected, threshold**2 + jnp.log(2 * jnp.pi * positive), 0).sum()
        screen = Screen(
            (_MEMORY * self.misfit + jnp.minimum(squares, limit).sum()) / (_MEMORY + count),
            jnp.where(count > 0, most_failed, self.doubtful),
        )
        return screen, Innovations(innovations, variance, present & ~rejected, -penalty / 2)
