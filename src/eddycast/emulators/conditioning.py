"""Physical parameters as the inputs of a model, each near the range -1 to 1."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.trajectories import Segment, Trajectories
from eddycast.dynamics.interface import Parameters
from eddycast.emulators.drivers import Drivers
from eddycast.errors import EddycastError

# Inputs stop here, so that no parameter, however far out, can undo a model's bounds.
_FARTHEST = 2.0


@dataclass(frozen=True)
class Parameter:
    name: str
    least: float
    most: float
    ends: tuple[float, float]
    """The values that become -1 and 1. Fine-tuning may widen the range and keep these."""

    @property
    def logarithmic(self) -> bool:
        return self.ends[0] > 0

    def encode(self, value: Any, xp: Any = np) -> Any:
        low, high = self.ends
        if self.logarithmic:
            share = xp.log(xp.maximum(value / low, 1e-30)) / float(np.log(high / low))
        else:
            share = (value - low) / (high - low)
        return xp.clip(2 * share - 1, -_FARTHEST, _FARTHEST)


@dataclass(frozen=True)
class Conditioning:
    parameters: tuple[Parameter, ...]
    drivers: Drivers = field(default_factory=Drivers)

    @classmethod
    def of(cls, data: Trajectories, drivers: Drivers | None = None) -> Self:
        parameters = []
        for name in sorted({name for segment in data.segments for name in segment.parameters}):
            if any(name not in segment.parameters for segment in data.segments):
                raise EddycastError(
                    f"only some of the data gives {name}; add it to the rest as a coordinate "
                    "along 'member', or drop it from all"
                )
            values = [segment.parameters[name] for segment in data.segments]
            least, most = min(values), max(values)
            if most - least <= 1e-6 * abs(most):  # one value, stored in two precisions
                least = most
            parameters.append(Parameter(name, least, most, (least, most)))
        return cls(tuple(parameters), drivers or Drivers())

    @property
    def inputs(self) -> tuple[Parameter, ...]:
        """The parameters that varied in training. The others teach a model nothing."""
        return tuple(each for each in self.parameters if each.least != each.most)

    @property
    def count(self) -> int:
        """Of a network's features: those of the parameters, and then those of the drivers."""
        return len(self.inputs) + self.drivers.count

    def rows(self, segment: Segment) -> Float[np.ndarray, "time column"]:
        """The segment's part of a timetable."""
        times = segment.start_time, segment.interval, len(segment)
        return self.drivers.rows(segment.drivers, *times)

    def driving(self, segment: Segment) -> Float[np.ndarray, "time-1 driver"]:
        """The drivers' features of each step."""
        rows = self.rows(segment)
        return self.drivers.features(rows[:-1], rows[1:], np)

    def features(self, parameters: Parameters) -> Float[Array, " input"]:
        encoded = [each.encode(parameters[each.name], jnp) for each in self.inputs]
        return jnp.array(encoded, jnp.float32)

    def table(self, data: Trajectories) -> Float[np.ndarray, "segment input"]:
        """The features of each segment."""
        rows = [[p.encode(each.parameters[p.name]) for p in self.inputs] for each in data.segments]
        return np.array(rows, np.float32)

    def extended(self, data: Trajectories) -> tuple["Conditioning", list[int | None]]:
        """The conditioning for further training, and which of our inputs each of its own is."""
        merged = {each.name: each for each in Conditioning.of(data).parameters}
        kept = {}
        for index, old in enumerate(self.inputs):
            if old.name not in merged:
                raise EddycastError(
                    f"the model needs {old.name}, which the data does not give; "
                    "add it as a coordinate along 'member'"
                )
            new = merged[old.name]
            both = replace(old, least=min(old.least, new.least), most=max(old.most, new.most))
            if np.abs(old.encode(np.array([both.least, both.most]))).max() < _FARTHEST:
                merged[old.name], kept[old.name] = both, index
        extended = Conditioning(tuple(merged.values()), self.drivers)
        driven = range(len(self.inputs), self.count)
        return extended, [*(kept.get(each.name) for each in extended.inputs), *driven]

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(each) for each in self.parameters]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]], drivers: Drivers) -> Self:
        return cls(
            tuple(
                Parameter(
                    str(p["name"]),
                    float(p["least"]),
                    float(p["most"]),
                    (float(p["ends"][0]), float(p["ends"][1])),
                )
                for p in stored
            ),
            drivers,
        )
