"""Train one emulator of the 128² jets over five parameters, and score it at unseen combinations.

    python recipes/several_parameters.py FOLDER

It resumes, and takes about 20 minutes on 2 cores. The baseline learns from the same runs, but is
told only β.
"""

import sys
from pathlib import Path

import xarray as xr

import eddycast

RANGES = {
    "beta": "0.5:2.5",
    "drag": "4e-4:9e-4",
    "injection": "6e-7:1.6e-6",
    "forcing_wavenumber": "12:20",
    "hyperviscosity": "0.3:3",
}
# Each parameter is in the lower part of its range twice, and in the upper part twice.
UNSEEN = [
    (0.8, 5e-4, 8e-7, 14, 0.6),
    (0.9, 8e-4, 1.4e-6, 18, 0.5),
    (1.9, 5e-4, 1.3e-6, 14, 2.5),
    (2.1, 7.5e-4, 7.5e-7, 18, 2.0),
]
SPIN_UP = 70
SCORES = ("hellinger_ratio", "value_spread_ratio", "increment_spread_ratio", "crps_ratio")


def simulate(out, settings, **options):
    settings = {"n": 128, **settings}
    eddycast.simulate("beta-plane", settings=settings, spin_up=SPIN_UP, out=out, **options)


def train(out, data):
    eddycast.train(data, updates=12_000, settings={"rollout": 2, "replicas": 1}, seed=1, out=out)


def told_only_beta(training):
    return xr.load_dataset(training)[["u"]].drop_vars(RANGES.keys() - {"beta"})


def main(folder):
    training, model, baseline = (
        folder / name for name in ("training.nc", "five.safetensors", "beta.safetensors")
    )
    tests = [folder / f"test-{number}.nc" for number in range(len(UNSEEN))]
    with eddycast.show_progress():
        if not training.exists():
            simulate(training, RANGES, members=160, steps=130, seed=301)
        for number, (path, values) in enumerate(zip(tests, UNSEEN, strict=True)):
            if not path.exists():
                settings = dict(zip(RANGES, values, strict=True))
                simulate(path, settings, members=8, steps=250, seed=310 + number)
        if not model.exists():
            train(model, training)
        if not baseline.exists():
            train(baseline, told_only_beta(training))
        for each in (model, baseline):
            scores = each.with_suffix(".nc")
            result = eddycast.verify(each, tests, leads=20, seed=0, out=scores, overwrite=True)
            last = result.sel(forecaster="persistence", lead=20).squeeze("variable")
            for name in SCORES:
                print(
                    each.stem,
                    name,
                    last[name].values.round(3),
                    last[f"{name}_error"].values.round(3),
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
