"""Estimate a state from noisy, gappy observations and a model."""

import json
import math
import os
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from eddycast.api.timetables import driven_through
from eddycast.assimilation import diagnostics
from eddycast.assimilation.alignment import align, off_the_mask, values_at
from eddycast.assimilation.ensemble import InflatedMethod
from eddycast.assimilation.findings import findings, noise_summary
from eddycast.assimilation.methods import Tuning, choose_method
from eddycast.assimilation.model import Initial, StateSpaceModel
from eddycast.assimilation.model_file import ModelFile
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Method
from eddycast.assimilation.problem import Problem
from eddycast.assimilation.results import KIND, FinalEnsemble, as_dataset, describe_state, renamed
from eddycast.assimilation.sources import Learned, ModelSource, open_model
from eddycast.data.atomic import PathLike
from eddycast.data.netcdf import Source, name_of, provenance, require_apart, write_dataset
from eddycast.data.observations import ObservationSource, Record, read_record
from eddycast.data.workspace import claimed_if_named
from eddycast.dynamics.keys import resolve_seed
from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError, EddycastWarning
from eddycast.report.plain import plain
from eddycast.systems.maps import site_layout
from eddycast.systems.user import Function


def assimilate(
    observations: ObservationSource,
    model: ModelSource,
    *,
    method: str | None = None,
    system: Function | Emulator | None = None,
    emission: Function | None = None,
    members: int | None = None,
    inflation: float | None = None,
    radius: float | None = None,
    lag: int | None = None,
    rotate: bool | None = None,
    outlier_threshold: float = 5.0,
    estimate: str | Sequence[str] | None = None,
    withhold: float = 0.0,
    truth: ObservationSource | None = None,
    start: Source | None = None,
    forcings: Source | None = None,
    variables: Sequence[str] = (),
    period: str | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """The posterior of each sequence of observations. Its `summary` attribute is JSON.

    Args:
        observations: A NetCDF or CSV file, or an xarray or pandas object.
        model: A model file, its tables as a mapping, or what `learn` made.
        method: Such as "unscented-smoother" or "letkf". By default, one that suits the model.
        system, emission: The user's own step and emission, as functions or as "module:function".
        members, inflation, radius, lag, rotate: The method's tuning. Inflation adapts by default.
        outlier_threshold: Reject values this many standard deviations off. 0 rejects none.
        estimate: "Q", "R" or both: scale the stated noise to maximise the likelihood. Or "none".
            By default, the chosen method and those with adaptive inflation do so only if the
            observations contradict the stated noise.
        withhold: Also run without this share of the observations, and score them.
        truth: True states to score against.
        start: An earlier result, whose final ensemble replaces the prior.
        forcings: Those of an emulator at every step, if the observations do not hold them.
        variables, period: The part of the observations to use.
    """
    inputs = (observations, model, truth, start, forcings)
    require_apart(
        out, [each for each in inputs if isinstance(each, str | os.PathLike | xr.Dataset)]
    )
    if not 0 <= withhold < 1:
        raise EddycastError(f"withhold is {withhold}; give a share from 0 to 1, such as 0.1")
    tuning = Tuning(members, inflation, radius, lag, rotate, outlier_threshold or None)
    noises = _noises(estimate)
    with claimed_if_named(out, overwrite) as path:
        seed, record = resolve_seed(seed), read_record(observations, variables, period)
        source = open_model(model, system=system, emission=emission)
        whole = _stated_model(source, system, emission)
        if isinstance(emulator := whole.transition.dynamics, Emulator):
            record = record.without(emulator.drivers.names)
        earlier = None if start is None else FinalEnsemble.read(start, whole.transition)
        clock = whole.transition.layout.time_attributes if earlier is None else earlier.time.attrs
        record = record.on_clock(clock)
        since = None if earlier is None else earlier.time_in(record)
        aligned = align(record, whole.transition.layout, whole.emission, since)
        aligned, notes = off_the_mask(aligned, whole)
        transition, counted, extrapolations, last_forcings = driven_through(
            whole.transition,
            aligned,
            record,
            observations,
            forcings,
            earlier.forcings if earlier else {},
        )
        if isinstance(source, ModelFile) and earlier is None:
            whole = replace(whole, initial=source.initial(transition))
        starts = None if earlier is None else earlier.vectors(whole.transition, len(aligned.values))

        if method == "network":
            name, chosen = method, _network(source, bool(noises or earlier))
        else:
            name, chosen, tuning = choose_method(method, whole, aligned, tuning)
        # Runs that go on from each other with one seed must not repeat their noise.
        stream = seed if since is None else seed ^ zlib.crc32(repr(since).encode())
        problem = Problem(chosen, replace(whole, transition=transition), counted, stream, starts)
        if np.isnan(problem.error_variances()).any():
            raise EddycastError(
                f"the noise of {record.name} is not known; give noise_variance under [emission], "
                "or an error for every value"
            )
        rows = slice(int(earlier is not None), None)  # the start's own row is not news
        truths = _truths(truth, whole, aligned[:, rows], record, isinstance(source, Learned))

        # A method that was named and does not adapt gets the model exactly as stated.
        adapts = method is None or (isinstance(chosen, InflatedMethod) and inflation is None)
        problem, factors, solved = problem.solve_fitting(noises if adapts else noises or ())
        posterior, shown = solved.rows(rows), aligned[:, rows]
        diagnostics.require_finite(posterior, shown)
        result = as_dataset(posterior, whole, shown, record, truths.get("truth"))
        summary, doubts = findings(result, posterior, shown)
        summary, notes = {"method": name} | summary, notes + doubts
        if factors:
            summary["noise"] = noise_summary(problem, factors)
        if factors and noises is None:
            scaled = " and ".join(f"{key} by {factor:.3g}" for key, factor in factors.items())
            notes.append(
                f"the observations contradict the stated noise, so this run multiplies {scaled}; "
                "correct the model, or add --estimate none to keep it"
            )
        if withhold:
            summary["withheld"] = problem.withheld_scores(withhold, solved)
        if "truth" in truths:
            moments = (
                result[each].to_numpy() for each in ("state_mean", "state_variance", "truth")
            )
            summary["truth"] = diagnostics.gaussian_scores(*moments)
        if "signal" in truths:
            signal = np.asarray(posterior.estimate.signal)
            summary["truth_signal"] = diagnostics.gaussian_scores(signal, None, truths["signal"])

        settings = {
            "method": name,
            **({} if name == "network" else vars(tuning)),
            "observations": record.name,
            "model": source.tables if isinstance(source, ModelFile) else _text(model),
            "system": _text(system),
            "emission": _text(emission),
            "estimate": noises,
            "noise_factors": factors,
            "withhold": withhold,
            "period": period,
            "forcings": None if forcings is None else name_of(forcings),
            "start": earlier and earlier.name,
            "state": describe_state(whole.transition)
            | {"time": shown.times[0, -1], "forcings": last_forcings},
            "variables": ["state_mean"],
        }
        told = extrapolations + notes
        result.attrs = provenance(KIND, plain(settings), seed) | {
            "summary": json.dumps(plain(summary | {"seed": seed, "warnings": told})),
            "warnings": "\n".join(told),
        }
        for note in notes:
            warnings.warn(note, EddycastWarning, stacklevel=2)
        result = renamed(result, record, whole.transition.layout)
        if path is not None:
            write_dataset(result, path)
    return result


def _noises(estimate: str | Sequence[str] | None) -> list[str] | None:
    if estimate is None:
        return None
    names = estimate.split(",") if isinstance(estimate, str) else estimate
    return sorted({name.strip().upper() for name in names} - {"", "NONE"})


def _stated_model(
    source: ModelFile | StateSpaceModel | Learned,
    system: Function | Emulator | None,
    emission: Function | None,
) -> StateSpaceModel:
    """That of a model file lacks its prior, which may depend on the time of year."""
    if not isinstance(source, ModelFile):
        return source if isinstance(source, StateSpaceModel) else source.model
    transition = source.transition(system)
    emitted = source.emission(transition, emission)
    if np.isnan(getattr(emitted, "matrix", 0)).any():
        raise EddycastError(f"[emission] of {source.name} gives only a size; learn it, or state it")
    return StateSpaceModel(Initial(np.zeros(transition.size), None), transition, emitted)


def _truths(
    truth: ObservationSource | None,
    model: StateSpaceModel,
    rows: Observations,
    observed: Record,
    learned: bool,
) -> dict[str, np.ndarray]:
    """A learned state may be in any coordinates, so its signal is scored too."""
    if truth is None:
        return {}
    record, layout, truths = read_record(truth), model.transition.layout, {}
    if isinstance(emulator := model.transition.dynamics, Emulator):
        record = record.without(emulator.drivers.names)
    size = record.values.shape[2]
    if learned and size == model.emission.size:
        channels = site_layout(size, layout.interval)
        truths["signal"] = values_at(replace(record, positions={}), channels, rows, observed)
    if not truths or size == math.prod(layout.shape):
        truths["truth"] = values_at(record, layout, rows, observed)
    return truths


def _network(source: object, needs_filter: bool) -> Method:
    if not isinstance(source, Learned) or source.network is None:
        raise EddycastError(
            "this model has no inference network; make one with learn --method dmm, or choose "
            "another --method"
        )
    if needs_filter:
        raise EddycastError("a network takes neither --start nor --estimate; use a filter")
    return source.network


def _text(source: object) -> str | None:
    if source is None or isinstance(source, str):
        return source
    return (
        str(source) if hasattr(source, "__fspath__") else getattr(source, "__name__", "in memory")
    )
