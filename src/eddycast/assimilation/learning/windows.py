"""Cut observations into the pieces that training draws: windows of time, and patches of a ring."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from eddycast.assimilation.emission import Selection
from eddycast.assimilation.learning.parts import Flow
from eddycast.assimilation.model import Initial, StateSpaceModel, Transition
from eddycast.assimilation.observations import Observations
from eddycast.dynamics.gaussian import diagonal_of
from eddycast.errors import EddycastError
from eddycast.systems.maps import site_layout

_HELD_OUT, _SEQUENCES_TO_SPLIT, _SEQUENCES_FOR_A_PRIOR = 10, 8, 24


class Windows(eqx.Module):
    observations: Observations
    starts: Int[Array | np.ndarray, "window 2"]
    """The sequence and first row of each."""
    rows: int = eqx.field(static=True)
    from_start: bool = eqx.field(static=True)
    """Whether every window is a whole sequence."""

    @classmethod
    def cut(cls, observations: Observations, most_rows: int, like: Self | None = None) -> Self:
        """Whole sequences if they are short and many, and else every window that has values."""
        sequences, rows, _ = observations.values.shape
        whole = (
            like.from_start if like else rows <= most_rows and sequences >= _SEQUENCES_FOR_A_PRIOR
        )
        length = min(rows, most_rows if whole or like else min(most_rows, max(2, rows // 2)))
        filled = _filled_rows(observations)
        allowed = filled.any(1, keepdims=True)
        if not whole:  # those that run past the end are moved back, so that it is read too
            allowed = filled[:, : rows - length + 1].copy()
            allowed[:, -1] |= filled[:, rows - length :].any(1)
        return cls(observations, np.argwhere(allowed).astype(np.int32), length, whole)

    def take(self, index: Array) -> Observations:
        sequence, first = self.starts[index]
        return self.observations[sequence, first + jnp.arange(self.rows)]


def _filled_rows(observations: Observations) -> np.ndarray:
    return np.asarray(np.isfinite(observations.values).any(-1))


def hold_out(observations: Observations, name: str) -> tuple[Observations, Observations]:
    """Every tenth sequence is held out, or of a few sequences the last tenth of the time."""
    filled = _filled_rows(observations)
    usable, rows = np.flatnonzero(filled.any(1)), np.flatnonzero(filled.any(0))
    if len(rows) < 2 or (len(usable) < _SEQUENCES_TO_SPLIT and len(rows) < _HELD_OUT):
        raise EddycastError(
            f"{name} has too little to learn from; give {_HELD_OUT} times with values, or "
            f"{_SEQUENCES_TO_SPLIT} sequences of two"
        )
    if len(usable) >= _SEQUENCES_TO_SPLIT:
        held = np.arange(len(usable)) % _HELD_OUT == _SEQUENCES_TO_SPLIT - 1
        return observations[usable[~held]], observations[usable[held]]
    cut = rows[-max(len(rows) // _HELD_OUT, 2)]
    return observations[:, :cut], observations[:, cut:]


class Patch(eqx.Module):
    """A stretch of a large ring, closed on itself, so that a dense filter can afford it.

    Sites that would see across the seam do a random walk instead, and those near it get noise of
    their own, which is learned. The sites within then obey the ring's own law.
    """

    inside: Array | np.ndarray
    noise: Array | np.ndarray

    @classmethod
    def of(cls, flow: Flow) -> Self:
        radius = flow.wiring.radius or 0
        sites = np.arange(cls.size(radius))
        depth = np.minimum(sites, sites[::-1]) // radius
        noise = (
            np.select([depth < 1, depth < 3], [1.0, 0.1]) * (flow.change * flow.scale.spread) ** 2
        )
        return cls((depth > 0).astype(float), noise)

    @staticmethod
    def size(radius: int) -> int:
        return 16 + 8 * radius

    def narrow(
        self, model: StateSpaceModel, window: Observations, factors: Array, key: PRNGKeyArray
    ) -> tuple[StateSpaceModel, Observations]:
        """The model and the observations of a patch drawn at random."""
        ring, emission, size = model.transition, model.emission, len(self.inside)
        sites = (jax.random.randint(key, (), 0, ring.size) + jnp.arange(size)) % ring.size
        channel = jnp.full(ring.size, -1).at[emission.sites].set(jnp.arange(emission.size))[sites]
        values = jnp.where(channel[None] < 0, jnp.nan, window.values[:, channel])
        variances = None if window.variances is None else window.variances[:, channel]
        noise = diagonal_of(emission.noise_variance, emission.size)[channel]
        emission = (
            Selection(noise, size)
            if isinstance(emission, Selection)
            else replace(emission, noise_variance=noise, size=size)  # type: ignore[call-arg]
        )
        assert isinstance(ring.dynamics, Flow) and ring.noise_variance is not None
        transition = Transition(
            replace(ring.dynamics, change=ring.dynamics.change * self.inside),
            site_layout(size, ring.layout.interval, ring=True),
            noise_variance=ring.noise_variance + self.noise * factors,
        )
        mean, variance = model.initial.mean, diagonal_of(model.initial.variance, ring.size)
        model = StateSpaceModel(Initial(mean[sites], variance[sites]), transition, emission)
        return model, replace(window, values=values, variances=variances)
