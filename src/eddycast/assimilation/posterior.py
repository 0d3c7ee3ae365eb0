"""What every method returns for one sequence, and the interface that they share."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from eddycast.assimilation.model import States, StateSpaceModel
from eddycast.assimilation.observations import Observations


class Estimate(NamedTuple):
    mean: Float[Array, "*time reported"]
    """Of what is seen of the state, then of any estimated parameters."""
    variance: Float[Array, "*time reported"]
    signal: Float[Array, "*time channel"]
    fitted_variance: Float[Array, "*time slot"]
    """Of the signal as each slot reads it, without the instrument's noise."""


class Innovations(NamedTuple):
    """Observations less their forecast."""

    values: Float[Array, "*time slot"]
    """Zero where nothing was observed."""
    variance: Float[Array, "*time slot"]
    used: Bool[Array, "*time slot"]
    """Present, and not rejected as an outlier."""
    log_likelihood: Float[Array, "*time"]

    def adding(self, log_likelihood: Array) -> "Innovations":
        return self._replace(log_likelihood=self.log_likelihood + log_likelihood)


class Posterior(NamedTuple):
    estimate: Estimate
    final: States
    """An ensemble for the last time."""
    innovations: Innovations | None = None
    filtered_mean: Float[Array, "time reported"] | None = None
    """From a smoother: the mean given only the observations up to each time."""
    inflation: Float[Array, " time"] | None = None

    @property
    def log_likelihood(self) -> Array:
        assert self.innovations is not None
        return self.innovations.log_likelihood.sum(-1)

    def rows(self, times: slice) -> "Posterior":
        """Some times of a batch of sequences."""
        timed = jax.tree.map(lambda leaf: leaf[:, times], self._replace(final=None))  # type: ignore[arg-type]
        return timed._replace(final=self.final)


class Method(eqx.Module):
    """A filter or smoother, written for one sequence. It works in the precision of its inputs."""

    precision: ClassVar[type] = np.float64
    """Of the inputs that `run_method` gives it."""

    def __call__(
        self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray
    ) -> Posterior:
        with jax.default_matmul_precision("highest"):  # GPUs would round to ten bits
            return self.run(model, sequence, key)

    @abstractmethod
    def run(self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray) -> Posterior:
        """The posterior, given observations whose leading axis is time."""
