"""Say how far an emulator can be trusted, by comparing it with runs of the truth."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import xarray as xr

from eddycast.api.models import load_model
from eddycast.data.atomic import PathLike, replacing, require_writable
from eddycast.data.netcdf import (
    Source,
    as_sources,
    name_of,
    provenance,
    require_apart,
    write_dataset,
)
from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.keys import resolve_seed
from eddycast.emulators.interface import Emulator
from eddycast.emulators.linear import fit_linear
from eddycast.emulators.parameters import parameters_for
from eddycast.errors import EddycastError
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
    path = None if out is None else _output(out, overwrite)
    seed, emulator = resolve_seed(seed), load_model(model)
    rival = None if baseline is None else load_model(baseline)
    sources = as_sources(truth)
    data, notes = read_truth(sources, emulator.layout, period, max_snapshots)
    if rival is not None:
        emulator.layout.require_fit(rival.layout, "the model", "the baseline")
    if count_jets:
        jets.require_profiles(data.layout, name_of(sources[0]))
    warm_up = max(WARM_UP, emulator.history, rival.history if rival else 0)
    inputs = [name for name, (least, most) in emulator.ranges.items() if least < most]
    sample = sort_truth(data, warm_up, by, inputs)
    plan = Plan.suited_to(sample, members, leads, starts, repeats, wavenumbers)
    contender, extrapolations = _contender(emulator, sample)
    baselines = [_contender(rival, sample)[0]] * 2 if rival else _cross_fitted(sample, notes)
    counter = (lambda run: jets.count_jets(run[:, 0])) if count_jets else None

    result = compare(contender, baselines, sample, plan, seed, counter)
    seen = [
        f"the {role} was trained on this data, so its scores are too good; use other runs"
        for role, each in (("model", emulator), ("baseline", rival))
        if each is not None and _trained_on(each, data)
    ]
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


def _output(out: PathLike, overwrite: bool) -> Path:
    if Path(out).suffix.lower() not in _SUFFIXES:
        raise EddycastError(f"cannot tell what to write in {out}; end it in .html, .json or .nc")
    return require_writable(out, overwrite)


def _name(model: PathLike | Emulator) -> str:
    return "the emulator" if isinstance(model, Emulator) else str(model)


def _contender(model: Emulator, sample: Sample) -> tuple[Contender, list[str]]:
    segments = sample.truth.segments
    parameters, notes = parameters_for(model, shared_parameters(segments), len(segments))
    return Contender(model, parameters), notes


def _cross_fitted(sample: Sample, notes: list[str]) -> list[Contender]:
    """For each half of the truth, a linear model that was fitted on the other half."""
    parameters = shared_parameters(sample.truth.segments)
    alike = tuple(
        replace(segment, parameters={name: segment.parameters[name] for name in parameters})
        for segment in sample.truth.segments
    )
    sample = replace(sample, truth=replace(sample.truth, segments=alike))
    try:
        return [Contender(fit_linear(sample.half(1 - half)), parameters) for half in (0, 1)]
    except EddycastError as error:  # a grid too large for it is no reason to withhold the rest
        notes.append(f"there is no linear baseline: {str(error).partition(';')[0]}")
        return []


def _trained_on(model: Emulator, data: Trajectories) -> bool:
    """Whether the model's record names this data, or any whole stretch of it."""
    record = json.dumps(plain(model.describe()))
    parts = [data, *(replace(data, segments=(segment,)) for segment in data.segments)]
    return any(part.fingerprint() in record for part in parts)


def _write(result: xr.Dataset, path: Path) -> None:
    if path.suffix.lower() == ".nc":
        write_dataset(result, path)
    elif path.suffix.lower() == ".json":
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(summarise(result), indent=1, allow_nan=False))
    else:
        from eddycast.report.page import write_page  # Matplotlib is slow to import

        write_page(result, path, overwrite=True)
