"""The season and the forcings as inputs of a model, and the table in which a run finds them."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.drivers import ELAPSED, SEASON, require_units
from eddycast.data.trajectories import Trajectories
from eddycast.errors import EddycastError, EddycastWarning

Series = Mapping[str, Float[np.ndarray, " time"]]

MOST_DRIVEN_STEPS = 2_000_000
"""Beyond this a time in single precision no longer tells one step from the next."""
_HARMONICS, _TOLERATED_EXCESS = 2, 0.05
_LEAST_YEARS, _LEAST_STEPS_IN_A_YEAR, _PARTS_OF_A_YEAR = 2, 1.9, 4


class Forcing(NamedTuple):
    name: str
    least: float
    most: float


@dataclass(frozen=True)
class Drivers:
    forcings: tuple[Forcing, ...] = ()
    year: float | None = None
    """The length of the season's cycle in intervals, if there is one."""
    dated: bool = True
    """Whether that cycle is the calendar's year. If not, it begins at time zero."""
    from_epoch: bool = False
    """Whether it begins at a fixed date instead, as each dated file has a zero of its own."""
    units: tuple[tuple[str, str], ...] = ()
    """The name and units of each forcing that states them."""

    @classmethod
    def of(cls, data: Trajectories, season: object = None) -> Self:
        """`season` is the length of a cycle in units of time, or 0 for none.

        By default it is the year, where the data has dates and covers it twice.
        """
        forcings = []
        for name in data.forcings:
            values = np.concatenate([segment.drivers[name] for segment in data.segments])
            forcings.append(Forcing(name, float(values.min()), float(values.max())))
        plain = cls(tuple(forcings), units=tuple(data.forcing_units.items()))
        if season is None:
            return replace(plain, year=data.year if _covers_the_year(data) else None)
        try:
            steps = float(season) / data.layout.interval  # type: ignore[arg-type]
        except (TypeError, ValueError):
            steps = np.nan
        if not (steps == 0 or _LEAST_STEPS_IN_A_YEAR < steps < np.inf):
            raise EddycastError(
                f"season is {season}; give 0 for none, or the length of a cycle in the data's "
                f"units of time, at least {2 * data.layout.interval:g}"
            )
        return replace(plain, year=steps or None, dated=not steps, from_epoch=bool(data.year))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.forcings)

    @property
    def count(self) -> int:
        """Of the features."""
        return 2 * len(self.forcings) + (2 * _HARMONICS if self.year else 0)

    def rows(
        self, series: Series, start_time: float, interval: float, length: int
    ) -> Float[np.ndarray, "time 1+forcing"]:
        """The phase of the cycle, and each forcing scaled to its range in training."""
        rows = np.zeros((length, 1 + len(self.forcings)), np.float32)
        if self.year:
            if (self.dated or self.from_epoch) and SEASON not in series:
                raise EddycastError(
                    "the model has seasons, and the data has no dates; give it dates, or train "
                    "with --set season=0"
                )
            elapsed = series[ELAPSED][0] if self.from_epoch else start_time / interval
            first = series[SEASON][0] if self.dated else elapsed / self.year
            rows[:, 0] = (first + np.arange(length) / self.year) % 1
        for column, (name, least, most) in enumerate(self.forcings, 1):
            if least < most:
                rows[:, column] = 2 * (series[name] - least) / (most - least) - 1
        return rows

    def continued(self, rows: np.ndarray, length: int) -> Float[np.ndarray, "time 1+forcing"]:
        """So many rows, with no jump: the season goes on, and the forcings go back and forth."""
        longer = np.pad(rows, ((0, max(length - len(rows), 0)), (0, 0)), "reflect")[:length]
        if self.year:
            longer[:, 0] = (rows[0, 0] + np.arange(length) / self.year) % 1
        return longer

    def histories(self, last: np.ndarray, count: int, length: int) -> np.ndarray:
        """`count` timetables that lead up to the row `last`, for a past that is not known.

        Their forcings roam the trained range, some quickly and some as slowly as a trend.
        """
        random, shape = np.random.default_rng(0), (count, len(self.forcings))
        keep = np.exp(-np.exp(random.uniform(-np.log(length), 1, shape)))
        rows = np.tile(last, (count, length, 1))
        for step in reversed(range(length - 1)):
            kick = np.sqrt((1 - keep**2) / 3) * random.standard_normal(shape)
            rows[:, step, 1:] = np.clip(keep * rows[:, step + 1, 1:] + kick, -1, 1)
        if self.year:
            rows[..., 0] = (last[0] + np.arange(1 - length, 1) / self.year) % 1
        return rows

    def require_units(self, units: Mapping[str, str], name: str) -> None:
        require_units(dict(self.units), units, "the model", name)

    def extrapolations(self, series: Series) -> list[str]:
        """The warnings, which are issued too, of forcings outside their range in training."""
        notes = []
        for name, least, most in self.forcings:
            excess = np.maximum(least - series[name], series[name] - most)
            if excess.max() > _TOLERATED_EXCESS * (most - least) + 1e-6 * abs(most):
                notes.append(
                    f"the forcing {name} = {series[name][excess.argmax()]:g} is outside the "
                    f"trained range, {least:g} to {most:g}; the result is an extrapolation"
                )
                warnings.warn(notes[-1], EddycastWarning, stacklevel=3)
        return notes

    def features(self, now: Any, after: Any, xp: Any) -> Any:
        """Of the steps between these rows: the forcings at both ends, and the season."""
        angles = [2 * np.pi * k * after[:, :1] for k in range(1, _HARMONICS + 1) if self.year]
        waves = [wave(angle) for angle in angles for wave in (xp.cos, xp.sin)]
        return xp.concatenate([now[:, 1:], after[:, 1:], *waves], axis=1)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        drivers = cls(**stored)
        forcings = (Forcing(str(name), float(a), float(b)) for name, a, b in drivers.forcings)
        units = tuple((str(name), str(unit)) for name, unit in drivers.units)
        year = drivers.year and float(drivers.year)
        return replace(drivers, forcings=tuple(forcings), year=year, units=units)


class Timetable(eqx.Module):
    """The drivers at each whole number of intervals. Past its end, only the season goes on."""

    rows: Float[Array, "time 1+forcing"]
    first: Float[Array, ""]
    """The number of intervals at the first row."""

    def features(
        self, drivers: Drivers, intervals: Float[Array, " member"]
    ) -> Float[Array, "member feature"]:
        def row(index: Array) -> Array:
            within = jnp.clip(index, 0, len(self.rows) - 1)
            found = jnp.asarray(self.rows)[within]
            return found.at[:, 0].add(((index - within) / (drivers.year or 1) % 1).astype("f4"))

        index = jnp.round(intervals - self.first).astype(jnp.int32)
        return drivers.features(row(index), row(index + 1), jnp)


def _covers_the_year(data: Trajectories) -> bool:
    if not data.year or data.year < _LEAST_STEPS_IN_A_YEAR:
        return False
    parts = min(round(data.year), _PARTS_OF_A_YEAR)
    phases = np.concatenate([each.drivers[SEASON] for each in data.segments]) + 0.25 / data.year
    counts, _ = np.histogram(phases % 1, parts, (0, 1))
    return bool(counts.min() >= _LEAST_YEARS * int(data.year / parts + 1e-6))
