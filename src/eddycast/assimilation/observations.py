"""Observations on a model's clock, as the filters take them."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from eddycast.dynamics.gaussian import Covariance, diagonal_of


class Observations(eqx.Module):
    """Evenly spaced rows of slots. The leading axes are (sequence, time), (time,) or none.

    Without `channels`, slot i reads channel i of the signal. Short sequences end in empty rows.
    """

    values: Float[Array | np.ndarray, "*rows slot"]
    """NaN where nothing was observed."""
    times: Float[Array | np.ndarray, "*rows"]
    variances: Float[Array | np.ndarray, "*rows slot"] | None = None
    """Each value's own error variance, in place of the emission's."""
    channels: Int[Array | np.ndarray, "*rows slot corner"] | None = None
    weights: Float[Array | np.ndarray, "*rows slot corner"] | None = None
    """A slot off the grid reads the sum of these weights times those channels."""
    stride: int = eqx.field(static=True, default=1)
    """The intervals of the transition from one row to the next."""

    def __getitem__(self, index: object) -> Self:
        return jax.tree.map(lambda leaf: leaf[index], self)

    def read(self, signal: Float[Array, "*rows channel"]) -> Float[Array, "*rows slot"]:
        """What the slots would hold, given the signal."""
        if self.channels is None:
            return signal
        xp = np if isinstance(signal, np.ndarray) else jnp
        return (xp.take_along_axis(signal[..., None, :], self.channels, -1) * self.weights).sum(-1)

    def nearest(self, by_channel: Array | np.ndarray) -> Float[Array, "*rows slot"]:
        """For each slot, the entry of its nearest channel."""
        if self.channels is None or self.weights is None:
            return jnp.asarray(by_channel)
        corner = jnp.argmax(self.weights, axis=-1, keepdims=True)
        return jnp.asarray(by_channel)[jnp.take_along_axis(self.channels, corner, -1)[..., 0]]

    def noise(self, emitted: Covariance, channels: int) -> Covariance:
        """The error covariance of one row, as a vector or a matrix, given the emission's."""
        if self.variances is not None:
            return self.variances
        if emitted.ndim == 2 and self.channels is None:
            return emitted
        return self.nearest(diagonal_of(emitted, channels))
