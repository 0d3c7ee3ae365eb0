"""Fit an emulator to trajectories, from nothing or from another model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from eddycast.data.layout import Layout
from eddycast.data.rings import is_ring, ring_axes
from eddycast.data.trajectories import VALUES_IN_MEMORY, Trajectories
from eddycast.emulators.balancing import balanced
from eddycast.emulators.centre import scaling_for
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.drift import Drift
from eddycast.emulators.drivers import Drivers
from eddycast.emulators.examples import Pools, Split, batch_loss, split
from eddycast.emulators.fitted import Blueprint, Fitted
from eddycast.emulators.linear import Linear, fit_linear
from eddycast.emulators.local import Local
from eddycast.emulators.network import Network, Runs
from eddycast.emulators.scaling import Scaling
from eddycast.emulators.standing import Standing
from eddycast.emulators.symmetry import mirror_signs
from eddycast.emulators.validation import Validation
from eddycast.errors import EddycastError
from eddycast.training.loop import Problem, Turns, optimise
from eddycast.training.optimiser import Optimiser
from eddycast.training.replicas import usual_replicas
from eddycast.training.schedule import Budget
from eddycast.training.settings import Settings, read_settings, resolve_settings

_FEWEST_DEFAULT_UPDATES = 2000
_PASSES_REMEMBERED, _STRONGEST_DECAY, _FINE_TUNING_DECAY = 20, 0.5, 0.02
_LINEAR_HELD_OUT, _LINEAR_CLIMATE_STEPS = 0.1, 1000

Record = dict[str, Any]


def settings_for(
    architecture: type[Fitted], given: Mapping[str, object], source: Network | None
) -> dict[str, float]:
    """The settings of a training. One from a `source` keeps its shape and lowers its rate."""
    given = read_settings(architecture.known_settings, given)
    if "replicas" in architecture.known_settings and jax.default_backend() != "cpu":
        given = {"replicas": usual_replicas(1), **given}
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
    data: Trajectories, drivers: Drivers, settings: Settings, seed: int
) -> tuple[Linear, Record]:
    """The linear model of all the data, with the scores of a twin that held some out."""
    parts = split(data, int(settings["history"]) + 1, _LINEAR_HELD_OUT)
    model = fit_linear(data, settings, drivers)
    twin = _linear_twin(parts, settings, model)
    validation = Validation(twin, parts.held_out, data, seed, _LINEAR_CLIMATE_STEPS)
    standing = Standing(validation, parts.held_out.snapshots, validation(twin))
    return model, _linear_record(model, parts, standing)


def learn_network(
    architecture: type[Network],
    data: Trajectories,
    drivers: Drivers,
    settings: Settings,
    budget: Budget,
    seed: int,
    source: Network | None = None,
    folder: Path | None = None,
    or_linear: bool = False,
) -> tuple[Fitted, Record]:
    """The trained model and its record. With `or_linear`, the linear model if that is better."""
    window = int(settings["history"] + settings["rollout"])
    parts = split(data, window, settings["held_out"])
    used = replace(data, segments=parts.training.segments + parts.held_out.segments)
    if settings["weight_decay"] < 0:
        decay = _suitable_decay(settings, parts.training.snapshots, fine_tuning=source is not None)
        settings = {**settings, "weight_decay": decay}
    if source is None:
        blueprint = Blueprint(data.layout, Conditioning.of(used, drivers), settings)
        model = fresh_network(architecture, blueprint, used, parts.training, seed)
    else:
        model = continued_network(source, settings, used, parts.training, seed)
    steps = int(settings["climate_steps"])
    validation = Validation(model, parts.held_out, used, seed, steps, int(settings["leads"]))
    plain = {"history": model.history}
    twin = _linear_twin(parts, plain, model)
    linear_scores = validation(twin)
    checked = {}

    def judge(network: Network) -> dict[str, float]:
        scores = validation(network)
        summary = scores.summary()
        summary["score"] = summary["crps"] + settings["climate_weight"] * summary["hellinger"]
        checked[summary["score"]] = scores
        return summary

    if budget.updates is None and budget.minutes is None:
        windows = sum(len(each) - window + 1 for each in parts.training.segments)
        updates = int(settings["epochs"] * -(-windows // settings["batch"]))
        budget = replace(budget, updates=max(updates, _FEWEST_DEFAULT_UPDATES))
    problem = _problem(model, Pools(parts.training, model, window, seed), judge)
    result = optimise(problem, budget, seed, folder)
    best, trained = dict(result.log.best), model.with_weights(result.weights)
    if isinstance(trained, Local) and trained.balance is not None:
        trained = balanced(trained, parts.training, seed)
        best |= judge(trained)
    scores = checked.get(best["score"]) or validation(trained)  # its check may precede a resume
    drifts = None
    if not is_ring(data.layout):
        drift = Drift(validation, used, steps)
        drifts = drift(trained), drift(twin)
    held_out, one_lead = parts.held_out.snapshots, settings["leads"] == 1
    standing = Standing(validation, held_out, linear_scores, scores, drifts, one_lead)
    if or_linear and not standing.network_wins:
        linear = fit_linear(data, plain, drivers)
        return linear, _linear_record(linear, parts, standing)
    return trained, {
        "snapshots": parts.training.snapshots,
        "held_out_snapshots": parts.held_out.snapshots,
        "too_short": parts.too_short,
        "updates": result.log.updates,
        "skipped_updates": result.skipped,
        "kept_update": best.pop("updates"),
        "seconds": round(result.log.seconds, 1),
        "held_out_scores": best,
        "checks": result.log.checks,
    } | standing.record(network_kept=True)


def _problem(model: Network, pools: Pools, judge: Callable[[Network], Settings]) -> Problem:
    settings, fixed = model.blueprint.settings, model.with_weights(None)
    turns = None
    if pools.room:  # a turn is one pass over a pool
        updates = -(-pools.room // int(settings["batch"]))
        turns = Turns(updates, lambda turn: (fixed, pools.examples(turn)))
    return Problem(
        weights=model.weights,
        loss=batch_loss,
        context=None if turns else (fixed, pools.examples(0)),
        validate=lambda weights: judge(model.with_weights(weights)),
        schedule=model.schedule(),
        optimiser=Optimiser(settings["weight_decay"], settings["clip"], settings["averaging"]),
        checks=int(settings["checks"]),
        replicas=int(settings["replicas"]),
        turns=turns,
    )


def _linear_twin(parts: Split, settings: Settings, like: Fitted) -> Linear:
    """Fitted without the held-out data, in the other model's scale."""
    sample = parts.training.thinned(VALUES_IN_MEMORY, like.history)
    return fit_linear(sample, settings, like.drivers, like.scaling)


