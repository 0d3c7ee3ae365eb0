"""What `events` and `regimes` run: a model or a system, watched for some events."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from eddycast.api.ensembles import Choice, Plan, Runs, model_runs, system_runs
from eddycast.assimilation.sources import ModelSource
from eddycast.data.atomic import PathLike
from eddycast.data.jobs import job_space
from eddycast.data.netcdf import Source, write_dataset
from eddycast.data.shards import Shard
from eddycast.data.starts import Start
from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError, issue_warnings
from eddycast.events.definitions import Definition, Scene
from eddycast.events.interface import Event, Memory
from eddycast.events.walking import Course
from eddycast.systems.catalogue import names_a_system
from eddycast.systems.settings import Given
from eddycast.systems.user import Function

Runnable: TypeAlias = "ModelSource | Emulator | Function"

_SNAPSHOTS_RECALLED, _VALUES_RECALLED = 128, 2**25


def runs_of(
    source: Runnable,
    choice: Choice,
    members: int,
    settings: Mapping[str, Given] | None,
    system: Function | None = None,
    nearest: bool = False,
    forcings: Source | None = None,
    horizon: int | None = None,
) -> Runs:
    if not is_system(source):
        return model_runs(source, choice, members, settings, system, nearest, forcings, horizon)  # type: ignore[arg-type]
    if system is not None or forcings is not None:
        raise EddycastError("--system and --forcings go with a model, not a system; drop them")
    return system_runs(source, choice, members, settings)  # type: ignore[arg-type]


def answered(
    run: Callable[[int, Path | None], xr.Dataset],
    conclude: Callable[[xr.Dataset], xr.Dataset],
    job: Mapping[str, Any],
    share: Shard,
    seed: int | None,
    out: PathLike | None,
    overwrite: bool,
) -> xr.Dataset:
    """`run` takes the seed and the folder for its pieces. A shard is concluded when merged."""
    with job_space(out, {**job, **share.label}, seed, overwrite) as (seed, folder, path):
        result = run(seed, folder)
        result = result if share.label else conclude(result)
        if path:
            write_dataset(result, path)
    issue_warnings(result.attrs.get("cautions", ""))
    return result


def is_system(source: Runnable) -> bool:
    if isinstance(source, str):
        return names_a_system(source) and not Path(source).is_file()
    return callable(source) and not hasattr(source, "describe")


def name_of_model(source: Runnable) -> str:
    if isinstance(source, str | Path):
        return Path(source).name
    return getattr(source, "__name__", "the model")


def scene_of_plan(plan: Plan, name: str) -> Scene:
    return Scene(name, plan.layout, plan.ensemble.dynamics.origin, plan.diagnostics)


def course_of(
    plan: Plan, start: Start | None, definitions: Sequence[Definition], steps: int, name: str
) -> Course:
    events = tuple(each.bind(scene_of_plan(plan, name)) for each in definitions)
    plan.ensemble.start(np.zeros(1, int))  # any replay happens once, before the threads need it
    recalled = tuple(_recall(each, plan, start) for each in events)
    return Course(plan.ensemble, events, steps, plan.remedy, recalled)


def _recall(event: Event, plan: Plan, start: Start | None) -> Memory | None:
    """So that a forecast counts the jets of its start as a listing of that run does."""
    if start is None or plan.start_members is None or not event.recalls:
        return None
    affordable = _VALUES_RECALLED // (len(start.members) * math.prod(plan.layout.shape))
    gaps = np.flatnonzero(~start.file.consecutive[: start.index])
    first = max(start.index - min(affordable, _SNAPSHOTS_RECALLED), gaps.max(initial=-1) + 1)
    past = start.file.values(start.rows, slice(first, start.index + 1))
    return event.recall(past)[plan.start_members - start.members.start]


def events_in_training(plan: Plan, definition: Definition) -> int | None:
    """How many such events the data behind an emulator held, if its record can tell."""
    if not isinstance(model := plan.ensemble.dynamics, Emulator):
        return None
    record: dict[str, Any] = model.describe()
    counts = []
    while record:  # back through the models that it was fine-tuned from
        training = record.get("training", {})
        counts.append(definition.count_in(training.get("census", {})))
        record = training.get("from", {})
    return None if None in counts else sum(counts)  # type: ignore[arg-type]
