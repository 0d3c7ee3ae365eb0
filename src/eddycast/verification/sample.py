"""The truth, sorted into groups by its parameters and into blocks for resampling."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int

from eddycast.data.trajectories import Segment, Trajectories
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.interface import Dynamics
from eddycast.errors import EddycastError, unknown_name

WARM_UP = 8
"""Snapshots that start a model and are not scored: the same for all, so that scores compare."""

_LEAST_BLOCKS, _MOST_BLOCKS = 8, 16
_MOST_LONE_VALUES, _MOST_VALUES, _MOST_BINS = 8, 24, 6


@dataclass(frozen=True)
class Group:
    """The runs at one value of the parameters, or in one bin of values."""

    label: str
    ranges: dict[str, tuple[float, float]]
    runs: int
    blocks: dict[int, Int[np.ndarray, " time"]]
    """For each of the group's segments, by index, the block that each snapshot is in."""
    owners: Int[np.ndarray, " block"]
    """Blocks of one run share an owner. Where runs are many, a block holds several whole."""

    @property
    def halves(self) -> Int[np.ndarray, " block"]:
        """0 or 1 for each block: alternate runs, or the two halves of a lone run."""
        if self.runs > 1:
            return self.owners % 2
        return np.arange(len(self.owners)) * 2 // len(self.owners)

    def stretches(self, segment: int, warm_up: int) -> Iterator[tuple[int, slice]]:
        """Each block of a segment after the warm-up, and its times."""
        for block, times in _stretches(self.blocks[segment][warm_up:]):
            yield block, slice(times.start + warm_up, times.stop + warm_up)


@dataclass(frozen=True)
class Sample:
    truth: Trajectories
    groups: tuple[Group, ...]
    warm_up: int

    @cached_property
    def filled(self) -> Trajectories:
        """The truth with each missing value as the last known one, or else the point's mean."""
        if not self.truth.holes:
            return self.truth
        mean, segments = known_mean([each.values for each in self.truth.segments]), []
        for segment in self.truth.segments:
            values = segment.values
            times = np.arange(len(values), dtype=np.int32).reshape(-1, *[1] * (values.ndim - 1))
            latest = np.maximum.accumulate(times * np.isfinite(values), axis=0)
            values = np.take_along_axis(values, latest, axis=0)
            stored = np.where(np.isfinite(values), values, mean.astype(values.dtype))
            segments.append(replace(segment, stored=stored))
        return replace(self.truth, segments=tuple(segments))

    def known(self, segment: int) -> Bool[np.ndarray, "time variable *grid"] | None:
        """Where a segment has values, unless the truth has them everywhere."""
        if not self.truth.holes and self.truth.masked is None:
            return None
        return np.isfinite(self.truth.segments[segment].values)

    def half(self, which: int) -> Trajectories:
        """One half of every group, to fit on while the other is scored."""
        parts = []
        for group in self.groups:
            for index, blocks in group.blocks.items():
                segment = self.truth.segments[index]
                for half, times in _stretches(group.halves[blocks]):
                    if half == which:
                        parts.append(segment.part(times.start, times.stop))
        return replace(self.truth, segments=tuple(parts))


@dataclass(frozen=True)
class Contender:
    """Dynamics, and the parameters that they take for each segment of the truth."""

    dynamics: Dynamics
    parameters: Mapping[str, Float[np.ndarray, " segment"]]
    clock: Float[np.ndarray, " segment"] | None = None
    """The time that the dynamics see at the start of each, if it is not the truth's."""

    def ensemble(
        self,
        truth: Trajectories,
        segments: Int[np.ndarray, " member"],
        starts: Int[np.ndarray, " member"],
        streams: Int[np.ndarray, " member"],
        seed: int,
    ) -> Ensemble:
        """Members that go on from the snapshots numbered `starts` of these segments."""
        history = self.dynamics.history

        def start(members: np.ndarray) -> np.ndarray:
            windows = [
                truth.segments[segment].values[last + 1 - history : last + 1]
                for segment, last in zip(segments[members], starts[members], strict=True)
            ]
            return np.asarray(self.dynamics.states_from(np.stack(windows)))

        began = np.array([segment.start_time for segment in truth.segments])
        parameters = {name: values[segments] for name, values in self.parameters.items()}
        epoch = began[segments] + starts * truth.layout.interval
        if self.clock is not None:
            epoch = self.clock[segments] + starts * self.dynamics.interval
        return Ensemble(self.dynamics, start, parameters, streams, seed, epoch=epoch)


