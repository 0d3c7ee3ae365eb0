"""A linear map with noise: autoregressions and random walks, for which exact answers exist."""

import math
from collections.abc import Mapping
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.dynamics.interface import Parameters
from eddycast.systems.interface import Setting
from eddycast.systems.maps import MapSystem, common_settings, size_setting

_FORGOTTEN = 1e-4


class Linear(MapSystem):
    """x' = coefficient * matrix @ x + offset. With no matrix, the sites are independent."""

    matrix: Float[Array | np.ndarray, "size size"] | None = None

    name: ClassVar[str] = "linear"
    settings: ClassVar[Mapping[str, Setting]] = {
        "coefficient": Setting(1.0, "multiplies the state; 1 gives a random walk"),
        "offset": Setting(0.0, "added to the state in each interval"),
        "size": size_setting(1),
        **common_settings(interval=1.0, noise_variance=1.0),
    }

    @property
    def linear(self) -> bool:
        return True

    def mean_step(self, state: Array, parameters: Parameters, time: Array) -> Array:
        mixed = state if self.matrix is None else jnp.matmul(self.matrix, state)
        return parameters["coefficient"] * mixed + parameters["offset"]

    def initial_state(self, parameters: Parameters, key: PRNGKeyArray) -> Array:
        return jnp.zeros(self.size)

    def spin_up(self, parameters: Mapping[str, np.ndarray]) -> int:
        """None for a map that never forgets its start."""
        decay = float(np.abs(parameters["coefficient"]).max())
        if self.matrix is not None:
            decay *= np.abs(np.linalg.eigvals(self.matrix)).max()
        return math.ceil(math.log(_FORGOTTEN, max(decay, _FORGOTTEN))) if decay < 1 - 1e-6 else 0
