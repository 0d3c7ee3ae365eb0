"""A system: dynamics given by equations, which `simulate` can start from nothing."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from eddycast.data.layout import Diagnostic, Layout
from eddycast.dynamics.interface import Dynamics, Parameters


class Setting(NamedTuple):
    """A constant of a system, as `--set` knows it."""

    default: float
    description: str
    least: float = -np.inf
    most: float = np.inf
    whole: bool = False
    shared: bool = False
    """Shared settings shape the state or the file. The others may differ between members."""


class System(Dynamics):
    name: ClassVar[str]
    settings: ClassVar[Mapping[str, Setting]]
    remedy: ClassVar[str] = "take shorter steps"
    """What to do about a blow-up."""

    @classmethod
    @abstractmethod
    def build(
        cls, shared: Mapping[str, float], parameters: Mapping[str, np.ndarray], save_field: bool
    ) -> Self:
        """The system for members with these `parameters`, each already within its bounds."""

    @classmethod
    def recorded(cls, shared: Mapping[str, float]) -> dict[str, float]:
        """What a run records of its shared settings. One that is left out reads as 0."""
        return dict(shared)

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The labels of what `observe` returns."""

    @property
    def interval(self) -> float:
        return self.layout.interval

    @property
    def diagnostics(self) -> Mapping[str, Diagnostic]:
        return {}

    @abstractmethod
    def initial_state(self, parameters: Parameters, key: PRNGKeyArray) -> Array:
        """A real-valued state from which to spin up."""

    @abstractmethod
    def spin_up(self, parameters: Mapping[str, np.ndarray]) -> int:
        """The intervals after which every member has forgotten its initial state."""
