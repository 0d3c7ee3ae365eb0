"""A map of the jets' regimes against a parameter."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from eddycast.api.clusters import Scheduler, on_cluster
from eddycast.api.courses import Runnable, answered, course_of, is_system, name_of_model, runs_of
from eddycast.api.ensembles import Choice
from eddycast.api.launches import load_transition
from eddycast.data.atomic import PathLike
from eddycast.data.fingerprint import fingerprint
from eddycast.data.jobs import complete
from eddycast.data.labels import label
from eddycast.data.netcdf import Source, as_sources, provenance, require_apart
from eddycast.data.recording import MOST_STEPS
from eddycast.data.shards import Shard
from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError, require_count
from eddycast.events.blocks import Blocks
from eddycast.events.definitions import Definition
from eddycast.events.jets import require_profiles
from eddycast.events.listing import scene_of, track
from eddycast.events.regimes import conclude_regimes, run_pairs, tally_pairs
from eddycast.events.walking import Course
from eddycast.systems.interface import Setting
from eddycast.systems.settings import Given, read_requests

_COUNTER = Definition("nucleation")
_MOST_MEMBERS = 200_000
_PAIRS = ("before", "after")


def regimes(
    model: Runnable,
    start: Source | None = None,
    *,
    settings: Mapping[str, Given] | None = None,
    points: int = 25,
    members: int = 16,
    steps: int = 4000,
    spin_up: int | None = None,
    truth: Source | Sequence[Source] = (),
    shard: str | None = None,
    scheduler: Scheduler = None,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """The share of time with each number of jets, the rates of change, and where the lead passes.

    Args:
        model: An emulator, or a system.
        start: For an emulator that is not shipped: runs, of which each member takes the nearest in
            its parameters.
        settings: One parameter as a list, or as "A:B" for `points` even values, and single values
            of any others. By default, the trained range of the one parameter that varied.
        members: At each value.
        spin_up: Intervals to run and drop first. By default a quarter of `steps`, or more if a
            system needs it.
        truth: Runs of the solver, to be counted too and drawn on top.
        shard, scheduler: As for `forecast`.
        out: The NetCDF file to write. The same call resumes after a kill.
    """
    arguments = dict(locals())
    require_count("steps", steps, most=MOST_STEPS)
    require_count("spin_up", spin_up or 0, 0, MOST_STEPS)
    require_count("points", points, 2, 1000)
    require_count("members", members, 2)
    require_apart(out, [*as_sources(truth), *([] if start is None else [start])])
    share, name = Shard.read(shard, seed), name_of_model(model)
    runs = runs_of(model, Choice(start), members, _swept(model, settings, points), nearest=True)
    plan = runs.plan(0)
    require_profiles(plan.layout, name, "regimes are of jets")
    require_count("the total of members", plan.ensemble.size, most=_MOST_MEMBERS)
    varying = [key for key, values in plan.ensemble.parameters.items() if np.ptp(values)]
    varying = [key for key in varying if "," in runs.job["set"].get(key, "")]
    if len(varying) != 1:
        raise EddycastError("a map is against one parameter; --set one to a range A:B or a list")
    dropped = max(steps // 4, plan.spin_up()) if spin_up is None else spin_up
    counted = _count_truth(as_sources(truth), varying[0])
    job = runs.job | {"name": name, "parameter": varying[0], "steps": int(steps)}
    job |= {"spin_up": int(dropped), "truth": fingerprint([each[1] for each in counted.values()])}
    if scheduler is not None:
        return on_cluster(regimes, arguments, job, Blocks.of(plan.ensemble).total)

    def run(seed: int, folder: Path | None) -> xr.Dataset:
        plan = runs.plan(seed)
        course = course_of(plan, runs.start, [_COUNTER], dropped + steps, name)
        own = course.blocks.share(share)
        members = {
            "pairs": (("member", *_PAIRS), _run(course, dropped, own, folder)),
            "member_value": ("member", plan.ensemble.parameters[varying[0]][own]),
            "noise_stream": ("member", plan.ensemble.streams[own]),
        }
        about = provenance("regimes", job, seed) | share.label
        return xr.Dataset(members | counted, attrs=about | {"warnings": "\n".join(plan.warnings)})

    return answered(run, conclude_regimes, job, share, seed, out, overwrite)


def _swept(model: Runnable, settings: Mapping[str, Given] | None, points: int) -> dict[str, Given]:
    """The settings, with any range as a list."""
    given = dict(settings or {})
    requests = read_requests(given, dict.fromkeys(given, Setting(0, "")))
    if not any(len(each.values) > 1 for each in requests.values()) and not is_system(model):
        emulator = load_transition(model).as_dynamics()  # type: ignore[arg-type]
        ranges = emulator.ranges if isinstance(emulator, Emulator) else {}
        free = {k: f"{a}:{b}" for k, (a, b) in ranges.items() if a < b and k not in given}
        return _swept(model, given | free, points) if free else given
    if sum(len(each.values) > 1 for each in requests.values()) > 1:
        raise EddycastError("a map is against one parameter; --set each other to a single value")
    return {
        name: np.linspace(*each.values, points) if each.drawn else each.values  # type: ignore[call-overload]
        for name, each in requests.items()
    }


def _run(course: Course, spin_up: int, own: range, folder: Path | None) -> np.ndarray:
    blocks = course.blocks.holding(own).items()
    pieces = {name: partial(run_pairs, course, block, spin_up) for name, block in blocks}
    done = complete(pieces, course.ensemble.dynamics.tiling, folder, "regimes")
    return course.blocks.rows_of(own, (each["pairs"] for each in done.values()))


def _count_truth(sources: Sequence[Source], parameter: str) -> dict[str, tuple]:
    pairs, values = [], []
    for file in map(label, sources):
        if parameter not in file.parameters:
            raise EddycastError(
                f"{file.name} lacks {parameter}; add it as a coordinate along 'member'"
            )
        found = track(file, _COUNTER, scene_of(file))
        pairs.append(
            tally_pairs(found.memories[:, :-1], found.memories[:, 1:], found.watched[:, 1:])
        )
        values.append(file.parameters[parameter])
    if not pairs:
        return {}
    return {
        "truth_pairs": (("truth_run", *_PAIRS), np.concatenate(pairs)),
        "truth_value": ("truth_run", np.concatenate(values)),
    }