def _linear_record(model: Linear, parts: Split, standing: Standing) -> Record:
    scores = standing.linear.summary()
    record = {"too_short": parts.too_short, "updates": 0, "held_out_scores": scores}
    return model.describe()["training"] | record | standing.record(network_kept=False)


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
) -> Network:
    scaling = scaling_for(data, blueprint)
    sample = _sample(training, blueprint.count("history"))
    runs = _runs(sample, scaling)
    blank = architecture.blank(architecture.settled(blueprint, runs), np.random.default_rng(seed))
    return replace(blank, scaling=scaling).centred(training).calibrated(sample, runs)


def _sample(training: Trajectories, history: int) -> Trajectories:
    return training.thinned(VALUES_IN_MEMORY // 2, history)


def _runs(sample: Trajectories, scaling: Scaling) -> Runs:
    return [scaling.filled(scaling.normalise(each.values, leading=1)) for each in sample.segments]


def continued_network(
    source: Network, settings: Settings, data: Trajectories, training: Trajectories, seed: int
) -> Network:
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
        return fresh_network(type(source), blueprint, data, training, seed).seeded_by(source)
    source.layout.require_fit(data.layout, "the model", "the data")
    source.scaling.require_constants(data)
    scaling = source.scaling.ready_for(data)
    model = replace(source, blueprint=blueprint, scaling=scaling, record="{}")
    sample = _sample(training, source.history)
    return model.widened(sample, _runs(sample, scaling))


def _require_same_symmetry(ours: Layout, theirs: Layout) -> None:
    periodic = [[axis.name for axis in each.grid if axis.period] for each in (ours, theirs)]
    if len(periodic[0]) != len(periodic[1]) or ring_axes(ours) != ring_axes(theirs):
        raise EddycastError(
            "the grids of the model and the data are not periodic alike; give both the same "
            "modulo and shifts, or train without --from"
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
