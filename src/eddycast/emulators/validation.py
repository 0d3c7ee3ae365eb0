"""The scores by which a checkpoint is chosen: held-out skill, and the climate of long rollouts."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from eddycast.data.trajectories import Segment, Trajectories
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.stepping import Batch, advance
from eddycast.emulators.fitted import Fitted
from eddycast.verification.climate import Bins, hellinger
from eddycast.verification.scores import fair_crps

# Both kinds of rollout use one tile, so that they share a compilation.
_TILE, _STEPS_PER_CALL = 32, 100
_MOST_STARTS, _MEMBERS, _MOST_LEADS = 256, 4, 10
_PARAMETER_GROUPS = 4


class Validation:
    """Call it with any model of the same blueprint. Every call has the same starts and noise."""

    def __init__(
        self, model: Fitted, held_out: Trajectories, whole: Trajectories, seed: int, steps: int
    ) -> None:
        self.model, self.steps, history = model, steps, model.history
        lengths = [len(segment.values) - history for segment in held_out.segments]
        self.leads = min(_MOST_LEADS, int(np.median(lengths)))
        starts = [
            (segment, first)
            for segment, length in zip(held_out.segments, lengths, strict=True)
            for first in range(length - self.leads + 1)
        ]
        per_tile = _TILE // _MEMBERS
        starts = _spread(starts, min(_MOST_STARTS, per_tile * -(-len(starts) // per_tile)))
        windows = np.stack([s.values[at : at + history + self.leads] for s, at in starts])
        fields = model.scaling.normalise(windows, leading=2)
        self.truth = fields[:, history:]
        persistence = np.abs(self.truth - fields[:, history - 1 : history])
        self.persistence = np.maximum(persistence.mean(axis=(0, 3)), 1e-30)

        # The climate needs more data than is held out, and one-step training cannot memorise it.
        pieces = _spread(self._pieces(whole), _TILE)
        groups = _PARAMETER_GROUPS if model.blueprint.conditioning.inputs else 1
        self.climates = []
        for group in np.array_split(np.arange(_TILE), groups):
            runs = [self._gridded(pieces[index]) for index in group]
            bins = Bins.spanning(runs, model.layout)
            self.climates.append((group, bins, _counts(bins, runs)))
        self.long, *self.short = self._batches(
            pieces + [s for s in starts for _ in range(_MEMBERS)], seed
        )

    def __call__(self, model: Fitted) -> dict[str, float]:
        """`crps` is a share of persistence's; `spread` is a share of the error."""
        tiles = [self._rollout(model, batch, self.leads) for batch in self.short]
        members = np.concatenate(tiles).reshape(-1, _MEMBERS, *self.truth.shape[1:])
        crps = fair_crps(members, self.truth, axis=1).mean(axis=(0, 3)) / self.persistence
        moving = self.persistence > 1e-30
        variance = members.var(axis=1, ddof=1).mean() * (1 + 1 / _MEMBERS)
        error = np.square(members.mean(axis=1) - self.truth).mean()

        runs = self._rollout(model, self.long, self.steps).reshape(_TILE, -1, *model.layout.shape)
        distances = [
            hellinger(truth, _counts(bins, runs[group])) for group, bins, truth in self.climates
        ]
        return {
            "crps": float(crps[moving].mean()) if moving.any() else 0.0,
            "spread": float(np.sqrt(variance / max(error, 1e-30))),
            "hellinger": float(np.mean(distances)),
        }

    def _pieces(self, data: Trajectories) -> list[tuple[Segment, int]]:
        """Where stretches as long as the rollouts begin, in the order of the parameters."""
        names = [each.name for each in self.model.blueprint.conditioning.inputs]
        return [
            (segment, first)
            for segment in sorted(data.segments, key=lambda s: [s.parameters[n] for n in names])
            if len(segment.values) > self.model.history
            for first in range(
                0, max(len(segment.values) - self._span // 2 - self.model.history, 1), self._span
            )
        ]

    @property
    def _span(self) -> int:
        return max(self.steps, 1000)

    def _gridded(self, piece: tuple[Segment, int]) -> np.ndarray:
        values = piece[0].values[piece[1] : piece[1] + self._span]
        return self.model.scaling.normalise(values, leading=1).reshape(values.shape)

    def _batches(self, starts: list[tuple[Segment, int]], seed: int) -> list[Batch]:
        model = self.model
        windows = np.stack([s.values[first : first + model.history] for s, first in starts])
        states = np.asarray(model.states_from(windows))
        names = [each.name for each in model.blueprint.conditioning.inputs]
        parameters = {name: np.array([s.parameters[name] for s, _ in starts]) for name in names}
        members = np.arange(len(starts))
        ensemble = Ensemble(model, states.__getitem__, parameters, members, seed)
        return [ensemble.batch(tile) for tile in members.reshape(-1, _TILE)]

    def _rollout(
        self, model: Fitted, batch: Batch, steps: int
    ) -> Float[np.ndarray, "member step variable point"]:
        parts, scale = [], model.scaling.scale
        for first in range(0, steps, _STEPS_PER_CALL):
            count = min(_STEPS_PER_CALL, steps - first)
            batch, outputs = advance(model, batch, first, count, _STEPS_PER_CALL)
            parts.append(outputs.seen)
        seen = np.concatenate(parts, axis=1).reshape(_TILE, steps, *scale.shape)
        return seen / np.where(scale > 0, scale, 1).astype(np.float32)


def _counts(bins: Bins, runs: Iterable[np.ndarray]) -> np.ndarray:
    return np.sum([bins.count(run) for run in runs], axis=0)


def _spread(items: list[tuple[Segment, int]], count: int) -> list[tuple[Segment, int]]:
    """`count` of the items, evenly spaced, with repeats if there are too few."""
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]
