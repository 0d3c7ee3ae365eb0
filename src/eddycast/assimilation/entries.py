"""The entries of one table of a model file, checked as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddycast.errors import EddycastError, require_count, unknown_name

_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Table:
    name: str
    entries: Mapping[str, Any]

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def fault(self, key: str, remedy: str) -> EddycastError:
        shown = repr(np.asarray(self.entries[key], object).tolist())
        shown = shown if len(shown) <= 50 else f"{shown[:47]}..."
        return EddycastError(f"{key} in {self.name} is {shown}; {remedy}")

    def allow(self, *keys: str) -> None:
        for key in self.entries:
            if key not in keys:
                raise unknown_name(f"entry in {self.name}", key, keys)

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self:
                raise EddycastError(f"{self.name} gives no {key}; add it")

    def table(self, key: str) -> "Table":
        if not isinstance(self.entries[key], Mapping):
            raise self.fault(key, "give a table, such as { mean = 8, variance = 4 }")
        return Table(f"{key} in {self.name}", self.entries[key])

    def count(self, key: str) -> int:
        require_count(f"{key} in {self.name}", self.entries[key])
        return int(self.entries[key])

    def numbers(self, key: str, default: float | None = None) -> np.ndarray:
        if key not in self and default is not None:
            return np.array(default)
        self.require(key)
        try:
            values = np.asarray(self.entries[key])
        except ValueError:
            raise self.fault(key, "give rows of equal length") from None
        if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise self.fault(key, "give finite numbers, without quotes")
        return values.astype(float)

    def vector(self, key: str, size: int, default: float | None = None) -> np.ndarray:
        values = self.numbers(key, default)
        if values.shape not in ((), (size,)):
            raise self.fault(key, "give one number" + f", or a list of {size}" * (size > 1))
        return np.broadcast_to(values, size).copy()

    def matrix(self, key: str, columns: int | None = None) -> np.ndarray:
        values = self.numbers(key)
        if values.ndim != 2 or not values.size or columns not in (None, values.shape[1]):
            raise self.fault(key, f"give a list of rows of {columns or 'as many'} numbers")
        return values

    def covariance(self, key: str, size: int, default: float | None = None) -> np.ndarray:
        """A number, a vector, or a matrix if it has anything off its diagonal."""
        values = self.numbers(key, default)
        if values.shape not in ((), (size,), (size, size)):
            raise self.fault(key, f"give a number, a list of {size}, or {size} such lists")
        variances = np.diagonal(values) if values.ndim == 2 else values
        if (variances < 0).any():
            raise self.fault(key, "a variance cannot be negative")
        if values.ndim < 2 or np.count_nonzero(values) == np.count_nonzero(variances):
            return variances.copy()
        scale = np.sqrt(np.where(variances > 0, variances, variances.max() * 1e-30 or 1))
        correlation = values / np.outer(scale, scale)
        if (
            np.abs(correlation - correlation.T).max() > _TOLERANCE
            or np.linalg.eigvalsh(correlation)[0] < -_TOLERANCE
        ):
            raise self.fault(
                key, "that is not a covariance: give a symmetric, positive semidefinite matrix"
            )
        return (values + values.T) / 2
