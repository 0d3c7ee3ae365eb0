"""Ensemble forecasts from many starts in the truth, scored by lead beside three baselines."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float, Int

from eddycast.data.drivers import SEASON
from eddycast.data.rings import ring_axes
from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.ensemble import stream
from eddycast.errors import EddycastError, require_count
from eddycast.progress import task
from eddycast.verification.long_runs import VALUES_AT_ONCE
from eddycast.verification.resampling import estimate, weigh
from eddycast.verification.sample import Contender, Group, Sample
from eddycast.verification.scores import fair_crps

FORECASTERS = ["emulator", "linear", "persistence", "climatology"]

_LONGEST_DEFAULT_LEAD, _PARTS_OF_A_YEAR = 100, 12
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
    scores, ranks, shares = [], [], []
    with task("forecasts", count) as report, np.errstate(all="ignore"):
        for batch in batches:
            part = Starts(*(field[batch] for field in starts))
            truth = _snapshots(sample.truth, part.segment[:, None], part.time[:, None] + leads)
            streams = _FIRST_STREAM + batch[:, None] * members + np.arange(members)
            emulated = _forecast(model, sample, part, leads, streams, seed)
            linear = np.zeros_like(emulated)
            for half, baseline in enumerate(baselines):
                if (within := part.half == half).any():
                    its = Starts(*(field[within] for field in part))
                    linear[within] = _forecast(baseline, sample, its, leads, streams[within], seed)
            latest = _snapshots(sample.filled, part.segment, part.time)[:, None, None]
            usual = _climatologies(sample, part, leads, members, random)
            known = np.isfinite(truth)
            errors = [
                np.where(known[:, None], each - truth[:, None], 0)
                for each in (emulated, linear, latest, *usual)
            ]
            scores.append(np.stack([_scores(each) for each in errors], axis=2))
            ranks.append(np.stack([_ranks(each, known, members, random) for each in errors], 1))
            shares.append(known.reshape(*known.shape[:3], -1).mean(axis=-1))
            report(batch[-1] + 1)
    kept = *_best_climatology(np.concatenate(scores), np.concatenate(ranks)), np.concatenate(shares)
    result = _summarise(sample, starts, *kept).assign_coords(
        lead=leads, forecaster=FORECASTERS, rank=np.arange(members + 1)
    )
    return result if baselines else result.drop_sel(forecaster="linear")


def _snapshots(truth: Trajectories, segments: np.ndarray, times: np.ndarray) -> np.ndarray:
    pairs = np.broadcast(segments, times)
    rows = [truth.segments[segment].values[time] for segment, time in pairs]
    return np.array(rows, float).reshape(*pairs.shape, *truth.layout.shape)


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


def _climatologies(
    sample: Sample, starts: Starts, leads: list[int], members: int, random: np.random.Generator
) -> Iterator[Members]:
    """Snapshots drawn from the other half of each start's group, in every way that may suit.

    Shifts make up for a short truth where all places are alike, and do harm where they are not.
    """
    truth = sample.filled
    seasonal = bool(truth.year and 2 <= truth.year <= truth.snapshots / 2)
    drawn = np.empty((2, len(starts.time), members, 1 + len(leads) * seasonal), int)
    for number, half in sorted({*zip(starts.group, starts.half, strict=True)}):
        group = sample.groups[number]
        others = {
            i: np.flatnonzero(group.halves[blocks] != half) for i, blocks in group.blocks.items()
        }
        pool = np.concatenate([np.broadcast_arrays(*each) for each in others.items()], axis=1)
        within = (starts.group == number) & (starts.half == half)
        chosen = random.integers(pool.shape[1], size=(within.sum(), members, 1))
        if seasonal:
            phases = np.concatenate(
                [truth.segments[i].drivers[SEASON][t] for i, t in others.items()]
            )
            begun = zip(starts.segment[within], starts.time[within], strict=True)
            wanted = np.array(
                [truth.segments[i].drivers[SEASON][t + np.array(leads)] for i, t in begun]
            )
            order, reach = phases.argsort(), max(len(phases) // _PARTS_OF_A_YEAR, 1)
            # A neighbourhood that begins half a part early holds the snapshots of that part.
            first = phases[order].searchsorted((wanted - 0.5 / _PARTS_OF_A_YEAR) % 1)
            near = first[:, None] + random.integers(reach, size=(len(first), members, len(leads)))
            chosen = np.concatenate([chosen, order[near % len(order)]], axis=2)
        drawn[:, within] = pool[:, chosen]
    usual = _snapshots(truth, *drawn)
    yield usual[:, :, :1]
    if ring_axes(truth.layout):
        yield _shifted(sample, usual[:, :, :1], random)
    if seasonal:
        yield usual[:, :, 1:]


def _shifted(sample: Sample, drawn: Members, random: np.random.Generator) -> Members:
    """Each member turned by a random amount along every ring."""
    for index in (4 + axis for axis in ring_axes(sample.truth.layout)):
        points = drawn.shape[index]
        shifts = random.integers(points, size=(*drawn.shape[:2], *[1] * (drawn.ndim - 2)))
        places = np.arange(points).reshape(-1, *[1] * (drawn.ndim - 1 - index))
        drawn = np.take_along_axis(drawn, (places + shifts) % points, index)
    return drawn


def _best_climatology(scores: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the climatologies, which come last, keep for each variable the one of lowest CRPS."""
    first = len(FORECASTERS) - 1
    for variable, best in enumerate(scores[:, 0, first:].mean(axis=(0, 2)).argmin(axis=0)):
        scores[:, :, first, :, variable] = scores[:, :, first + best, :, variable]
        ranks[:, first, :, variable] = ranks[:, first + best, :, variable]
    return scores[:, :, : first + 1], ranks[:, : first + 1]


