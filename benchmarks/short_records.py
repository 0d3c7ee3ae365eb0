"""Train on 300 snapshots with default settings, and compare with `linear` on 3,000 fresh ones.

    python benchmarks/short_records.py [--seeds N]

Nothing can beat a linear model on the first two processes, so a network can only overfit there.
"""

import argparse

import numpy as np
import xarray as xr

import eddycast

STEPS = {
    "white noise": lambda x: 0 * x,
    "linear": lambda x: 0.5 * x + 0.4 * np.roll(x, 1),
    "tent": lambda x: 1 - 0.9 * np.abs(np.roll(x, 1)),
    "sine": lambda x: 3 * np.sin(np.roll(x, 1)),
}
VARIABLES, LEADS = 5, [1, 2, 5]


def record(step, length, seed):
    values = np.random.default_rng(seed).normal(size=(length + 50, VARIABLES))
    for time in range(1, len(values)):
        values[time] += step(values[time - 1])
    return xr.Dataset({f"x{index}": ("time", each) for index, each in enumerate(values[50:].T)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    for seed in range(parser.parse_args().seeds):
        for name, step in STEPS.items():
            data, truth = record(step, 300, seed), record(step, 3000, 1000 + seed)
            model = eddycast.train(data, seed=seed)
            linear = eddycast.train(data, architecture="linear", seed=seed)
            result = eddycast.verify(model, truth, baseline=linear, leads=LEADS, repeats=1, seed=0)
            ratios = result[["pooled_crps_ratio", "pooled_crps_ratio_error"]]
            ratios = ratios.sel(forecaster="linear").mean("variable").to_array().to_numpy()
            scores = "  ".join(map("{:.3f} ± {:.3f}".format, *ratios))
            print(f"{name:12}{model.architecture:8}CRPS over linear's at {LEADS}: {scores}")


if __name__ == "__main__":
    main()
