"""How the local network sees a grid: as coefficients to scale, and as a row of patches.

Coefficients have the shape (variable, part, mode). On a ring they are the real and imaginary
parts of Fourier modes, so that whitening, shifting and resampling are each a multiplication.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.scaling import field_shape
from eddycast.emulators.symmetry import is_ring, mirror_signs


@dataclass(frozen=True)
class Ring:
    """A periodic grid, which the network sees resampled to `patches` times `patch` points."""

    points: int
    patches: int
    patch: int
    signs: np.ndarray | None

    parts = 2

    @property
    def modes(self) -> int:
        return self.points // 2 + 1

    @property
    def reached(self) -> int:
        """How many modes the network sees. A Nyquist mode cannot be resampled or turned."""
        inner = self.patches * self.patch
        return self.modes if inner == self.points else (min(inner, self.points) + 1) // 2

    def analyse(self, fields: Any, xp: Any = jnp) -> Any:
        spectrum = xp.fft.rfft(fields, norm="ortho")
        return xp.stack([spectrum.real, spectrum.imag], axis=-2)

    def synthesise(self, coefficients: Array) -> Array:
        return jnp.fft.irfft(_complex(coefficients), self.points, norm="ortho")

    @property
    def white_spread(self) -> Float[np.ndarray, "1 2 mode"]:
        """The spread of the coefficients of white noise. The first and Nyquist modes are real."""
        real = 2 * np.arange(self.modes) % self.points == 0
        return np.where(real, np.array([[[1.0], [0.0]]]), math.sqrt(0.5)).astype(np.float32)

    def pose(self, bits: UInt32[Array, ""]) -> tuple[Array, Array]:
        """A random shift, as a phase for each mode, and a random direction.

        The shifts are every way in which the patches can lie on the grid. That makes a step
        exactly equivariant in distribution, and leaves no trace of the patches in the climate.
        """
        finest = math.lcm(self.points, self.patches)
        count = finest // self.patches
        angles = 2 * np.pi * np.outer(np.arange(count), np.arange(self.reached)) / finest
        phases = jnp.asarray(np.exp(1j * angles), jnp.complex64)[(bits >> 1) % count]
        return phases, (bits & 1) == 1

    def to_patches(
        self, channels: Float[Array, "channel variable 2 mode"], pose: tuple[Array, Array]
    ) -> Float[Array, "patch feature"]:
        inner = self.patches * self.patch
        spectrum = self._mirrored(_complex(channels[..., : self.reached]), pose[1])
        fields = jnp.fft.irfft(spectrum * pose[0][None, None], inner, norm="forward")
        return _cut(fields / math.sqrt(self.points), self.patches)

    def from_patches(
        self, patches: Float[Array, "patch variable point"], pose: tuple[Array, Array]
    ) -> Float[Array, "variable 2 mode"]:
        spectrum = jnp.fft.rfft(_join(patches), norm="ortho")[:, : self.reached]
        spectrum = self._mirrored((spectrum * pose[0].conj()[None])[None], pose[1])[0]
        parts = jnp.stack([spectrum.real, spectrum.imag], axis=1)
        return jnp.pad(parts, ((0, 0), (0, 0), (0, self.modes - self.reached)))

    def neighbours(self, values: Array, distance: int) -> Array:
        """What each patch finds `distance` patches before it."""
        return jnp.roll(values, distance, axis=0)

    def _mirrored(self, spectrum: Array, flipped: Array) -> Array:
        if self.signs is None:
            return spectrum
        return jnp.where(flipped, spectrum.conj() * self.signs[None], spectrum)


@dataclass(frozen=True)
class Line:
    """A grid with two ends, or a single point. Its coefficients are its values."""

    points: int
    patches: int
    patch: int

    parts = 1
    white_spread = 1.0

    @property
    def modes(self) -> int:
        return self.points

    @property
    def reached(self) -> int:
        return self.points

    def analyse(self, fields: Any, xp: Any = jnp) -> Any:
        return fields[..., None, :]

    def synthesise(self, coefficients: Array) -> Array:
        return coefficients[..., 0, :]

    def pose(self, bits: UInt32[Array, ""]) -> Any:
        return None

    def to_patches(self, channels: Array, pose: object) -> Array:
        spare = self.patches * self.patch - self.points
        return _cut(jnp.pad(channels[:, :, 0], ((0, 0), (0, 0), (0, spare))), self.patches)

    def from_patches(self, patches: Array, pose: object) -> Array:
        return _join(patches)[:, None, : self.points]

    def neighbours(self, values: Array, distance: int) -> Array:
        index = np.arange(self.patches) - distance
        inside = ((index >= 0) & (index < self.patches)).reshape(-1, *[1] * (values.ndim - 1))
        return jnp.where(inside, jnp.roll(values, distance, axis=0), 0)


def geometry_of(blueprint: Blueprint) -> Ring | Line:
    layout = blueprint.layout
    sizes = field_shape(layout)[1], blueprint.count("patches"), blueprint.count("patch")
    return Ring(*sizes, mirror_signs(layout)) if is_ring(layout) else Line(*sizes)


def _complex(coefficients: Array) -> Array:
    return jax.lax.complex(coefficients[..., 0, :], coefficients[..., 1, :])


def _cut(fields: Float[Array, "channel variable point"], patches: int) -> Array:
    return (
        fields.reshape(-1, patches, fields.shape[-1] // patches).swapaxes(0, 1).reshape(patches, -1)
    )


def _join(patches: Float[Array, "patch variable point"]) -> Array:
    return patches.swapaxes(0, 1).reshape(patches.shape[1], -1)
