"""Run a model on from the end of some trajectories, or from a posterior."""

from collections.abc import Mapping

import xarray as xr

from eddycast.api.clusters import Scheduler, on_cluster
from eddycast.api.ensembles import Choice, model_runs
from eddycast.assimilation.sources import ModelSource
from eddycast.data.atomic import PathLike
from eddycast.data.netcdf import Source, require_apart
from eddycast.data.recording import MOST_STEPS, Recording, record
from eddycast.data.shards import Shard
from eddycast.emulators.interface import Emulator
from eddycast.errors import require_count
from eddycast.systems.settings import Given
from eddycast.systems.user import Function


def forecast(
    model: ModelSource | Emulator,
    start: Source | None = None,
    *,
    steps: int,
    members: int | None = None,
    system: Function | None = None,
    settings: Mapping[str, Given] | None = None,
    forcings: Source | None = None,
    member: int | None = None,
    at: int | str | None = None,
    period: str | None = None,
    keep_every: int = 1,
    shard: str | None = None,
    scheduler: Scheduler = None,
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
        forcings: The future values of the model's forcings, if `start` does not hold them.
        member, at, period: The one member of `start`, and the snapshot, to go on from.
        keep_every: Save only the states at multiples of this many steps.
        shard: "I/N", to run only that share of the members, for `merge`.
        scheduler: The address of a Dask scheduler, or a client, to run the members on.
        out: The NetCDF file to stream to. The same call resumes after a kill. With none, the
            result stays in memory.
    """
    arguments = dict(locals())
    require_count("steps", steps, most=MOST_STEPS)
    require_count("keep_every", keep_every, most=steps)
    require_apart(out, start)
    share = Shard.read(shard, seed)
    require_apart(out, forcings)
    choice = Choice(start, member, at, period)
    runs = model_runs(model, choice, members, settings, system, forcings=forcings, horizon=steps)

    def recording(seed: int) -> Recording:
        plan = runs.plan(seed)
        assert plan.start_members is not None
        return Recording(
            plan.ensemble,
            plan.layout,
            range(keep_every, steps + 1, keep_every),
            plan.remedy,
            bookkeeping={"start_member": plan.start_members},
            attributes={"warnings": "\n".join(plan.warnings)} if plan.warnings else {},
        )

    job = runs.job | {"steps": int(steps), "keep_every": int(keep_every)}
    if scheduler is not None:
        return on_cluster(forecast, arguments, job, runs.plan(0).ensemble.size)
    return record("forecast", job, recording, seed, out, overwrite, share)
