"""The optimiser loop: it keeps to a budget, resumes, and returns the weights that verify best."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from eddycast.dynamics.interface import usable_cores
from eddycast.dynamics.keys import Purpose, root_key
from eddycast.errors import EddycastError
from eddycast.interruption import saving_on_signals
from eddycast.progress import task
from eddycast.training.checkpoint import Checkpoint, Log
from eddycast.training.optimiser import (
    MOST_UPDATES_PER_CALL,
    Loss,
    Optimiser,
    State,
    compiled_updates,
    unflatten,
)
from eddycast.training.pacing import pace_of
from eddycast.training.replicas import (
    UPDATES_APART,
    mesh_for,
    placed,
    sharded_updates,
    take_together,
)
from eddycast.training.schedule import Budget, Schedule

CHECKPOINT = "checkpoint.safetensors"
_SECONDS_BETWEEN_SAVES = 8.0
_WORST_SCORE = 1e30  # stands for a score that is not finite, which JSON cannot hold


class Turns(NamedTuple):
    """For data that does not fit in memory: contexts of one shape, in place of the problem's."""

    updates: int
    """In a turn, roughly."""
    context: Callable[[int], PyTree]
    """Of the turn with this number."""


@dataclass(frozen=True)
class Problem:
    weights: PyTree
    """Where training starts: real arrays, all of which it changes."""
    loss: Loss
    """Define it once, not for each call, so that its compilation is reused."""
    context: PyTree
    """The data and any frozen parts. It is put on the device once, and never changed."""
    validate: Callable[[PyTree], Mapping[str, float]]
    """Scores of some weights on held-out data. The lowest "score" wins."""
    schedule: Schedule
    optimiser: Optimiser
    checks: int = 8
    """Validations, spread evenly over the budget. The last is at its end."""
    replicas: int = 1
    """Devices, or else threads, that each call `loss` for every update."""
    turns: Turns | None = None


class Result(NamedTuple):
    weights: PyTree
    log: Log
    skipped: int
    """Updates left out because their gradient was not finite."""


def optimise(problem: Problem, budget: Budget, seed: int, folder: Path | None = None) -> Result:
    """Train, keeping a checkpoint in `folder` and going on from one that is there."""
    path = folder / CHECKPOINT if folder else None
    state = State.at(problem.weights)
    run = Checkpoint(state, np.asarray(state.weights), Log())
    if path and path.exists():
        run = Checkpoint.read(path, state.weights.size)
    log, mesh = run.log, mesh_for(problem.replicas)
    threads = problem.replicas if mesh is None else 1
    pace = pace_of(budget, problem.checks, log, UPDATES_APART if threads > 1 else 1)
    run.state, like, context = placed((run.state, problem.weights, problem.context), mesh)
    turn = -1
    if problem.turns:
        pace.turn = UPDATES_APART * -(-problem.turns.updates // UPDATES_APART)
    key = root_key(seed, Purpose.TRAINING)
    keys = [key, *(jax.random.fold_in(key, 2**31 + each) for each in range(1, problem.replicas))]
    double_precision = jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def take(state: State, replica: int, first: int, rates: np.ndarray) -> tuple[State, float]:
        padded = np.zeros(MOST_UPDATES_PER_CALL, np.float32)
        padded[: len(rates)] = rates
        given = {"state": state, "like": like, "loss": problem.loss, "context": context}
        given |= {"optimiser": problem.optimiser, "rates": padded}
        given |= {"first": np.array(first, np.int32), "count": np.array(len(rates), np.int32)}
        with jax.enable_x64(double_precision):  # the setting is per thread
            if mesh is None:
                state, loss = compiled_updates()(key=keys[replica], **given)
            else:
                state, loss = sharded_updates(mesh, jax.numpy.stack(keys), **given)
        return state, float(loss)

    started, last_save = budget.started - log.seconds, time.monotonic()
    with (
        task("training", 1) as report,
        ThreadPoolExecutor(usable_cores()) as pool,
        saving_on_signals(lambda: run.write(path) if path else None) as safe_point,
    ):
        while log.progress < 1:
            if problem.turns and turn != (turn := log.updates // pace.turn):
                context = None  # make room first
                context = placed(problem.turns.context(turn), mesh)
            if pace.seconds_per_update == math.inf:
                take(run.state, 0, 0, np.zeros(0))  # compiles, so that the pace is of updates alone
            log.seconds = time.monotonic() - started
            shares, reached, due = pace.plan()
            began = time.monotonic()
            rates = problem.schedule(shares)
            run.state, loss = take_together(take, run.state, log.updates, rates, threads, pool)
            pace.seconds_per_update = (time.monotonic() - began) / len(shares)
            log.updates, log.progress = log.updates + len(shares), reached
            if due:
                began = time.monotonic()
                _check(problem, run)
                pace.check_seconds.append(time.monotonic() - began)
            log.seconds = time.monotonic() - started
            if path and (due or time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES):
                run.write(path)
                last_save = time.monotonic()
            best = f", best score {log.best['score']:.4g}" if log.checks else ""
            report(log.progress, f"update {log.updates:,}, loss {loss:.4g}{best}")
            safe_point()
    if log.best["score"] == _WORST_SCORE or not int(run.state.applied):
        if path:
            path.unlink()  # it holds nothing to go on from, and would block a mended command
        raise EddycastError("training never gave finite scores; lower learning_rate")
    skipped = log.updates - int(run.state.applied)
    return Result(unflatten(run.best_weights, problem.weights), log, skipped)


def _check(problem: Problem, run: Checkpoint) -> None:
    scores = problem.validate(unflatten(run.state.average, problem.weights))
    check = {name: float(x) if math.isfinite(x) else _WORST_SCORE for name, x in scores.items()}
    run.log.checks.append({"updates": run.log.updates} | check)
    if run.log.best is run.log.checks[-1]:
        run.best_weights = np.asarray(run.state.average)
