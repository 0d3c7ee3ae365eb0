"""The birth of a jet, and the loss of one, as events."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.layout import Axis
from eddycast.dynamics.stepping import Outputs
from eddycast.events import jets
from eddycast.events.interface import Event, Memories, Memory, Readings

KINDS = ("nucleation", "coalescence")
_GAUGED_POINTS, _LOCATED_POINTS, _LOCATED_AT_ONCE = 64, 128, 128
_locate = jax.jit(jets.ranked_peaks, static_argnums=1)


class JetChange(Event):
    """Its memory is the number of jets."""

    recalls: ClassVar[bool] = True

    axis: Axis = eqx.field(static=True)
    mean: Float[Array | np.ndarray, " y"] | None
    """What is seen departs from this, up to a constant. None if it is flat."""

    def _profiles(self, outputs: Outputs) -> Float[Array, "snapshot y"]:
        seen = jnp.asarray(outputs.seen[:, 0])
        return seen if self.mean is None else seen + self.mean[None]

    @property
    def enough_points(self) -> int | None:
        return _GAUGED_POINTS if self.mean is None else None

    @property
    def rises(self) -> bool:
        return self.name == "nucleation"

    def measure(self, outputs: Outputs) -> Float[Array, "snapshot 3"]:
        return jets.count_bounds(self._profiles(outputs)).T

    def begin(self, readings: np.ndarray, afresh: bool) -> Memory:
        return readings[:, 1]

    def recall(self, past: np.ndarray) -> Memory:
        return jets.count_jets(past[:, :, 0])[:, -1]

    def follow(self, memory: Memory, readings: Readings) -> tuple[Memories, np.ndarray]:
        counts = jets.carry_count(memory, readings[..., 0], readings[..., 2])
        changes = np.diff(counts, prepend=memory[:, None])
        return counts, changes > 0 if self.rises else changes < 0

    def gauge(self, outputs: Outputs) -> Float[Array, "snapshot peak"]:
        return jets.ranked_peaks(self._profiles(outputs), _GAUGED_POINTS).prominences

    def closeness(self, memories: Memories, gauges: Readings) -> np.ndarray:
        """By the prominence of the strongest peak that is no jet yet, or of the weakest jet."""
        ranks = np.clip(memories - (not self.rises), 0, gauges.shape[-1] - 1)
        prominence = np.take_along_axis(gauges, ranks[..., None], axis=-1)[..., 0]
        return prominence - jets.RISE if self.rises else jets.FALL - prominence

    def locate(self, memory: Memory, outputs: Outputs) -> dict[str, np.ndarray]:
        """The latitude of the new or lost peak, and whether a lost one merged or only faded."""
        count, profiles = len(memory), np.asarray(self._profiles(outputs), np.float32)
        padded = np.pad(profiles, [(0, _LOCATED_AT_ONCE - count % _LOCATED_AT_ONCE), (0, 0)])
        parts = padded.reshape(-1, _LOCATED_AT_ONCE, profiles.shape[1])
        found = [_locate(part, _LOCATED_POINTS) for part in parts]
        peaks = jets.Peaks(*(np.concatenate(each)[:count] for each in zip(*found, strict=True)))  # type: ignore[arg-type]
        ranks = np.minimum(memory, peaks.places.shape[1] - 1)
        if self.rises:  # jets are born in the troughs, so the lowest is the newest
            counted = np.arange(peaks.places.shape[1]) < memory[:, None]
            ranks = np.where(counted, peaks.heights, np.inf).argmin(axis=1)
        own = jets.Peaks(*(each[np.arange(count), ranks] for each in peaks))
        there = np.where(own.prominences > 0, 1.0, np.nan)
        latitude = self.axis.values[0] + np.asarray(own.places) * (self.axis.period or 0)
        places = {self.axis.name: latitude * there}
        # A jet that merges is still eastward when it is lost. One that fades is not.
        return places if self.rises else places | {"merged": (np.asarray(own.heights) > 0) * there}
