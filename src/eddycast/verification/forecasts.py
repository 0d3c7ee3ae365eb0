"""Ensemble forecasts from many starts in the truth, scored by lead beside three baselines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float, Int

from eddycast.dynamics.ensemble import stream
from eddycast.errors import EddycastError, require_count
from eddycast.progress import task
from eddycast.verification.long_runs import VALUES_AT_ONCE
from eddycast.verification.resampling import estimate, weigh
from eddycast.verification.sample import Contender, Group, Sample
from eddycast.verification.scores import fair_crps

FORECASTERS = ["emulator", "linear", "persistence", "climatology"]

_LONGEST_DEFAULT_LEAD = 100
_FIRST_STREAM = 3 * 2**30  # apart from the long runs' noise

Members = Float[np.ndarray, "start member lead variable *grid"]


class Starts(NamedTuple):
    """Where forecasts begin. Each field has one entry for each start."""

    group: Int[np.ndarray, " start"]
    segment: Int[np.ndarray, " start"]
    time: Int[np.ndarray, " start"]
    block: Int[np.ndarray, " start"]
    half: Int[np.ndarray, " start"]


def choose_leads(sample: Sample, leads: int | Sequence[int] | None) -> list[int]:
    """The given leads, or 1, 2, 5, 10, ... up to a longest that suits the truth."""
    room = min(_room(sample, group) for group in sample.groups)
    if leads is None:
        leads = int(np.clip(room // 2, 1, _LONGEST_DEFAULT_LEAD))
        leads = _ladder(leads)[-1]
    chosen = np.ravel(leads).tolist()
    for lead in chosen or [None]:
        require_count("a lead", lead)
    if max(chosen) > room:
        raise EddycastError(
            f"the truth is too short for a lead of {max(chosen)}; "
            + (f"give leads up to {room}, or longer runs" if room > 0 else "give longer runs")
        )
    if isinstance(leads, int | np.integer):
        chosen += _ladder(leads)
    return sorted({int(lead) for lead in chosen})


def _ladder(longest: int) -> list[int]:
    return [n * 10**power for power in range(10) for n in (1, 2, 5) if n * 10**power <= longest]


def _room(sample: Sample, group: Group) -> int:
    """The longest lead that fits inside one half of the group."""
    first = sample.warm_up - 1
    longest = (np.bincount(group.halves[blocks[first:]]).max() for blocks in group.blocks.values())
    return int(max(longest)) - 1


def choose_starts(sample: Sample, lead: int, count: int) -> Starts:
    """About `count` starts, evenly spaced. No forecast runs from one half into the other."""
    chosen = []
    for number, group in enumerate(sample.groups):
        rows = []
        for segment, blocks in group.blocks.items():
            halves = group.halves[blocks]
            times = np.arange(sample.warm_up - 1, len(blocks) - lead)
            times = times[halves[times] == halves[times + lead]]
            rows.append(np.broadcast_arrays(number, segment, times, blocks[times], halves[times]))
        possible = np.concatenate(rows, axis=1)
        share = sum(map(len, group.blocks.values())) / sample.truth.snapshots
        wanted = min(max(round(count * share), len(group.owners)), possible.shape[1])
        chosen.append(possible[:, (2 * np.arange(wanted) + 1) * possible.shape[1] // (2 * wanted)])
    return Starts(*np.concatenate(chosen, axis=1))


def score_forecasts(
    model: Contender,
    baselines: Sequence[Contender],
    sample: Sample,
    starts: Starts,
    leads: list[int],
    members: int,
    seed: int,
) -> xr.Dataset:
    """Scores for each group, and pooled. Any `baselines[h]` forecasts the starts in half h."""
    size = members * len(leads) * int(np.prod(sample.truth.layout.shape))
    count = len(starts.time)
    # Scoring makes several copies of a batch, in double precision.
    batches = np.array_split(np.arange(count), min(-(-count * size * 8 // VALUES_AT_ONCE), count))
    random = np.random.default_rng(seed)
    scores, ranks = [], []
    with task("forecasts", count) as report, np.errstate(all="ignore"):
        for batch in batches:
            part = Starts(*(field[batch] for field in starts))
            truth = _snapshots(sample, part.segment[:, None], part.time[:, None] + leads)
            streams = _FIRST_STREAM + batch[:, None] * members + np.arange(members)
            emulated = _forecast(model, sample, part, leads, streams, seed)
            linear = np.zeros_like(emulated)
            for half, baseline in enumerate(baselines):
                if (within := part.half == half).any():
                    its = Starts(*(field[within] for field in part))
                    linear[within] = _forecast(baseline, sample, its, leads, streams[within], seed)
            latest = _snapshots(sample, part.segment, part.time)[:, None, None]
            usual = _climatology(sample, part, members, random)[:, :, None]
            forecasts = (emulated, linear, latest, usual, _shifted(sample, usual, random))
            errors = [each - truth[:, None] for each in forecasts]
            scores.append(np.stack([_scores(each) for each in errors], axis=2))
            ranks.append(np.stack([_ranks(each, members, random) for each in errors], axis=1))
            report(batch[-1] + 1)
    kept = _better_climatology(np.concatenate(scores), np.concatenate(ranks))
    result = _summarise(sample, starts, *kept).assign_coords(
        lead=leads, forecaster=FORECASTERS, rank=np.arange(members + 1)
    )
    return result if baselines else result.drop_sel(forecaster="linear")


def _snapshots(sample: Sample, segments: np.ndarray, times: np.ndarray) -> np.ndarray:
    pairs = np.broadcast(segments, times)
    rows = [sample.truth.segments[segment].values[time] for segment, time in pairs]
    return np.array(rows, float).reshape(*pairs.shape, *sample.truth.layout.shape)


def _forecast(
    model: Contender,
    sample: Sample,
    starts: Starts,
    leads: list[int],
    streams: Int[np.ndarray, "start member"],
    seed: int,
) -> Members:
    segments, times = (np.repeat(each, streams.shape[1]) for each in (starts.segment, starts.time))
    ensemble = model.ensemble(sample.truth, segments, times, streams.ravel(), seed)
    kept = np.empty((streams.size, len(leads), *sample.truth.layout.shape))
    for chunk in stream(ensemble, leads[-1]):
        for index, lead in enumerate(leads):
            if lead in chunk.steps:
                kept[chunk.members, index] = chunk.outputs.seen[:, lead - chunk.steps.start]
    return (kept + model.dynamics.origin).reshape(*streams.shape, *kept.shape[1:])


def _climatology(
    sample: Sample, starts: Starts, members: int, random: np.random.Generator
) -> Float[np.ndarray, "start member variable *grid"]:
    """Snapshots drawn from the other half of each start's group."""
    drawn = np.empty((2, len(starts.time), members), int)
    for number, half in sorted({*zip(starts.group, starts.half, strict=True)}):
        group = sample.groups[number]
        pool = np.concatenate(
            [
                np.broadcast_arrays(segment, np.flatnonzero(group.halves[blocks] != half))
                for segment, blocks in group.blocks.items()
            ],
            axis=1,
        )
        within = (starts.group == number) & (starts.half == half)
        drawn[:, within] = pool[:, random.integers(pool.shape[1], size=(within.sum(), members))]
    return _snapshots(sample, *drawn)


