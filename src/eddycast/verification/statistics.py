"""Long-run statistics of truth and model, each beside its sampling error."""

import numpy as np
import xarray as xr

from eddycast.verification.climate import BINS, hellinger, main_axis
from eddycast.verification.long_runs import LongRuns, thinning
from eddycast.verification.resampling import estimate, splits, weigh

SOURCES = ["truth", "emulator"]

_SCORED_DECADES = 6  # further below the peak, rounding in the stored data takes over


def by_source(runs: LongRuns, name: str, weights: np.ndarray | None = None) -> np.ndarray:
    """A sum over the blocks, for the truth and for the mean of the model's repeats."""
    sums = runs.sums[name]
    total = sums.sum(axis=0) if weights is None else weigh(weights, sums)
    return np.stack([total[0], total[1:].mean(axis=0)])


def climate_of(runs: LongRuns, wavenumbers: int | None) -> xr.Dataset:
    """Every long-run statistic of one group."""
    with np.errstate(all="ignore"):
        fields = _distances(runs) | _spreads(runs) | _spectra(runs, wavenumbers) | _pdfs(runs)
        parts = [xr.Dataset(fields), _correlations(runs), _examples(runs)]
    return xr.merge(parts, join="exact", compat="equals").assign(
        runs=runs.group.runs,
        snapshots=int(runs.sums["snapshots"][:, 0].sum()),
        emulator_runs=len(runs.group.blocks) * (runs.sources - 1),
        blown_up=len(runs.blow_ups),
        first_blow_up=min(runs.blow_ups, default=np.nan),
    )


def _distances(runs: LongRuns) -> dict[str, tuple]:
    """Half of the truth against the other half, and against the model's runs from that half.

    Both comparisons have the same sizes and independent starts, so a perfect model's ratio is 1.
    """
    histograms = runs.sums["histogram"]
    histograms = histograms[..., histograms.any(axis=(0, 1, 2))].astype(np.float32)
    taken = splits(runs.group)

    def distances(weights: np.ndarray) -> np.ndarray:
        ours, theirs = ((side * weights).astype(np.float32) for side in (taken, ~taken))
        whole = ours.any(axis=1) & theirs.any(axis=1)
        if not whole.any():
            return np.full((3, histograms.shape[2]), np.nan)
        truth, others = weigh(ours[whole], histograms[:, :1]), weigh(theirs[whole], histograms)
        each = hellinger(truth[..., None, :], others[..., None, :]).mean(axis=0)
        floor, distance = each[0], each[1:].mean(axis=0)
        # A constant is at no distance from itself, up to rounding.
        return np.stack([distance, floor, np.maximum(distance, 1e-3) / np.maximum(floor, 1e-3)])

    (distance, floor, ratio), errors = estimate(distances, [runs.group])
    full = histograms.sum(axis=0)[..., None, :]
    repeats = hellinger(full[1:-1], full[2:]).mean(axis=0) if len(full) > 2 else floor * np.nan
    return {
        "hellinger": ("variable", distance),
        "hellinger_floor": ("variable", floor),
        "hellinger_ratio": ("variable", ratio),
        "hellinger_ratio_error": ("variable", errors[2]),
        "hellinger_full": ("variable", hellinger(full[:1], full[1:]).mean(axis=0)),
        "hellinger_between_repeats": ("variable", repeats),
    }


def _spreads(runs: LongRuns) -> dict[str, tuple]:
    def means(weights: np.ndarray | None) -> np.ndarray:
        total = by_source(runs, "total", weights)
        snapshots = by_source(runs, "snapshots", weights)
        return total.reshape(*total.shape[:2], -1) / snapshots[:, None, None]

    def spreads(weights: np.ndarray) -> np.ndarray:
        snapshots = by_source(runs, "snapshots", weights)[:, None]
        squares = by_source(runs, "lagged", weights)[..., 0] / snapshots
        values = np.maximum(squares - (means(weights) ** 2).mean(axis=-1), 0)
        both = np.sqrt([values, by_source(runs, "increment_squares", weights) / snapshots])
        unit = runs.tally.scale / np.sqrt(runs.tally.share)
        return np.concatenate([both * unit, both[:, 1:] / both[:, :1]], axis=1)

    values, errors = estimate(spreads, [runs.group])
    mean = runs.tally.level + means(None).mean(axis=-1) * runs.tally.scale / runs.tally.share
    fields: dict[str, tuple] = {"mean_value": (("source", "variable"), mean)}
    for name, value, error in zip(
        ("value_spread", "increment_spread"), values, errors, strict=True
    ):
        fields[name] = (("source", "variable"), value[:2])
        fields[f"{name}_ratio"] = ("variable", value[2])
        fields[f"{name}_ratio_error"] = ("variable", error[2])
    return fields


