"""What one snapshot holds: its variables, their grid, and the time between snapshots."""

import json
import textwrap
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from eddycast.data.clock import Clock, days_per_unit, year_of
from eddycast.data.months import whole_months
from eddycast.errors import EddycastError

if TYPE_CHECKING:
    import xarray as xr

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
        if "labels" in self.attributes:
            ends = textwrap.shorten(", ".join(json.loads(str(self.attributes["labels"]))), 60)
        return f"{self.name} ({len(self.values)} points, {ends}{', periodic' * bool(self.period)})"


@dataclass(frozen=True)
class Variable:
    name: str
    attributes: Attributes = field(default_factory=dict, hash=False)


class Diagnostic(NamedTuple):
    """The labels of one output of `Dynamics.diagnose`."""

    grid: tuple[Axis, ...]
    attributes: Attributes


@dataclass(frozen=True, eq=False)
class Style:
    """How a file names and orders what its layout holds, so that outputs can follow it."""

    time: str = "time"
    member: str = "member"
    grid: tuple[str, ...] = ()
    points: dict[str, np.ndarray] = field(default_factory=dict)
    """For each axis that does not ascend, the indices that give the file's order."""
    coordinates: dict[str, "xr.Variable"] = field(default_factory=dict)
    reordered: str = ""
    """What reading had to sort: "points", or else "axes", or nothing. A stored layout keeps it."""


@dataclass(frozen=True)
class Layout:
    """The labels of an array of shape (variable, *grid). It is hashable, to be static in JAX."""

    variables: tuple[Variable, ...]
    grid: tuple[Axis, ...]
    interval: float
    time_attributes: Attributes = field(default_factory=dict, hash=False)
    dtype: str = "float32"
    style: Style = field(default_factory=Style, compare=False, repr=False)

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

    @property
    def interval_text(self) -> str:
        if months := whole_months(self.interval, self.time_attributes):
            count, unit = (months, "month") if months % 12 else (months // 12, "year")
            return f"{count} {unit}{'s' * (count > 1)}"
        unit = self.time_unit.removesuffix("s") if self.interval == 1 else ""
        return f"{self.interval:g} {unit if len(unit) > 2 else self.time_unit}".strip()

    def interval_on(self, clock: Clock) -> float:
        """In the unit of another clock, where the two can be compared."""
        if (year := year_of(clock)) and (
            months := whole_months(self.interval, self.time_attributes)
        ):
            return months * year.length / 12
        ours, theirs = (_seconds(each) for each in (self.time_attributes, clock))
        return self.interval * ours / theirs if ours and theirs else self.interval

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
        expected = self.interval_on(other.time_attributes)
        if not np.isclose(other.interval, expected, rtol=1e-3, atol=0):
            raise EddycastError(
                f"the interval of {that} is {other.interval_text} but that of {this} is "
                f"{self.interval_text}; "
                "use data saved at the same interval"
            )

    def to_json(self) -> dict[str, Any]:
        stored = asdict(replace(self, style=Style()))
        del stored["style"]
        return stored | ({"reordered": self.style.reordered} if self.style.reordered else {})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        variables = tuple(Variable(**variable) for variable in stored["variables"])
        grid = tuple(Axis(**axis | {"values": tuple(axis["values"])}) for axis in stored["grid"])
        style = Style(reordered=str(stored.get("reordered", "")))
        fields = {name: value for name, value in stored.items() if name != "reordered"}
        return replace(cls(**fields), variables=variables, grid=grid, style=style)

    def require_plain_order(self, name: str, axes_named: bool = False) -> None:
        """Refuse values with no coordinates, if they might be in either of two orders."""
        if self.style.reordered == "points" or (self.style.reordered and not axes_named):
            raise EddycastError(
                f"{name} has no coordinates, and the model's data was not stored as "
                f"{_describe(self.grid)}; give it coordinates, so that no axis is flipped"
            )


def _seconds(clock: Clock) -> float:
    """In its unit; 0 if that is not known."""
    unit = str(clock.get("units", "")).partition(" since ")[0].strip().lower()
    return _SECONDS.get(unit) or float(np.nan_to_num(86400 * days_per_unit(clock)))


def _same_points(ours: Axis, theirs: Axis) -> bool:
    if ours.attributes.get("labels") != theirs.attributes.get("labels"):
        return False
    spacing = np.ptp(ours.values) / len(ours.values)
    return np.allclose(ours.values, theirs.values, rtol=1e-6, atol=1e-2 * spacing)


def _describe(grid: tuple[Axis, ...]) -> str:
    return " by ".join(map(str, grid)) or "a single point"
