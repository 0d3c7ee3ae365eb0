"""Shokar, Haynes and Kerswell's protocol: pre-train at one β, fine-tune on eight, test on four.

It also tests their claim that fine-tuning needs 40 times fewer snapshots than starting afresh.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

import eddycast
from eddycast.data.atomic import replacing
from eddycast.data.workspace import workspace
from eddycast.report import jets as figures
from eddycast.report.plain import plain
from eddycast.studies.jets_events import taught_mergers, transitions
from eddycast.studies.stages import Size, Stages

PRETRAINING_BETA = 0.9
TUNING_BETAS = (0.3, 0.6, 1.2, 1.5, 1.8, 2.1, 2.4, 2.7)
TEST_BETAS = (0.45, 0.75, 1.65, 2.55)
RATES = {"transformer": 5e-4, "local": 6e-3}
"""Of pre-training. The paper fine-tunes at a fiftieth of it."""

LAPTOP = Size(
    n=128,
    pretraining=16_000,
    per_beta=(50, 400, 2000),
    protocol=400,
    test_steps=250,
    updates={"transformer": 2000, "local": 6000},
    merger_runs=48,
    merger_updates=10_000,
    solver_members=40,
    emulator_members=100_000,
    other_members=2000,
)
PAPER = Size(
    n=256,
    pretraining=200_000,
    per_beta=(125, 1000, 5000),
    protocol=5000,
    test_steps=5000,
    updates={"transformer": 195_000, "local": 60_000},  # 250 epochs, for the transformer
    merger_runs=480,
    merger_updates=60_000,
    solver_members=1000,
    emulator_members=100_000,
    other_members=100_000,
)
_RUNS, _LEAD, _MEMBERS_SHOWN = 8, 20, 2
_TUNING_SHARE = {"transformer": 0.2, "local": 0.5}
"""Of the updates of pre-training."""


def run(out: Path, scale: float | None, seed: int | None, overwrite: bool) -> dict[str, Any]:
    size = PAPER if scale is None else LAPTOP.scaled(scale)
    with workspace(out / "jets.json", {"size": size._asdict()}, seed, overwrite) as space:
        stages = Stages(space.folder, space.seed, size)
        if not overwrite:
            stages.require_room_in(out)
        stages.simulate("pretraining", PRETRAINING_BETA, _RUNS, -(-size.pretraining // _RUNS))
        stages.simulate("tuning", TUNING_BETAS, 1, size.per_beta[-1])
        test = stages.simulate("test", TEST_BETAS, _RUNS, size.test_steps)
        rows = [row for architecture in size.updates for row in _ladder(stages, architecture)]
        protocol = _protocol(stages)
        _draw(stages, protocol, rows, test)
        summary = {
            "seed": space.seed,
            "size": size._asdict(),
            "protocol": {name: _scores(_verified(stages, stem)) for name, stem in protocol.items()},
            "data": {row.pop("model"): row for row in rows},
            "transitions": transitions(stages, _contenders(stages)),
        }
        summary = plain(summary)
        stages.copy_to(out)
        with replacing(space.out) as temporary:
            temporary.write_text(json.dumps({"format": 1} | summary, indent=1))
    return summary


def _tuning_data(stages: Stages, snapshots: int) -> xr.Dataset:
    with xr.open_dataset(stages.folder / "tuning.nc") as runs:
        return runs[["u"]].isel(time=slice(snapshots)).load()


def _fine_tuned(
    stages: Stages, architecture: str, snapshots: int, rate: float | None = None
) -> str:
    updates, source = stages.size.updates[architecture], f"{architecture}-pretrained"
    stages.train(source, lambda: stages.folder / "pretraining.nc", architecture, updates)
    return stages.train(
        f"{architecture}-tuned-{snapshots}{'-slowly' * bool(rate)}",
        partial(_tuning_data, stages, snapshots),
        architecture,
        max(round(_TUNING_SHARE[architecture] * updates), 1),
        {"learning_rate": rate} if rate else {},
        source,
    )


def _from_scratch(stages: Stages, architecture: str, snapshots: int) -> str:
    data, name = partial(_tuning_data, stages, snapshots), f"{architecture}-scratch-{snapshots}"
    return stages.train(name, data, architecture, stages.size.updates[architecture])


def _ladder(stages: Stages, architecture: str) -> list[dict[str, Any]]:
    """Each amount of data, fine-tuned at the architecture's own rate, and from scratch."""
    rows = []
    for snapshots in stages.size.per_beta:
        for way, make in (("fine-tuned", _fine_tuned), ("from scratch", _from_scratch)):
            name = make(stages, architecture, snapshots)
            about = {"model": name, "architecture": architecture, "way": way, "per_beta": snapshots}
            rows.append(about | _scores(_verified(stages, name)))
    return rows


