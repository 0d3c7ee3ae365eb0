"""The scores by which a model is chosen: held-out skill, and the climate of long rollouts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from eddycast.data.trajectories import Segment, Trajectories
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.stepping import Batch, advance
from eddycast.emulators.fitted import Fitted
from eddycast.verification.climate import Bins, hellinger
from eddycast.verification.scores import fair_crps

Item = TypeVar("Item")

LEADS = 10
_MEMBERS, _PARAMETER_GROUPS = 4, 4
_SMALL_SNAPSHOT, _VALUES_IN_A_CALL = 1024, 2**22


class Scores(NamedTuple):
    errors: Float[np.ndarray, " start"]
    """The CRPS of each forecast, as a share of persistence's mean."""
    spread: float
    """As a share of the error."""
    hellinger: float

    def summary(self) -> dict[str, float]:
        crps = float(self.errors.mean())
        return {"crps": crps, "spread": self.spread, "hellinger": self.hellinger}


class Validation:
    """For any model of the same scale and history. Every call has the same starts and noise."""

    def __init__(
        self,
        model: Fitted,
        held_out: Trajectories,
        whole: Trajectories,
        seed: int,
        steps: int,
        leads: int = LEADS,
    ) -> None:
        self.model, self.seed, history, size = model, seed, model.history, model.scaling.scale.size
        # Both kinds of rollout use one tile, so that they share a compilation.
        self.tile, self.steps, span, most_starts = 32, steps, max(steps, 1000), 256
        if size > _SMALL_SNAPSHOT:
            self.tile, most_starts = 8, max(2**17 // size, 4)
            self.steps = span = min(steps, max(2**20 // size, 10))

        lengths = [len(segment) - history for segment in held_out.segments]
        self.leads = min(leads, int(np.median(lengths)), max(2**21 // size, 2))
        counts = np.maximum(np.array(lengths) - self.leads + 1, 0)
        ends, per_tile = counts.cumsum(), self.tile // _MEMBERS
        count = per_tile * -(-min(most_starts, ends[-1]) // per_tile)
        # Few starts get larger ensembles, or chance would choose the model.
        self.members = _MEMBERS * max(most_starts // count, 1)
        starts = []
        for number in (2 * np.arange(count) + 1) * ends[-1] // (2 * count):
            index = ends.searchsorted(number, "right")
            first = number - ends[index] + counts[index]
            starts.append(held_out.segments[index].part(first, first + history + self.leads))
        self.windows = np.stack([each.values for each in starts])
        fields = model.scaling.normalise(self.windows, leading=2)
        self.truth = np.where(model.scaling.scale > 0, fields[:, history:], np.nan)
        latest = np.stack([model.scaling.filled(each[:history])[-1:] for each in fields])
        self.persistence = _known_mean(np.abs(self.truth - latest), (0, 3))

        # The climate needs more data than is held out, and one-step training cannot memorise it.
        pieces = _spread(self._pieces(whole, span), self.tile)
        groups = _PARAMETER_GROUPS if model.blueprint.conditioning.inputs else 1
        self.climates, usual = [], []
        for group in np.array_split(np.arange(self.tile), groups):
            runs = [
                self._gridded(each) for each in {id(pieces[i]): pieces[i] for i in group}.values()
            ]
            bins = Bins.spanning(runs, model.layout)
            self.climates.append((group, bins, _counts(bins, runs)))
            usual += [run[index] for run in runs for index in _spread(range(len(run)), 16)]
        self.usual = np.reshape(usual, (-1, *model.scaling.scale.shape))
        self.long_windows = np.stack([each.part(0, history).values for each in pieces])
        self.starts, self.pieces = starts, pieces
        self.rows = max(len(starts) * (history + self.leads), self.tile * (history + steps))

    def __call__(self, model: Fitted) -> Scores:
        tiles = self._rollouts(model, self.starts, self.windows, self.members, self.leads)
        members = np.concatenate([np.concatenate([*calls], axis=1) for calls in tiles])
        members = members.reshape(-1, self.members, *self.truth.shape[1:])
        variance = members.var(axis=1, ddof=1) * (1 + 1 / self.members) + 0 * self.truth
        error = np.square(members.mean(axis=1) - self.truth)
        spread = np.sqrt(_known_mean(variance, None) / max(_known_mean(error, None), 1e-30))

        runs = np.concatenate([fields for fields, _ in self.long_runs(model, self.steps)], axis=1)
        runs = runs.reshape(self.tile, -1, *model.layout.shape)
        distances = [
            hellinger(truth, _counts(bins, runs[group])) for group, bins, truth in self.climates
        ]
        return Scores(self._errors(members), float(spread), float(np.mean(distances)))

    def long_runs(self, model: Fitted, steps: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Stretch by stretch: (member, step, variable, point), and those steps' drivers."""
        rows = self._timetable(model, self.pieces, steps)[:, model.history - 1 :]
        drivers = np.stack([model.drivers.features(each[:-1], each[1:], np) for each in rows])
        for fields in next(self._rollouts(model, self.pieces, self.long_windows, 1, steps)):
            driving, drivers = np.split(drivers, [fields.shape[1]], axis=1)
            yield fields, driving

    def climatology(self) -> Float[np.ndarray, " start"]:
        """The errors of ensembles of snapshots that are drawn from the data at random."""
        shape = len(self.truth), self.members, 1
        drawn = self.usual[np.random.default_rng(0).integers(len(self.usual), size=shape)]
        return self._errors(drawn.repeat(self.leads, axis=2))

    def _errors(
        self, members: Float[np.ndarray, "start member lead variable point"]
    ) -> Float[np.ndarray, " start"]:
        moving, known = self.persistence > 1e-30, np.isfinite(self.truth)
        if not moving.any():
            return np.zeros(len(members))
        crps = np.where(known, fair_crps(members, self.truth, axis=1), 0).sum(axis=3)
        typical = known.sum(axis=3).mean(axis=0) * self.persistence
        return (crps[:, moving] / typical[moving]).mean(axis=1, dtype=float)

    def _pieces(self, data: Trajectories, span: int) -> list[Segment]:
        """Stretches about as long as the rollouts, in the order of the parameters."""
        names = [each.name for each in self.model.blueprint.conditioning.inputs]
        return [
            segment.part(first, first + span)
            for segment in sorted(data.segments, key=lambda s: [s.parameters[n] for n in names])
            if len(segment) > self.model.history
            for first in range(0, max(len(segment) - span // 2 - self.model.history, 1), span)
        ]

    def _gridded(self, piece: Segment) -> np.ndarray:
        scaling = self.model.scaling
        return scaling.filled(scaling.normalise(piece.values, 1)).reshape(piece.stored.shape)

    def _timetable(
        self, model: Fitted, starts: list[Segment], steps: int
    ) -> Float[np.ndarray, "start time column"]:
        rows = map(model.blueprint.conditioning.rows, starts)
        return np.stack([model.drivers.continued(each, model.history + steps) for each in rows])

    def _rollouts(
        self, model: Fitted, starts: list[Segment], windows: np.ndarray, members: int, steps: int
    ) -> Iterator[Iterator[Float[np.ndarray, "member step variable point"]]]:
        """From the first snapshots of each window: tile by tile, and then stretch by stretch."""
        each = np.arange(len(starts)).repeat(members)
        parameters = {
            p.name: np.array([start.parameters[p.name] for start in starts])[each]
            for p in model.blueprint.conditioning.inputs
        }
        rows = self._timetable(model, starts, steps)
        # Timetables of one length share a compilation.
        model = model.driven_by(np.resize(rows, (self.rows, rows.shape[2])))
        ensemble = Ensemble(
            model,
            lambda tile: model.states_from(windows[each[tile], : model.history]),
            parameters,
            np.arange(len(each)),
            self.seed,
            epoch=(each * rows.shape[1] + model.history - 1) * model.interval,
        )
        scale = model.scaling.scale
        unit = np.where(scale > 0, scale, 1).astype(np.float32)
        per_call = int(np.clip(_VALUES_IN_A_CALL // (self.tile * scale.size), 1, 100))

        def stretches(batch: Batch) -> Iterator[np.ndarray]:
            for first in range(0, steps, per_call):
                count = min(per_call, steps - first)
                batch, outputs = advance(model, batch, first, count, per_call)
                yield np.reshape(outputs.seen, (-1, count, *scale.shape)) / unit

        for tile in np.arange(len(each)).reshape(-1, self.tile):
            yield stretches(ensemble.batch(tile))


def _known_mean(values: np.ndarray, axes: tuple[int, ...] | None) -> np.ndarray:
    return np.nansum(values, axes) / np.maximum((~np.isnan(values)).sum(axes), 1)


def _counts(bins: Bins, runs: Iterable[np.ndarray]) -> np.ndarray:
    return np.sum([bins.count(run) for run in runs], axis=0)


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    """`count` of the items, evenly spaced, with repeats if there are too few."""
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]
