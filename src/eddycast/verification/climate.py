"""The joint PDF of a value, its gradient and its increment, and distances between such PDFs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from eddycast.data.layout import Layout
from eddycast.errors import EddycastError

Run = Float[np.ndarray, "time variable *grid"]

BINS = 20
_TAIL = 0.001
_POINTS_FOR_QUANTILES = 2**18
_POINTS_AT_ONCE = 2**16  # stays in the processor's cache


def joint_pdf_distance(truth: Sequence[Run], sample: Sequence[Run], layout: Layout) -> float:
    """The Hellinger distance, from 0 to 1, between the joint PDFs of two sets of runs.

    Several variables give the root mean square of their distances.
    """
    bins = Bins.spanning(truth, layout)
    counts = [np.sum([bins.count(run) for run in runs], axis=0) for runs in (truth, sample)]
    return float(hellinger(*counts))


def hellinger(
    first: Float[np.ndarray, "*batch variable bin"],
    second: Float[np.ndarray, "*batch variable bin"],
) -> Float[np.ndarray, "*batch"]:
    """The distance between histograms, which need not be normalised."""
    totals = first.sum(axis=-1, dtype=float) * second.sum(axis=-1, dtype=float)
    overlap = np.sqrt(first.astype(float) * second).sum(axis=-1) / np.sqrt(np.maximum(totals, 1))
    return np.sqrt(np.maximum(1 - overlap.mean(axis=-1), 0))


def main_axis(layout: Layout) -> int | None:
    """The grid axis for gradients, spectra and plots: the last periodic one, else the last."""
    long = [index for index, axis in enumerate(layout.grid) if len(axis.values) > 1]
    periodic = [index for index in long if layout.grid[index].period]
    return (periodic or long)[-1] if long else None


@dataclass(frozen=True)
class Bins:
    """Even bins between the truth's 0.1% and 99.9% quantiles. The outer ones are open."""

    layout: Layout
    least: Float[np.ndarray, "feature variable"]
    most: Float[np.ndarray, "feature variable"]

    @classmethod
    def spanning(cls, truth: Sequence[Run], layout: Layout) -> Self:
        runs = [run for run in truth if len(run) > 1]
        if not runs:
            raise EddycastError("the truth has no two consecutive snapshots; give longer runs")
        stride = max(sum(run.size for run in runs) // _POINTS_FOR_QUANTILES, 1)
        stride = min(stride, max(sum(map(len, runs)) // 256, 1))
        thinned = [_features(run[:-1:stride], run[1::stride], layout) for run in runs]
        rows = np.concatenate([np.stack(features) for features in thinned], axis=1)
        least, most = np.empty((2, len(rows), rows.shape[2]))
        for index in np.ndindex(least.shape):
            values = rows[index[0], :, index[1]]
            values = values[np.isfinite(values)]
            least[index], most[index] = (
                np.quantile(values, [_TAIL, 1 - _TAIL]) if values.size else (0, 0)
            )
        # A constant falls in the middle of a bin that is wider than its rounding.
        flat = (most <= least) * 1e-4 * np.where(most[:1] == 0, 1, np.abs(most[:1]))
        return cls(layout, least - 9.5 * flat, most + 10.5 * flat)

    @property
    def shape(self) -> tuple[int, ...]:
        """The bins of (value, gradient, increment), less the gradient where there is no grid."""
        return (BINS,) * len(self.least)

    def count(self, run: Run, known: np.ndarray | None = None) -> Int[np.ndarray, "variable bin"]:
        """The flattened histogram of the `known` values. Any not finite fall in the outer bins."""
        variables, size = len(self.layout.variables), int(np.prod(self.shape))
        counts = np.zeros(variables * size, int)
        dtype = np.result_type(run.dtype, np.float32)
        least = self.least.astype(dtype)[..., None]
        scale = (BINS / (self.most - self.least)).astype(dtype)[..., None]
        rows = max(_POINTS_AT_ONCE // int(np.prod(run.shape[1:])), 1)
        with np.errstate(invalid="ignore", over="ignore"):
            for first in range(0, len(run) - 1, rows):
                part = run[first : first + rows + 1].astype(dtype, copy=False)
                index = np.arange(variables, dtype=np.int32)[:, None]
                for which, feature in enumerate(_features(part[:-1], part[1:], self.layout)):
                    place = (feature - least[which]) * scale[which]
                    index = index * BINS + np.fmax(np.fmin(place, BINS - 1), 0).astype(np.int32)
                if known is not None:
                    probe = np.where(known[first : first + rows + 1], np.float32(0), np.nan)
                    index = index[sum(_features(probe[:-1], probe[1:], self.layout)) == 0]
                counts += np.bincount(index.ravel(), minlength=len(counts))
        return counts.reshape(variables, size)


def _features(now: Run, after: Run, layout: Layout) -> list[np.ndarray]:
    """The value, its gradient if there is a grid, and its increment, as (time, variable, point)."""
    features = [now, after - now]
    if (along := main_axis(layout)) is not None:
        axis = layout.grid[along]
        if axis.period:
            difference = np.roll(now, -1, 2 + along) - np.roll(now, 1, 2 + along)
            gradient = difference * (len(axis.values) / (2 * axis.period))
        else:
            gradient = np.gradient(now, np.asarray(axis.values), axis=2 + along)
        features.insert(1, gradient)
    return [feature.reshape(*now.shape[:2], -1) for feature in features]
