"""Run a system's equations."""

from collections.abc import Mapping
from pathlib import Path

import xarray as xr

from eddycast.api.clusters import Scheduler, on_cluster
from eddycast.api.ensembles import Choice, system_runs
from eddycast.api.observe import observe, observing_plan
from eddycast.data.atomic import PathLike, require_writable
from eddycast.data.netcdf import Source, require_apart
from eddycast.data.recording import MOST_STEPS, Recording, record
from eddycast.data.shards import Shard
from eddycast.errors import EddycastError, require_count
from eddycast.systems.settings import Given
from eddycast.systems.user import Function


def simulate(
    system: Function,
    *,
    steps: int,
    members: int = 1,
    settings: Mapping[str, Given] | None = None,
    spin_up: int | None = None,
    start: Source | None = None,
    member: int | None = None,
    at: int | str | None = None,
    period: str | None = None,
    save_field: bool = False,
    restart_every: int = 200,
    observations: PathLike | None = None,
    observing: Mapping[str, Given] | None = None,
    shard: str | None = None,
    scheduler: Scheduler = None,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Simulate `steps` snapshots of `members` runs for each start and each listed setting.

    Args:
        system: The name of a system, such as "beta-plane" or "lorenz96"; or your own step, as a
            function or as "module:function".
        settings: Constants by name: a number, a list, or "A:B" to draw one for each member.
        spin_up: Intervals to run and drop first. By default enough to forget the initial state,
            and none after a `start`.
        start: An earlier run, whose settings are inherited. Its seed continues it exactly, and
            any other seed branches from it.
        member, at, period: The one member of `start`, and the snapshot, to go on from.
        save_field: Also save the full field at every snapshot.
        restart_every: Snapshots between kept states. Starting between two replays from the first.
        observations: A second file to write, of noisy observations of the run.
        observing: The settings of `observe` for that file.
        shard: "I/N", to run only that share of the members, for `merge`.
        scheduler: The address of a Dask scheduler, or a client, to run the members on.
        out: The NetCDF file to write. The same call resumes after a kill. With none, the result
            stays in memory.
    """
    arguments = dict(locals())
    require_count("steps", steps, most=MOST_STEPS)
    require_count("restart_every", restart_every)
    require_count("spin_up", spin_up or 0, 0, MOST_STEPS)
    share = Shard.read(shard, seed)
    if shard is not None and observations is not None:
        raise EddycastError("a shard cannot write --observations; use `observe` after merging")
    _require_twin(observations, observing, out, overwrite)
    require_apart(out, start)
    require_apart(observations, start)
    runs = system_runs(system, Choice(start, member, at, period), members, settings, save_field)

    def recording(seed: int) -> Recording:
        plan = runs.plan(seed)
        dropped = plan.spin_up() if spin_up is None else spin_up
        saved = range(dropped + 1, dropped + steps + 1)
        return Recording(
            plan.ensemble,
            plan.layout,
            saved,
            plan.remedy,
            restart_steps=sorted({*saved[::restart_every], saved[-1]}),
            diagnostics=plan.diagnostics,
            bookkeeping={} if plan.start_members is None else {"start_member": plan.start_members},
        )

    job = runs.job | {
        "steps": int(steps),
        "spin_up": spin_up and int(spin_up),
        "save_field": save_field,
        "restart_every": int(restart_every),
    }
    if scheduler is None:
        run = record("simulation", job, recording, seed, out, overwrite, share)
    else:
        arguments |= {"observations": None, "observing": None}
        run = on_cluster(simulate, arguments, job, runs.plan(0).ensemble.size)
    if observations is not None:
        seed = int(run.attrs["seed"])
        observe(run, settings=observing, seed=seed, out=observations, overwrite=overwrite)
    return run


def _require_twin(
    observations: PathLike | None,
    observing: Mapping[str, Given] | None,
    out: PathLike | None,
    overwrite: bool,
) -> None:
    observing_plan(observing)
    if observations is None:
        if observing:
            raise EddycastError("--observe describes a file of observations; add --observations")
    elif require_writable(observations, overwrite).resolve() == (out and Path(out).resolve()):
        raise EddycastError("--observations and --out name one file; give two names")
