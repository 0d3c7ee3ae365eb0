"""Member-steps and training samples per core-second of each emulator, and of a PyTorch peer.

    taskset -c 0 python benchmarks/emulators.py [--torch PYTHON] [--points N] [--set NAME=VALUE]

Speed does not depend on the weights, so the models are barely trained, on a smooth random field.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import xarray as xr

import eddycast
from eddycast.cli.options import assignments
from eddycast.dynamics.ensemble import Ensemble, stream

# Members, steps and updates that take a few seconds each.
SIZES = {"local": (1024, 128, 1000), "transformer": (256, 32, 16), "linear": (1024, 128, 0)}


def smooth_runs(points):
    random, modes = np.random.default_rng(0), np.arange(points // 2 + 1)
    spectra = np.fft.rfft(random.standard_normal((4, 200, points))) / (1 + (modes / 8) ** 2)
    y = ("y", np.arange(points) / points, {"modulo": 1.0})
    return xr.Dataset(
        {"u": (("member", "time", "y"), np.fft.irfft(spectra, points).cumsum(axis=1))},
        {"y": y, "beta": ("member", [0.5, 1, 1.5, 2])},
    )


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(architecture, data, settings):
    members, steps, updates = SIZES[architecture]
    if updates:
        settings = settings | {"checks": 1, "climate_steps": 2, "held_out": 0.001}

    def train(updates):
        return eddycast.train(
            data, architecture=architecture, updates=updates, settings=settings, seed=0
        )

    model, samples = train(1), None
    if updates:
        # The difference leaves out reading the data and validating.
        seconds = cpu_seconds(lambda: train(1 + updates)) - cpu_seconds(lambda: train(1))
        samples = updates * model.describe()["settings"]["batch"] / seconds

    start = np.asarray(model.states_from(data["u"].to_numpy()[:1, :8, None]))
    parameters = {"beta": np.ones(members)}
    ensemble = Ensemble(model, lambda tile: start[0 * tile], parameters, np.arange(members), 0)
    seconds = [cpu_seconds(lambda: sum(1 for _ in stream(ensemble, steps))) for _ in range(3)]
    weights = model.describe()["weights"]
    return {"weights": weights, "steps": members * steps / min(seconds[1:]), "samples": samples}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=256)
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter that has PyTorch")
    parser.add_argument("--set", action="append", metavar="NAME=VALUE", help="a setting of local")
    arguments = parser.parse_args()

    data, given = smooth_runs(arguments.points), {"local": assignments(arguments.set)}
    rows = {name: measure(name, data, given.get(name, {})) for name in SIZES}
    if arguments.torch:
        peer = [arguments.torch, Path(__file__).with_name("torch_transformer.py")]
        rows["PyTorch"] = json.loads(subprocess.check_output([*peer, str(arguments.points)]))

    yardstick = rows["transformer"]
    print(f"{'':12}{'weights':>10}{'member-steps':>14}{'ratio':>7}{'samples':>10}{'ratio':>7}")
    for name, row in rows.items():
        line = f"{name:12}{row['weights']:10,}{row['steps']:14,.0f}"
        line += f"{row['steps'] / yardstick['steps']:7.2f}"
        if row["samples"]:
            line += f"{row['samples']:10,.0f}{row['samples'] / yardstick['samples']:7.2f}"
        print(line)


if __name__ == "__main__":
    main()
