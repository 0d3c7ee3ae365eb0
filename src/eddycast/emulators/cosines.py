"""The scales of a grid that has no rings: cosines along bounded axes, and waves round the others.

The transform is real and orthonormal, and keeps the shape of a field.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from eddycast.data.layout import Layout

# A shorter axis has no scales to speak of, and a longer one would need too large a matrix.
_SHORTEST, _LONGEST = 8, 2048


@dataclass(frozen=True)
class Cosines:
    grid: tuple[int, ...]
    axes: tuple[tuple[int, bool], ...]
    """Those that are transformed, and whether each wraps round."""

    @classmethod
    def of(cls, layout: Layout) -> Self:
        axes = [
            (index, axis.period is not None)
            for index, axis in enumerate(layout.grid)
            if _SHORTEST <= len(axis.values) <= _LONGEST and "labels" not in axis.attributes
        ]
        return cls(layout.shape[1:] or (1,), tuple(axes))

    def analyse(self, fields: Any, xp: Any = jnp) -> Any:
        """(..., point) as (..., mode)."""
        return self._transformed(fields, xp, back=False)

    def synthesise(self, coefficients: Any, xp: Any = jnp) -> Any:
        return self._transformed(coefficients, xp, back=True)

    @cached_property
    def wavenumbers(self) -> Float[np.ndarray, "axis mode"]:
        """In cycles across the grid, and zero along an axis that is not transformed."""
        each = [np.zeros(points) for points in self.grid]
        for axis, wraps in self.axes:
            index = np.arange(self.grid[axis])
            each[axis] = np.minimum(index, len(index) - index) if wraps else index / 2
        return np.reshape(np.meshgrid(*each, indexing="ij"), (len(each), -1))

    @property
    def radii(self) -> Float[np.ndarray, " mode"]:
        return np.linalg.norm(self.wavenumbers, axis=0)

    def _transformed(self, values: Any, xp: Any, back: bool) -> Any:
        grids = values.reshape(-1, *self.grid)
        for axis, wraps in self.axes:
            matrix = _waves(self.grid[axis], wraps)
            rows = xp.moveaxis(grids, 1 + axis, -1)
            product = rows.reshape(-1, len(matrix)) @ (matrix.T if back else matrix)
            grids = xp.moveaxis(product.reshape(rows.shape), -1, 1 + axis)
        return grids.reshape(values.shape)


@cache
def _waves(points: int, wraps: bool) -> Float[np.ndarray, "point mode"]:
    """Hartley's, or else those of the second discrete cosine transform."""
    index = np.arange(points)
    if wraps:
        waves = np.cos(2 * np.pi * np.outer(index, index) / points - np.pi / 4)
    else:
        waves = np.cos(np.pi * np.outer(index + 0.5, index) / points)
    return (waves / np.linalg.norm(waves, axis=0)).astype(np.float32)
