"""The odds of an event, or a list of those that a run holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import xarray as xr

from eddycast.api.clusters import Scheduler, on_cluster
from eddycast.api.courses import Runnable, answered, is_system
from eddycast.api.ensembles import Choice
from eddycast.api.event_lists import list_events
from eddycast.api.event_odds import Question
from eddycast.api.info import holds_tensors
from eddycast.data.atomic import PathLike
from eddycast.data.netcdf import Source, require_apart, write_dataset
from eddycast.data.recording import MOST_STEPS
from eddycast.data.shards import Shard
from eddycast.data.workspace import claimed_if_named
from eddycast.emulators.files import shipped_models
from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError, require_count
from eddycast.events.definitions import Definition, Level, Place
from eddycast.events.odds import conclude_odds
from eddycast.systems.settings import Given
from eddycast.systems.user import Function

_OF_A_FORECAST = ("start", "members", "settings", "at", "score", "repeats", "shard", "scheduler")


def events(
    source: "Runnable | Sequence[Runnable] | Source",
    start: Source | None = None,
    *,
    event: Function | None = None,
    above: Level | None = None,
    below: Level | None = None,
    where: Place | None = None,
    duration: int = 1,
    before: Function | None = None,
    before_above: Level | None = None,
    before_below: Level | None = None,
    steps: int | None = None,
    members: int | None = None,
    method: str = "direct",
    score: "Function | PathLike | Emulator | None" = None,
    repeats: int | None = None,
    system: Function | None = None,
    forcings: Source | None = None,
    settings: Mapping[str, Given] | None = None,
    member: int | None = None,
    at: int | str | None = None,
    period: str | None = None,
    shard: str | None = None,
    scheduler: Scheduler = None,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """The probability of an event within `steps` of `start`, and the law of the time to it.

    With data as the `source` and no `steps`, it lists the events in that data.

    Args:
        source: A model, several models, or a system.
        start: As for `forecast`, or for `simulate` if the source is a system.
        event: "nucleation", "coalescence", or your own function of a snapshot, which is true or
            positive at the event.
        above, below: Or a threshold, such as "u=0.08" or {"u": 0.08}.
        where: "max", "min", "mean", or a site such as "y=3.1". By default, anywhere.
        duration: The snapshots in a row for which a threshold or a function has to hold.
        before, before_above, before_below: A rival event. The event counts only if it comes first.
        members: For each start and listed setting, and in splitting for each repeat. By default
            1,000.
        method: "direct", or "splitting" for odds far below 1 / members.
        score: For splitting: your own function of a snapshot, which rises towards the event; or
            an emulator, whose forecast then ranks a solver's members.
        repeats: The independent estimates that splitting takes its interval from; 10 by default.
        forcings, shard, scheduler: As for `forecast`.
        out: The NetCDF file to write. The same call resumes after a kill.
    """
    arguments = dict(locals())
    target = Definition.read(event, above, below, where, duration)
    rival_flags = "--before, --before-above and --before-below"
    rival = Definition.read(before, before_above, before_below, where, flags=rival_flags)
    if where is not None and not any(each and each.variable for each in (target, rival)):
        raise EddycastError("--where places a threshold; give --above or --below, or drop it")
    if target and rival and target.variable == rival.variable:
        rival = replace(rival, where=target.where)  # so that both are of one number
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if steps is None:
        if any(map(_runs, sources)) or any(arguments[name] is not None for name in _OF_A_FORECAST):
            raise EddycastError("the odds of an event need a horizon; give --steps")
        if len(sources) != 1:
            raise EddycastError("events are listed for one file at a time; give one")
        require_apart(out, sources)  # type: ignore[arg-type]
        with claimed_if_named(out, overwrite) as path:
            listed = list_events(sources[0], target, rival, member, period)  # type: ignore[arg-type]
            if path:
                write_dataset(listed, path)
        return listed

    if target is None:
        raise EddycastError("no event is given; give --event, --above or --below")
    for each in sources:
        if (
            isinstance(each, str | Path)
            and Path(each).is_file()
            and not holds_tensors(Path(each))
            and not _runs(each)
        ):
            raise EddycastError(
                f"{each} is not a model; drop --steps to list its events, or give it as --start"
            )
    require_count("steps", steps, most=MOST_STEPS)
    require_apart(out, start)
    require_apart(out, forcings)
    share = Shard.read(shard, seed)
    question = Question.ask(
        sources,  # type: ignore[arg-type]
        Choice(start, member, at, period),
        [target, *filter(None, [rival])],
        steps=int(steps),
        members=members,
        method=method,
        score=score,
        repeats=repeats,
        settings=settings,
        system=system,
        forcings=forcings,
    )
    if scheduler is not None:
        return on_cluster(events, arguments, question.job, question.pieces)
    run = partial(question.answer, share)
    return answered(run, conclude_odds, question.job, share, seed, out, overwrite)


def _runs(source: object) -> bool:
    named = isinstance(source, str) and source in shipped_models()
    by_file = str(source).lower().endswith((".safetensors", ".toml"))
    return named or by_file or isinstance(source, Emulator) or is_system(source)  # type: ignore[arg-type]
