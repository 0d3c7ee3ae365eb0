"""Fit an emulator to trajectories, from nothing or from another model."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from eddycast.data.layout import Layout
from eddycast.data.trajectories import Trajectories
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.examples import Examples, batch_loss, split
from eddycast.emulators.fitted import Blueprint, Fitted
from eddycast.emulators.linear import Linear, fit_linear
from eddycast.emulators.network import Network, Runs
from eddycast.emulators.scaling import Scaling
from eddycast.emulators.symmetry import is_ring, mirror_signs
from eddycast.emulators.validation import Validation
from eddycast.errors import EddycastError
from eddycast.training.loop import Problem, optimise
from eddycast.training.optimiser import Optimiser
from eddycast.training.schedule import Budget
from eddycast.training.settings import Settings, resolve_settings

_FEWEST_DEFAULT_UPDATES = 2000
_PASSES_REMEMBERED, _STRONGEST_DECAY, _FINE_TUNING_DECAY = 20, 0.5, 0.02
_LINEAR_HELD_OUT, _LINEAR_CLIMATE_STEPS = 0.1, 1000


def settings_for(
    architecture: type[Fitted], given: Mapping[str, object], source: Network | None
) -> dict[str, float]:
    """The settings of a training. One from a `source` keeps its shape and lowers its rate."""
    if "replicas" in architecture.known_settings and jax.default_backend() != "cpu":
        given = {"replicas": 1, **given}
    if source is None:
        return resolve_settings(architecture.known_settings, given)
    shape = {name: source.blueprint.settings[name] for name in source.shape_settings}
    inherited = shape | {"learning_rate": source.fine_tuning_rate}
    settings = resolve_settings(architecture.known_settings, {**inherited, **given})
    for name, value in shape.items():
        if settings[name] != value:
            raise EddycastError(
                f"{name} is {value} in the model and cannot change; leave it, or drop --from"
            )
    return settings


def learn_linear(
    data: Trajectories, settings: Settings, seed: int
) -> tuple[Linear, dict[str, Any]]:
    """The linear model of all the data, with the scores of a twin that held some out."""
    parts = split(data, int(settings["history"]) + 1, _LINEAR_HELD_OUT)
    trial, model = fit_linear(parts.training, settings), fit_linear(data, settings)
    scores = Validation(trial, parts.held_out, data, seed, _LINEAR_CLIMATE_STEPS)(trial)
    record = {"too_short": parts.too_short, "updates": 0, "held_out_scores": scores}
    return model, model.describe()["training"] | record


def learn_network(
    architecture: type[Network],
    data: Trajectories,
    settings: Settings,
    budget: Budget,
    seed: int,
    source: Network | None = None,
    folder: Path | None = None,
) -> tuple[Network, dict[str, Any]]:
    """The trained model and the record of its training."""
    window = int(settings["history"] + settings["rollout"])
    parts = split(data, window, settings["held_out"])
    used = replace(data, segments=parts.training.segments + parts.held_out.segments)
    if settings["weight_decay"] < 0:
        decay = _suitable_decay(settings, parts.training.snapshots, fine_tuning=source is not None)
        settings = {**settings, "weight_decay": decay}
    if source is None:
        blueprint = Blueprint(data.layout, Conditioning.of(used), settings)
        model, runs = fresh_network(architecture, blueprint, used, parts.training, seed)
    else:
        model, runs = continued_network(source, settings, used, parts.training, seed)
    examples = Examples.of(runs, model.blueprint.conditioning.table(parts.training), window)
    validation = Validation(model, parts.held_out, used, seed, int(settings["climate_steps"]))

    def validate(weights: PyTree) -> dict[str, float]:
        scores = validation(model.with_weights(weights))
        return scores | {"score": scores["crps"] + settings["climate_weight"] * scores["hellinger"]}

    if budget.updates is None and budget.minutes is None:
        updates = int(settings["epochs"] * -(-len(examples.starts) // settings["batch"]))
        budget = replace(budget, updates=max(updates, _FEWEST_DEFAULT_UPDATES))
    optimiser = Optimiser(settings["weight_decay"], settings["clip"], settings["averaging"])
    problem = Problem(
        weights=model.weights,
        loss=batch_loss,
        context=(model.with_weights(None), examples),
        validate=validate,
        schedule=model.schedule(),
        optimiser=optimiser,
        checks=int(settings["checks"]),
        replicas=int(settings["replicas"]),
    )
    result = optimise(problem, budget, seed, folder)
    best = dict(result.log.best)
    record = {
        "snapshots": parts.training.snapshots,
        "held_out_snapshots": parts.held_out.snapshots,
        "too_short": parts.too_short,
        "updates": result.log.updates,
        "skipped_updates": result.skipped,
        "kept_update": best.pop("updates"),
        "seconds": round(result.log.seconds, 1),
        "held_out_scores": best,
        "checks": result.log.checks,
    }
    return model.with_weights(result.weights), record


def _suitable_decay(settings: Settings, snapshots: int, fine_tuning: bool) -> float:
    """Weights forget in a fixed number of passes over the data, so little data is not memorised."""
    if fine_tuning:
        return _FINE_TUNING_DECAY
    updates = _PASSES_REMEMBERED * snapshots / settings["batch"]
    return min(1 / (settings["learning_rate"] * updates), _STRONGEST_DECAY)


def fresh_network(
    architecture: type[Network],
    blueprint: Blueprint,
    data: Trajectories,
    training: Trajectories,
    seed: int,
) -> tuple[Network, Runs]:
    scaling = Scaling.of(data)
    runs = [scaling.normalise(segment.values, leading=1) for segment in training.segments]
    blank = architecture.blank(architecture.settled(blueprint, runs), np.random.default_rng(seed))
    return replace(blank, scaling=scaling).calibrated(runs), runs


def continued_network(
    source: Network, settings: Settings, data: Trajectories, training: Trajectories, seed: int
) -> tuple[Network, Runs]:
    conditioning, inherited = source.blueprint.conditioning.extended(data)
    blueprint = Blueprint(data.layout, conditioning, settings)
    # A parameter that is new to the model starts with no effect.
    old = np.asarray(source.weights.parameter_rows)
    rows = np.zeros((len(inherited), *old.shape[1:]), old.dtype)
    for row, index in enumerate(inherited):
        rows[row] = 0 if index is None else old[index]
    source = eqx.tree_at(lambda model: model.weights.parameter_rows, source, rows)

    _require_same_symmetry(source.layout, data.layout)
    if data.layout.shape != source.layout.shape:
        _regridded(source.layout, data.layout).require_fit(data.layout, "the model", "the data")
        model, runs = fresh_network(type(source), blueprint, data, training, seed)
        return model.seeded_by(source), runs
    source.layout.require_fit(data.layout, "the model", "the data")
    scaling = source.scaling
    scaling.require_constants(data)
    runs = [scaling.normalise(segment.values, leading=1) for segment in training.segments]
    return replace(source, blueprint=blueprint, scaling=scaling, record="{}").widened(runs), runs


def _require_same_symmetry(ours: Layout, theirs: Layout) -> None:
    if is_ring(ours) != is_ring(theirs):
        raise EddycastError(
            f"the grid of only the {'model' if is_ring(ours) else 'data'} is periodic; "
            "give both the same modulo, or train without --from"
        )
    # The two halves of a bounded grid were scaled alike only if the model knew of the mirror.
    signs = mirror_signs(theirs)
    if not (is_ring(ours) or signs is None or np.array_equal(signs, mirror_signs(ours))):  # type: ignore[arg-type]
        raise EddycastError(
            "the data declares a reflection that the model lacks; add --set reflection=none"
        )


def _regridded(ours: Layout, theirs: Layout) -> Layout:
    """Our layout on their grid, if that is the same ring with other points."""
    same_ring = all(map(is_ring, (ours, theirs))) and math.isclose(
        ours.grid[0].period or 0, theirs.grid[0].period or 0, rel_tol=1e-5
    )
    return replace(ours, grid=theirs.grid) if same_ring else ours
