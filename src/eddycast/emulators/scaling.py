"""Between the user's units and a model's own, in which the data has mean 0 and variance 1."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float

from eddycast.data.layout import Layout
from eddycast.data.rings import ring_axes
from eddycast.data.trajectories import Trajectories
from eddycast.emulators.gaps import Gaps
from eddycast.emulators.symmetry import mirror_signs
from eddycast.errors import EddycastError

_VALUES_FOR_GAPS = 2**22


def field_shape(layout: Layout) -> tuple[int, int]:
    """Models see (variable, point). Data with no grid has one point."""
    return layout.shape[0], int(np.prod(layout.shape[1:]))


class Scaling(eqx.Module):
    """In float64 and on the host, so that data far from zero keeps its digits."""

    offset: Float[np.ndarray, "variable point"]
    scale: Float[np.ndarray, "variable point"]
    """Zero wherever the data is constant or masked, which keeps it so."""
    masked: Bool[np.ndarray, "variable point"] | None = None
    gaps: Gaps | None = None
    """Only for data that has missing values beside any mask."""

    @classmethod
    def identity(cls, layout: Layout, masked: bool = False, gaps: bool = False) -> Self:
        shape = field_shape(layout)
        return cls(
            np.zeros(shape),
            np.ones(shape),
            np.zeros(shape, bool) if masked else None,
            Gaps.blank(layout.shape) if gaps else None,
        )

    @classmethod
    def of(cls, data: Trajectories) -> Self:
        layout = data.layout
        first, count, mean, variance = _moments(data)
        varies = (variance > 0) | (mean != 0)
        mean += first

        # Points that a symmetry exchanges must be scaled alike.
        signs, rings = mirror_signs(layout), bool(ring_axes(layout))
        offset = mean if signs is None else (mean + signs * mean[:, ::-1]) / 2
        if rings:
            offset = _along_rings(offset, varies, layout)
        variance = variance + (mean - offset) ** 2
        if rings:
            variance = _along_rings(variance, varies, layout)
        elif signs is not None:
            variance = (variance + variance[:, ::-1]) / 2
        scaling = cls(
            np.where(varies, offset, first),
            np.where(varies, np.sqrt(variance), 0.0),
            None if count.all() else count == 0,
        )
        return scaling.ready_for(data)

    def ready_for(self, data: Trajectories) -> Self:
        """Able to fill the gaps of this data, if it has any."""
        if self.gaps is not None or not data.holes:
            return self
        sample = data.thinned(_VALUES_FOR_GAPS, overlap=1)
        runs = [self.normalise(segment.values, leading=1) for segment in sample.segments]
        return replace(self, gaps=Gaps.of(runs, data.layout.shape))

    def require_constants(self, data: Trajectories) -> None:
        """Refuse data that has another mask, or moves where this scaling holds a constant."""
        fixed = self.scale == 0
        masks = [np.ravel(False if m is None else m) for m in (self.masked, data.masked)]
        if (masks[0] != masks[1]).any():
            raise EddycastError("the model and the data have different masks; train without --from")
        for block in data.blocks() if fixed.any() else ():
            values = block.values.reshape(-1, *fixed.shape)[:, fixed]
            same = np.isclose(values, self.offset[fixed], rtol=1e-6, atol=0) | np.isnan(values)
            if not same.all():
                name = data.layout.names[np.nonzero(fixed)[0][same.all(axis=0).argmin()]]
                raise EddycastError(
                    f"the model holds values of {name} constant that differ in the data; "
                    "train without --from"
                )

    def normalise(
        self, values: np.ndarray, leading: int
    ) -> Float[np.ndarray, "... variable point"]:
        """Snapshots in the user's units, with this many `leading` dimensions, in the model's.

        Masked points are zero, and other missing values are NaN.
        """
        fields = np.reshape(values, (*np.shape(values)[:leading], *self.offset.shape))
        moves = self.scale > 0
        scaled = ((fields - self.offset) * (1 / np.where(moves, self.scale, 1))).astype(np.float32)
        scaled[np.isinf(fields)] = np.nan
        scaled[..., ~moves] = 0
        return scaled

    def filled(self, run: Float[np.ndarray, "time variable point"]) -> np.ndarray:
        """A normalised run with an estimate of each missing value."""
        return run if self.gaps is None else self.gaps.fill(run)


def _moments(data: Trajectories) -> tuple[np.ndarray, ...]:
    """For each point: one of its values, their count, and their mean less it, and variance."""
    shape = field_shape(data.layout)
    first, count, total, squares = np.full(shape, np.nan), *np.zeros((3, *shape))
    for block in data.blocks():
        values = block.values.reshape(-1, *shape)
        known = np.isfinite(values)
        if np.isnan(first).any():
            earliest = np.take_along_axis(values, known.argmax(axis=0)[None], 0)[0]
            first = np.where(np.isnan(first) & known.any(axis=0), earliest, first)
        departures = np.where(known, values - first, 0)
        count += known.sum(axis=0)
        total += departures.sum(axis=0)
        squares += np.einsum("tvp,tvp->vp", departures, departures)
    mean = total / np.maximum(count, 1)
    return (
        np.nan_to_num(first),
        count,
        mean,
        np.maximum(squares / np.maximum(count, 1) - mean**2, 0),
    )


def _along_rings(values: np.ndarray, chosen: np.ndarray, layout: Layout) -> np.ndarray:
    """The mean of the chosen values along every ring."""
    axes = tuple(1 + axis for axis in ring_axes(layout))
    total, count = (
        each.reshape(layout.shape).sum(axes, keepdims=True) for each in (values * chosen, chosen)
    )
    return np.broadcast_to(total / np.maximum(count, 1), layout.shape).reshape(values.shape)
