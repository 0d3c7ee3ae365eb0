"""A capability: dynamics that are a deterministic map plus Gaussian noise."""

from abc import abstractmethod

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.dynamics.interface import Dynamics, Parameters

Covariance = Array | np.ndarray
"""One variance for every component, a variance for each, or a whole matrix."""


class VectorDynamics(Dynamics):
    """The state is a vector, and all of it is seen."""

    def observe(self, state: Array) -> Float[Array, "1 size"]:
        return state[None]

    def states_from(self, windows: Float[np.ndarray, "member history variable *grid"]) -> Array:
        return jnp.asarray(windows[:, -1].reshape(len(windows), -1), float)


class GaussianMap(VectorDynamics):
    @abstractmethod
    def mean_step(
        self, state: Float[Array, " size"], parameters: Parameters, time: Array
    ) -> Float[Array, " size"]:
        """The state one interval after `time`, before noise."""

    def noise_variance(self, state: Array, parameters: Parameters) -> Covariance | None:
        """The covariance of the noise in the step from `state`, if there is any."""
        return None

    @property
    def linear(self) -> bool:
        """Whether `mean_step` is affine in the state."""
        return False

    def step(self, state: Array, parameters: Parameters, time: Array, key: PRNGKeyArray) -> Array:
        moved = self.mean_step(state, parameters, time)
        return with_noise(moved, self.noise_variance(state, parameters), key)


def with_noise(
    means: Float[Array, "*batch size"], variance: Covariance | None, key: PRNGKeyArray
) -> Float[Array, "*batch size"]:
    if variance is None:
        return means
    # Drawn in single precision: it is faster, and a key gives the same noise in any precision.
    normal = jax.random.normal(key, means.shape, jnp.float32).astype(means.dtype)
    if variance.ndim < 2:
        return means + normal * jnp.broadcast_to(_root(variance), means.shape).astype(means.dtype)
    values, vectors = jnp.linalg.eigh(variance)  # Cholesky would fail on a singular matrix
    return means + normal @ (_root(values)[:, None] * vectors.T).astype(means.dtype)


def as_matrix(variance: Covariance | None, size: int) -> Float[Array, "size size"]:
    if variance is not None and variance.ndim == 2:
        return jnp.asarray(variance)
    return jnp.diag(diagonal_of(variance, size))


def diagonal_of(variance: Covariance | None, size: int) -> Float[Array, " size"]:
    if variance is None:
        return jnp.zeros(size)
    return jnp.diagonal(variance) if variance.ndim == 2 else jnp.broadcast_to(variance, (size,))


def _root(variance: Covariance) -> Array:
    """A square root whose gradient at zero is finite."""
    positive = variance > 0
    return jnp.where(positive, jnp.sqrt(jnp.where(positive, variance, 1)), 0)