def _scores(errors: Members) -> Float[np.ndarray, "start 3 lead variable"]:
    """The CRPS, the variance corrected for the ensemble's size, and the mean's squared error."""
    members = errors.shape[1]
    variance = errors.var(axis=1) * (members + 1) / max(members - 1, 1)
    scores = np.stack([fair_crps(errors, np.zeros(()), 1), variance, errors.mean(axis=1) ** 2], 1)
    return scores.reshape(*scores.shape[:4], -1).mean(axis=-1)


def _ranks(
    errors: Members, known: np.ndarray, members: int, random: np.random.Generator
) -> Float[np.ndarray, "start lead variable rank"]:
    """The share of points with each number of members below the truth. Ties fall at random."""
    ranks = (errors < 0).sum(axis=1)
    ties = (errors == 0).sum(axis=1)
    ranks[ties > 0] += random.integers(ties[ties > 0] + 1)
    ranks = ranks.reshape(*ranks.shape[:3], -1) * (members // errors.shape[1])
    cells = np.arange(ranks[..., 0].size).reshape(*ranks.shape[:3], 1) * (members + 1)
    counts = np.bincount(
        (cells + ranks).ravel(), known.ravel(), minlength=cells.size * (members + 1)
    )
    return counts.reshape(*ranks.shape[:3], -1) / ranks.shape[-1]


def _summarise(
    sample: Sample, starts: Starts, scores: np.ndarray, ranks: np.ndarray, shares: np.ndarray
) -> xr.Dataset:
    """`shares` is that of the truth's values that are known, for each start, lead and variable."""

    def over(numbers: Sequence[int]) -> xr.Dataset:
        groups = [sample.groups[number] for number in numbers]
        blocks = [
            (starts.group == number) & (starts.block == block)
            for number in numbers
            for block in range(len(sample.groups[number].owners))
        ]
        sums = np.array([scores[block].sum(axis=0) for block in blocks])
        known = np.array([shares[block].sum(axis=0) for block in blocks]) + 1e-30

        def statistics(weights: np.ndarray) -> np.ndarray:
            crps, variance, squares = weigh(weights, sums) / weigh(weights, known)
            spread, error = np.sqrt(variance), np.sqrt(squares)
            return np.stack([crps, crps[:1] / crps, spread, error, spread / error])

        values, errors = estimate(statistics, groups)
        dimensions = ("forecaster", "lead", "variable")
        names = ("crps", "crps_ratio", "spread", "rmse", "spread_to_error")
        fields = {name: (dimensions, value) for name, value in zip(names, values, strict=True)}
        fields |= {f"{names[index]}_error": (dimensions, errors[index]) for index in (0, 1, 4)}
        histogram = ranks[np.any(blocks, axis=0)].sum(axis=0) / known.sum(axis=0)[..., None]
        return xr.Dataset(fields).assign(
            rank_histogram=((*dimensions, "rank"), histogram), starts=np.sum(blocks)
        )

    numbers = range(len(sample.groups))
    pooled = {f"pooled_{name}": field for name, field in over(numbers).items()}
    return xr.concat([over([number]) for number in numbers], "group").assign(pooled)
