"""Emulate the quasi-biennial oscillation from real winds, with default settings.

    python benchmarks/qbo.py WINDS [--seeds N]

WINDS is the monthly record of Freie Universität Berlin, as a table or as NetCDF. Models learn from
the years before 2005. Forecasts start in every later month, and are scored at the seven levels
that the record has always had.
"""

import argparse

import numpy as np
from scipy import signal, stats

import eddycast
from eddycast.data.labels import label
from eddycast.verification.scores import fair_crps

LEVELS, LEADS, MEMBERS, BLOCKS = [70, 50, 40, 30, 20, 15, 10], np.array([3, 6, 9, 12]), 32, 8


def at_levels(file):
    """As (member, time, level)."""
    values = file.values()
    if file.layout.grid:
        return values[:, :, 0, [file.layout.grid[0].values.index(level) for level in LEVELS]]
    return values[:, :, [file.layout.names.index(f"u{level}hPa") for level in LEVELS]]


def scores(model, winds, truth, starts):
    """The CRPS as (start, lead)."""
    rows = []
    for at in starts:
        members = eddycast.forecast(model, winds, at=at, members=MEMBERS, steps=12, seed=at)
        rows.append(fair_crps(at_levels(label(members))[:, LEADS - 1], truth[at + LEADS]))
    return np.nanmean(rows, axis=2)


def with_errors(rows, form="{:.2f} ± {:.2f}"):
    """Means over the starts, with standard errors from blocks of about one cycle."""
    blocks = np.array([block.mean(axis=0) for block in np.array_split(rows, BLOCKS)])
    errors = blocks.std(axis=0, ddof=1) / BLOCKS**0.5
    return "  ".join(map(form.format, rows.mean(axis=0), errors))


def cycle(wind):
    frequencies, power = signal.welch(wind, nperseg=min(len(wind), 600), nfft=8192)
    kurtosis = stats.kurtosis(wind, fisher=False)
    peak = 1 / frequencies[power.argmax()]
    return f"peak at {peak:.1f} months, kurtosis {kurtosis:.2f}, spread {wind.std():.1f} m/s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("winds")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    winds = eddycast.read(arguments.winds)
    truth, first = at_levels(label(winds))[0], len(label(winds, period=":2004").times)
    starts, middle = range(first, len(truth) - 12), LEVELS.index(30)
    print(f"CRPS in m/s at {LEADS} months, from {len(starts)} starts; then 30 hPa in 1,000 years")
    print(f"{'observed':14}{cycle(truth[:, middle])}")
    changes = [np.abs(truth[at + LEADS] - truth[at]) for at in starts]
    print(f"{'persistence':14}{with_errors(np.nanmean(changes, axis=2))}")

    trainings = {
        "VAR(2)": {"architecture": "linear", "settings": {"season": 0}, "seed": 0},
        "linear": {"architecture": "linear", "seed": 0},
    } | {f"seed {seed}": {"seed": seed} for seed in range(arguments.seeds)}
    for name, options in trainings.items():
        model = eddycast.train(winds, period=":2004", **options)
        run = eddycast.forecast(model, winds, at=first, steps=12_000, seed=0)
        print(f"{name:14}{with_errors(scores(model, winds, truth, starts))}  {model}")
        print(f"{'':14}{cycle(at_levels(label(run))[0, :, middle])}", flush=True)


if __name__ == "__main__":
    main()
