"""Accuracy of the ensemble methods: at DAPPER's settings, at our defaults, and on spoilt data.

python benchmarks/assimilation_scores.py [recorded] [defaults] [spoilt]
"""

import sys

import numpy as np
from twins import TWINS, score

CYCLES = 2000
RECORDED = [
    ("lorenz96", "etkf", {"members": 24, "inflation": 1.013}, 0.18),
    ("lorenz96", "enkf", {"members": 40, "inflation": 1.06}, 0.22),
    ("lorenz96", "letkf", {"members": 7, "inflation": 1.04, "radius": 4}, 0.22),
    ("lorenz96", "etkf", {"members": 24}, 0.21),  # against EnKF-N, which needs no tuning either
    ("lorenz96 every 0.2", "iterative-smoother", {"members": 20, "lag": 4}, 0.31),
    ("lorenz63", "etkf", {"members": 10, "inflation": 1.02}, 0.60),
    ("lorenz63", "particle-filter", {"members": 800}, 0.28),
    ("kuramoto-sivashinsky", "letkf", {"members": 16, "inflation": 1.02, "radius": 28}, 0.11),
]


def recorded():
    for twin, method, options, expected in RECORDED:
        errors = [
            score(*TWINS[twin].draw(CYCLES, seed), seed, method=method, **options)[0]
            for seed in range(5)
        ]
        median = np.median(errors)
        print(
            f"{twin}, {method}, {options}: {median:.3f} ({median / expected - 1:+.0%} on", end=" "
        )
        print(f"{expected}); seeds {np.round(errors, 3)}", flush=True)


def defaults():
    """From the model's climate, with no flags. A run has diverged if it says so, or if its error
    is over twice the recorded one."""
    cases = {(twin, method): expected for twin, method, _, expected in reversed(RECORDED)}
    for (twin, method), expected in reversed(cases.items()):
        errors, said = [], []
        for seed in range(100, 120):
            truth, observations, model = TWINS[twin].draw(CYCLES // 2, seed)
            del model["initial"]
            error, summary = score(truth, observations, model, seed, method=method)
            errors.append(error)
            said.append(summary["diverged"])
        lost = np.array(said) | (np.array(errors) > 2 * expected)
        print(
            f"{twin}, {method}: median {np.median(errors):.3f}, worst {max(errors):.3f},", end=" "
        )
        print(f"{lost.sum()} of {len(lost)} diverged", flush=True)


def spoilt():
    """30% gaps throughout. The same noise is seen with and without the outliers."""
    twin = TWINS["lorenz96"]
    for method in ("etkf", "letkf"):
        rows = {}
        for seed in range(5):
            truth, clean, model = twin.draw(CYCLES // 2, seed, gaps=0.3)
            _, dirty, _ = twin.draw(CYCLES // 2, seed, gaps=0.3, outliers=0.01)
            del model["initial"]
            best = score(truth, clean, model, seed, method=method)[0]
            for factor, estimate in (
                (1, None),
                (4, None),
                (0.25, None),
                (4, "none"),
                (0.25, "none"),
            ):
                model["emission"] = {"noise_variance": factor}
                error, _ = score(truth, dirty, model, seed, method=method, estimate=estimate)
                rows.setdefault((factor, estimate), []).append(error / best - 1)
        for (factor, estimate), excess in rows.items():
            print(f"{method}, stated R x {factor}, estimate {estimate or 'by default'}:", end=" ")
            print(f"median {np.median(excess):+.1%}, worst {max(excess):+.1%}", flush=True)


if __name__ == "__main__":
    for part in (recorded, defaults, spoilt):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
