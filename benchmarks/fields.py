"""Emulate a field in two or three dimensions with default settings, and score it on other runs.

    python benchmarks/fields.py vorticity|box [--updates N] [--bounded] [--set NAME=VALUE]

`vorticity` is beta-plane turbulence at 64². `box` is a 4 × 6 stack of Lorenz-96 rings of 12 sites,
coupled by diffusion, with a forcing that grows upwards. `--bounded` hides any periodic axis.
"""

import argparse
import time

import numpy as np
import xarray as xr

import eddycast
from eddycast.cli.options import assignments

FLOW = {"n": 64, "forcing_wavenumber": 8, "interval": 4, "drag": 2e-3, "injection": 5e-6}
RESOLVED, LEADS, LONG_RUN = 21, [1, 2, 5, 10], 2000


def vorticity(seed):
    """Many short runs, since the jets that hold the largest scales hardly change within one."""
    runs = eddycast.simulate(
        "beta-plane", settings=FLOW, members=48, steps=100, save_field=True, seed=seed
    )
    return runs[["vorticity"]].reset_coords(drop=True).drop_attrs(deep=False)


def box(seed, interval=0.05):
    forcing = np.linspace(7, 10, 4)[:, None, None]

    def tendency(x):
        walled = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
        around = (
            walled[:, 2:, 1:-1] + walled[:, :-2, 1:-1] + walled[:, 1:-1, 2:] + walled[:, 1:-1, :-2]
        )
        advection = (np.roll(x, -1, -1) - np.roll(x, 2, -1)) * np.roll(x, 1, -1)
        return advection - x + forcing + 0.1 * (around - 4 * x)

    states = [np.random.default_rng(seed).normal(2, 1, (8, 4, 6, 12))]
    for _ in range(700):
        first = tendency(x := states[-1])
        second = tendency(x + interval / 2 * first)
        third = tendency(x + interval / 2 * second)
        fourth = tendency(x + interval * third)
        states.append(x + interval / 6 * (first + 2 * (second + third) + fourth))
    return xr.Dataset(
        {"q": (("member", "time", "z", "y", "x"), np.stack(states[-500:], 1, dtype="f4"))},
        {"time": interval * np.arange(500), "x": ("x", np.arange(12.0), {"modulo": 12.0})},
    )


def shell_spectra(runs):
    """Of each run, in rings of wavenumber from 1 to the last that is resolved."""
    numbers = np.fft.fftfreq(runs.shape[-1], 1 / runs.shape[-1])
    shells = np.round(np.hypot(numbers[:, None], numbers)).astype(int).ravel()
    powers = [np.square(np.abs(np.fft.fft2(run))).mean(axis=0).ravel() for run in runs]
    return np.array([np.bincount(shells, each)[1 : RESOLVED + 1] for each in powers])


def report_spectrum(name, runs, truth):
    ours, theirs = shell_spectra(runs), shell_spectra(truth)
    ratios = ours.mean(axis=0) / theirs.mean(axis=0)
    errors = ratios * np.sqrt(
        sum((s.std(0, ddof=1) / s.mean(0)) ** 2 / len(s) for s in (ours, theirs))
    )
    print(f"{name} spectrum over the truth's at wavenumbers 1 to {RESOLVED}:")
    print("  " + "  ".join(map("{:.2f} ± {:.2f}".format, ratios, errors)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["vorticity", "box"])
    parser.add_argument("--updates", type=int, default=4000)
    parser.add_argument("--bounded", action="store_true")
    parser.add_argument("--set", action="append", metavar="NAME=VALUE")
    arguments = parser.parse_args()
    data, truth = map({"vorticity": vorticity, "box": box}[arguments.case], (1, 2))
    if arguments.bounded:
        data, truth = data.drop_attrs(), truth.drop_attrs()

    began = time.process_time()
    model = eddycast.train(
        data, updates=arguments.updates, settings=assignments(arguments.set), seed=0
    )
    print(f"{model}, {time.process_time() - began:.0f} core-seconds")
    print(model.describe()["training"]["comparison"])
    linear, (name,) = eddycast.train(data, architecture="linear", seed=0), model.layout.names
    result = eddycast.verify(
        model, truth, baseline=linear, leads=LEADS, starts=64, members=4, repeats=1, seed=0
    ).squeeze()
    for rival in ("linear", "persistence"):
        scores = [result[f"crps_ratio{k}"].sel(forecaster=rival).to_numpy() for k in ("", "_error")]
        print(f"CRPS over {rival}'s at leads {LEADS}:", *map("{:.3f} ± {:.3f}".format, *scores))
    scores = [result[f"hellinger_{k}"].item() for k in ("ratio", "ratio_error", "floor")]
    print("Hellinger distance {:.2f} ± {:.2f} times its floor of {:.3f}".format(*scores))

    runs = eddycast.forecast(model, truth, steps=LONG_RUN, keep_every=20, seed=0)[name].to_numpy()
    late, truth = runs[:, runs.shape[1] // 2 :], truth[name].to_numpy()
    print(
        f"second half of {len(runs)} runs of {LONG_RUN:,} steps: spread "
        f"{late.std() / truth.std():.3f} of the truth's; "
        f"largest value {np.abs(runs).max() / np.abs(truth).max():.2f} of its"
    )
    if arguments.case == "vorticity":
        report_spectrum("the emulator's", late, truth[:, ::5])
        report_spectrum("the training data's", data[name].to_numpy()[:, ::5], truth[:, ::5])


if __name__ == "__main__":
    main()
