"""Turn what a user asks for into an ensemble: of a model, or of a system's equations."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Int

from eddycast.api.launches import Launch, load_transition
from eddycast.api.models import shipped_start
from eddycast.api.timetables import CountedEnsemble, driving_for
from eddycast.assimilation.sources import ModelSource
from eddycast.data.fingerprint import fingerprint
from eddycast.data.labels import label
from eddycast.data.layout import Diagnostic, Layout
from eddycast.data.netcdf import Source
from eddycast.data.starts import Start
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.keys import Purpose, member_keys
from eddycast.emulators.interface import Emulator
from eddycast.emulators.parameters import parameters_for
from eddycast.errors import EddycastError
from eddycast.systems.catalogue import find_system
from eddycast.systems.interface import Setting, System
from eddycast.systems.restart import Restart
from eddycast.systems.settings import Given, Members, Request, deal_members, read_requests
from eddycast.systems.user import Function, code_fingerprint


class Choice(NamedTuple):
    """Where members set out from, as the user gave it."""

    start: Source | None = None
    member: int | None = None
    at: int | str | None = None
    period: str | None = None


@dataclass(frozen=True)
class Plan:
    """Members are grouped by start, then by listed values, with `copies` in each group."""

    ensemble: Ensemble
    layout: Layout
    copies: int
    remedy: str
    """What to do about a blow-up."""
    start_members: Int[np.ndarray, " member"] | None
    """Which member of the start's file each continues."""
    warnings: list[str] = field(default_factory=list)
    diagnostics: Mapping[str, Diagnostic] = field(default_factory=dict)
    spin_up: Callable[[], int] = int
    """The intervals to drop by default."""
    draws: int = 1
    """The states of each start, which its members take in turn."""


class Runs(NamedTuple):
    plan: Callable[[int], Plan]
    """For a seed."""
    job: dict[str, Any]
    """All but the seed that decides the members, as JSON values."""
    start: Start | None
    """If they continue trajectories."""


def model_runs(
    model: ModelSource | Emulator,
    choice: Choice,
    members: int | None,
    settings: Mapping[str, Given] | None,
    system: Function | None = None,
    nearest: bool = False,
    forcings: Source | None = None,
    horizon: int | None = None,
) -> Runs:
    """With `nearest`, or no start, each member takes the start that is nearest in parameters.

    A model with forcings needs the `horizon`: the most steps that any member will take.
    """
    transition = load_transition(model, system)
    dynamics = transition.as_dynamics()
    names = dynamics.ranges if isinstance(dynamics, Emulator) else transition.parameters
    requests = read_requests(settings, dict.fromkeys(names, Setting(0, "")))
    nearest = nearest or choice.start is None
    source = shipped_start(model) if choice.start is None else choice.start
    launch = Launch.read(source, transition, *choice[1:])
    copies = launch.draws if members is None else members
    # Noise goes by the time, or a forecast from a forecast with its seed would repeat that noise.
    first_step = int(math.fmod(round(launch.time / launch.layout.interval), 2**30))
    kind, notes = Ensemble, list[str]()
    if forcings is not None and not (isinstance(dynamics, Emulator) and dynamics.drivers.forcings):
        raise EddycastError("the model has no forcings; drop --forcings, or train with --forcing")
    if isinstance(dynamics, Emulator) and dynamics.drivers.count:
        rows, notes, _ = driving_for(dynamics, launch, forcings, horizon)
        kind, first_step = CountedEnsemble, first_step % 2**20
        dynamics = dynamics.driven_by(rows, first_step)

    def plan(seed: int) -> Plan:
        starts = 1 if nearest else len(launch.members)
        dealt = deal_members(copies, {}, np.arange(starts), requests, seed)
        if nearest:
            dealt = dealt._replace(starts=launch.nearest(dealt.parameters, len(dealt.starts)))
        draws = np.arange(len(dealt.starts)) % copies % launch.draws
        parameters = {name: rows[dealt.starts, draws] for name, rows in launch.parameters.items()}
        parameters |= dealt.parameters
        warnings: list[str] = []
        remedy = "check the model's parameters, or give it a shorter time_step"
        if isinstance(dynamics, Emulator):
            parameters, warnings = parameters_for(dynamics, parameters, len(dealt.streams))
            remedy = "train the model for longer, or use the `local` architecture, which is bounded"
        ensemble = kind(
            dynamics,
            lambda tile: launch.states(dealt.starts[tile], draws[tile]),
            parameters,
            dealt.streams,
            seed,
            first_step,
            epoch=launch.time - first_step * launch.layout.interval,
        )
        origins = launch.members.start + dealt.starts
        return Plan(
            ensemble, launch.layout, copies, remedy, origins, warnings + notes, draws=launch.draws
        )

    job = {
        "model": fingerprint((dynamics, transition.parameters)),
        "set": {name: request.text for name, request in requests.items()},
        "members": int(copies),
        "start": launch.description,
    } | ({} if system is None else {"code": code_fingerprint(system)})
    return Runs(plan, job, launch.start)


def system_runs(
    system: Function,
    choice: Choice,
    members: int,
    settings: Mapping[str, Given] | None,
    save_field: bool = False,
) -> Runs:
    kind = find_system(system)
    requests = read_requests(settings, kind.settings)
    restart = None
    if choice.start is not None:
        file = label(choice.start, period=choice.period)
        restart = Restart(kind, Start.choose(file, choice.member, choice.at))
    elif choice[1:] != (None, None, None):
        raise EddycastError("--member, --at and --period choose within a start; give --start too")
    shared = {name: each.default for name, each in kind.settings.items() if each.shared}
    shared |= restart.shared if restart else {}
    shared |= {name: requests.pop(name).values[0] for name in list(shared) if name in requests}

    def plan(seed: int) -> Plan:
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
        return Plan(
            ensemble,
            solver.layout,
            members,
            solver.remedy,
            restart.start.members.start + dealt.starts if restart else None,
            diagnostics=solver.diagnostics,
            spin_up=lambda: 0 if restart else solver.spin_up(dealt.parameters),
        )

    job = {
        "system": kind.name,
        "shared": kind.recorded(shared),
        "set": {name: request.text for name, request in requests.items()},
        "members": int(members),
        "start": restart and restart.start.describe(1),
    } | ({"code": code_fingerprint(system)} if callable(system) or ":" in system else {})
    return Runs(plan, job, restart.start if restart else None)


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
    if math.prod(solver.layout.shape) != math.prod(restart.start.file.layout.shape):
        raise EddycastError(
            f"{restart.start.file.name} is on another grid; leave its size as it is, "
            "or simulate without --start"
        )
    return lambda members: restart.states[dealt.starts[members]]


@eqx.filter_jit
def _initial_states(solver: System, parameters: Mapping[str, np.ndarray], keys: Array) -> Array:
    return jax.vmap(solver.initial_state)(parameters, keys)  # type: ignore[arg-type]
