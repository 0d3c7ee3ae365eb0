"""Emissions: what the instruments would read of a state, before their noise."""

from abc import abstractmethod
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from eddycast.dynamics.gaussian import Covariance


class Emission(eqx.Module):
    noise_variance: eqx.AbstractVar[Covariance]
    size: eqx.AbstractVar[int]
    """The number of channels in the signal."""

    @abstractmethod
    def __call__(self, seen: Float[Array, " seen"]) -> Float[Array, " channel"]:
        """The signal, from what is seen of the state, flattened."""

    @property
    def linear(self) -> bool:
        return False

    @property
    def differentiable(self) -> bool:
        return True

    @property
    def sites(self) -> Int[Array | np.ndarray, " channel"] | None:
        """The component of the state at which each channel lies, if channels have a place."""
        return None


class Selection(Emission):
    """Chosen components of the state, or all of them."""

    noise_variance: Covariance
    size: int = eqx.field(static=True)
    chosen: Int[Array | np.ndarray, " channel"] | None = None

    def __call__(self, seen: Array) -> Array:
        return seen if self.chosen is None else seen[self.chosen]

    @property
    def linear(self) -> bool:
        return True

    @property
    def sites(self) -> Array | np.ndarray:
        return np.arange(self.size) if self.chosen is None else self.chosen


class MatrixEmission(Emission):
    noise_variance: Covariance
    size: int = eqx.field(static=True)
    matrix: Float[Array | np.ndarray, "channel seen"]

    def __call__(self, seen: Array) -> Array:
        return jnp.matmul(self.matrix, seen)

    @property
    def linear(self) -> bool:
        return True


class FunctionEmission(Emission):
    noise_variance: Covariance
    size: int = eqx.field(static=True)
    function: Callable[[Array], Array]

    def __call__(self, seen: Array) -> Array:
        return self.function(seen)

    @property
    def differentiable(self) -> bool:
        return getattr(self.function, "differentiable", True)
