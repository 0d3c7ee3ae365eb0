"""The whole comparison of a model with the truth, as one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from eddycast.errors import require_count
from eddycast.verification.forecasts import choose_leads, choose_starts, score_forecasts
from eddycast.verification.long_runs import tally_long_runs
from eddycast.verification.regimes import compare_regimes
from eddycast.verification.sample import Contender, Sample
from eddycast.verification.statistics import SOURCES, climate_of
from eddycast.verification.tallies import Counter

# By default each of the two parts costs the model about 200,000 member-steps.
_FORECAST_STEPS, _MOST_STARTS = 25_600, 1024
_CLOSEST_STARTS = 8  # closer ones mostly repeat each other
_LONG_RUN_STEPS, _MOST_REPEATS = 2**18, 4


@dataclass(frozen=True)
class Plan:
    """How much is run."""

    members: int
    leads: list[int]
    starts: int
    repeats: int
    wavenumbers: int | None

    @classmethod
    def suited_to(
        cls,
        sample: Sample,
        members: int = 8,
        leads: int | Sequence[int] | None = None,
        starts: int | None = None,
        repeats: int | None = None,
        wavenumbers: int | None = None,
    ) -> "Plan":
        """What was asked for, checked, with defaults for the rest."""
        leads = choose_leads(sample, leads)
        if starts is None:
            worthwhile = sample.truth.snapshots // _CLOSEST_STARTS
            starts = int(np.clip(min(_FORECAST_STEPS // leads[-1], worthwhile), 64, _MOST_STARTS))
        if repeats is None:
            repeats = int(np.clip(_LONG_RUN_STEPS // sample.truth.snapshots, 2, _MOST_REPEATS))
        require_count("members", members, 2, 1000)
        require_count("starts", starts, 1, 100_000)
        require_count("repeats", repeats, 1, 100)
        if wavenumbers is not None:
            require_count("wavenumbers", wavenumbers)
            wavenumbers = int(wavenumbers)
        return cls(int(members), leads, int(starts), int(repeats), wavenumbers)


def compare(
    model: Contender,
    baselines: Sequence[Contender],
    sample: Sample,
    plan: Plan,
    seed: int,
    counter: Counter | None = None,
) -> xr.Dataset:
    """Climate and forecast scores along `group`, with the pooled ones named `pooled_*`."""
    tallies = tally_long_runs(model, sample, plan.repeats, seed, counter)
    climate = xr.concat(
        [climate_of(runs, plan.wavenumbers) for runs in tallies], "group", join="outer"
    )
    starts = choose_starts(sample, plan.leads[-1], plan.starts)
    forecasts = score_forecasts(model, baselines, sample, starts, plan.leads, plan.members, seed)
    parts = [climate, _pooled(climate), forecasts, *([compare_regimes(tallies)] if counter else [])]
    names = list(sample.groups[0].ranges)
    ranges = np.array([[group.ranges[name] for name in names] for group in sample.groups])
    steps = [len(runs.examples[0]) for runs in tallies]
    return (
        xr.merge(parts, join="exact", compat="equals")
        .assign(
            parameter_range=(("group", "parameter", "end"), ranges.reshape(len(steps), -1, 2)),
            example_steps=("group", steps),
        )
        .assign_coords(
            group=[group.label for group in sample.groups],
            variable=list(sample.truth.layout.names),
            source=SOURCES,
            parameter=np.array(names, str),
            end=["low", "high"],
        )
    )


def _pooled(climate: xr.Dataset) -> xr.Dataset:
    """Means over the groups, which are independent."""
    ratios = ["hellinger_ratio", "value_spread_ratio", "increment_spread_ratio"]
    others = ["hellinger", "hellinger_floor", "spectrum_distance", "spectrum_floor"]
    squares = climate[[f"{name}_error" for name in ratios]] ** 2
    errors = squares.sum("group", skipna=False) ** 0.5 / climate.sizes["group"]
    pooled = climate[ratios + others].mean("group", skipna=False).assign(errors)
    return pooled.rename({name: f"pooled_{name}" for name in pooled})
