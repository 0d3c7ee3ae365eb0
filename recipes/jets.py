"""Make the shipped `jets` model and its starts, and score it on other runs.

    python recipes/jets.py FOLDER

It resumes. Simulating takes about 2¼ hours on 2 cores, or 7 minutes on an H100, and training about
a quarter of an hour on one core. Copy `jets.safetensors` and `jets.nc` to `emulators/shipped/`.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr

import eddycast
from eddycast.data.netcdf import provenance

# Closer together at the low end, where the jets change fastest with β.
TRAINING_BETAS = (np.linspace(0.27**0.3, 2.9**0.3, 96) ** (1 / 0.3)).round(4)
TEST_BETAS = [0.45, 0.75, 0.9, 1.35, 1.65, 2.55]
# The first is the one that a forecast takes when it is given no β.
START_BETAS = [0.9, 0.3, 0.375, 0.45, 0.6, 0.75, 1.1, 1.35, 1.65, 1.95, 2.25, 2.55, 2.7]
NETWORK = {"patches": 16, "patch": 8, "rollout": 2, "replicas": 1, "checks": 4}


def simulate(out, betas, **options):
    eddycast.simulate("beta-plane", settings={"beta": betas}, out=out, **options)


def train(out, training):
    eddycast.train(training, updates=30_000, settings=NETWORK, seed=1, out=out)


def make_starts(out, model, training):
    """Let the model settle at each β, from the end of the nearest training run."""
    states = [
        eddycast.forecast(
            model,
            training,
            member=int(np.abs(TRAINING_BETAS - beta).argmin()),
            settings={"beta": beta},
            steps=208,
            seed=number,
        ).isel(time=slice(-8, None))
        for number, beta in enumerate(START_BETAS)
    ]
    starts = xr.concat([each[["u"]] for each in states], "member")
    starts = starts.assign_coords(time=starts["time"] - starts["time"][-1])
    starts.attrs = provenance("starts", {"variables": ["u"]}, None)
    starts.to_netcdf(out)


def score(out, model, test):
    eddycast.verify(model, test, count_jets=True, wavenumbers=60, starts=512, seed=0, out=out)


def main(folder):
    training, test, model = (folder / n for n in ("training.nc", "test.nc", "jets.safetensors"))
    stages = {
        training: lambda out: simulate(out, TRAINING_BETAS, spin_up=60, steps=307, seed=101),
        test: lambda out: simulate(out, TEST_BETAS, members=8, steps=495, seed=202),
        model: lambda out: train(out, training),
        folder / "jets.nc": lambda out: make_starts(out, model, training),
        folder / "jets.html": lambda out: score(out, model, test),
    }
    with eddycast.show_progress():
        for path, make in stages.items():
            if not path.exists():
                make(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
