"""Splitting against exact odds on an AR(1) process, and against direct sampling on the jets.

    python benchmarks/splitting.py ar1 [COEFFICIENT [TRIALS]]
    python benchmarks/splitting.py jets RUNS.nc MEMBER SNAPSHOT EVENT STEPS...

A direct sample of the same relative error e costs (1 - p) / (p e²) members of the full length.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
from scipy import optimize, stats

import eddycast
from eddycast.events.odds import conclude_odds

STEPS, ODDS, REPEATS = 100, 1e-6, 10


def exact(coefficient, level, start):
    """The chance that x' = coefficient x + N(0, 1) passes `level`, by quadrature below it."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    nodes, weights = level * nodes, level * weights
    step = stats.norm.pdf(nodes[:, None] - coefficient * nodes) * weights
    density = stats.norm.pdf(nodes - coefficient * start)
    odds = stats.norm.sf(level - coefficient * start)
    for _ in range(STEPS - 1):
        odds += (density * weights) @ stats.norm.sf(level - coefficient * nodes)
        density = step @ density
    return odds


def timed(*arguments, **options):
    began = time.process_time()
    return eddycast.events(*arguments, **options), time.process_time() - began


def saving(result, steps):
    """The member-steps of direct sampling for the same error, over splitting's."""
    each = result["repeat_cdf"].isel(step=-1).to_numpy().ravel()
    direct = steps * each.mean() * (1 - each.mean()) / each.var(ddof=1)
    return direct / float(result["member_steps"].mean())


def ar1(coefficient=0.9, trials=40):
    coefficient, trials = float(coefficient), int(trials)
    start = eddycast.simulate("linear", steps=1, settings={"coefficient": coefficient}, seed=0)
    odds = partial(exact, coefficient, start=start["x"].item())
    level = optimize.brentq(lambda level: np.log(odds(level) / ODDS), 5, 40)
    question = {"above": {"x": level}, "steps": STEPS, "seed": 7}
    repeats = {"method": "splitting", "members": 1000, "repeats": trials * REPEATS}
    result, seconds = timed("linear", start, **question, **repeats)
    each = result["repeat_cdf"].isel(step=-1).to_numpy().ravel() / ODDS
    parts = [result.isel(repeat=slice(trial, None, trials)) for trial in range(trials)]
    low, high = np.array([conclude_odds(part)["interval"] for part in parts]).T
    print(f"mean over exact {each.mean():.3f} ± {stats.sem(each):.3f}; one repeat {each.std():.2f}")
    print(f"{((low <= ODDS) & (high >= ODDS)).sum()} of {trials} intervals cover")
    print(f"their ends are {np.median(high / low):.3g} times apart")
    with warnings.catch_warnings(action="ignore"):
        direct = min(timed("linear", start, **question, members=200_000)[1] for _ in range(2))
    faster = direct / 200_000 / (ODDS * each.var(ddof=1)) / (seconds / len(each))
    print(f"cheaper by {saving(result, STEPS):,.0f} in steps, and {faster:,.0f} in time")


def jets(runs, member, snapshot, event, *horizons):
    question = {
        "start": runs,
        "member": int(member),
        "at": int(snapshot),
        "event": event,
        "seed": 1,
    }
    horizons = sorted(map(int, horizons))
    direct, seconds = timed("jets", **question, steps=horizons[-1], members=100_000)
    print(f"direct took {seconds:.0f} s")
    for steps in reversed(horizons):
        rare, seconds = timed("jets", **question, steps=steps, members=2048, method="splitting")
        sampled = direct.sel(step=steps)
        print(
            f"{steps} steps: direct {float(sampled['cdf']):.3g} {sampled['cdf_interval'].values}, "
            f"splitting {float(rare['probability']):.3g} {rare['interval'].values} in "
            f"{seconds:.0f} s, cheaper by {saving(rare, steps):,.1f}",
            flush=True,
        )


if __name__ == "__main__":
    np.set_printoptions(formatter={"float": "{:.3g}".format})
    {"ar1": ar1, "jets": jets}[sys.argv[1]](*sys.argv[2:])