def _spectra(runs: LongRuns, wavenumbers: int | None) -> dict[str, tuple]:
    def power(weights: np.ndarray) -> np.ndarray:
        return (
            by_source(runs, "power", weights) / by_source(runs, "spectra", weights)[:, None, None]
        )

    spectrum = power(np.ones(len(runs.group.owners)))
    _, error = estimate(lambda weights: np.log10(power(weights)[0]), [runs.group])
    numbers = np.arange(1, spectrum.shape[-1] + 1)
    if wavenumbers is None:
        scored = spectrum[0] > spectrum[0].max(axis=-1, keepdims=True) * 10.0**-_SCORED_DECADES
    else:
        scored = (numbers <= wavenumbers) & (spectrum[0] > 0)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.where(scored, values, 0).sum(axis=-1) / scored.sum(axis=-1)

    # The mean absolute difference of two normal estimates, the model's from its several repeats.
    expected = np.sqrt(2 / np.pi * (1 + 1 / (runs.sources - 1))) * error
    return {
        "wavenumber": ("wavenumber", numbers),
        "spectrum": (
            ("source", "variable", "wavenumber"),
            spectrum * runs.tally.scale[:, None] ** 2,
        ),
        "spectrum_log10_error": (("variable", "wavenumber"), error),
        "spectrum_distance": ("variable", mean(np.abs(np.log10(spectrum[1] / spectrum[0])))),
        "spectrum_floor": ("variable", mean(expected)),
        "spectrum_scored_to": ("variable", (scored * numbers).max(axis=-1)),
    }


def _pdfs(runs: LongRuns) -> dict[str, tuple]:
    bins = runs.tally.bins
    counts = by_source(runs, "histogram")
    shares = (counts / counts.sum(axis=-1, keepdims=True)).reshape(2, -1, *bins.shape)
    features = (
        ["value", "gradient", "increment"] if len(bins.shape) == 3 else ["value", "increment"]
    )
    edges = np.linspace(bins.least, bins.most, BINS + 1, axis=-1)
    return {
        "joint_pdf": (("source", "variable", *(f"{each}_bin" for each in features)), shares),
        **{f"{name}_edges": (("variable", "edge"), edges[i]) for i, name in enumerate(features)},
    }


def _correlations(runs: LongRuns) -> xr.Dataset:
    tally = runs.tally

    def in_time(weights: np.ndarray) -> np.ndarray:
        products = by_source(runs, "lagged", weights) / by_source(runs, "pairs", weights)[:, None]
        return products / products[..., :1]

    def in_space(weights: np.ndarray) -> np.ndarray:
        products = by_source(runs, "apart", weights)
        return products / products[..., :1]

    curves = {"time": (in_time, "lag", tally.lags)}
    if tally.along is not None:
        points = tally.layout.grid[tally.along].values
        separations = np.arange(len(points) // 2 + 1) * np.ptp(points) / (len(points) - 1)
        curves["space"] = (in_space, "separation", separations)
    fields: dict[str, tuple] = {}
    for name, (statistic, dimension, coordinate) in curves.items():
        value, error = estimate(statistic, [runs.group])
        fields[dimension] = (dimension, coordinate)
        fields[f"{name}_correlation"] = (("source", "variable", dimension), value)
        fields[f"{name}_correlation_error"] = (("variable", dimension), error[0])
    return xr.Dataset(fields)


def _examples(runs: LongRuns) -> xr.Dataset:
    layout, along = runs.tally.layout, main_axis(runs.tally.layout)
    points = (0.0,) if along is None else layout.grid[along].values
    values = np.stack([runs.examples[0], runs.examples[1]])
    examples = xr.Dataset(
        {"example": (("source", "step", "variable", "point"), values)},
        {"step": np.arange(values.shape[1]), "point": np.array(points)[thinning(len(points))]},
    )
    if runs.example_counts:
        counts = np.stack([runs.example_counts[0], runs.example_counts[1]])
        examples["example_count"] = (("source", "step"), counts)
    return examples
