"""Say how far an emulator can be trusted, by comparing it with runs of the truth."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import xarray as xr

from eddycast.api.models import load_model
from eddycast.data.atomic import PathLike, replacing
from eddycast.data.marks import share_found
from eddycast.data.netcdf import (
    Source,
    as_sources,
    name_of,
    provenance,
    require_apart,
    write_dataset,
)
from eddycast.data.trajectories import Trajectories
from eddycast.data.workspace import claimed_if_named
from eddycast.dynamics.keys import resolve_seed
from eddycast.emulators.drivers import MOST_DRIVEN_STEPS
from eddycast.emulators.interface import Emulator
from eddycast.emulators.linear import fit_linear
from eddycast.emulators.parameters import parameters_for
from eddycast.emulators.scaling import Scaling
from eddycast.errors import EddycastError, EddycastWarning
from eddycast.events import jets
from eddycast.report.plain import plain
from eddycast.report.summary import summarise
from eddycast.verification.climate import main_axis
from eddycast.verification.comparison import Plan, compare
from eddycast.verification.reading import read_truth
from eddycast.verification.sample import WARM_UP, Contender, Sample, shared_parameters, sort_truth

_SUFFIXES = (".html", ".htm", ".json", ".nc")


def verify(
    model: PathLike | Emulator,
    truth: Source | Sequence[Source],
    *,
    out: PathLike | None = None,
    members: int = 8,
    leads: int | Sequence[int] | None = None,
    starts: int | None = None,
    repeats: int | None = None,
    period: str | None = None,
    by: str | None = None,
    baseline: PathLike | Emulator | None = None,
    wavenumbers: int | None = None,
    count_jets: bool = False,
    max_snapshots: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Every score and curve of the model against the truth, with sampling errors.

    Args:
        out: A page (.html), the scores (.json) or the whole result (.nc).
        members: The size of each forecast ensemble.
        leads: The leads to score, in intervals, or just the longest.
        starts: How many forecasts are made in all.
        repeats: How many long runs the model makes for each run of the truth.
        by: The parameter to group the runs by. By default, all that vary.
        baseline: The model scored as `linear`. By default one is cross-fitted on the truth.
        wavenumbers: The last wavenumber in the spectrum's error.
        count_jets: Compare the number of jets and the rate at which it changes too.
        max_snapshots: The most snapshots of the truth to read. By default, 2**26 values.
    """
    require_apart(out, truth)
    if out is not None and Path(out).suffix.lower() not in _SUFFIXES:
        raise EddycastError(f"cannot tell what to write in {out}; end it in .html, .json or .nc")
    with claimed_if_named(out, overwrite) as path:
        seed, emulator = resolve_seed(seed), load_model(model)
        rival = None if baseline is None else load_model(baseline)
        sources = as_sources(truth)
        if rival is not None:
            emulator.layout.require_fit(rival.layout, "the model", "the baseline")
        both = emulator, rival or emulator
        data, notes = read_truth(
            sources,
            emulator.layout,
            period,
            max_snapshots,
            forcings=[*dict.fromkeys(both[0].drivers.names + both[1].drivers.names)],
            needed=both[0].needed | both[1].needed | count_jets,
            ignored=np.isnan(both[0].origin + both[1].origin),
        )
        if count_jets:
            jets.require_profiles(data.layout, name_of(sources[0]))
        warm_up = max(WARM_UP, emulator.history, rival.history if rival else 0)
        inputs = [name for name, (least, most) in emulator.ranges.items() if least < most]
        sample = sort_truth(data, warm_up, by, inputs)
        plan = Plan.suited_to(sample, members, leads, starts, repeats, wavenumbers)
        contender, extrapolations = _contender(emulator, sample)
        baselines = (
            [_contender(rival, sample)[0]] * 2 if rival else _cross_fitted(sample, emulator, notes)
        )
        counter = (lambda run: jets.count_jets(run[:, 0])) if count_jets else None

        result = compare(contender, baselines, sample, plan, seed, counter)
        seen = _overlap("model", emulator, data) + (
            _overlap("baseline", rival, data) if rival else []
        )
        along = main_axis(data.layout)
        settings = asdict(plan) | {
            "model": _name(model),
            "architecture": emulator.describe().get("architecture"),
            "truth": [name_of(source) for source in sources],
            "period": period,
            "baseline": None if baseline is None else _name(baseline),
            "regime": "jets" if count_jets else None,
        }
        result.attrs = provenance("verification", plain(settings), seed) | {
            "layout": json.dumps(data.layout.to_json()),
            "axis": "" if along is None else data.layout.grid[along].name,
            "warnings": "\n".join([*seen, *extrapolations, *notes]),
        }
        if path is not None:
            _write(result, path)
    return result


