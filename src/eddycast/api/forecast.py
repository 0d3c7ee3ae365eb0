"""Run an emulator on from the end of some trajectories."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from eddycast.api.models import load_model
from eddycast.data.atomic import PathLike
from eddycast.data.fingerprint import fingerprint
from eddycast.data.labels import label
from eddycast.data.netcdf import Source
from eddycast.data.recording import MOST_STEPS, Recording, record
from eddycast.data.starts import Start
from eddycast.dynamics.ensemble import Ensemble
from eddycast.emulators.interface import Emulator
from eddycast.emulators.parameters import parameters_for
from eddycast.errors import require_count
from eddycast.systems.interface import Setting
from eddycast.systems.settings import Given, deal_members, read_requests


def forecast(
    model: PathLike | Emulator,
    start: Source,
    *,
    steps: int,
    members: int = 1,
    settings: Mapping[str, Given] | None = None,
    member: int | None = None,
    at: int | None = None,
    period: str | None = None,
    keep_every: int = 1,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Continue each trajectory of `start` by `steps` intervals, `members` times over.

    Args:
        model: An emulator, or its file.
        start: Trajectories on the model's grid. Each runs at its own parameters.
        settings: Parameters to run at instead: a number, a list, or "A:B" to draw one per member.
        member, at, period: The one member of `start`, and the snapshot, to go on from.
        keep_every: Save only the states at multiples of this many steps.
        out: The NetCDF file to stream to. The same call resumes after a kill. With none, the
            result stays in memory.
    """
    require_count("steps", steps, most=MOST_STEPS)
    require_count("keep_every", keep_every, most=steps)
    emulator = load_model(model)
    known = {name: Setting(least, "") for name, (least, _) in emulator.ranges.items()}
    requests = read_requests(settings, known)
    file = label(start, emulator.layout.names, period, emulator.interval)
    emulator.layout.require_fit(file.layout, "the model", file.name)
    chosen = Start.choose(file, member, at)
    windows = chosen.windows(emulator.history)

    def plan(seed: int) -> Recording:
        dealt = deal_members(members, chosen.parameters, np.arange(len(windows)), requests, seed)
        parameters, warnings = parameters_for(emulator, dealt.parameters, len(dealt.streams))
        ensemble = Ensemble(
            emulator,
            lambda tile: emulator.states_from(windows[dealt.starts[tile]]),
            parameters,
            dealt.streams,
            seed,
            epoch=chosen.time,
        )
        return Recording(
            ensemble,
            file.layout,
            range(keep_every, steps + 1, keep_every),
            remedy="train the model for longer, or use the `local` architecture, which is bounded",
            bookkeeping=chosen.origins(dealt.starts),
            attributes={"warnings": "\n".join(warnings)} if warnings else {},
        )

    job = {
        "model": fingerprint(emulator),
        "set": {name: request.text for name, request in requests.items()},
        "members": int(members),
        "steps": int(steps),
        "keep_every": int(keep_every),
        "start": chosen.describe(emulator.history),
    }
    return record("forecast", job, plan, seed, out, overwrite)
