"""The paper's Figure 2: the time to a coalescence and to a nucleation, by solver and emulator."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

import eddycast
from eddycast.errors import EddycastError
from eddycast.report import jets as figures
from eddycast.studies.stages import Stages

BETA = 1.35
HORIZONS = {100: 200, 25: 75}
"""How far ensembles run, by how long before the event they start."""
_SEARCH_RUNS, _SEARCH_STEPS, _MOST_SEARCHES = 4, 500, 20
_HISTORY = 8
_NEIGHBOURS, _MERGER_STEPS, _MERGER_SPIN_UP, _ROLLOUT = (1.2, 1.5), 220, 0.4, 4


def taught_mergers(stages: Stages, tuning: Path) -> str:
    """An emulator that has seen enough mergers to time one.

    The paper's long runs hold a handful near this β. Short ones from rest begin with too many jets.
    """
    size = stages.size
    steps = min(_MERGER_STEPS, size.per_beta[-1])
    mergers = stages.simulate("mergers", _NEIGHBOURS, size.merger_runs, steps, _MERGER_SPIN_UP)
    settings = {"rollout": _ROLLOUT, "replicas": 1}
    return stages.train(
        "local-events", lambda: [tuning, mergers], "local", size.merger_updates, settings
    )


def transitions(stages: Stages, models: dict[str, str]) -> dict[str, Any]:
    """The first of `models` is the emulator; the others get fewer members."""
    size, rows, references, ensembles = stages.size, {}, {}, {}
    for kind in ("coalescence", "nucleation"):
        path, member, snapshot = _reference(stages, kind)
        with xr.open_dataset(path) as runs:
            shown = runs["u"].isel(member=member).assign_coords(time=np.arange(_SEARCH_STEPS))
            references[kind] = shown.assign_coords(time=shown["time"] - snapshot).load()
        for lead, steps in HORIZONS.items():
            odds = partial(eddycast.events, start=path, member=member, at=snapshot - lead)
            odds = partial(odds, event=kind, steps=steps)
            commands = {"solver": partial(odds, "beta-plane", members=size.solver_members)}
            files = {"solver": "solver"} | models
            for rank, (name, stem) in enumerate(models.items()):
                members = size.other_members if rank else size.emulator_members
                commands[name] = partial(odds, stages.model(stem), members=members)
            results = ensembles[kind, lead] = {
                name: xr.load_dataset(stages.make(f"{kind}-{lead}-{files[name]}.nc", command))
                for name, command in commands.items()
            }
            rows[f"{kind}, from {lead} before"] = _compare(results)
    stages.save("figure2.png", figures.times_to_events(references, ensembles))
    return rows


def _reference(stages: Stages, kind: str) -> tuple[Path, int, int]:
    """The first such event that has no other in the stretch before it."""
    quiet = max(HORIZONS)
    for search in range(_MOST_SEARCHES):
        path = stages.simulate(f"reference-{search}", BETA, _SEARCH_RUNS, _SEARCH_STEPS)
        found = eddycast.events(path)
        for event in np.flatnonzero(found["kind"] == kind):
            run, snapshot = int(found["run"][event]), int(found["snapshot"][event])
            earlier = (found["run"] == run) & (found["snapshot"] < snapshot)
            if (
                snapshot >= quiet + _HISTORY
                and not (found["snapshot"][earlier] > snapshot - quiet).any()
            ):
                return path, run, snapshot
    raise EddycastError(f"no {kind} came in {_MOST_SEARCHES} sets of runs; use another seed")


def _compare(results: dict[str, xr.Dataset]) -> dict[str, Any]:
    solver = results["solver"]
    rows = {"sampling_gap": stats.kstwo.ppf(0.95, solver.sizes["member"])}
    for name, result in results.items():
        cdf = result["cdf"].to_numpy()
        # A quartile that falls past the horizon is unknown.
        quartiles = [
            (cdf < share).sum() + 1 if cdf[-1] >= share else None for share in (0.25, 0.5, 0.75)
        ]
        rows[name] = {"probability": cdf[-1], "quartiles": quartiles}
        if name != "solver":
            rows[name]["gap"] = np.abs(cdf - solver["cdf"].to_numpy()).max()
    return rows
