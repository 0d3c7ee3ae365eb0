"""Whether the shipped model's odds of a change in the jets come true, on runs of the solver.

    python benchmarks/event_calibration.py FIGURE.png RUNS.nc...

Errors come from resampling whole runs. Each climatology is of the other runs' starts.
"""

import sys

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import eddycast
from eddycast.events.jets import count_jets

PAST, SPACING, HORIZONS, MEMBERS = 48, 48, (25, 100), 100
EDGES = [0.02, 0.1, 0.3, 0.6, 0.9]
EVENTS = {
    "either": {"event": "nucleation", "before": "coalescence"},
    "nucleation": {"event": "nucleation"},
    "coalescence": {"event": "coalescence"},
}


def read_starts(paths):
    runs = [run for path in paths for run in xr.load_dataset(path)["u"]]
    rows = []
    for number, run in enumerate(runs):
        counts = count_jets(run.to_numpy())
        for end in range(PAST, len(counts) - HORIZONS[-1] + 1, SPACING):
            changes = np.diff(counts[end - 1 : end + HORIZONS[-1]])
            rows.append(
                (
                    run.to_numpy()[end - PAST : end],
                    float(run["beta"]),
                    number,
                    counts[end - 1],
                    changes,
                )
            )
    windows, betas, owners, jets, changes = map(np.array, zip(*rows, strict=True))
    coordinates = {
        "time": 100.0 * np.arange(PAST),
        "y": runs[0]["y"].variable,
        "beta": ("member", betas),
    }
    return xr.Dataset({"u": (("member", "time", "y"), windows)}, coordinates), owners, jets, changes


def climatology(outcomes, owners, *classes):
    alike = np.all([each[:, None] == each for each in classes], axis=0) & (
        owners[:, None] != owners
    )
    return (alike @ outcomes + outcomes.mean()) / (alike.sum(axis=1) + 1)


def main(out, *paths):
    starts, owners, jets, changes = read_starts(paths)
    print(f"{len(owners)} starts from {owners.max() + 1} runs")
    runs = owners.max() + 1
    weights = np.random.default_rng(0).multinomial(runs, [1 / runs] * runs, 2000)[:, owners]
    figure = Figure((10.5, 3.8), layout="constrained")
    for axes, (name, event) in zip(figure.subplots(1, 3), EVENTS.items(), strict=True):
        result = eddycast.events(
            "jets", starts, steps=HORIZONS[-1], members=MEMBERS, seed=0, **event
        )
        came = np.isfinite(result["event_step"]) | result["rivalled"]
        times = result["last_step"].where(came, np.inf).to_numpy().reshape(len(owners), MEMBERS)
        seen = {"either": changes != 0, "nucleation": changes > 0, "coalescence": changes < 0}[name]
        axes.plot([0, 1], [0, 1], color="grey", lw=0.8)
        for horizon in HORIZONS:
            odds, outcomes = (times <= horizon).mean(axis=1), seen[:, :horizon].any(axis=1) * 1.0
            errors = (odds - outcomes) ** 2
            line = f"{name} in {horizon}: {odds.mean():.3f} for {outcomes.mean():.3f}"
            line += f"; Brier {errors.mean():.4f}"
            for given in ([jets], [jets, starts["beta"].to_numpy().round(3)]):
                rival = (climatology(outcomes, owners, *given) - outcomes) ** 2
                ratio = errors.mean() / rival.mean()
                line += f", {ratio:.2f} ± {np.std(weights @ errors / (weights @ rival)):.2f}"
            bins = np.digitize(odds, EDGES)[:, None] == np.unique(np.digitize(odds, EDGES))
            said, found, sizes = (
                odds @ bins / bins.sum(0),
                outcomes @ bins / bins.sum(0),
                bins.sum(0),
            )
            drawn = (weights * (outcomes - odds)) @ bins / np.maximum(weights @ bins, 1)
            # A bin with no events shows no spread, so the binomial error is the least.
            error = np.maximum(drawn.std(axis=0), np.sqrt(said * (1 - said) / sizes))
            print(f"{line}; bins off by {((found - said) / error).round(1)} errors", flush=True)
            axes.errorbar(said, found, 2 * error, marker="o", ms=4, label=f"within {horizon} steps")
        axes.set(title=name, xlabel="forecast probability", ylabel="share that came true")
    axes.legend(frameon=False)
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
