"""All that an unfinished training needs to go on, as one file."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import jax
import numpy as np

from eddycast.data.tensors import read_tensors, require_known_format, write_tensors
from eddycast.errors import EddycastError
from eddycast.training.optimiser import State

_KIND, _FORMAT_VERSION = "checkpoint", 1


@dataclass
class Log:
    """How far a training has come."""

    updates: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    """The share of the schedule that is behind."""
    checks: list[dict[str, float]] = field(default_factory=list)
    """The scores of each validation, with its count of `updates`."""

    @property
    def best(self) -> dict[str, float]:
        """The check with the lowest score, the latest among equals."""
        return min(reversed(self.checks), key=lambda check: check["score"])


@dataclass
class Checkpoint:
    state: State
    best_weights: np.ndarray
    log: Log

    def write(self, path: Path) -> None:
        arrays = self.state._asdict() | {"best_weights": self.best_weights}
        write_tensors(path, _KIND, arrays, {"format": _FORMAT_VERSION, "log": asdict(self.log)})

    @classmethod
    def read(cls, path: Path, size: int) -> Self:
        """The checkpoint of a model with `size` weights."""
        try:
            stored = read_tensors(path, _KIND)
        except EddycastError as error:
            raise EddycastError(f"{error}, or delete it to train from the start") from error
        require_known_format(path, stored.header["format"], _FORMAT_VERSION)
        best_weights = stored.arrays.pop("best_weights")
        if best_weights.size != size:
            raise EddycastError(f"{path} is of another model; delete it to train from the start")
        return cls(
            State(**jax.device_put(stored.arrays)), best_weights, Log(**stored.header["log"])
        )
