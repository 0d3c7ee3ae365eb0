"""Run the model as long as each run of the truth, from the same start, and tally both."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from eddycast.dynamics.ensemble import stream
from eddycast.progress import task
from eddycast.verification.climate import Run, main_axis
from eddycast.verification.sample import Contender, Group, Sample
from eddycast.verification.tallies import Counter, Sums, Tally

VALUES_AT_ONCE = 2**25
EXAMPLE_SNAPSHOTS = 1000

_EXAMPLE_POINTS = 256
_FIRST_STREAM = 2**31  # apart from the noise of a truth that was made with the same seed


@dataclass
class LongRuns:
    """The tallies of one group. Source 0 is the truth, and the rest are the model's repeats."""

    group: Group
    tally: Tally
    sources: int
    sums: Sums = field(default_factory=dict)
    """Each as (block, source, ...)."""
    blow_ups: list[int] = field(default_factory=list)
    """The step at which each run that blew up did so."""
    examples: dict[int, np.ndarray] = field(default_factory=dict)
    """The first part of the longest run as (time, variable, point), for sources 0 and 1."""
    example_counts: dict[int, np.ndarray] = field(default_factory=dict)

    def add(
        self, source: int, segment: int, run: Run, sample: Sample, counter: Counter | None
    ) -> None:
        known, warm_up = sample.known(segment), sample.warm_up
        counts = counter(run) if counter else None
        with np.errstate(all="ignore"):
            anomalies = self.tally.anomalies(run, known)
            if (step := self.tally.blows_up_at(anomalies)) is not None:
                self.blow_ups.append(step + 1 - warm_up)
            for block, times in self.group.stretches(segment, warm_up):
                for name, value in self.tally.sums(run, known, anomalies, times, counts).items():
                    if name not in self.sums:
                        blocks = len(self.group.owners)
                        self.sums[name] = np.zeros((blocks, self.sources, *value.shape))
                    self.sums[name][block, source] += value
        if source < 2 and segment == self.longest:
            shown = slice(warm_up - 1, warm_up - 1 + EXAMPLE_SNAPSHOTS)
            self.examples[source] = section(run[shown], main_axis(self.tally.layout))
            if counts is not None:
                self.example_counts[source] = counts[shown]

    @property
    def longest(self) -> int:
        return max(self.group.blocks, key=lambda index: len(self.group.blocks[index]))


def thinning(points: int) -> slice:
    return slice(None, None, -(-points // _EXAMPLE_POINTS))


def section(run: Run, along: int | None) -> np.ndarray:
    """A copy of the line along one grid axis through the middle of the others."""
    if along is None:
        return run.reshape(*run.shape[:2], 1).copy()
    line = [thinning(n) if axis == along else n // 2 for axis, n in enumerate(run.shape[2:])]
    return run[(slice(None), slice(None), *line)].copy()


def tally_long_runs(
    model: Contender, sample: Sample, repeats: int, seed: int, counter: Counter | None
) -> list[LongRuns]:
    tallies = [LongRuns(each, Tally.for_group(sample, each), 1 + repeats) for each in sample.groups]
    home = {segment: tally for tally in tallies for segment in tally.group.blocks}
    for index, segment in enumerate(sample.truth.segments):
        home[index].add(0, index, segment.values, sample, counter)
    for index, repeat, run in _emulate(model, sample, repeats, seed):
        home[index].add(1 + repeat, index, run, sample, counter)
    return tallies


def _emulate(
    model: Contender, sample: Sample, repeats: int, seed: int
) -> Iterator[tuple[int, int, Run]]:
    """Each repeat of each segment: the truth's warm-up, and then the model alone."""
    truth, warm_up = sample.truth, sample.warm_up
    steps = np.repeat([len(segment.values) - warm_up for segment in truth.segments], repeats)
    batches = list(_batches(steps, int(np.prod(truth.layout.shape))))
    done = 0
    with task("long runs", sum(len(batch) * steps[batch[0]] for batch in batches)) as report:
        for batch in batches:
            segments, longest = batch // repeats, int(steps[batch[0]])
            starts = np.full(len(batch), warm_up - 1)
            ensemble = model.ensemble(truth, segments, starts, _FIRST_STREAM + batch, seed)
            runs = np.empty(
                (len(batch), warm_up + longest, *truth.layout.shape), truth.layout.dtype
            )
            runs[:, :warm_up] = [
                sample.filled.segments[index].values[:warm_up] for index in segments
            ]
            for chunk in stream(ensemble, longest):
                times = slice(warm_up + chunk.steps.start - 1, warm_up + chunk.steps.stop - 1)
                runs[chunk.members, times] = chunk.outputs.seen + model.dynamics.origin
                done += len(chunk.states) * len(chunk.steps)
                report(done)
            for member, run in zip(batch, runs, strict=True):
                yield member // repeats, member % repeats, run[: warm_up + steps[member]]


def _batches(steps: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Members of like length, longest first, as many as fit in memory."""
    waiting = np.argsort(-steps, kind="stable")
    while len(waiting):
        longest = steps[waiting[0]]
        alike = int((steps[waiting] * 4 >= longest).sum())
        rounds = -(-alike // max(VALUES_AT_ONCE // (longest * size), 1))
        batch, waiting = np.split(waiting, [-(-alike // rounds)])
        yield batch
