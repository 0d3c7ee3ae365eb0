"""Lorenz's models of 1963 (convection) and 1996 (waves on a circle of latitude)."""

import math
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from eddycast.data.layout import Layout
from eddycast.dynamics.interface import Parameters
from eddycast.systems.interface import Setting
from eddycast.systems.maps import MapSystem, common_settings, site_layout, size_setting

_SPIN_UP_TIME = 20.0


class Lorenz96(MapSystem):
    """dx[i]/dt = (x[i+1] - x[i-2]) x[i-1] - x[i] + forcing, on a ring."""

    name: ClassVar[str] = "lorenz96"
    settings: ClassVar[Mapping[str, Setting]] = {
        "forcing": Setting(8.0, "the constant F"),
        "size": size_setting(40, least=4),
        "time_step": Setting(0.05, "longest Runge-Kutta step", 1e-6, shared=True),
        **common_settings(interval=0.05),
    }

    @property
    def layout(self) -> Layout:
        return site_layout(self.size, self.interval, ring=True)

    def mean_step(self, state: Array, parameters: Parameters, time: Array) -> Array:
        def tendency(x: Array) -> Array:
            """Of all but the first two sites and the last."""
            return (x[3:] - x[:-3]) * x[1:-2] - x[2:-1] + parameters["forcing"]

        def substep(now: Array, duration: float) -> Array:
            # Wrapping round once for all four Runge-Kutta stages is nearly three times as fast.
            x = jnp.pad(now, (8, 4), mode="wrap")
            first = tendency(x)
            second = tendency(x[2:-1] + duration / 2 * first)
            third = tendency(x[4:-2] + duration / 2 * second)
            fourth = tendency(x[6:-3] + duration * third)
            return now + duration / 6 * (first[6:-3] + 2 * (second[4:-2] + third[2:-1]) + fourth)

        return self.in_substeps(substep, state)

    def initial_state(self, parameters: Parameters, key: PRNGKeyArray) -> Array:
        return parameters["forcing"] / 4 + jax.random.normal(key, (self.size,))

    def spin_up(self, parameters: Mapping[str, np.ndarray]) -> int:
        return math.ceil(_SPIN_UP_TIME / self.interval)


class Lorenz63(MapSystem):
    """The three sites are Lorenz's X, Y and Z."""

    name: ClassVar[str] = "lorenz63"
    settings: ClassVar[Mapping[str, Setting]] = {
        "sigma": Setting(10.0, "Prandtl number", 0.0),
        "rho": Setting(28.0, "Rayleigh number, over its critical value", 0.0),
        "beta": Setting(8 / 3, "geometric factor", 0.0),
        "size": Setting(3, "number of variables", 3, 3, whole=True, shared=True),
        "time_step": Setting(0.01, "longest Runge-Kutta step", 1e-6, shared=True),
        **common_settings(interval=0.05),
    }

    def mean_step(self, state: Array, parameters: Parameters, time: Array) -> Array:
        sigma, rho, beta = (parameters[name] for name in ("sigma", "rho", "beta"))

        def tendency(now: Array) -> Array:
            x, y, z = now
            return jnp.stack([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])

        def substep(now: Array, duration: float) -> Array:
            first = tendency(now)
            second = tendency(now + duration / 2 * first)
            third = tendency(now + duration / 2 * second)
            fourth = tendency(now + duration * third)
            return now + duration / 6 * (first + 2 * (second + third) + fourth)

        return self.in_substeps(substep, state)

    def initial_state(self, parameters: Parameters, key: PRNGKeyArray) -> Array:
        return (5 * jax.random.normal(key, (3,))).at[2].add(parameters["rho"])

    def spin_up(self, parameters: Mapping[str, np.ndarray]) -> int:
        return math.ceil(_SPIN_UP_TIME / self.interval)
