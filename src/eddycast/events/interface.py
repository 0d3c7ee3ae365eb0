"""An event: something that can be told from a run, one snapshot after another."""

import math
from abc import abstractmethod
from typing import ClassVar

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from eddycast.data.layout import Layout
from eddycast.dynamics.stepping import Outputs

Readings = Float[np.ndarray, "member time reading"]
Memory = Int[np.ndarray, " member"]
"""All that an event needs to know of a member's past."""
Memories = Int[np.ndarray, "member time"]


class Event(eqx.Module):
    """The device boils each snapshot down to a few readings, and the host follows those in time."""

    name: str = eqx.field(static=True)
    recalls: ClassVar[bool] = False
    """Whether the snapshots before a start tell it more than the start alone."""

    @property
    def enough_points(self) -> int | None:
        """If it depends only on the longer waves of a ring, a grid that holds those."""
        return None

    @abstractmethod
    def measure(self, outputs: Outputs) -> Float[Array, "snapshot reading"]:
        """The readings of a batch of snapshots."""

    @abstractmethod
    def begin(self, readings: Float[np.ndarray, "member reading"], afresh: bool) -> Memory:
        """The memory at a start. Unless `afresh`, an event that is under way has to end first."""

    def recall(self, past: Float[np.ndarray, "start time variable *grid"]) -> Memory:
        """The memory at the end of some snapshots, for an event that `recalls`."""
        raise NotImplementedError

    @abstractmethod
    def follow(
        self, memory: Memory, readings: Readings
    ) -> tuple[Memories, Bool[np.ndarray, "member time"]]:
        """The memory after each snapshot, and whether the event happened there."""

    def under_way(self, memories: Memories) -> Bool[np.ndarray, "member time"]:
        """Where an event that lasts has happened and not yet ended."""
        return np.zeros(memories.shape, bool)

    def needs(self, layout: Layout) -> Bool[np.ndarray, " value"]:
        """The values of a flattened snapshot without which it cannot be measured."""
        return np.ones(math.prod(layout.shape), bool)

    def gauge(self, outputs: Outputs) -> Float[Array, "snapshot reading"]:
        """The readings that `closeness` needs."""
        return self.measure(outputs)

    @abstractmethod
    def closeness(self, memories: Memories, gauges: Readings) -> Float[np.ndarray, "member time"]:
        """Rises towards 0 as the event draws near."""

    def locate(self, memory: Memory, outputs: Outputs) -> dict[str, Float[np.ndarray, " member"]]:
        """Where on the grid the event happened, given the snapshot at which it did."""
        return {}
