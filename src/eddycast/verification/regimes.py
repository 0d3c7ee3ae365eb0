"""Compare a counted regime, such as the number of jets, between truth and model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr
from scipy import special

from eddycast.events.intervals import poisson_interval
from eddycast.verification.long_runs import LongRuns
from eddycast.verification.resampling import estimate, weigh
from eddycast.verification.statistics import SOURCES

_LEVEL = 0.95
_RESAMPLES = 2000
_LEAST_HALF_WIDTH = 0.01  # resampling cannot vary a count that the truth never or hardly shows


def compare_regimes(tallies: Sequence[LongRuns]) -> xr.Dataset:
    """The share of time in each count, and the rate of changes per 1,000 snapshots."""
    times = [_two_sources(runs, "time_in_regime") for runs in tallies]
    totals = np.array([each.sum(axis=0) for each in times])
    shares = totals / totals.sum(axis=-1, keepdims=True)
    half_widths = _simultaneous_half_widths(tallies, [each[:, 0] for each in times])
    intervals = np.clip(shares[:, 0, :, None] + half_widths[..., None] * [-1, 1], 0, 1)
    outside = np.maximum(np.abs(shares[:, 1] - shares[:, 0]) - half_widths, 0).max(axis=1)
    seen = np.flatnonzero(totals.any(axis=(0, 1)))
    shown = np.arange(seen[0], seen[-1] + 1)
    pooled = _rates(tallies)
    return (
        xr.concat([_rates([runs]) for runs in tallies], "group")
        .assign({f"pooled_{name}": field for name, field in pooled.items()})
        .assign(
            regime_share=(("group", "source", "regime"), shares[..., shown]),
            regime_share_interval=(("group", "regime", "end"), intervals[:, shown]),
            regime_share_outside=("group", outside),
            pooled_regime_share_p_value=_p_value(tallies),
        )
        .assign_coords(
            regime=shown, source=SOURCES, end=["low", "high"], direction=["rise", "fall"]
        )
    )


def _two_sources(runs: LongRuns, name: str) -> np.ndarray:
    """Sums as (block, source, ...), with all the model's repeats as the second source."""
    sums = runs.sums[name]
    return np.stack([sums[:, 0], sums[:, 1:].sum(axis=1)], axis=1)


def _units(runs: LongRuns) -> np.ndarray:
    """What is resampled: whole runs, or the blocks of a lone one."""
    owners = runs.group.owners
    return owners if runs.group.runs > 1 else np.arange(len(owners))


def _simultaneous_half_widths(tallies: Sequence[LongRuns], times: list[np.ndarray]) -> np.ndarray:
    """Half-widths that cover the truth's shares of all counts in all groups at once.

    The bootstrap gives the largest standardised departure. Its tail probability is then read
    from Student's distribution, since each error is itself estimated from few runs.
    """
    random = np.random.default_rng(0)
    errors, largest, counts = [], np.zeros(_RESAMPLES), []
    for runs, blocks in zip(tallies, times, strict=True):
        units = _units(runs)
        count = int(units.max()) + 1
        drawn = weigh(random.multinomial(count, [1 / count] * count, _RESAMPLES)[:, units], blocks)
        departures = drawn / drawn.sum(axis=1, keepdims=True) - blocks.sum(axis=0) / blocks.sum()
        spread = departures.std(axis=0)
        largest = np.maximum(largest, (np.abs(departures) / np.maximum(spread, 1e-9)).max(axis=1))
        errors.append(spread * np.sqrt(count / (count - 1)))
        counts.append(count)
    critical = max(np.quantile(largest, _LEVEL), special.ndtri((1 + _LEVEL) / 2))
    factors = special.stdtrit(np.array(counts) - 1, special.ndtr(critical))
    return np.maximum(factors[:, None] * np.array(errors), _LEAST_HALF_WIDTH)


def _p_value(tallies: Sequence[LongRuns]) -> float:
    """The chance that a perfect model's shares would be as far from the truth's.

    A few runs may miss a regime altogether, which no resampling of them reveals. But a perfect
    model's runs from a start are exchangeable with the truth's, so any may stand in for it.
    """
    random, distances = np.random.default_rng(0), np.zeros(_RESAMPLES)
    for runs in tallies:
        times, owners = runs.sums["time_in_regime"], runs.group.owners
        called_truth = random.integers(times.shape[1], size=(_RESAMPLES, owners.max() + 1))
        called_truth[0] = 0
        chosen = times[np.arange(len(owners)), called_truth[:, owners]].sum(axis=1)
        shares = chosen / chosen.sum(axis=1, keepdims=True)
        distance = ((shares - times.sum(axis=(0, 1)) / times.sum()) ** 2).sum(axis=1)
        distances += distance / max(distance.mean(), 1e-12)
    return float((distances >= distances[0] * (1 - 1e-9)).mean())


def _rates(tallies: Sequence[LongRuns]) -> xr.Dataset:
    changes, snapshots = (
        np.concatenate([_two_sources(runs, name) for runs in tallies])
        for name in ("changes", "snapshots")
    )
    rate, error = estimate(
        partial(_rate, changes.sum(axis=-1), snapshots), [runs.group for runs in tallies]
    )
    freedom = sum(int(_units(runs).max()) for runs in tallies)
    reach = special.stdtrit(freedom, (1 + _LEVEL) / 2) * error[:2]
    # Never narrower than for independent events, which also covers a sample with none.
    events, thousands = changes.sum(axis=(0, 2)), snapshots.sum(axis=0) / 1000
    low, high = poisson_interval(events, thousands).T
    interval = [np.clip(rate[:2] - reach, 0, low), np.maximum(rate[:2] + reach, high)]
    return xr.Dataset(
        {
            "changes": (("source", "direction"), changes.sum(axis=0).astype(int)),
            "change_rate": ("source", rate[:2]),
            "change_rate_interval": (("end", "source"), interval),
            "change_rate_ratio": rate[2],
            "change_rate_ratio_error": error[2],
        }
    )


def _rate(changes: np.ndarray, snapshots: np.ndarray, weights: np.ndarray) -> np.ndarray:
    truth, model = 1000 * weigh(weights, changes) / weigh(weights, snapshots)
    return np.array([truth, model, model / truth])
