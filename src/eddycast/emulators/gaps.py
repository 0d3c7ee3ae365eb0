"""Estimates of missing values, for a model's inputs. They use no later snapshot."""

import math
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

_LARGEST_JOINT = 512
_LEAST_VARIANCE = 1e-3

Fields = Float[np.ndarray, "time variable point"]


class Gaps(eqx.Module):
    """A snapshot is a share of the one before, plus a change that its known values reveal."""

    keep: Float[np.ndarray, "variable 1"]
    precision: Float[np.ndarray, "value value"]
    """Of the changes. It is empty for a large snapshot, where only neighbours count."""
    likeness: Float[np.ndarray, "variable 1"]
    """The slope of a change against the mean of its neighbours'."""
    grid: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        size = math.prod(shape) if math.prod(shape) <= _LARGEST_JOINT else 0
        return cls(np.zeros((shape[0], 1)), np.eye(size), np.zeros((shape[0], 1)), shape[1:])

    @classmethod
    def of(cls, runs: Sequence[Fields], shape: tuple[int, ...]) -> Self:
        """From normalised runs with NaN for what is missing."""
        blank = cls.blank(shape)
        now = np.concatenate([run[:-1] for run in runs])
        after = np.concatenate([run[1:] for run in runs])
        keep = _slope(after, now).clip(-0.999, 0.999)
        changes = after - keep.astype(np.float32) * now
        if not blank.precision.size:
            likeness = _slope(changes, _neighbours_mean(changes, blank.grid)).clip(-1, 1)
            return cls(keep, blank.precision, likeness, blank.grid)
        flat = changes.reshape(len(changes), len(blank.precision))
        known, flat = np.isfinite(flat).astype(float), np.nan_to_num(flat).astype(float)
        # Pairs are known at different times, so this need not be a covariance.
        variances, directions = np.linalg.eigh(flat.T @ flat / np.maximum(known.T @ known, 1))
        least = max(-variances.min(), _LEAST_VARIANCE * variances.mean(), 1e-12)
        precision = directions / np.maximum(variances, least) @ directions.T
        return cls(keep, precision, blank.likeness, blank.grid)

    def fill(self, run: Fields) -> Fields:
        run = run.copy()
        for time in np.flatnonzero(np.isnan(run).any(axis=(1, 2))):
            kept = self.keep * run[time - 1] if time else 0.0
            estimate = kept + self.completed(run[time] - kept)
            run[time] = np.where(np.isnan(run[time]), estimate, run[time])
        return run

    def completed(self, change: Float[np.ndarray, "variable point"]) -> np.ndarray:
        """A change with its missing values estimated from the others."""
        missing = np.isnan(change)
        if not self.precision.size:
            nearby = self.likeness * _neighbours_mean(change[None], self.grid)[0]
            return np.where(missing, np.nan_to_num(nearby), change)
        flat, lost = np.where(missing, 0, change).ravel(), missing.ravel()
        rows = self.precision[lost]
        flat[lost] = -np.linalg.solve(rows[:, lost], rows @ flat)
        return flat.reshape(change.shape)


def _slope(effect: Fields, cause: Fields) -> Float[np.ndarray, "variable 1"]:
    products = np.nansum(effect * cause, axis=(0, 2), dtype=float)
    squares = np.nansum(cause**2 + 0 * effect, axis=(0, 2), dtype=float)
    return (products / np.maximum(squares, 1e-30))[:, None]


def _neighbours_mean(fields: Fields, grid: tuple[int, ...]) -> Fields:
    """NaN where no neighbour is known."""
    grids = fields.reshape(-1, *grid)
    both = np.stack([np.nan_to_num(grids), np.isfinite(grids)])
    sums = np.zeros_like(both)
    for axis in range(2, both.ndim):
        source, target = both.swapaxes(0, axis), sums.swapaxes(0, axis)
        target[1:] += source[:-1]
        target[:-1] += source[1:]
    return (sums[0] / np.where(sums[1] > 0, sums[1], np.nan)).reshape(fields.shape)
