"""Halim and Kawamoto's deep Markov models of a noisy Lorenz-96, under their four conditions.

Weights are chosen on the validation set, which Figure 3 shows. The table is of a third set.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eddycast.api.assimilate import assimilate
from eddycast.api.learn import learn
from eddycast.api.observe import observe
from eddycast.api.simulate import simulate
from eddycast.data.atomic import replacing, require_writable
from eddycast.dynamics.keys import resolve_seed
from eddycast.progress import say
from eddycast.report.conditions import condition_curves

_SIZE, _INTERVAL, _NOISE, _LENGTH = 20, 0.01, 5.0, 25
_SEQUENCES = {"training": 5000, "validation": 500, "test": 500}
_STEPPING = {"size": _SIZE, "interval": _INTERVAL, "noise_variance": _NOISE}
MODEL: dict[str, dict[str, Any]] = {
    "transition": {"system": "lorenz96", "geometry": "ring", **_STEPPING},
    "emission": {"noise_variance": _NOISE},
    "initial": {"mean": 2.341, "variance": 13.25},  # the moments of the attractor
}
_RANDOM_WALK = MODEL | {"transition": {"system": "linear", **_STEPPING}}
_UNKNOWN = {1: "none", 2: "transition", 3: "emission", 4: "transition,emission"}
_VARIANTS: dict[str, tuple[str, dict[str, int], int, tuple[int, ...]]] = {
    # The method, its settings, its updates, and the conditions that it runs under.
    "dmm": ("dmm", {}, 3000, (1, 2, 3, 4)),
    "plain": ("dmm", {"plain": 1}, 6000, (1, 2, 3, 4)),
    "filter": ("filter", {}, 800, (4,)),
    "filter-random": ("filter", {"random_start": 1}, 800, (4,)),
}
_CHECKS = 20


def run(out: Path, scale: float | None, seed: int | None, overwrite: bool) -> dict[str, Any]:
    scale, seed = scale or 1.0, resolve_seed(seed)
    figure, table = (
        require_writable(out / name, overwrite) for name in ("figure3.png", "dmm.json")
    )
    seeds = np.random.default_rng(seed).integers(2**32, size=len(_SEQUENCES)).tolist()
    training, validation, test = (
        twin(max(round(scale * count), 24), each)
        for count, each in zip(_SEQUENCES.values(), seeds, strict=True)
    )
    baselines = _baselines(*test)
    rows: dict[str, dict[str, Any]] = {f"condition {number}": {} for number in _UNKNOWN}
    curves: dict[str, dict[str, Any]] = {name: {} for name in rows}
    models = {}
    for variant, (method, settings, updates, conditions) in _VARIANTS.items():
        for number in conditions:
            say(f"condition {number}, {variant}")
            model = models[f"condition{number}-{variant}.safetensors"] = learn(
                training[1],
                MODEL,
                unknown=_UNKNOWN[number],
                method=method,
                updates=max(round(scale * updates), 1),
                settings=settings | {"checks": _CHECKS if method == "dmm" else 4},
                validation=validation[1],
                truth=validation[0] if method == "dmm" else None,
                seed=seed,
            )
            record = model.describe()["training"]
            scores = _scores(*test, model, "network" if method == "dmm" else "unscented-smoother")
            judged = scores["decoded" if "emission" in _UNKNOWN[number] else "latent"]
            rows[f"condition {number}"][variant] = scores | {
                "over_smoother": judged / baselines["unscented smoother"] - 1,
                "seconds": record["seconds"],
            }
            if method == "dmm":
                curves[f"condition {number}"][variant] = record
    summary = {"seed": seed, "figure": str(figure), "baselines": baselines, **rows}
    for name, model in models.items():
        model.save(out / name, overwrite=True)
    with replacing(figure) as temporary:
        condition_curves(curves, _baselines(*validation)).savefig(temporary, dpi=130)
    with replacing(table) as temporary:
        temporary.write_text(json.dumps({"format": 1, "scale": scale} | summary, indent=1))
    return summary


def twin(sequences: int, seed: int) -> tuple[xr.Dataset, xr.Dataset]:
    """True states that set out from the noise-free attractor, and observations of them."""
    first = simulate("lorenz96", steps=1, members=sequences, settings={"size": _SIZE}, seed=seed)
    rest = simulate("lorenz96", steps=_LENGTH - 1, start=first, settings=_STEPPING, seed=seed + 1)
    states = xr.concat([each["x"].reset_coords(drop=True) for each in (first, rest)], "time")
    truth = states.assign_coords(time=_INTERVAL * np.arange(_LENGTH)).to_dataset()
    return truth, observe(truth, settings={"noise_variance": _NOISE}, seed=seed)


def _scores(
    truth: xr.Dataset, observations: xr.Dataset, model: Any, method: str
) -> dict[str, float]:
    result = assimilate(observations, model, method=method, truth=truth, estimate="none", seed=0)
    state = json.loads(result.attrs["summary"])["truth"]
    return {
        "latent": state["rmse"],
        "decoded": _rmse(result["signal_mean"], truth),
        "coverage_90": state["coverage_90"],
    }


def _baselines(truth: xr.Dataset, observations: xr.Dataset) -> dict[str, float]:
    return {
        "observations": _rmse(observations["x"], truth),
        "random-walk smoother": _scores(truth, observations, _RANDOM_WALK, "kalman-smoother")[
            "latent"
        ],
        "unscented smoother": _scores(truth, observations, MODEL, "unscented-smoother")["latent"],
    }


def _rmse(estimate: xr.DataArray, truth: xr.Dataset) -> float:
    return float(np.sqrt(np.mean((estimate.to_numpy() - truth["x"].to_numpy()) ** 2)))
