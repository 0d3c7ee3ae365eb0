"""Between the user's units and a model's own, in which the data has mean 0 and variance 1."""

from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from eddycast.data.layout import Layout
from eddycast.data.trajectories import Trajectories
from eddycast.emulators.symmetry import is_ring, mirror_signs
from eddycast.errors import EddycastError


def field_shape(layout: Layout) -> tuple[int, int]:
    """Models see (variable, point). Data with no grid has one point."""
    return layout.shape[0], int(np.prod(layout.shape[1:]))


class Scaling(eqx.Module):
    """In float64 and on the host, so that data far from zero keeps its digits."""

    offset: Float[np.ndarray, "variable point"]
    scale: Float[np.ndarray, "variable point"]
    """Zero wherever the data is constant, which keeps it so."""

    @classmethod
    def identity(cls, layout: Layout) -> Self:
        return cls(np.zeros(field_shape(layout)), np.ones(field_shape(layout)))

    @classmethod
    def of(cls, data: Trajectories) -> Self:
        runs = [each.values.reshape(-1, *field_shape(data.layout)) for each in data.segments]
        first = runs[0][0].astype(float)
        mean = np.sum([run.sum(axis=0, dtype=float) for run in runs], axis=0) / data.snapshots
        variance = (
            np.sum([np.square(run - mean).sum(axis=0) for run in runs], axis=0) / data.snapshots
        )
        varies = np.any([(run != first).any(axis=0) for run in runs], axis=0)

        # Points that a symmetry exchanges must be scaled alike.
        signs = mirror_signs(data.layout)
        offset = mean if signs is None else (mean + signs * mean[:, ::-1]) / 2
        if is_ring(data.layout):
            offset = _mean_where(offset, varies)
        variance = variance + (mean - offset) ** 2
        if is_ring(data.layout):
            variance = _mean_where(variance, varies)
        elif signs is not None:
            variance = (variance + variance[:, ::-1]) / 2
        return cls(np.where(varies, offset, first), np.where(varies, np.sqrt(variance), 0.0))

    def require_constants(self, data: Trajectories) -> None:
        """Refuse data that moves where this scaling holds a constant."""
        fixed = self.scale == 0
        for segment in data.segments:
            values = segment.values.reshape(-1, *fixed.shape)[:, fixed]
            moved = ~np.isclose(values, self.offset[fixed], rtol=1e-6, atol=0).all(axis=0)
            if moved.any():
                name = data.layout.names[np.nonzero(fixed)[0][moved.argmax()]]
                raise EddycastError(
                    f"the model holds values of {name} constant that differ in the data; "
                    "train without --from"
                )

    def normalise(
        self, values: np.ndarray, leading: int
    ) -> Float[np.ndarray, "... variable point"]:
        """Snapshots in the user's units, with this many `leading` dimensions, in the model's."""
        fields = np.reshape(values, (*np.shape(values)[:leading], *self.offset.shape))
        inverse = np.divide(1, self.scale, out=np.zeros(self.scale.shape), where=self.scale > 0)
        return ((fields - self.offset) * inverse).astype(np.float32)


def _mean_where(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    count = np.maximum(chosen.sum(axis=1, keepdims=True), 1)
    return (values * chosen).sum(axis=1, keepdims=True) / count
