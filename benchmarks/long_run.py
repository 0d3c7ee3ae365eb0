"""Look for drift in a million steps of the shipped jets model.

    python benchmarks/long_run.py [--steps 1000000]

Sixteen members run at four values of β. Errors come from the scatter between the members at each.
"""

import argparse
import time

import numpy as np

import eddycast
from eddycast.events.jets import count_jets

BETAS, MEMBERS = [0.3, 0.9, 1.65, 2.7], 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    steps = parser.parse_args().steps
    began = time.process_time()
    # `forecast` checks that every step is finite, kept or not.
    run = eddycast.forecast(
        "jets", settings={"beta": BETAS}, members=MEMBERS, steps=steps, keep_every=50, seed=0
    )
    print(f"finite for {steps:,} steps, in {time.process_time() - began:.0f} core-seconds")
    u = run["u"].to_numpy()
    power = np.abs(np.fft.rfft(u)) ** 2
    series = {
        "spread": u.std(axis=-1),
        "peak": u.max(axis=-1),
        "power 21-60": power[..., 21:61].sum(axis=-1),
        "jets": count_jets(u),
    }
    print(f"{'last tenth / first':18}", *(f"{f'β = {beta}':>13}" for beta in BETAS))
    for name, values in series.items():
        tenths = values.reshape(len(BETAS), MEMBERS, 10, -1).mean(axis=-1)
        ratios = tenths[..., -1].mean(axis=1) / tenths[..., 0].mean(axis=1)
        errors = tenths.std(axis=1, ddof=1).mean(axis=1) / tenths.mean(axis=(1, 2))
        errors *= np.sqrt(2 / MEMBERS)
        print(f"{name:18}", *(f"{r:.3f} ± {e:.3f}" for r, e in zip(ratios, errors, strict=True)))


if __name__ == "__main__":
    main()