def _protocol(stages: Stages) -> dict[str, str]:
    """The models of the paper's figures. The transformer's own rate is already the paper's."""
    snapshots, models = stages.size.protocol, {}
    for architecture in stages.size.updates:
        rate = RATES[architecture] / 50 if architecture == "local" else None
        models[architecture] = _fine_tuned(stages, architecture, snapshots, rate)
    return models | {"local, at its own rate": _fine_tuned(stages, "local", snapshots)}


def _contenders(stages: Stages) -> dict[str, str]:
    """For Figure 2: the emulator itself, and twins with and without shift equivariance."""
    most = stages.size.per_beta[-1]

    def bounded() -> xr.Dataset:
        runs = _tuning_data(stages, most)
        return runs.assign_coords(y=runs["y"].drop_attrs())

    models = {"local": taught_mergers(stages, stages.folder / "tuning.nc")}
    for architecture, updates in stages.size.updates.items():
        models[f"{architecture}, equivariant"] = _from_scratch(stages, architecture, most)
        name = stages.train(f"{architecture}-unsymmetric", bounded, architecture, updates)
        models[f"{architecture}, not equivariant"] = name
    return models


def _verified(stages: Stages, name: str) -> xr.Dataset:
    verify = partial(
        eddycast.verify, stages.model(name), stages.folder / "test.nc", count_jets=True
    )
    leads = min(_LEAD, stages.size.test_steps // 2)
    return xr.load_dataset(stages.make(f"{name}.nc", partial(verify, leads=leads, starts=256)))


def _scores(result: xr.Dataset) -> dict[str, Any]:
    last = result.isel(lead=-1).squeeze("variable")
    skill = last.sel(forecaster="persistence")
    return {
        "crps_over_persistence": float(skill["pooled_crps_ratio"]),
        "crps_error": float(skill["pooled_crps_ratio_error"]),
        "hellinger_ratio": float(last["pooled_hellinger_ratio"]),
        "hellinger_error": float(last["pooled_hellinger_ratio_error"]),
        "hellinger_ratio_by_beta": last["hellinger_ratio"].to_numpy(),
        "spectrum_distance": float(last["pooled_spectrum_distance"]),
    }


def _draw(stages: Stages, protocol: dict[str, str], rows: list[dict[str, Any]], test: Path) -> None:
    with xr.open_dataset(test) as runs:
        shown = runs[["u"]].isel(member=slice(None, None, _RUNS), time=slice(508)).load()
    ahead = partial(eddycast.forecast, at=7, members=_MEMBERS_SHOWN, steps=shown.sizes["time"] - 8)
    ensembles = {k: ahead(stages.model(v), shown, seed=stages.seed) for k, v in protocol.items()}
    results = {name: _verified(stages, stem).squeeze("variable") for name, stem in protocol.items()}
    stages.save("figure1.png", figures.ensembles(shown.isel(time=slice(8, None)), ensembles))
    stages.save("figure5.png", figures.joint_pdfs(results))
    stages.save("figure6.png", figures.spectra(results))
    stages.save("data.png", figures.data_needed(rows))
