"""A state-space model: the first state, how states follow each other, and what is read of them.

Filters see a state as one vector: the dynamics' own state, flattened, then any parameters that
are estimated with it.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from eddycast.assimilation.emission import Emission
from eddycast.assimilation.observations import Observations
from eddycast.data.layout import Layout
from eddycast.dynamics.gaussian import (
    Covariance,
    GaussianMap,
    VectorDynamics,
    as_matrix,
    with_noise,
)
from eddycast.dynamics.interface import Dynamics, Parameters

States = Float[Array, "member size"]
Result = TypeVar("Result")


class Initial(eqx.Module):
    """The prior of the first state: a Gaussian, plus a draw from `anomalies` if there are any."""

    mean: Float[Array | np.ndarray, " size"]
    variance: Covariance | None
    anomalies: Float[Array | np.ndarray, "pool size"] | None = None

    @classmethod
    def from_states(cls, states: Array | np.ndarray) -> "Initial":
        mean = states.mean(0)
        return cls(mean, None, states - mean[None])

    @property
    def covariance(self) -> Float[Array, "size size"]:
        stated = as_matrix(self.variance, len(self.mean))
        if self.anomalies is None:
            return stated
        return stated + self.anomalies.T @ self.anomalies / (len(self.anomalies) - 1)

    def sample(self, key: PRNGKeyArray, members: int) -> States:
        states = jnp.tile(self.mean, (members, 1))
        if self.anomalies is not None:
            key, choice_key = jax.random.split(key)
            pool = len(self.anomalies)
            if members == pool:
                states += self.anomalies
            elif members < pool:
                states += jax.random.permutation(choice_key, self.anomalies)[:members]
            else:  # repeated members would never part, so mix new ones
                mixture = jax.random.normal(choice_key, (members, pool), states.dtype)
                states += mixture @ self.anomalies / math.sqrt(pool - 1)
        return with_noise(states, self.variance, key)


class Transition(eqx.Module):
    """Any dynamics, at given parameters, with Gaussian noise added after each interval."""

    dynamics: Dynamics
    layout: Layout = eqx.field(static=True)
    parameters: dict[str, Array | np.ndarray] = eqx.field(default_factory=dict)
    noise_variance: Covariance | None = None
    """Of the whole vector, and on top of any noise that the dynamics have themselves."""
    estimated: tuple[tuple[str, float, float], ...] = eqx.field(static=True, default=())
    """The name, least and greatest value of each parameter that ends the vector."""
    hidden_shape: tuple[int, ...] | None = eqx.field(static=True, default=None)
    """The shape of the dynamics' state, unless it is just the vector of what is seen."""
    defaulted: tuple[str, ...] = eqx.field(static=True, default=())
    """The parameters that nobody stated, for which a forecast's start has the better value."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hidden_shape or (math.prod(self.layout.shape),)

    @property
    def size(self) -> int:
        return math.prod(self.shape) + len(self.estimated)

    @property
    def estimated_names(self) -> list[str]:
        return [name for name, _, _ in self.estimated]

    @property
    def gaussian(self) -> bool:
        """Whether this is a map plus Gaussian noise, so that `mean` and `noise` describe it."""
        return isinstance(self.dynamics, GaussianMap)

    @property
    def linear(self) -> bool:
        return (
            isinstance(self.dynamics, GaussianMap) and self.dynamics.linear and not self.estimated
        )

    def split(self, state: Float[Array, " size"]) -> tuple[Array, Parameters]:
        """The dynamics' own state and all their parameters."""
        own = math.prod(self.shape)
        parameters = {name: jnp.asarray(value) for name, value in self.parameters.items()}
        parameters |= {name: state[own + at] for at, name in enumerate(self.estimated_names)}
        return state[:own].reshape(self.shape), parameters

    def seen(self, state: Float[Array, " size"]) -> Float[Array, " seen"]:
        """What is seen of the state, flattened, in the user's units."""
        own, _ = self.split(state)
        seen = self._natively(lambda dynamics, x: dynamics.observe(x), own).astype(state.dtype)
        if self.hidden_shape:
            origin = jnp.nan_to_num(jnp.asarray(self.dynamics.origin, state.dtype))
            seen += jnp.broadcast_to(origin, seen.shape)
        return seen.ravel()

    @property
    def masked(self) -> Bool[np.ndarray, " seen"]:
        """The points at which an emulator has no value. They are seen as zero."""
        origin = self.dynamics.origin if self.hidden_shape else 0.0
        return np.broadcast_to(np.isnan(origin), self.layout.shape).ravel()

    def mean(self, state: Float[Array, " size"], time: Array) -> Float[Array, " size"]:
        assert isinstance(self.dynamics, GaussianMap)
        moved = self.dynamics.mean_step(*self.split(state), time).astype(state.dtype)
        return jnp.concatenate([moved, state[len(moved) :]])

    def noise(self, state: Float[Array, " size"]) -> Float[Array, "size size"]:
        assert isinstance(self.dynamics, GaussianMap)
        added = as_matrix(self.noise_variance, self.size)
        own = self.dynamics.noise_variance(*self.split(state))
        if own is None:
            return added
        return added + jnp.pad(as_matrix(own, self.shape[0]), (0, len(self.estimated)))

    def sample(self, states: States, time: Array, key: PRNGKeyArray, intervals: int = 1) -> States:
        """Advance an ensemble from `time`."""

        def advance(count: Array, states: States) -> States:
            own_key, noise_key = jax.random.split(jax.random.fold_in(key, count))
            states = self.bounded(states)
            moved = self._natively(
                _step_batch,
                *jax.vmap(self.split)(states),
                jnp.full(len(states), time + count * self.layout.interval),
                jax.random.split(own_key, len(states)),
            ).reshape(len(states), -1)
            states = jnp.concatenate([moved.astype(states.dtype), states[:, moved.shape[1] :]], 1)
            return with_noise(states, self.noise_variance, noise_key)

        return jax.lax.fori_loop(0, intervals, advance, states)

    def bounded(self, states: States) -> States:
        for at, (_, least, most) in enumerate(self.estimated, -len(self.estimated)):
            states = states.at[:, at].set(jnp.clip(states[:, at], least, most))
        return states

    def onto_grid(self, states: States) -> States:
        """With an emulator's history as fields, whatever coordinates it keeps it in."""
        return self._converted(states, self.shape, lambda f, state: jax.vmap(f.field_of)(state))

    def off_grid(self, states: States) -> States:
        window = (self.dynamics.history, len(self.layout.names), -1)
        return self._converted(states, window, lambda f, window: f.state_of(window))

    def _converted(self, states: States, shape: tuple[int, ...], function: Callable) -> States:
        if not self.hidden_shape:
            return states
        own, parameters = jnp.split(states, [states.shape[1] - len(self.estimated)], axis=1)
        own = own.reshape(len(states), *shape)
        own = self._natively(jax.vmap(function, in_axes=(None, 0)), own).reshape(len(states), -1)
        return jnp.concatenate([own.astype(states.dtype), parameters], axis=1)

    def as_dynamics(self) -> Dynamics:
        """For ensembles that carry every parameter beside the state, as `forecast` does."""
        noise, own = self.noise_variance, self.shape[0]
        if noise is None or self.hidden_shape:
            return self.dynamics
        return _WithNoise(self.dynamics, noise[(slice(own),) * noise.ndim])

    def _natively(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Emulators and solvers work in single precision, whatever the filter's algebra needs."""
        if not self.hidden_shape:
            return function(self.dynamics, *arguments)
        arguments = cast_floats((self.dynamics, *arguments), np.float32)
        with jax.enable_x64(False):
            return function(*arguments)


def _step_batch(dynamics: Dynamics, *batch: Any) -> Array:
    return (dynamics.step_batch if dynamics.traceable else jax.vmap(dynamics.step))(*batch)


class _WithNoise(VectorDynamics):
    dynamics: Dynamics
    noise_variance: Covariance

    @property
    def interval(self) -> float:
        return self.dynamics.interval

    def step(self, state: Array, parameters: Parameters, time: Array, key: PRNGKeyArray) -> Array:
        own_key, noise_key = jax.random.split(key)
        moved = self.dynamics.step(state, parameters, time, own_key)
        return with_noise(moved, self.noise_variance, noise_key)


class StateSpaceModel(eqx.Module):
    initial: Initial
    transition: Transition
    emission: Emission

    def signal(self, state: Float[Array, " size"]) -> Float[Array, " channel"]:
        return self.emission(self.transition.seen(state))

    def predict(self, state: Float[Array, " size"], row: Observations) -> Float[Array, " slot"]:
        """What one row of observations would hold in this state, before noise."""
        return row.read(self.signal(state))

    def error_variance(self, row: Observations) -> Covariance:
        return row.noise(self.emission.noise_variance, self.emission.size)

    def reported(self, state: Float[Array, " size"]) -> Float[Array, " reported"]:
        """What is seen of the state, then the estimated parameters."""
        own = math.prod(self.transition.shape)
        return jnp.concatenate([self.transition.seen(state), state[own:]])


def cast_floats(tree: Result, dtype: type) -> Result:
    return jax.tree.map(lambda x: x.astype(dtype) if eqx.is_inexact_array(x) else x, tree)
