"""Run a model on from the end of some trajectories, or from a posterior."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr

from eddycast.api.launches import Launch, load_transition
from eddycast.api.models import shipped_start
from eddycast.assimilation.sources import ModelSource
from eddycast.data.atomic import PathLike
from eddycast.data.fingerprint import fingerprint
from eddycast.data.netcdf import Source, require_apart
from eddycast.data.recording import MOST_STEPS, Recording, record
from eddycast.dynamics.ensemble import Ensemble
from eddycast.emulators.interface import Emulator
from eddycast.emulators.parameters import parameters_for
from eddycast.errors import require_count
from eddycast.systems.interface import Setting
from eddycast.systems.settings import Given, deal_members, read_requests
from eddycast.systems.user import Function


def forecast(
    model: ModelSource | Emulator,
    start: Source | None = None,
    *,
    steps: int,
    members: int | None = None,
    system: Function | None = None,
    settings: Mapping[str, Given] | None = None,
    member: int | None = None,
    at: int | str | None = None,
    period: str | None = None,
    keep_every: int = 1,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Continue each trajectory of `start` by `steps` intervals, `members` times over.

    Args:
        model: An emulator, a model file in TOML, or what `learn` made.
        start: Trajectories on the model's grid. An emulator runs each at its own parameters.
            Or a result of `assimilate`: the members then take the draws of its final ensemble in
            turn, with any parameters that it estimated. A shipped model needs none: each member
            then takes the shipped state that is nearest to its parameters.
        members: For each start. By default 1, or as many as a posterior has draws.
        system: The user's own step, for a model file.
        settings: Parameters to run at instead: a number, a list, or "A:B" to draw one per member.
        member, at, period: The one member of `start`, and the snapshot, to go on from.
        keep_every: Save only the states at multiples of this many steps.
        out: The NetCDF file to stream to. The same call resumes after a kill. With none, the
            result stays in memory.
    """
    require_count("steps", steps, most=MOST_STEPS)
    require_count("keep_every", keep_every, most=steps)
    require_apart(out, start)
    transition = load_transition(model, system)
    dynamics = transition.as_dynamics()
    names = dynamics.ranges if isinstance(dynamics, Emulator) else transition.parameters
    requests = read_requests(settings, dict.fromkeys(names, Setting(0, "")))
    launch = Launch.read(
        shipped_start(model) if start is None else start, transition, member, at, period
    )
    copies = launch.draws if members is None else members
    # Noise goes by the time, or a forecast from a forecast with its seed would repeat that noise.
    first_step = int(math.fmod(round(launch.time / launch.layout.interval), 2**30))

    def plan(seed: int) -> Recording:
        starts = 1 if start is None else len(launch.members)
        dealt = deal_members(copies, {}, np.arange(starts), requests, seed)
        if start is None:
            dealt = dealt._replace(starts=launch.nearest(dealt.parameters, len(dealt.starts)))
        draws = np.arange(len(dealt.starts)) % copies % launch.draws
        parameters = {name: rows[dealt.starts, draws] for name, rows in launch.parameters.items()}
        parameters |= dealt.parameters
        warnings: list[str] = []
        remedy = "check the model's parameters, or give it a shorter time_step"
        if isinstance(dynamics, Emulator):
            parameters, warnings = parameters_for(dynamics, parameters, len(dealt.streams))
            remedy = "train the model for longer, or use the `local` architecture, which is bounded"
        ensemble = Ensemble(
            dynamics,
            lambda tile: launch.states(dealt.starts[tile], draws[tile]),
            parameters,
            dealt.streams,
            seed,
            first_step,
            epoch=launch.time - first_step * launch.layout.interval,
        )
        return Recording(
            ensemble,
            launch.layout,
            range(keep_every, steps + 1, keep_every),
            remedy,
            bookkeeping={"start_member": launch.members.start + dealt.starts},
            attributes={"warnings": "\n".join(warnings)} if warnings else {},
        )

    job = {
        "model": fingerprint((dynamics, transition.parameters)),
        "set": {name: request.text for name, request in requests.items()},
        "members": int(copies),
        "steps": int(steps),
        "keep_every": int(keep_every),
        "start": launch.description,
    }
    return record("forecast", job, plan, seed, out, overwrite)
