"""Events as users name them, and their meaning for the variables of a model or a file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self

import numpy as np

from eddycast.data.layout import Axis, Diagnostic, Layout
from eddycast.errors import EddycastError, require_count, unknown_name
from eddycast.events.interface import Event
from eddycast.events.jets import require_profiles
from eddycast.events.thresholds import Custom, Reduction, Threshold
from eddycast.events.transitions import KINDS, JetChange
from eddycast.systems.user import Function, VectorFunction, load_function

Level = str | Mapping[str, float]
"""A variable and its threshold, as "u=0.08" or {"u": 0.08}."""
Place = str | Mapping[str, float]
""""max", "min", "mean", or a site such as "y=3.1" or {"y": 3.1}."""

_REDUCTIONS: dict[str, Reduction] = {"max": "max", "min": "min", "mean": "mean"}


@dataclass(frozen=True)
class Scene:
    """What there is to see."""

    name: str
    layout: Layout
    origin: np.ndarray
    """Added to what is seen. It is NaN at masked points."""
    diagnostics: Mapping[str, Diagnostic]

    @property
    def full_origin(self) -> np.ndarray:
        return np.broadcast_to(self.origin, self.layout.shape)


@dataclass(frozen=True)
class Definition:
    named: Function | None = None
    variable: str | None = None
    sign: float = 1.0
    level: float = 0.0
    where: Place = "max"
    duration: int = 1

    @classmethod
    def read(
        cls,
        event: Function | None,
        above: Level | None,
        below: Level | None,
        where: Place | None,
        duration: int = 1,
        flags: str = "--event, --above and --below",
    ) -> Self | None:
        given = [each for each in (event, above, below) if each is not None]
        if len(given) > 1:
            raise EddycastError(f"more than one event is given; give one of {flags}")
        require_count("duration", duration)
        if event is not None:
            if isinstance(event, str) and ":" not in event:
                if (event := event.strip().lower()) not in KINDS:
                    raise unknown_name("event", event, (*KINDS, "module:function"))
                if duration != 1:
                    raise EddycastError(f"a {event} has no duration; leave out --duration")
            return cls(named=event, duration=int(duration))
        if not given:
            return None
        levels = _assignments(above or below or "", "a threshold")
        if len(levels) != 1:
            raise EddycastError(f"the threshold is {given[0]!r}; give one, as NAME=VALUE")
        ((variable, level),) = levels.items()
        sign, anywhere = (-1.0, "min") if above is None else (1.0, "max")
        return cls(None, variable, sign, level, where or anywhere, int(duration))

    def count_in(self, census: Mapping[str, Any]) -> int | None:
        """How often it happened in some data, if its `census` can tell."""
        if self.named in KINDS:
            return census.get(str(self.named))
        ends = census.get("ranges", {}).get(self.variable)
        return 0 if ends and max(self.sign * (end - self.level) for end in ends) <= 0 else None

    def bind(self, scene: Scene) -> Event:
        lasting = f" for {self.duration} snapshots" * (self.duration > 1)
        if self.named in KINDS:
            require_profiles(scene.layout, scene.name, "give --above or --below")
            if not np.isfinite(mean := scene.full_origin[0]).all():
                raise EddycastError(
                    f"jets cannot be counted in {scene.name}, which has masked points"
                )
            mean = (mean - mean[0]).astype(np.float32)
            return JetChange(str(self.named), scene.layout.grid[0], mean if mean.any() else None)
        if self.named is not None:
            return custom(self.named, scene, self.duration, lasting)
        names, name = scene.layout.names, str(self.variable)
        variable: int | str
        if name in names:
            variable, grid = names.index(name), scene.layout.grid
            origin = scene.full_origin[names.index(name)].ravel()
        elif name in scene.diagnostics:
            variable, grid = name, scene.diagnostics[name].grid
            origin = np.zeros(math.prod(len(axis.values) for axis in grid))
        else:
            raise unknown_name(f"variable of {scene.name}", name, (*names, *scene.diagnostics))
        reduction, chosen, place = _place(self.where, grid)
        if not (counted := chosen & np.isfinite(origin)).any():
            raise EddycastError(f"{name}{place} is masked; choose another --where")
        subject = f"{name}{place}" if place or len(origin) == 1 else f"the {reduction} of {name}"
        return Threshold(
            f"{subject} {'above' if self.sign > 0 else 'below'} {self.level:.10g}{lasting}",
            self.duration,
            variable,
            grid,
            reduction,
            self.sign,
            np.nan_to_num(origin - self.level).astype(np.float32),
            counted,
        )


def custom(function: Function, scene: Scene, duration: int = 1, lasting: str = "") -> Custom:
    """A user's function of one snapshot, which has no axis of variables if there is only one."""
    own, shape = load_function(function), scene.layout.shape
    name = function if isinstance(function, str) else getattr(own, "__name__", "the function")
    origin = scene.full_origin.astype(np.float32).ravel()
    call = VectorFunction.probe(_of_vector(own, shape[shape[0] == 1 :]), len(origin))
    if call.size != 1:
        raise EddycastError(f"{name} returns {call.size} values; have it return one")
    return Custom(f"{name}{lasting}", duration, call, origin)


def _of_vector(function: Callable[..., object], shape: tuple[int, ...]) -> Callable[..., object]:
    return wraps(function)(lambda vector: function(vector.reshape(shape)))


def _assignments(given: str | Mapping[str, float], what: str) -> dict[str, float]:
    try:
        pairs = (
            given if isinstance(given, Mapping) else [p.rsplit("=", 1) for p in given.split(",")]
        )
        values = {name.strip(): float(value) for name, value in dict(pairs).items()}  # type: ignore[arg-type]
    except (AttributeError, TypeError, ValueError):
        values = {}
    if not values or not all(map(math.isfinite, values.values())):
        raise EddycastError(
            f"{given!r} is not {what}; write it as NAME=VALUE, with a decimal point"
        )
    return values


def _place(where: Place, grid: tuple[Axis, ...]) -> tuple[Reduction, np.ndarray, str]:
    """The reduction, the points that it covers, and words for a site."""
    chosen = np.zeros([len(axis.values) for axis in grid], bool)
    if isinstance(where, str) and "=" not in where:
        if (word := where.strip().lower()) not in _REDUCTIONS:
            raise unknown_name("place", where, (*_REDUCTIONS, "AXIS=VALUE"))
        return _REDUCTIONS[word], ~chosen.ravel(), ""
    site, names = _assignments(where, "a site"), [axis.name for axis in grid]
    for name in site:
        if name not in names:
            raise unknown_name("axis", name, names)
    if missing := [name for name in names if name not in site]:
        raise EddycastError(f"the site lacks {missing[0]}; give --where a value for every axis")
    indices = tuple(_nearest(axis, site[axis.name]) for axis in grid)
    chosen[indices] = True
    words = ", ".join(f"{a.name} = {a.values[i]:.6g}" for a, i in zip(grid, indices, strict=True))
    return "mean", chosen.ravel(), f" at {words}"


def _nearest(axis: Axis, value: float) -> int:
    distances = np.abs(np.array(axis.values) - value)
    if axis.period:
        distances = np.minimum(distances % axis.period, -distances % axis.period)
    elif distances.min() > np.diff(axis.values).max(initial=0):
        raise EddycastError(f"{axis.name} = {value:g} is off the grid {axis}; choose a site on it")
    return int(distances.argmin())
