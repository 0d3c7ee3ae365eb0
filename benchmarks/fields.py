"""Emulate a field in two or three dimensions with default settings, and score it on other runs.

    python benchmarks/fields.py vorticity|box|sea [--updates N] [--bounded] [--set NAME=VALUE]

`vorticity` is beta-plane turbulence at 64². `box` is a 4 × 6 stack of Lorenz-96 rings of 12 sites,
coupled by diffusion, with a forcing that grows upwards. `sea` is 50 years of monthly maps at
32 × 64, with land and a season. `--bounded` hides any periodic axis.
"""

import argparse
import time

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import eddycast
from eddycast.cli.options import assignments

FLOW = {"n": 64, "forcing_wavenumber": 8, "interval": 4, "drag": 2e-3, "injection": 5e-6}
EDGES = "reflect", "reflect", "wrap"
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


def sea(seed, members=1, months=600):
    """Monthly anomalies that drift, saturate and last longest in the tropics, plus a season."""
    random = np.random.default_rng(seed)
    lat, lon = np.linspace(-62, 62, 32)[:, None], np.arange(64) * 360 / 64
    land = (np.hypot(lat - 20, lon - 90) < 35) | (abs(lon - 270 + lat / 3) < 15)
    tropics, eastward = np.exp(-((lat / 20) ** 2)), np.clip((abs(lat) - 25) / 15, -1, 1)
    keep, basin = 0.75 + 0.2 * tropics, tropics * np.exp(-(((lon - 200) / 40) ** 2))
    anomaly, swing, fields = np.zeros((members, *land.shape)), np.zeros(members, complex), []
    for month in range(-48, months):
        east, west = np.roll(anomaly, 1, -1), np.roll(anomaly, -1, -1)
        moved = anomaly + abs(eastward) * (np.where(eastward > 0, east, west) - anomaly)
        noise = gaussian_filter(random.normal(size=anomaly.shape), (0, 1.5, 1.5), mode=EDGES)
        anomaly = keep * moved - 0.3 * np.maximum(moved, 0) ** 2 + (3 - 2 * tropics) * noise
        anomaly = np.where(land, 0, anomaly.clip(-4, 4))
        swing = 0.96 * np.exp(2j * np.pi / 44) * swing + 0.3 * random.normal(size=members)
        mean = 301 - lat**2 / 170 - lat / 15 * np.cos(np.pi * month / 6)
        fields.append(np.where(land, np.nan, mean + anomaly + swing.real[:, None, None] * basin))
    return xr.Dataset(
        {"sst": (("member", "time", "lat", "lon"), np.stack(fields[48:], 1, dtype="f4"))},
        {
            "time": xr.date_range("1970", periods=months, freq="MS", calendar="noleap"),
            "lat": lat[:, 0],
            "lon": ("lon", lon, {"units": "degrees_east"}),
        },
    )


def shell_spectra(runs):
    """Of each run, in rings of wavenumber from 1 to the last that is resolved."""
    down, across = (runs.shape[-1] * np.fft.fftfreq(points) for points in runs.shape[-2:])
    shells, runs = (
        np.round(np.hypot(down[:, None], across)).astype(int).ravel(),
        np.nan_to_num(runs),
    )
    powers = [np.square(np.abs(np.fft.fft2(run))).mean(axis=0).ravel() for run in runs]
    return np.array([np.bincount(shells, each)[1 : RESOLVED + 1] for each in powers])


def report_runs(name, runs, truth):
    """Both are (run, time, *grid). Errors are from the scatter between runs."""
    bias = np.nanmean(np.square(runs.mean(axis=(0, 1)) - truth.mean(axis=(0, 1)))) ** 0.5
    spread, largest = (measure(runs) / measure(truth) for measure in (np.nanstd, peak))
    print(
        f"{name}: spread {spread:.3f} of the truth's, largest value {largest:.2f} of its, and the "
        f"mean field is off by {bias / np.nanstd(truth):.2f} of that spread"
    )
    if runs.ndim == 4:
        ours, theirs = shell_spectra(runs), shell_spectra(truth)
        ratios = ours.mean(axis=0) / theirs.mean(axis=0)
        doubts = (s.var(0) / s.mean(0) ** 2 / max(len(s) - 1, 1) for s in (ours, theirs))
        print(f"  spectrum over the truth's at wavenumbers 1 to {RESOLVED}:")
        print("  " + "  ".join(map("{:.2f} ± {:.2f}".format, ratios, ratios * sum(doubts) ** 0.5)))


def peak(values):
    return np.nanmax(np.abs(values))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["vorticity", "box", "sea"])
    parser.add_argument("--updates", type=int, default=4000)
    parser.add_argument("--bounded", action="store_true")
    parser.add_argument("--architecture")
    parser.add_argument("--set", action="append", metavar="NAME=VALUE")
    arguments = parser.parse_args()
    make = {"vorticity": vorticity, "box": box, "sea": sea}[arguments.case]
    data, truth = make(1), sea(2, members=8) if make is sea else make(2)
    if arguments.bounded:
        data, truth = data.drop_attrs(), truth.drop_attrs()

    began = time.process_time()
    model = eddycast.train(
        data,
        architecture=arguments.architecture,
        updates=arguments.updates,
        settings=assignments(arguments.set),
        seed=0,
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

    def anomalies(field):
        if make is sea:
            field = field.groupby("time.month") - truth[name].groupby("time.month").mean().mean(
                "member"
            )
        return field.to_numpy()

    usual = anomalies(truth[name])
    for title, each in (("the emulator", model), ("linear", linear)):
        runs = anomalies(
            eddycast.forecast(each, truth, steps=LONG_RUN, keep_every=11, seed=0)[name]
        )
        title += f", in the second half of {len(runs)} runs of {LONG_RUN:,} steps"
        report_runs(title, runs[:, runs.shape[1] // 2 :], usual)
    report_runs("the training data", anomalies(data[name]), usual)


if __name__ == "__main__":
    main()
