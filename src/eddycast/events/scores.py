"""How splitting tells which members are nearest to the event. No score can bias its estimate."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from eddycast.data.jobs import Tick
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.interface import Dynamics
from eddycast.dynamics.stepping import by_member
from eddycast.events.interface import Event
from eddycast.events.walking import Course, Leg, Walkers

Scores = Float[np.ndarray, "walker time"]
Recent = Float[np.ndarray, "walker time history variable *grid"]

_PILOT_MEMBERS, _PILOT_LAGS = 64, 24
_FORECAST_MEMBERS = 32


class Score(ABC):
    gauged: Event
    """Whose gauge the legs must hold."""

    @property
    def history(self) -> int:
        """The snapshots up to each time that it needs."""
        return 0

    def fitted(self, course: Course, members: np.ndarray, tick: Tick) -> Self:
        """Ready for these members. It may run `course`, whose noise is not used again."""
        return self

    @abstractmethod
    def __call__(self, leg: Leg, recent: Recent) -> Scores: ...


@dataclass(frozen=True)
class OwnScore(Score):
    """A user's function, as it is."""

    gauged: Event

    def __call__(self, leg: Leg, recent: Recent) -> Scores:
        assert leg.gauges is not None
        return leg.gauges[..., 0].astype(float)


@dataclass(frozen=True)
class Reach(Score):
    """The distance to the event, in units of how far a member moves in the time that is left.

    For a random walk that orders members exactly by their odds.
    """

    gauged: Event
    reaches: Float[np.ndarray, " step"] | None = None
    """After each number of steps."""

    def fitted(self, course: Course, members: np.ndarray, tick: Tick) -> Self:
        pilots = course.set_out(members[:_PILOT_MEMBERS])
        paths = np.full((len(pilots.members), course.steps), np.nan)
        for leg in course.walk(pilots, self.gauged):
            at, times = np.nonzero(leg.live & ~leg.happened)
            paths[leg.rows[at], leg.steps[at, times] - 1] = self._closeness(leg)[at, times]
            tick(0)
        lags = np.unique(np.geomspace(1, max(course.steps - 1, 1), _PILOT_LAGS).round().astype(int))
        moves = [(paths[:, lag:] - paths[:, :-lag]).ravel() for lag in lags]
        squares = [np.nansum(each**2) / max(np.isfinite(each).sum(), 1) for each in moves]
        if not squares[0] > 0:
            return self
        left = course.steps - np.arange(course.steps + 1)
        return replace(self, reaches=np.sqrt(np.interp(left, lags, np.maximum.accumulate(squares))))

    def __call__(self, leg: Leg, recent: Recent) -> Scores:
        closeness = self._closeness(leg)
        if self.reaches is None:
            return closeness
        reaches = self.reaches[np.minimum(leg.steps, len(self.reaches) - 1)]
        return np.where(closeness < 0, closeness / reaches, closeness)

    def _closeness(self, leg: Leg) -> Scores:
        assert leg.gauges is not None
        return self.gauged.closeness(leg.target_memories, leg.gauges).astype(float)


@dataclass(frozen=True)
class Forecast(Score):
    """How near an emulator's members come to the event in the time that is left."""

    gauged: Event
    emulator: Dynamics
    shape: tuple[int, ...]
    """Of its snapshots."""
    events: tuple[Event, ...]
    """As the emulator sees them."""
    parameters: Mapping[str, Float[np.ndarray, " member"]]
    course: Course | None = None

    @property
    def history(self) -> int:
        return self.emulator.history

    def fitted(self, course: Course, members: np.ndarray, tick: Tick) -> Self:
        # A forecast of one walker fills a tile.
        size = max(course.ensemble.size, _FORECAST_MEMBERS)
        rows = np.resize(np.arange(course.ensemble.size), size)
        ensemble = Ensemble(
            self.emulator,
            np.asarray,
            {name: values[rows] for name, values in self.parameters.items()},
            rows,
            course.ensemble.seed,
            course.ensemble.first_step,
            course.ensemble.epoch,
        )
        return replace(
            self, course=Course(ensemble, self.events, course.steps, "use another --score")
        )

    def __call__(self, leg: Leg, recent: Recent) -> Scores:
        assert self.course is not None
        scores = np.zeros(leg.steps.shape)
        at, times = np.nonzero(leg.live & ~leg.ended)
        if not len(at):
            return scores
        states = np.asarray(
            self.emulator.states_from(recent.reshape(-1, self.history, *self.shape))
        )
        fields = leg.before.members[at], at, leg.steps[at, times], leg.memories[at, times]
        starts = Walkers(*fields, states[at * leg.steps.shape[1] + times])
        # Every forecast has the same noise, so that it ranks the states and not its own luck.
        copies = np.arange(len(at) * _FORECAST_MEMBERS)
        members = starts.take(copies // _FORECAST_MEMBERS)._replace(
            streams=copies % _FORECAST_MEMBERS
        )
        nearest = np.full(len(copies), -np.inf)
        for ahead in self.course.walk(members, self.events[0]):
            assert ahead.gauges is not None
            closeness = self.events[0].closeness(ahead.target_memories, ahead.gauges)
            closeness = np.where(ahead.happened, 0, np.minimum(closeness, 0))
            best = np.where(ahead.live, closeness, -np.inf).max(axis=1)
            nearest[ahead.rows] = np.maximum(nearest[ahead.rows], best)
        each = nearest.reshape(len(at), _FORECAST_MEMBERS)
        scores[at, times] = each.mean(axis=1) / np.maximum(each.std(axis=1), 1e-30)
        return scores


def seen_in(leg: Leg, origin: np.ndarray) -> Float[np.ndarray, "walker time variable *grid"]:
    return np.asarray(by_member(leg.outputs.seen, leg.steps.shape[1]))[: len(leg.rows)] + origin
