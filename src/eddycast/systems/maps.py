"""What the small systems share: a vector of sites, a deterministic step, and optional noise."""

import math
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from eddycast.data.layout import Axis, Layout, Variable
from eddycast.dynamics.gaussian import GaussianMap, VectorDynamics
from eddycast.dynamics.interface import Parameters, Tiling
from eddycast.systems.interface import Setting, System

MOST_SITES = 10_000_000
_USUAL_SITES = 128


def common_settings(interval: float, noise_variance: float = 0.0) -> dict[str, Setting]:
    return {
        "interval": Setting(interval, "time between snapshots", 1e-12, shared=True),
        "noise_variance": Setting(noise_variance, "of the noise added after each interval", 0.0),
    }


def size_setting(default: int, least: int = 1) -> Setting:
    return Setting(default, "number of sites", least, MOST_SITES, whole=True, shared=True)


def site_layout(size: int, interval: float, ring: bool = False) -> Layout:
    sites = Axis("site", tuple(map(float, range(size))), {"modulo": float(size)} if ring else {})
    return Layout((Variable("x"),), (sites,), interval)


class SiteSystem(System, VectorDynamics):
    """A vector of sites. Noise, if any, is added to each at the end of every interval."""

    remedy: ClassVar[str] = "check its settings, or set a shorter time_step or interval"

    shared: tuple[tuple[str, float], ...] = eqx.field(static=True)
    noisy: bool = eqx.field(static=True)

    @classmethod
    def build(
        cls, shared: Mapping[str, float], parameters: Mapping[str, np.ndarray], save_field: bool
    ) -> Self:
        return cls(tuple(shared.items()), bool(np.any(parameters["noise_variance"])))

    @property
    def size(self) -> int:
        return int(dict(self.shared)["size"])

    @property
    def interval(self) -> float:
        return float(dict(self.shared)["interval"])

    @property
    def layout(self) -> Layout:
        return site_layout(self.size, self.interval)

    @property
    def tiling(self) -> Tiling:
        """A few sites need many members to outweigh the cost of a call, and many sites few."""
        usual = super().tiling
        if not self.differentiable:  # NumPy code, which takes one member at a time
            return usual
        most = int(np.clip(_USUAL_SITES / self.size, 1 / usual.members, 16) * usual.members)
        return usual._replace(members=most)


class MapSystem(SiteSystem, GaussianMap):
    def noise_variance(self, state: Array, parameters: Parameters) -> Array | None:
        return parameters["noise_variance"] if self.noisy else None

    def in_substeps(self, substep: Callable[[Array, float], Array], state: Array) -> Array:
        """Cover one interval in equal steps, no longer than the setting `time_step`."""
        count = math.ceil(self.interval / dict(self.shared)["time_step"] - 1e-6) or 1
        return jax.lax.fori_loop(
            0, count, lambda _, now: substep(now, self.interval / count), state
        )