def _name(model: PathLike | Emulator) -> str:
    return "the emulator" if isinstance(model, Emulator) else str(model)


def _contender(model: Emulator, sample: Sample) -> tuple[Contender, list[str]]:
    segments, drivers = sample.truth.segments, model.drivers
    parameters, notes = parameters_for(model, shared_parameters(segments), len(segments))
    if not drivers.count:
        return Contender(model, parameters), notes
    if sample.truth.snapshots > MOST_DRIVEN_STEPS:
        raise EddycastError(
            f"a model with a season or forcings is verified on at most {MOST_DRIVEN_STEPS:,} "
            "snapshots; give --max-snapshots"
        )
    drivers.require_units(sample.truth.forcing_units, "the truth")
    # One timetable holds all the segments, one after another.
    rows = [drivers.rows(s.drivers, s.start_time, s.interval, len(s)) for s in segments]
    clock = model.interval * np.cumsum([0, *map(len, rows)])
    series = {n: np.concatenate([each.drivers[n] for each in segments]) for n in drivers.names}
    contender = Contender(model.driven_by(np.concatenate(rows)), parameters, clock)
    return contender, notes + drivers.extrapolations(series)


def _cross_fitted(sample: Sample, model: Emulator, notes: list[str]) -> list[Contender]:
    """For each half of the truth, a linear model that was fitted on the other half."""
    parameters = shared_parameters(sample.truth.segments)
    alike = tuple(
        replace(segment, parameters={name: segment.parameters[name] for name in parameters})
        for segment in sample.truth.segments
    )
    sample = replace(sample, truth=replace(sample.truth, segments=alike))
    # A point may have no value at all in one half.
    scaling = Scaling.of(sample.truth) if sample.truth.holes else None
    try:
        fits = [fit_linear(sample.half(1 - half), None, model.drivers, scaling) for half in (0, 1)]
    except EddycastError as error:  # that is no reason to withhold the rest
        notes.append(f"there is no linear baseline: {str(error).partition(';')[0]}")
        return []
    with warnings.catch_warnings(action="ignore", category=EddycastWarning):
        driven = [_contender(each, sample)[0] for each in fits]
    return [replace(each, parameters=parameters) for each in driven]


def _overlap(role: str, model: Emulator, data: Trajectories) -> list[str]:
    """A warning if the data holds any of what the model, or one that it came from, learned."""
    record, shares = model.describe(), [0.0]
    while training := record.get("training"):
        shares.append(share_found(training.get("stretch_fingerprints", ()), data))
        record = training.get("from", {})
    part = f" (it holds about {max(max(shares), 0.01):.0%} of the training data)"
    if not max(shares):
        # A file of format 1 names only whole stretches.
        named, part = json.dumps(plain(model.describe())), ""
        wholes = [data, *(replace(data, segments=(segment,)) for segment in data.segments)]
        if not any(each.fingerprint() in named for each in wholes):
            return []
    return [
        f"the {role} was trained on this data{part}, so its scores are too good; use other runs, "
        "or another --period"
    ]


def _write(result: xr.Dataset, path: Path) -> None:
    if path.suffix.lower() == ".nc":
        write_dataset(result, path)
    elif path.suffix.lower() == ".json":
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(summarise(result), indent=1, allow_nan=False))
    else:
        from eddycast.report.page import write_page  # Matplotlib is slow to import

        write_page(result, path, overwrite=True)