def sort_truth(
    truth: Trajectories, warm_up: int = WARM_UP, by: str | None = None, named: Sequence[str] = ()
) -> Sample:
    """Group the runs by the parameters that vary among them, or by the one named `by`.

    Where none varies, the one group is labelled with those that are `named`.
    """
    least = warm_up + 4
    segments = tuple(segment for segment in truth.segments if len(segment.values) >= least)
    if not segments:
        raise EddycastError(
            f"the truth has no {least} consecutive usable snapshots; give longer runs"
        )
    runs: dict[int, list[int]] = {}
    for index, segment in enumerate(segments):
        runs.setdefault(segment.run, []).append(index)
    members = list(runs.values())
    known = shared_parameters([segments[indices[0]] for indices in members])
    if by is not None and by not in known:
        raise unknown_name("parameter of the truth", by, known)
    varying = {name: values for name, values in known.items() if np.ptp(values) > 0}
    labels, names = _partition({by: known[by]} if by else varying, len(members))
    names = names or [name for name in named if name in known]
    groups = []
    for label in np.unique(labels):
        chosen = np.flatnonzero(labels == label)
        if names:  # so that alternate runs span the bin
            chosen = chosen[np.argsort(known[names[0]][chosen], kind="stable")]
        ranges = {k: (float(v[chosen].min()), float(v[chosen].max())) for k, v in known.items()}
        blocks, owners = _blocks([members[run] for run in chosen], segments, warm_up)
        groups.append(Group("", ranges, len(chosen), blocks, owners))
    return Sample(replace(truth, segments=segments), _labelled(groups, names), warm_up)


def known_mean(runs: Sequence[np.ndarray]) -> Float[np.ndarray, "variable *grid"]:
    """Over time. It is zero at a point that has no value."""
    total = np.sum([run.sum(axis=0, dtype=float, where=np.isfinite(run)) for run in runs], axis=0)
    return total / np.maximum(np.sum([np.isfinite(run).sum(axis=0) for run in runs], axis=0), 1)


def shared_parameters(segments: Sequence[Segment]) -> dict[str, Float[np.ndarray, " segment"]]:
    """The parameters that every segment has."""
    return {
        name: np.array([segment.parameters[name] for segment in segments])
        for name in segments[0].parameters
        if all(name in segment.parameters for segment in segments)
    }


def _partition(parameters: dict[str, np.ndarray], runs: int) -> tuple[np.ndarray, list[str]]:
    """Each run's group, and the parameters that tell the groups apart."""
    if not parameters:
        return np.zeros(runs, int), []
    # Files that store one value in different precisions belong together.
    table = np.stack(list(parameters.values()), axis=1).astype(np.float32)
    distinct, labels = np.unique(table, axis=0, return_inverse=True)
    if len(distinct) <= max(_MOST_LONE_VALUES, min(_MOST_VALUES, runs // 2)):
        return labels.ravel(), list(parameters)
    name = max(parameters, key=lambda each: len(np.unique(parameters[each])))
    bins = min(runs // 4, _MOST_BINS)
    ranks = np.searchsorted(np.sort(parameters[name]), parameters[name])
    return ranks * bins // runs, [name]


def _labelled(groups: list[Group], names: list[str]) -> tuple[Group, ...]:
    def label(group: Group, digits: int) -> str:
        ends = {name: [f"{end:.{digits}g}" for end in group.ranges[name]] for name in names}
        parts = [f"{name} = {' to '.join(dict.fromkeys(pair))}" for name, pair in ends.items()]
        return ", ".join(parts) or "all runs"

    digits = next(d for d in range(3, 18) if len({label(g, d) for g in groups}) == len(groups))
    return tuple(replace(group, label=label(group, digits)) for group in groups)


def _blocks(
    runs: list[list[int]], segments: Sequence[Segment], warm_up: int
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Whole runs where there are enough, and else equal parts of each."""
    scored = [[len(segments[index].values) - warm_up for index in run] for run in runs]
    parts = min(-(-_LEAST_BLOCKS // len(runs)), min(map(sum, scored)) // 2)
    blocks = {}
    for number, (run, lengths) in enumerate(zip(runs, scored, strict=True)):
        block = number % _MOST_BLOCKS * parts + np.arange(sum(lengths)) * parts // sum(lengths)
        for index, part in zip(run, np.split(block, np.cumsum(lengths)[:-1]), strict=True):
            blocks[index] = np.pad(part.astype(np.int8), (warm_up, 0), mode="edge")
    return blocks, np.repeat(np.arange(min(len(runs), _MOST_BLOCKS)), parts)


def _stretches(labels: np.ndarray) -> Iterator[tuple[int, slice]]:
    for first, stop in pairwise([0, *(np.flatnonzero(np.diff(labels)) + 1), len(labels)]):
        yield int(labels[first]), slice(int(first), int(stop))
