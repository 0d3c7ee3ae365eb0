"""An emulator: learned dynamics whose state is a short window of its own snapshots."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool

from eddycast.data.atomic import PathLike
from eddycast.data.layout import Layout
from eddycast.dynamics.interface import Dynamics
from eddycast.emulators.drivers import Drivers
from eddycast.errors import EddycastError


class Emulator(Dynamics):
    if TYPE_CHECKING:  # mypy would take the abstract variable for an argument of __init__

        @property
        def layout(self) -> Layout: ...

    else:
        layout: eqx.AbstractVar[Layout]

    @property
    def interval(self) -> float:
        return self.layout.interval

    @property
    @abstractmethod
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The least and greatest value in training of each parameter that `step` takes."""

    @property
    def drivers(self) -> Drivers:
        """The season and forcings that `step` looks up by its time."""
        return Drivers()

    def driven_by(self, rows: np.ndarray, first: int = 0) -> Self:
        """The emulator with `Drivers.rows` for the times `first`, `first` + 1, ... intervals."""
        return self

    @property
    def needed(self) -> Bool[np.ndarray, "#variable *#grid"]:
        """The points at which a start must have values."""
        return np.ones((), bool)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The architecture, settings and training record, as JSON values."""

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a file that `eddycast.load_model` reads."""
        raise EddycastError(f"{type(self).__name__} has no file format; save a trained emulator")