def _shifted(sample: Sample, drawn: Members, random: np.random.Generator) -> Members:
    """Each member turned by a random amount along every periodic axis."""
    for index, axis in enumerate(sample.truth.layout.grid, 4):
        if axis.period:
            points = drawn.shape[index]
            shifts = random.integers(points, size=(*drawn.shape[:2], *[1] * (drawn.ndim - 2)))
            places = np.arange(points).reshape(-1, *[1] * (drawn.ndim - 1 - index))
            drawn = np.take_along_axis(drawn, (places + shifts) % points, index)
    return drawn


def _better_climatology(scores: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the last two forecasters, keep for each variable the one with the lower CRPS.

    Shifts make up for a short truth where all places are alike, and do harm where they are not.
    """
    still, shifted = scores[:, 0, -2:].mean(axis=(0, 2))
    scores[:, :, -2] = np.where(shifted < still, scores[:, :, -1], scores[:, :, -2])
    ranks[:, -2] = np.where((shifted < still)[:, None], ranks[:, -1], ranks[:, -2])
    return scores[:, :, :-1], ranks[:, :-1]


def _scores(errors: Members) -> Float[np.ndarray, "start 3 lead variable"]:
    """The CRPS, the variance corrected for the ensemble's size, and the mean's squared error."""
    members = errors.shape[1]
    variance = errors.var(axis=1) * (members + 1) / max(members - 1, 1)
    scores = np.stack([fair_crps(errors, np.zeros(()), 1), variance, errors.mean(axis=1) ** 2], 1)
    return scores.reshape(*scores.shape[:4], -1).mean(axis=-1)


def _ranks(
    errors: Members, members: int, random: np.random.Generator
) -> Float[np.ndarray, "start lead variable rank"]:
    """The share of points with each number of members below the truth. Ties fall at random."""
    ranks = (errors < 0).sum(axis=1)
    ties = (errors == 0).sum(axis=1)
    ranks[ties > 0] += random.integers(ties[ties > 0] + 1)
    ranks = ranks.reshape(*ranks.shape[:3], -1) * (members // errors.shape[1])
    cells = np.arange(ranks[..., 0].size).reshape(*ranks.shape[:3], 1) * (members + 1)
    counts = np.bincount((cells + ranks).ravel(), minlength=cells.size * (members + 1))
    return counts.reshape(*ranks.shape[:3], -1) / ranks.shape[-1]


def _summarise(sample: Sample, starts: Starts, scores: np.ndarray, ranks: np.ndarray) -> xr.Dataset:
    def over(numbers: Sequence[int]) -> xr.Dataset:
        groups = [sample.groups[number] for number in numbers]
        blocks = [
            (starts.group == number) & (starts.block == block)
            for number in numbers
            for block in range(len(sample.groups[number].owners))
        ]
        sums = np.array([scores[block].sum(axis=0) for block in blocks])
        counts = np.sum(blocks, axis=1)

        def statistics(weights: np.ndarray) -> np.ndarray:
            crps, variance, squares = weigh(weights, sums) / (weights @ counts)
            spread, error = np.sqrt(variance), np.sqrt(squares)
            return np.stack([crps, crps[:1] / crps, spread, error, spread / error])

        values, errors = estimate(statistics, groups)
        dimensions = ("forecaster", "lead", "variable")
        names = ("crps", "crps_ratio", "spread", "rmse", "spread_to_error")
        fields = {name: (dimensions, value) for name, value in zip(names, values, strict=True)}
        fields |= {f"{names[index]}_error": (dimensions, errors[index]) for index in (0, 1, 4)}
        histogram = ranks[np.any(blocks, axis=0)].mean(axis=0)
        return xr.Dataset(fields).assign(
            rank_histogram=((*dimensions, "rank"), histogram), starts=counts.sum()
        )

    numbers = range(len(sample.groups))
    pooled = {f"pooled_{name}": field for name, field in over(numbers).items()}
    return xr.concat([over([number]) for number in numbers], "group").assign(pooled)
