"""Learn the unknown parts of a state-space model from noisy observations."""

import json
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eddycast.api.assimilate import assimilate
from eddycast.assimilation.alignment import align
from eddycast.assimilation.learning.draft import Draft
from eddycast.assimilation.learning.files import LearnedModel, listed
from eddycast.assimilation.learning.fitting import fit, require_size
from eddycast.assimilation.learning.guesses import guess, unobserved_sites
from eddycast.assimilation.learning.plan import Plan
from eddycast.assimilation.learning.windows import hold_out
from eddycast.assimilation.model_file import ModelFile
from eddycast.assimilation.observations import Observations
from eddycast.data.atomic import PathLike
from eddycast.data.fingerprint import fingerprint
from eddycast.data.netcdf import require_apart
from eddycast.data.observations import ObservationSource, Record, read_record
from eddycast.data.workspace import workspace
from eddycast.dynamics.keys import resolve_seed
from eddycast.errors import EddycastError, EddycastWarning
from eddycast.progress import show_progress
from eddycast.report.plain import plain
from eddycast.systems.user import Function
from eddycast.training.schedule import Budget

_WORSE = (
    "training made the held-out score worse, so the first guess is kept; give more data or "
    "updates, or lower learning_rate"
)
_HIDDEN = (
    "{} sites are never observed, and what is learned of them need not be their true values; "
    "trust the estimates only at the others"
)


def learn(
    observations: ObservationSource,
    model: PathLike | Mapping[str, Any],
    *,
    unknown: str | Collection[str] | None = None,
    method: str = "filter",
    system: Function | None = None,
    emission: Function | None = None,
    minutes: float | None = None,
    updates: int | None = None,
    settings: Mapping[str, object] | None = None,
    validation: ObservationSource | None = None,
    truth: ObservationSource | None = None,
    variables: Sequence[str] = (),
    period: str | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> LearnedModel:
    """A whole model, for `assimilate` and `forecast`. Its known parts are kept exactly.

    Args:
        observations: Anything that `assimilate` reads: many sequences, or one long record.
        model: A model file, or its tables as a mapping.
        unknown: Of "transition", "emission" and the noises "Q" and "R"; or "none". A part's noise
            is learned with it. By default, whatever the model leaves unsaid.
        method: "filter", for the likelihood through an extended Kalman filter; or "dmm", for a
            deep Markov model with its inference network.
        system, emission: The user's own step and emission, in JAX, for the parts that are known.
        minutes: Time on the clock, compilation and validation included.
        updates: A budget that repeats exactly. With neither, the method's own.
        settings: Hyperparameters by name.
        validation: Observations by which to choose the weights. By default, a tenth is held out.
        truth: The true states behind `validation`. Its scores are recorded, and choose nothing.
        variables, period: The part of the observations to use.
        out: Where to save the model. With it, the same call resumes an interrupted training.
    """
    budget = Budget(updates, minutes)
    if out is not None and Path(out).suffix != ".safetensors":
        raise EddycastError(f"{out} would not be known for a model; end it in .safetensors")
    inputs = (observations, validation, truth)
    require_apart(out, [each for each in inputs if isinstance(each, str | os.PathLike)])
    if truth is not None and validation is None:
        raise EddycastError("--truth scores the sequences of --validation; give those too")
    plan = Plan.make(
        ModelFile.read(model),
        method,
        unknown,
        settings or {},
        system,
        emission,
        budget.fewer_checks,
    )

    seen = read_record(observations, variables, period)
    plan = plan.on_clock(seen.time_attributes)

    def read(record: Record) -> Observations:
        if not np.isfinite(record.values).any():
            raise EddycastError(f"{record.name} has no values; give some observations")
        aligned = align(record, plan.transition.layout, plan.emission)
        if aligned.variances is not None and np.isnan(aligned.variances).any():
            raise EddycastError(
                f"only some values of {record.name} have an error; give one for each or for none, "
                "or noise_variance under [emission]"
            )
        return aligned

    aligned, name = read(seen), seen.name
    require_size(plan, aligned)
    data = hold_out(aligned, name)
    if "transition" in plan.unknown and (hidden := unobserved_sites(plan, aligned)):
        warnings.warn(_HIDDEN.format(hidden), EddycastWarning, stacklevel=2)
    if validation is not None:
        data = aligned, read(read_record(validation, variables).on_clock(seen.time_attributes))
    guesses, origin = guess(plan, data[0]), {"observations": name, "fingerprint": fingerprint(data)}

    def monitor(draft: Draft) -> dict[str, float]:
        if truth is None or validation is None:
            return {}
        so_far, way = LearnedModel(plan, guesses, draft, {}), "network" if draft.network else None
        with show_progress(False), warnings.catch_warnings(action="ignore"):
            result = assimilate(
                validation,
                so_far,
                method=way,
                truth=truth,
                estimate="none",
                variables=variables,
                seed=0,
            )
        summary = json.loads(result.attrs["summary"])
        names = {"truth": "state_rmse", "truth_signal": "signal_rmse"}
        return {name: summary[key]["rmse"] for key, name in names.items() if key in summary}

    def train(seed: int, folder: Path | None) -> LearnedModel:
        draft = Draft.build(plan, guesses, seed)
        draft, record = fit(plan, draft, data, guesses.need_double, budget, seed, folder, monitor)
        if not record["best"]["updates"]:
            warnings.warn(_WORSE, EddycastWarning, stacklevel=3)
        record = plain({"seed": seed, "training": origin | record})
        return LearnedModel(plan, guesses, draft, record)

    if out is None:
        return train(resolve_seed(seed), None)
    job = {
        "method": method,
        "unknown": plan.unknown,
        "model": listed(plan.file.tables),
        "functions": [getattr(each, "__name__", each) for each in (system, emission)],
        "data": origin["fingerprint"],
        "truth": truth is not None,
        "minutes": minutes and float(minutes),
        "updates": updates and int(updates),
    }
    with workspace(out, plain(job) | dict(plan.settings), seed, overwrite) as work:
        learned = train(work.seed, work.folder)
        learned.save(work.out, overwrite=True)
    return learned
