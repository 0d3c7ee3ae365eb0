"""Run a system's equations."""

from collections.abc import Callable, Mapping
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import xarray as xr
from jaxtyping import Array

from eddycast.api.observe import observe, observing_plan
from eddycast.data.atomic import PathLike, require_writable
from eddycast.data.labels import label
from eddycast.data.netcdf import Source, require_apart
from eddycast.data.recording import MOST_STEPS, Recording, record
from eddycast.data.starts import Start
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.keys import Purpose, member_keys
from eddycast.errors import EddycastError, require_count
from eddycast.systems.catalogue import find_system
from eddycast.systems.interface import System
from eddycast.systems.restart import Restart
from eddycast.systems.settings import Given, Members, Request, deal_members, read_requests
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
        out: The NetCDF file to write. The same call resumes after a kill. With none, the result
            stays in memory.
    """
    kind = find_system(system)
    require_count("steps", steps, most=MOST_STEPS)
    require_count("restart_every", restart_every)
    require_count("spin_up", spin_up or 0, 0, MOST_STEPS)
    requests = read_requests(settings, kind.settings)
    _require_twin(observations, observing, out, overwrite)
    require_apart(out, start)
    require_apart(observations, start)
    restart = None
    if start is not None:
        restart = Restart(kind, Start.choose(label(start, period=period), member, at))
    elif (member, at, period) != (None, None, None):
        raise EddycastError("--member, --at and --period choose within a start; give --start too")
    shared = {name: each.default for name, each in kind.settings.items() if each.shared}
    shared |= restart.shared if restart else {}
    shared |= {name: requests.pop(name).values[0] for name in list(shared) if name in requests}

    def plan(seed: int) -> Recording:
        dealt = _deal(kind, members, restart, requests, seed)
        solver = kind.build(shared, dealt.parameters, save_field)
        first_step = restart.step if restart else 0
        ensemble = Ensemble(
            solver,
            _first_states(solver, dealt, restart, seed),
            dealt.parameters,
            dealt.streams,
            seed,
            first_step,
            epoch=restart.start.time - first_step * solver.interval if restart else 0.0,
        )
        dropped = spin_up or 0
        if spin_up is None and not restart:
            dropped = solver.spin_up(dealt.parameters)
        saved = range(dropped + 1, dropped + steps + 1)
        return Recording(
            ensemble,
            solver.layout,
            saved,
            solver.remedy,
            restart_steps=sorted({*saved[::restart_every], saved[-1]}),
            diagnostics=solver.diagnostics,
            bookkeeping=restart.start.origins(dealt.starts) if restart else {},
        )

    job = {
        "system": kind.name,
        "shared": shared,
        "set": {name: request.text for name, request in requests.items()},
        "members": int(members),
        "steps": int(steps),
        "spin_up": spin_up and int(spin_up),
        "save_field": save_field,
        "restart_every": int(restart_every),
        "start": restart and restart.start.describe(1),
    }
    run = record("simulation", job, plan, seed, out, overwrite)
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


def _deal(
    kind: type[System],
    members: int,
    restart: Restart | None,
    requests: Mapping[str, Request],
    seed: int,
) -> Members:
    if restart is None:
        defaults = {name: each.default for name, each in kind.settings.items() if not each.shared}
        return deal_members(members, defaults, np.zeros(1, int), requests, seed)
    streams, stride = np.arange(len(restart.start.members)), None
    if seed == restart.seed:
        streams, stride = restart.streams[restart.start.rows], restart.streams.max() + 1
    return deal_members(members, restart.start.parameters, streams, requests, seed, stride)


def _first_states(
    solver: System, dealt: Members, restart: Restart | None, seed: int
) -> Callable[[np.ndarray], Array | np.ndarray]:
    def from_nothing(members: np.ndarray) -> Array:
        parameters = {name: values[members] for name, values in dealt.parameters.items()}
        keys = member_keys(seed, Purpose.START, dealt.streams[members])
        return _initial_states(solver, parameters, keys)

    if restart is None:
        return from_nothing
    if solver.layout.shape != restart.start.file.layout.shape:
        raise EddycastError(
            f"{restart.start.file.name} is on another grid; leave its size as it is, "
            "or simulate without --start"
        )
    states = restart.states()
    return lambda members: states[dealt.starts[members]]


@eqx.filter_jit
def _initial_states(solver: System, parameters: Mapping[str, np.ndarray], keys: Array) -> Array:
    return jax.vmap(solver.initial_state)(parameters, keys)  # type: ignore[arg-type]
