"""Events in which a number stays above zero: a variable past a threshold, or a user's function."""

from abc import abstractmethod
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.layout import Axis, Layout
from eddycast.dynamics.stepping import Outputs
from eddycast.events.interface import Event, Memories, Memory, Readings
from eddycast.systems.user import VectorFunction

Reduction = Literal["max", "min", "mean"]


class Excess(Event):
    """It happens when the one reading has been positive for `duration` snapshots in a row."""

    duration: int = eqx.field(static=True)

    @abstractmethod
    def measure(self, outputs: Outputs) -> Float[Array, "snapshot 1"]: ...

    def begin(self, readings: np.ndarray, afresh: bool) -> Memory:
        return np.where((readings[:, 0] > 0) & (not afresh), self.duration, 0)

    def follow(self, memory: Memory, readings: Readings) -> tuple[Memories, np.ndarray]:
        times = np.arange(readings.shape[1])
        breaks = np.where(readings[..., 0] > 0, -1 - memory[:, None], times)
        streaks = times - np.maximum.accumulate(breaks, axis=1)
        return streaks, streaks == self.duration

    def under_way(self, memories: Memories) -> np.ndarray:
        return memories >= self.duration

    def closeness(self, memories: Memories, gauges: Readings) -> np.ndarray:
        # Once past the threshold, a member is the closer the longer and the further it has been.
        return gauges[..., 0] * np.maximum(memories, 1)


class Threshold(Excess):
    variable: int | str = eqx.field(static=True)
    """The place of a variable in what is seen, or the name of a diagnostic."""
    grid: tuple[Axis, ...] = eqx.field(static=True)
    reduction: Reduction = eqx.field(static=True)
    sign: float = eqx.field(static=True)
    """1 for above, and -1 for below."""
    offset: Float[Array | np.ndarray, " point"]
    """The origin less the threshold."""
    counted: Array | np.ndarray
    """Whether each point takes part."""

    def _beyond(self, outputs: Outputs) -> Float[Array, "snapshot point"]:
        name = self.variable
        fields = outputs.diagnostics[name] if isinstance(name, str) else outputs.seen[:, name]
        return fields.reshape(len(fields), len(self.offset)) + self.offset[None]  # type: ignore[return-value]

    def measure(self, outputs: Outputs) -> Float[Array, "snapshot 1"]:
        values, counted = self._beyond(outputs), jnp.asarray(self.counted)[None]
        if self.reduction == "mean":
            reduced = jnp.where(counted, values, 0).sum(axis=1) / counted.sum()
        elif self.reduction == "max":
            reduced = jnp.where(counted, values, -jnp.inf).max(axis=1)
        else:
            reduced = jnp.where(counted, values, jnp.inf).min(axis=1)
        return self.sign * reduced[:, None]

    def needs(self, layout: Layout) -> np.ndarray:
        return np.outer(np.arange(len(layout.names)) == self.variable, self.counted).ravel()

    def locate(self, memory: Memory, outputs: Outputs) -> dict[str, np.ndarray]:
        if self.reduction == "mean" or np.sum(self.counted) < 2:
            return {}
        values = np.asarray(self._beyond(outputs)) * (1 if self.reduction == "max" else -1)
        points = np.where(np.asarray(self.counted)[None], values, -np.inf).argmax(axis=1)
        indices = np.unravel_index(points, [len(axis.values) for axis in self.grid])
        return {a.name: np.array(a.values)[at] for a, at in zip(self.grid, indices, strict=True)}


class Custom(Excess):
    function: VectorFunction = eqx.field(static=True)
    """Of a flattened snapshot in the user's units."""
    origin: Float[Array | np.ndarray, " value"]

    def measure(self, outputs: Outputs) -> Float[Array, "snapshot 1"]:
        snapshots = outputs.seen.reshape(len(outputs.seen), -1) + self.origin[None]
        return jax.vmap(self.function)(jnp.asarray(snapshots))
