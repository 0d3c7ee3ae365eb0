"""Compare designs for the shipped jets model, without touching its test runs.

    taskset -c 0 python benchmarks/jets_designs.py TRAINING.nc FOLDER [DESIGN...]

Each design is trained for the same number of updates. Its CRPS is on the held-out tenth, as a share
of persistence's at leads 1 to 10. Its climate is against all the training runs, in six bins of β.
"""

import json
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import xarray as xr

import eddycast

UPDATES = 4000
BASE = {"patches": 16, "patch": 8, "rollout": 2, "replicas": 1, "checks": 1}
SMALL = {"patches": 8, "width": 24}
SETTINGS = {
    "base": {},
    "history-1": {"history": 1},
    "history-4": {"history": 4},
    "no-mirror": {"reflection": "none"},
    "no-averaging": {"averaging": 0},
    "grid-loss": {"spectral_weight": 0},
    "rollout-1": {"rollout": 1},
    "rollout-4": {"rollout": 4},
    "modes-47": {"patches": 12},
    "modes-31": {"patches": 8},
    "width-24": {"width": 24},
    "wide-patches": {"patches": 8, "patch": 12},
    "small": SMALL,
}


def train(data, settings=None, seed=1):
    return eddycast.train(data, updates=UPDATES, settings=BASE | (settings or {}), seed=seed)


def distilled(data, folder):
    """The small network learns from the base one's runs, and then from the solver's again."""
    teacher = folder / "base.safetensors"
    pupil = train(eddycast.forecast(teacher, data, steps=600, seed=1), SMALL)
    settings = {"rollout": 2, "replicas": 1, "checks": 1}
    return eddycast.train(data, from_model=pupil, updates=UPDATES // 4, settings=settings, seed=1)


def rounded(data, folder):
    model = eddycast.load_model(folder / "base.safetensors")
    return model.with_weights(
        jax.tree.map(lambda w: w.astype(jnp.bfloat16).astype(w.dtype), model.weights)
    )


OTHERS = {
    "base-seed-2": lambda data, folder: train(data, seed=2),
    "distilled": distilled,
    "bfloat16-weights": rounded,
}


def scores(model, data):
    runs = xr.load_dataset(data)[["u"]]
    result = eddycast.verify(model, runs, count_jets=True, wavenumbers=60, starts=8, seed=0)
    speeds = []
    for _ in range(2):
        began = time.process_time()
        eddycast.forecast(model, runs, members=2, steps=512, keep_every=512, seed=0)
        speeds.append(2 * runs.sizes["member"] * 512 / (time.process_time() - began))
    return {
        "crps": model.describe()["training"]["held_out_scores"]["crps"],
        "hellinger": float(result["hellinger_full"].mean()),
        "between_repeats": float(result["hellinger_between_repeats"].mean()),
        "spectrum": result["pooled_spectrum_distance"].item(),
        "rate_ratio": result["pooled_change_rate_ratio"].item(),
        "steps_per_second": max(speeds),
    }


def main(data, folder, designs):
    for name in designs or [*SETTINGS, *OTHERS]:
        path, table = folder / f"{name}.safetensors", folder / f"{name}.json"
        if not path.exists():
            model = OTHERS[name](data, folder) if name in OTHERS else train(data, SETTINGS[name])
            model.save(path)
        if not table.exists():
            table.write_text(json.dumps(scores(eddycast.load_model(path), data)))
        row = json.loads(table.read_text())
        print(f"{name:17}", *(f"{key} {value:.4g}" for key, value in row.items()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
