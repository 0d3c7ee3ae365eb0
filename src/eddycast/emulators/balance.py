"""Keeps the energy of each scale of a turbulent field near that of the data.

A network that is fitted step by step moves slightly too much or too little energy between scales,
and over hundreds of steps the slow scales gather the error. So each band of wavenumbers gets a weak
pull towards its usual energy, and a steady gain that is tuned in a free run. Where places differ,
the mean field gathers errors too, and a steady push is tuned with the gain.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from eddycast.emulators.basis import Basis
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.layers import filled
from eddycast.errors import EddycastError

_NARROW_BANDS = 24
_STIFFNESS, _STIFFEST, _LARGEST_GAIN = 2.0, 0.02, 0.2
_FLOOR = 1e-9


@cache
def bands_of(basis: Basis) -> Int[np.ndarray, " mode"]:
    """Rings of wavenumber, which widen at small scales. Means along the last axis are apart."""
    if basis.cosines:
        waves = basis.cosines.wavenumbers.reshape(-1, *basis.shape)
    else:
        sizes = [basis.grid[axis] for axis in basis.rings]
        numbers = [*(np.fft.fftfreq(n, 1 / n) for n in sizes[:-1]), np.arange(sizes[-1] // 2 + 1)]
        waves = np.array(np.meshgrid(*numbers, indexing="ij"))
    radius = np.linalg.norm(waves, axis=0) / _NARROW_BANDS
    ring = np.round(_NARROW_BANDS * np.minimum(radius, 1 + np.log(np.maximum(radius, 1))))
    labels = np.broadcast_to(2 * ring + (waves[-1] == 0), basis.shape).ravel()
    return np.unique(labels, return_inverse=True)[1]


def band_energies(basis: Basis, snapshots: Any, xp: Any = jnp) -> Any:
    """(start, variable, part, mode) as (start, variable, band)."""
    bands, power = bands_of(basis), xp.square(snapshots).sum(axis=2).T
    if xp is jnp:
        return jax.ops.segment_sum(power, bands, bands.max() + 1).T + _FLOOR
    return np.stack([power[bands == band].sum(axis=0) for band in np.unique(bands)]).T + _FLOOR


class Balance(eqx.Module):
    usual: Float[Array, "1+input variable band"]
    """The logarithm of the mean energy, and its slope with each of the network's features."""
    rate: Float[Array, "variable band"]
    """The share of a departure from that energy which the data forgets in a step."""
    gain: Float[Array, "variable band"]
    lift: Float[Array, "variable 1 mode"] | None = None
    """With cosines, a steady push that keeps the mean field."""

    @classmethod
    def of(cls, runs: Iterable[tuple[np.ndarray, np.ndarray]]) -> Self:
        """From runs of band energies, each with its features."""
        energies, features = zip(*runs, strict=True)
        logs = [np.log(each, dtype=float) for each in energies]
        every = np.concatenate(logs)
        table = np.pad(np.concatenate(features), ((0, 0), (1, 0)), constant_values=1)
        usual = np.tensordot(np.linalg.pinv(table.astype(float), 1e-4), every, 1)
        departures = every - np.tensordot(table, usual, 1)
        usual[0] += np.log(np.exp(departures).mean(axis=0))
        changes = np.concatenate([np.diff(each, axis=0) for each in logs])
        rate = np.square(changes).mean(axis=0) / (2 * departures.var(axis=0) + 1e-12)
        arrays = usual, rate.clip(0, 1), 0 * rate
        return cls(*jax.device_put([each.astype(np.float32) for each in arrays]))

    @property
    def stiffness(self) -> Float[Array, "variable band"]:
        return (_STIFFNESS * self.rate).clip(max=_STIFFEST)

    def excess(self, basis: Basis, snapshots: Array, features: Array) -> Array:
        """The logarithm of each band's energy over its usual one."""
        usual = self.usual[:1] + jnp.tensordot(features, self.usual[1:], 1)
        return jnp.log(band_energies(basis, snapshots)) - usual

    def change(
        self, basis: Basis, snapshots: Float[Array, "start variable part mode"], features: Array
    ) -> Float[Array, "start variable 1 mode"]:
        """The share by which each mode of the next snapshot is raised."""
        change = self.gain[None] - self.stiffness[None] * self.excess(basis, snapshots, features)
        return jnp.clip(change, -_LARGEST_GAIN, _LARGEST_GAIN)[:, :, None, bands_of(basis)]

    def corrected(self, excess: Float[np.ndarray, "start variable band"], share: float) -> Self:
        """With a gain that works against what these states of a free run show."""
        error = np.clip(np.exp(excess).mean(axis=0) - 1, -1, 1)
        step = share * np.maximum(self.stiffness, self.rate / 4)  # quick bands resist a gain more
        gain = np.clip(self.gain - step * error, -_LARGEST_GAIN, _LARGEST_GAIN)
        return replace(self, gain=gain.astype(np.float32))


def idle_balance(blueprint: Blueprint) -> Balance | None:
    """One that does nothing yet, if the model is to have any."""
    if not blueprint.count("balance"):
        return None
    basis = blueprint.basis
    if not (basis.rings or basis.cosines):
        raise EddycastError("balance needs shifts along an axis, or cosines=1; leave it at 0")
    shape = len(blueprint.layout.variables), bands_of(basis).max() + 1
    usual, zeros = filled(0, 1 + blueprint.conditioning.count, *shape), filled(0, *shape)
    return Balance(
        usual, zeros, zeros, filled(0, shape[0], 1, basis.modes) if basis.cosines else None
    )
