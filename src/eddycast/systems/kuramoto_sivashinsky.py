"""The Kuramoto-Sivashinsky equation, by a spectral method with exponential time stepping."""

import math
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from eddycast.data.layout import Axis, Layout, Variable
from eddycast.dynamics.interface import Parameters
from eddycast.systems.interface import Setting
from eddycast.systems.maps import MapSystem, common_settings, size_setting

_SPIN_UP_TIME = 200.0
_SERIES_TERMS = 16


class KuramotoSivashinsky(MapSystem):
    """u_t = -u u_x - u_xx - viscosity u_xxxx, on a periodic line."""

    name: ClassVar[str] = "kuramoto-sivashinsky"
    settings: ClassVar[Mapping[str, Setting]] = {
        "viscosity": Setting(1.0, "coefficient of the fourth derivative", 1e-6),
        "length": Setting(32 * math.pi, "of the periodic domain", 1e-6, shared=True),
        "size": size_setting(128, least=8),
        "time_step": Setting(0.25, "longest step", 1e-6, shared=True),
        **common_settings(interval=1.0),
    }

    @property
    def layout(self) -> Layout:
        length = dict(self.shared)["length"]
        points = np.linspace(0, length, self.size, endpoint=False)
        axis = Axis("x", tuple(points.tolist()), {"modulo": length})
        return Layout((Variable("u"),), (axis,), self.interval)

    def mean_step(self, state: Array, parameters: Parameters, time: Array) -> Array:
        spacing = dict(self.shared)["length"] / self.size
        wavenumbers = 2 * jnp.pi * jnp.fft.rfftfreq(self.size, spacing, dtype=state.dtype)
        growth = wavenumbers**2 - parameters["viscosity"] * wavenumbers**4
        # The shortest wave of an even grid has no derivative.
        slopes = jnp.where(2 * jnp.arange(len(wavenumbers)) < self.size, wavenumbers, 0)

        def advection(u_hat: Array) -> Array:
            return -0.5j * slopes * jnp.fft.rfft(jnp.fft.irfft(u_hat, self.size) ** 2)

        def substep(u_hat: Array, duration: float) -> Array:
            """Cox and Matthews' fourth-order scheme."""
            exponent = growth * duration
            half, kick = jnp.exp(exponent / 2), duration / 2 * _phi(1, exponent / 2)
            phi1, phi2, phi3 = (duration * _phi(order, exponent) for order in (1, 2, 3))
            first = advection(u_hat)
            second = advection(midway := half * u_hat + kick * first)
            third = advection(half * u_hat + kick * second)
            fourth = advection(half * midway + kick * (2 * third - first))
            return (
                half**2 * u_hat
                + (phi1 - 3 * phi2 + 4 * phi3) * first
                + (2 * phi2 - 4 * phi3) * (second + third)
                + (4 * phi3 - phi2) * fourth
            )

        return jnp.fft.irfft(self.in_substeps(substep, jnp.fft.rfft(state)), self.size)

    def initial_state(self, parameters: Parameters, key: PRNGKeyArray) -> Array:
        noise = 0.1 * jax.random.normal(key, (self.size,))
        return noise - noise.mean()

    def spin_up(self, parameters: Mapping[str, np.ndarray]) -> int:
        return math.ceil(_SPIN_UP_TIME * max(1.0, parameters["viscosity"].max()) / self.interval)


def _phi(order: int, z: Array) -> Array:
    """The sum of z^k / (k + order)!, by its series where the closed form would cancel."""
    near = jnp.abs(z) < 1
    small, large = jnp.where(near, z, 0), jnp.where(near, -1, z)
    series, closed = jnp.zeros_like(z), jnp.exp(large)
    for k in reversed(range(_SERIES_TERMS)):
        series = series * small + 1 / math.factorial(k + order)
    for k in range(order):
        closed = (closed - 1 / math.factorial(k)) / large
    return jnp.where(near, series, closed)
