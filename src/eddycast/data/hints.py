"""What a user says about a file, in place of what would be worked out from it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from eddycast.errors import EddycastError

if TYPE_CHECKING:  # `--help` passes through this module
    from eddycast.data.layout import Layout

NONE = "none"
Names = str | Sequence[str] | Mapping[str, float | None]


@dataclass(frozen=True)
class Hints:
    """The arguments of `eddycast.read`, which explains them."""

    time: str | None = None
    member_dimension: str | None = None
    periodic: Names = ()
    parameters: Names = ()
    interval: float | None = None
    dimensions: str | Sequence[str] = ()
    transpose: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    calendar: str | None = None
    missing: float | str | Sequence[float | str] = ()
    like: "Layout | None" = None
    """What the data should hold, which settles what an array without labels leaves open."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise EddycastError(f"the decimal mark is {self.decimal!r}; give '.' or ','")
        if self.interval is not None and not 0 < self.interval < float("inf"):
            raise EddycastError(f"the interval is {self.interval}; give a number above 0")

    @property
    def marks(self) -> list[str]:
        """What stands for a missing value, as text."""
        several = isinstance(self.missing, Sequence) and not isinstance(self.missing, str)
        return [str(each) for each in (self.missing if several else [self.missing])]  # type: ignore[union-attr]


@dataclass(frozen=True)
class Described:
    """A source with its hints. One that is a file can stand wherever its path can."""

    source: Any
    hints: Hints

    def __fspath__(self) -> str:
        return os.fspath(self.source)

    def __str__(self) -> str:
        return str(self.source)


def unwrapped(source: Any) -> tuple[Any, Hints]:
    return (source.source, source.hints) if isinstance(source, Described) else (source, Hints())


def listed(names: str | Sequence[str]) -> list[str]:
    """From "a,b" or ["a", "b"]."""
    texts = [names] if isinstance(names, str) else names
    return [name.strip() for text in texts for name in text.split(",")]


def named_numbers(names: Names) -> dict[str, float | None]:
    """From entries such as "lon" and "y=6.28"."""
    if isinstance(names, Mapping):
        return dict(names)
    named: dict[str, float | None] = {}
    for entry in listed(names):
        name, equals, number = entry.partition("=")
        try:
            named[name.strip()] = float(number) if equals else None
        except ValueError:
            raise EddycastError(f"{entry!r} has no number; write NAME or NAME=NUMBER") from None
    return named
