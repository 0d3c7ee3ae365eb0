"""Train a draft: by its network's lower bound, or by the likelihood of an extended filter."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from eddycast.assimilation.gaussian import GaussianFilter
from eddycast.assimilation.learning.draft import Draft, factor
from eddycast.assimilation.learning.parts import Flow, GatedTransition
from eddycast.assimilation.learning.plan import Plan
from eddycast.assimilation.learning.windows import Patch, Windows
from eddycast.assimilation.model import cast_floats
from eddycast.assimilation.observations import Observations
from eddycast.errors import EddycastError
from eddycast.training.loop import Problem, optimise
from eddycast.training.optimiser import Optimiser
from eddycast.training.replicas import usual_replicas
from eddycast.training.schedule import Budget, warm_cosine

_UPDATES = {"filter": 800, "dmm": 3000}  # on a ring; twice as many where sites share nothing
_MOST_DENSE = {"filter": 200, "dmm": 2000}
_SCORED_BATCHES, _REPLICAS = 24, 2

Weights = tuple[Draft, Array | np.ndarray]
"""Those of the draft, and the levels of the noise at a patch's seam."""


class Objective(eqx.Module):
    frozen: Draft
    windows: Windows
    patch: Patch | None
    batch: int
    outlier_threshold: float | None

    def of_window(self, weights: Weights, index: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        """Minus the log-likelihood, or its bound, and the number of values."""
        draft, window = eqx.combine(weights[0], self.frozen), self.windows.take(index)
        model = draft.model(self.windows.from_start)
        if self.patch is not None:
            model, window = self.patch.narrow(model, window, factor(weights[1]), key)
        if draft.network is not None:
            fit = draft.network.lower_bound(model, window, key)
        else:
            method = GaussianFilter(outlier_threshold=self.outlier_threshold)
            fit = method(model, window, key).log_likelihood
        return -fit, jnp.isfinite(window.values).sum()


def fit(
    plan: Plan,
    draft: Draft,
    data: tuple[Observations, Observations],
    double: bool,
    budget: Budget,
    seed: int,
    folder: Path | None,
    monitor: Callable[[Draft], Mapping[str, float]],
) -> tuple[Draft, dict[str, Any]]:
    """The draft that scores best on the second part of `data`, and the record of its training.

    The scores of `monitor` are recorded at each check, and choose nothing.
    """
    settings, flow = plan.settings, draft.transition.dynamics
    patch = Patch.of(flow) if isinstance(flow, Flow) and _divisible(plan, data[0]) else None
    if draft.network is not None:
        _require_noise(draft, data[0])
    training = Windows.cut(data[0], int(settings["window"]))
    held_out = Windows.cut(data[1], training.rows, like=training)
    replicas = usual_replicas(_REPLICAS)
    batch = max(int(settings["batch"]) // replicas, 1)
    threshold = settings.get("outlier_threshold") or None
    start, frozen = draft.split()
    seam = np.zeros(0 if patch is None else len(patch.noise), np.float32)
    objective = Objective(frozen, training, patch, batch, threshold)
    weights, objective, held_out = cast_floats(
        ((start, seam), objective, held_out), np.float64 if double else np.float32
    )
    count, most = len(held_out.starts), _SCORED_BATCHES * int(settings["batch"])
    scored = np.linspace(0, count - 1, most if patch else min(count, most)).astype(np.int32)

    def trained(weights: Weights) -> Draft:
        return eqx.combine(cast_floats(jax.device_get(weights[0]), np.float32), frozen)

    def validate(weights: Weights) -> dict[str, float]:
        score = float(_score(weights, replace(objective, windows=held_out), scored))
        with jax.enable_x64(False):
            return {"score": score, **monitor(trained(weights))}

    problem = Problem(
        weights,
        _loss,
        objective,
        validate,
        warm_cosine(settings["learning_rate"]),
        Optimiser(settings["weight_decay"], clip=0.5, averaging=0.05, second_moment=0.99),
        int(settings["checks"]),
        replicas,
    )
    if budget.updates is None and budget.minutes is None:
        budget = replace(budget, updates=_UPDATES[plan.method] * (1 if plan.signal_radius else 2))
    with jax.enable_x64(double):
        untrained = validate(weights)
        best, log, skipped = optimise(problem, budget, seed, folder)
    kept = log.best
    if untrained["score"] < kept["score"]:
        best, kept = weights, {"updates": 0} | untrained
    share = len(seam) / plan.transition.size if patch else 1
    rows = np.isfinite(data[0].values).any(-1).sum() if not training.from_start else None
    pieces = len(training.starts) if rows is None else rows / training.rows
    return trained(best), {
        "updates": log.updates,
        "epochs": log.updates * batch * replicas * share / pieces,
        "seconds": log.seconds,
        "skipped_updates": skipped,
        "window": training.rows,
        "patch": len(seam) or None,
        "untrained": untrained,
        "best": kept,
        "checks": log.checks,
    }


def _loss(weights: Weights, objective: Objective, key: PRNGKeyArray) -> Array:
    keys = jax.random.split(key, objective.batch + 1)
    chosen = jax.random.randint(keys[0], (objective.batch,), 0, len(objective.windows.starts))
    losses, counts = jax.vmap(objective.of_window, (None, 0, 0))(weights, chosen, keys[1:])
    return losses.sum() / jnp.maximum(counts.sum(), 1)


@eqx.filter_jit
def _score(weights: Weights, objective: Objective, chosen: np.ndarray) -> Array:
    keys = jax.random.split(jax.random.key(0), len(chosen))
    losses, counts = jax.lax.map(lambda each: objective.of_window(weights, *each), (chosen, keys))
    return losses.sum() / counts.sum()


def require_size(plan: Plan, observations: Observations) -> None:
    """Refuse a state that is too large for dense algebra, unless it can be taken piece by piece."""
    size = max(plan.transition.size, plan.emission.size, observations.values.shape[-1])
    local = plan.signal_radius if plan.method == "dmm" else _divisible(plan, observations)
    if size > _MOST_DENSE[plan.method] and not local:
        raise EddycastError(
            f"{plan.method} takes at most {_MOST_DENSE[plan.method]:,} values a time, and this has "
            f'{size:,}; learn a transition with geometry = "ring" from values at its sites'
        )


def _divisible(plan: Plan, observations: Observations) -> bool:
    """Whether this is a ring that is better filtered in patches."""
    emission, radius = plan.emission, plan.signal_radius
    return (
        radius is not None
        and "transition" in plan.unknown
        and emission.sites is not None
        and ("emission" in plan.unknown or emission.noise_variance.ndim < 2)
        and observations.channels is None
        and plan.transition.size > 1.25 * Patch.size(radius)
    )


def _require_noise(draft: Draft, observations: Observations) -> None:
    """A path of independent Gaussians can follow neither exact nor correlated noise."""
    noises: dict = {"[emission]": draft.emission.noise_variance}
    if observations.variances is not None:
        noises = {"the observations": observations.variances.ravel()}
    if not isinstance(draft.transition.dynamics, GatedTransition):
        noises["[transition]"] = draft.transition.noise_variance
    if draft.prior is not None:
        noises["[initial]"] = draft.prior.variance
    for where, noise in noises.items():
        if noise is None or noise.ndim == 2 or not (noise > 0).all():
            raise EddycastError(
                f"dmm needs uncorrelated variances above 0 in {where}; give them, or use "
                "--method filter"
            )
