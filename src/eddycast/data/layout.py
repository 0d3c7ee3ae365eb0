"""What one snapshot holds: its variables, their grid, and the time between snapshots."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from eddycast.errors import EddycastError

Attributes = dict[str, str | float]

_SECONDS = {
    spelling: seconds
    for seconds, word, short in (
        (1e-9, "nanosecond", "ns"),
        (1e-6, "microsecond", "us"),
        (1e-3, "millisecond", "ms"),
        (1.0, "second", "s"),
        (60.0, "minute", "min"),
        (3600.0, "hour", "h"),
        (86400.0, "day", "d"),
    )
    for spelling in (word, f"{word}s", short)
}


@dataclass(frozen=True)
class Axis:
    """A dimension of the grid, with ascending coordinates."""

    name: str
    values: tuple[float, ...]
    attributes: Attributes = field(default_factory=dict, hash=False)

    @property
    def period(self) -> float | None:
        """The length after which the axis repeats, if it does."""
        return float(self.attributes["modulo"]) if "modulo" in self.attributes else None

    def __str__(self) -> str:
        ends = f"{self.values[0]:.6g} to {self.values[-1]:.6g}"
        return f"{self.name} ({len(self.values)} points, {ends}{', periodic' * bool(self.period)})"


@dataclass(frozen=True)
class Variable:
    name: str
    attributes: Attributes = field(default_factory=dict, hash=False)


class Diagnostic(NamedTuple):
    """The labels of one output of `Dynamics.diagnose`."""

    grid: tuple[Axis, ...]
    attributes: Attributes


@dataclass(frozen=True)
class Layout:
    """The labels of an array of shape (variable, *grid). It is hashable, to be static in JAX."""

    variables: tuple[Variable, ...]
    grid: tuple[Axis, ...]
    interval: float
    time_attributes: Attributes = field(default_factory=dict, hash=False)
    dtype: str = "float32"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.variables), *(len(axis.values) for axis in self.grid))

    @property
    def time_unit(self) -> str:
        """Such as "days", or empty."""
        return str(self.time_attributes.get("units", "")).partition(" since ")[0].strip()

    def require_fit(self, other: "Layout", this: str, that: str) -> None:
        """Refuse `other` unless it holds the same things. `this` and `that` name the two."""
        if other.names != self.names:
            raise EddycastError(
                f"{that} holds {', '.join(other.names)} but {this} has {', '.join(self.names)}; "
                "use data with the same variables"
            )
        if other.shape != self.shape or not all(map(_same_points, self.grid, other.grid)):
            raise EddycastError(
                f"the grid of {that} is {_describe(other.grid)} but that of {this} is "
                f"{_describe(self.grid)}; use data on the same grid"
            )
        for ours, theirs in zip(self.variables, other.variables, strict=True):
            units = ours.attributes.get("units"), theirs.attributes.get("units")
            if None not in units and units[0] != units[1]:
                raise EddycastError(
                    f"{ours.name} is in {units[1]} in {that} but in {units[0]} in {this}; "
                    "convert one of them"
                )
        seconds = [_SECONDS.get(each.time_unit.lower(), 0) for each in (self, other)]
        ratio = seconds[1] / seconds[0] if all(seconds) else 1
        if not np.isclose(other.interval * ratio, self.interval, rtol=1e-3, atol=0):
            said = [f"{each.interval:g} {each.time_unit}".strip() for each in (self, other)]
            raise EddycastError(
                f"the interval of {that} is {said[1]} but that of {this} is {said[0]}; "
                "use data saved at the same interval"
            )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        variables = tuple(Variable(**variable) for variable in stored["variables"])
        grid = tuple(Axis(**axis | {"values": tuple(axis["values"])}) for axis in stored["grid"])
        return replace(cls(**stored), variables=variables, grid=grid)


def _same_points(ours: Axis, theirs: Axis) -> bool:
    spacing = np.ptp(ours.values) / len(ours.values)
    return np.allclose(ours.values, theirs.values, rtol=1e-6, atol=1e-2 * spacing)


def _describe(grid: tuple[Axis, ...]) -> str:
    return " by ".join(map(str, grid)) or "a single point"
