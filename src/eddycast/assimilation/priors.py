"""Priors of the first state, and of the parameters that are estimated with it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from eddycast.assimilation.entries import Table
from eddycast.assimilation.model import Initial, Transition
from eddycast.data.trajectories import read_trajectories
from eddycast.dynamics.ensemble import Ensemble, stream
from eddycast.dynamics.gaussian import Covariance, with_noise
from eddycast.emulators.fitted import Fitted
from eddycast.errors import EddycastError
from eddycast.progress import task
from eddycast.systems.interface import System

_POOL, _SOLVER_POOL, _RING_SAMPLE = 256, 40, 20_000
_EMULATOR_SPIN_UP = 500


class ParameterPrior(NamedTuple):
    mean: float
    variance: float
    least: float
    most: float
    drift_variance: float
    """Of its random walk, per interval."""

    @classmethod
    def read(cls, table: Table) -> Self:
        """Bounds alone give the moments of the uniform law between them."""
        table.allow(*cls._fields)
        least, most = table.vector("least", 1, -np.inf)[0], table.vector("most", 1, np.inf)[0]
        if least >= most:
            raise table.fault("least", "give less than most")
        bounded = math.isfinite(most - least)
        mean = table.vector("mean", 1, (least + most) / 2 if bounded else None)
        variance = table.covariance("variance", 1, (most - least) ** 2 / 12 if bounded else None)
        drift = table.covariance("drift_variance", 1, 0.0)
        return cls(mean.item(), variance.item(), float(least), float(most), drift.item())

    def within(self, least: float, most: float) -> tuple[float, float]:
        return max(least, self.least), min(most, self.most)


def joined(covariance: Covariance | None, size: int, variances: Sequence[float]) -> np.ndarray:
    """`covariance`, extended by independent components."""
    if covariance is not None and covariance.ndim == 2:
        return np.pad(covariance, (0, len(variances))) + np.diag(np.pad(variances, (size, 0)))
    return np.append(np.broadcast_to(0 if covariance is None else covariance, size), variances)


def with_parameters(state: Initial, priors: Sequence[ParameterPrior]) -> Initial:
    if not priors:
        return state
    return Initial(
        np.append(state.mean, [each.mean for each in priors]),
        joined(state.variance, len(state.mean), [each.variance for each in priors]),
        None if state.anomalies is None else np.pad(state.anomalies, [(0, 0), (0, len(priors))]),
    )


def from_moments(transition: Transition, mean: np.ndarray, variance: np.ndarray) -> Initial:
    """From the law of what is seen. An emulator's history starts out constant."""
    if not transition.hidden_shape:
        return Initial(mean, variance)
    noise = with_noise(jnp.zeros((_POOL, len(mean))), variance, jax.random.key(0))
    snapshots = (mean + np.asarray(noise)).reshape(_POOL, 1, *transition.layout.shape)
    return _from_windows(transition, snapshots.repeat(transition.dynamics.history, axis=1))


def from_data(transition: Transition, path: Path) -> Initial:
    """From states spread evenly over some runs."""
    dynamics, history = transition.dynamics, transition.dynamics.history
    forced = isinstance(dynamics, Fitted) and dynamics.drivers.forcings
    names = transition.layout.names if forced else ()
    runs = read_trajectories(path, names, partial=bool(transition.masked.any()))
    transition.layout.require_fit(runs.layout, "the model", str(path))
    ends = [(run, end) for run in runs.segments for end in range(history, len(run.values) + 1)]
    if len(ends) < 2:
        raise EddycastError(f"{path} is too short to give a prior; give longer runs")
    chosen = (ends[at] for at in np.unique(np.linspace(0, len(ends) - 1, _POOL).astype(int)))
    windows = np.stack([run.values[end - history : end] for run, end in chosen])
    return _from_windows(transition, windows)


def from_climate(transition: Transition, priors: Sequence[ParameterPrior]) -> Initial:
    """From free runs of the dynamics, at parameters drawn from their priors."""
    dynamics, own = transition.dynamics, math.prod(transition.shape)
    ring = not transition.hidden_shape and all(axis.period for axis in transition.layout.grid)
    members = int(np.clip(_RING_SAMPLE // own, 2, _POOL)) if ring else _POOL
    if transition.hidden_shape and isinstance(dynamics, System):
        members = _SOLVER_POOL
    random = np.random.default_rng(0)
    drawn = {
        name: random.normal(prior.mean, prior.variance**0.5, members).clip(least, most)
        for (name, least, most), prior in zip(transition.estimated, priors, strict=True)
    }
    parameters = {name: np.full(members, each) for name, each in transition.parameters.items()}
    parameters |= drawn
    if isinstance(dynamics, System):
        keys, steps = jax.random.split(jax.random.key(0), members), dynamics.spin_up(parameters)
        starts = jax.vmap(dynamics.initial_state)(jax.device_put(parameters), keys)
    else:
        window = (members, dynamics.history, *transition.layout.shape)
        starts = dynamics.states_from(np.broadcast_to(dynamics.origin, window))
        steps = _EMULATOR_SPIN_UP
    states, epochs = np.array(starts), np.zeros(members)
    if isinstance(dynamics, Fitted) and dynamics.timetable is not None:
        # Each run has a past of its own, which ends in the season and forcings of the first time.
        pasts = dynamics.drivers.histories(
            np.asarray(dynamics.timetable.rows[0]), members, steps + 1
        )
        transition = replace(transition, dynamics=dynamics.driven_by(np.concatenate(pasts)))
        epochs[:] = np.arange(members) * (steps + 1) * dynamics.interval
    first_states, streams = states.copy().__getitem__, np.arange(members)
    runs = Ensemble(transition.as_dynamics(), first_states, parameters, streams, 0, epoch=epochs)
    with task("Finding the model's climate", members * steps) as report:
        done = 0
        for chunk in stream(runs, steps) if steps else ():
            states[chunk.members] = chunk.states
            report(done := done + len(chunk.states) * len(chunk.steps))
    states = states.reshape(members, -1).astype(float)
    if not (steps and np.isfinite(states).all() and states.var(0).any()):
        raise EddycastError(
            "the model has no climate to serve as the prior; add [initial] with mean and variance"
        )
    if transition.hidden_shape:
        return Initial.from_states(np.column_stack([states, *drawn.values()]))
    sites = None if ring else 0
    climate = Initial(
        np.broadcast_to(states.mean(sites), own).copy(), np.asarray(states.var(sites))
    )
    return with_parameters(climate, priors)


def _from_windows(transition: Transition, windows: np.ndarray) -> Initial:
    states = np.asarray(transition.dynamics.states_from(windows), float)
    return Initial.from_states(states.reshape(len(windows), -1))
