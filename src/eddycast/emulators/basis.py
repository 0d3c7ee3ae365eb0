"""The coefficients in which models see a field: Fourier modes along rings, values elsewhere.

They have the shape (variable, part, mode). With any ring, the parts are real and imaginary, so
that whitening and shifting are each a multiplication. A mode is a place on the other axes and,
varying faster, a wave. A grid with no rings may have `Cosines` in place of its values.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.layout import Layout
from eddycast.data.rings import ring_axes
from eddycast.emulators.cosines import Cosines
from eddycast.errors import EddycastError


def has_cosines(layout: Layout) -> bool:
    return not ring_axes(layout) and bool(Cosines.of(layout).axes)


@dataclass(frozen=True)
class Basis:
    grid: tuple[int, ...]
    """Data with no grid has one point."""
    rings: tuple[int, ...]
    cosines: Cosines | None = None

    @classmethod
    def of(cls, layout: Layout, cosines: bool = False) -> Self:
        if cosines and not has_cosines(layout):
            raise EddycastError(
                "cosines needs a grid with no shifts, and an axis of 8 to 2,048 points; "
                "leave it at 0"
            )
        scales = Cosines.of(layout) if cosines else None
        return cls(layout.shape[1:] or (1,), ring_axes(layout), scales)

    @property
    def order(self) -> tuple[int, ...]:
        """The axes as the modes have them, with the rings last."""
        return (*(axis for axis in range(len(self.grid)) if axis not in self.rings), *self.rings)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the modes. The last ring needs no negative wavenumbers."""
        *others, last = (self.grid[axis] for axis in self.order)
        return (*others, last // 2 + 1 if self.rings else last)

    @property
    def parts(self) -> int:
        return 2 if self.rings else 1

    @property
    def modes(self) -> int:
        return math.prod(self.shape)

    @property
    def waves(self) -> int:
        return math.prod(self.shape[len(self.grid) - len(self.rings) :])

    @property
    def ring_axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.rings), 0))

    def analyse(self, fields: Any, xp: Any = jnp) -> Any:
        """From (..., point)."""
        if not self.rings:
            return (self.cosines.analyse(fields, xp) if self.cosines else fields)[..., None, :]
        grids = fields.reshape(-1, *self.grid).transpose(0, *(1 + axis for axis in self.order))
        spectrum = xp.fft.rfftn(grids, axes=self.ring_axes, norm="ortho")
        return self.as_parts(spectrum.reshape(*fields.shape[:-1], self.modes), xp)

    def synthesise(self, coefficients: Any, xp: Any = jnp) -> Any:
        spectrum = self.as_numbers(coefficients, xp)
        if not self.rings:
            return self.cosines.synthesise(spectrum, xp) if self.cosines else spectrum
        sizes = [self.grid[axis] for axis in self.rings]
        grids = xp.fft.irfftn(spectrum.reshape(-1, *self.shape), sizes, self.ring_axes, "ortho")
        grids = grids.transpose(0, *(1 + int(axis) for axis in np.argsort(self.order)))
        return grids.reshape(*spectrum.shape[:-1], math.prod(self.grid))

    def as_numbers(self, coefficients: Any, xp: Any = jnp) -> Any:
        """(..., part, mode) as (..., mode), which is complex with any ring."""
        if not self.rings:
            return coefficients[..., 0, :]
        real, imaginary = coefficients[..., 0, :], coefficients[..., 1, :]
        return jax.lax.complex(real, imaginary) if xp is jnp else real + 1j * imaginary

    def as_parts(self, numbers: Any, xp: Any = jnp) -> Any:
        return xp.stack([numbers.real, numbers.imag][: self.parts], axis=-2)

    @property
    def _paired(self) -> np.ndarray:
        """The modes whose conjugates are stored too, or are themselves."""
        paired = 2 * np.arange(self.shape[-1]) % self.grid[self.rings[-1]] == 0
        return np.broadcast_to(paired, self.shape).ravel()

    @property
    def white_spread(self) -> Float[np.ndarray, "1 part #mode"]:
        """The spreads that make normal numbers, once `made_real`, the modes of white noise."""
        if not self.rings:
            return np.ones((1, 1, 1), np.float32)
        paired = np.array([[[1.0], [len(self.rings) > 1]]])
        return np.where(self._paired, paired, math.sqrt(0.5)).astype(np.float32)

    def made_real(self, coefficients: Float[Array, "... part mode"]) -> Array:
        """The nearest coefficients of a real field. One ring stores no mode twice."""
        if len(self.rings) < 2:
            return coefficients
        axes = self.ring_axes[:-1]
        grids = coefficients.reshape(-1, 2, *self.shape)
        opposite = jnp.roll(jnp.flip(grids, axes), 1, axes).reshape(-1, 2, self.modes)
        share = (self._paired / 2).astype(np.float32)[None, None]
        signs = np.array([1, -1], np.float32)[None, :, None]
        mixed = (1 - share) * grids.reshape(opposite.shape) + share * signs * opposite
        return mixed.reshape(coefficients.shape)
