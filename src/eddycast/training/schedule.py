"""How long training lasts, and the learning rate along the way."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from eddycast.errors import EddycastError, require_count

Schedule = Callable[[np.ndarray], np.ndarray]
"""The learning rate at each share, from 0 to 1, of the budget."""

_BRIEF = 500


@dataclass(frozen=True)
class Budget:
    """A number of updates, which repeats exactly, or minutes on the clock since `started`."""

    updates: int | None = None
    minutes: float | None = None
    started: float = field(default_factory=time.monotonic)

    @property
    def fewer_checks(self) -> dict[str, int]:
        """As a default setting, for a training so brief that the usual checks would outlast it."""
        brief = self.updates is not None and self.updates < _BRIEF
        return {"checks": 2} if brief else {}

    def __post_init__(self) -> None:
        if self.updates is not None and self.minutes is not None:
            raise EddycastError("both minutes and updates are given; give one of them")
        if self.updates is not None:
            require_count("updates", self.updates)
        if self.minutes is not None and not (
            isinstance(self.minutes, Real) and 0 < self.minutes < math.inf
        ):
            raise EddycastError(f"minutes is {self.minutes}; give a number above 0")


def warm_cosine(peak: float, warm_up: float = 0.02, floor: float = 0.02) -> Schedule:
    """A short rise to `peak`, then half a cosine down to `floor` times it."""

    def rate(progress: np.ndarray) -> np.ndarray:
        rise = np.minimum(0.05 + progress / warm_up, 1)
        return peak * rise * (floor + (1 - floor) * (1 + np.cos(np.pi * progress)) / 2)

    return rate


def stepped_decay(first: float, factor: float, stages: int) -> Schedule:
    """`first`, multiplied by `factor` at the end of each of `stages` equal stages."""
    return lambda progress: first * factor ** np.floor(progress * stages)
