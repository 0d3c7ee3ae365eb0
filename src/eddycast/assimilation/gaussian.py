"""The Kalman, extended and unscented filters and smoothers: one update and one backward pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.assimilation.linalg import Matrix, centred_basis, factorise, flip, invert
from eddycast.assimilation.linearise import Belief, Function, Linearisation, tangent
from eddycast.assimilation.model import States, StateSpaceModel
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Estimate, Innovations, Method, Posterior
from eddycast.assimilation.screening import Screen
from eddycast.dynamics.gaussian import as_matrix


class _Memo(NamedTuple):
    """What the backward pass needs of one row. H, S and K have their textbook meanings."""

    filtered: Belief
    slope: Matrix
    """The transposed Jacobian of the transition into this row."""
    kept: Matrix
    """I - K H"""
    pull: Float[Array, " size"]
    """H' S⁻¹ times the innovation"""
    information: Matrix
    """H' S⁻¹ H"""


class GaussianFilter(Method):
    """With `tangent` it is the extended filter, which on a linear model is Kalman's."""

    linearise: Callable[[Function, Belief, bool], Linearisation] = tangent
    smooth: bool = False
    inflation: float = 1.0
    outlier_threshold: float | None = None
    members: int = 40
    """In the final ensemble, which has the exact moments, and so at least size + 1 members."""

    def run(self, model: StateSpaceModel, sequence: Observations, key: PRNGKeyArray) -> Posterior:
        def cycle(
            carry: tuple[Belief, Screen], step: tuple[Array, Observations]
        ) -> tuple[Any, Any]:
            (belief, screen), (index, row) = carry, step
            belief, slope = jax.lax.cond(
                index > 0,
                lambda: self._forecast(model, belief, row),
                lambda: (belief, jnp.zeros_like(belief.covariance)),
            )
            screen, innovations, memo = self._update(model, belief, slope, screen, row)
            mean, covariance = memo.filtered
            if self.inflation != 1:
                covariance *= jnp.where(innovations.used.any(), self.inflation**2, 1)
            kept = memo if self.smooth else self._estimate(model, memo.filtered, row)
            return (Belief(mean, covariance), screen), (innovations, kept)

        prior = Belief(jnp.asarray(model.initial.mean), model.initial.covariance)
        (last, _), (innovations, kept) = jax.lax.scan(
            cycle, (prior, Screen.at_start(prior.mean)), (jnp.arange(len(sequence.times)), sequence)
        )
        final = _ensemble(last, max(self.members, len(last.mean) + 1))
        if not self.smooth:
            return Posterior(kept, final, innovations)
        return Posterior(
            self._smooth(model, kept, sequence), final, innovations, kept.filtered.mean
        )

    def _forecast(
        self, model: StateSpaceModel, belief: Belief, row: Observations
    ) -> tuple[Belief, Matrix]:
        transition = model.transition

        def advance(belief: Belief, to_go: Array | int) -> tuple[Belief, Matrix]:
            time = row.times - to_go * transition.layout.interval
            step = self.linearise(lambda x: transition.mean(x, time), belief, transition.linear)
            return Belief(step.mean, step.covariance + transition.noise(belief.mean)), step.slope

        def compose(carry: tuple[Belief, Matrix], to_go: Array) -> tuple[tuple, None]:
            belief, slope = advance(carry[0], to_go)
            return (belief, carry[1] @ slope), None

        first = advance(belief, row.stride)
        if row.stride == 1:
            return first
        return jax.lax.scan(compose, first, jnp.arange(row.stride - 1, 0, -1))[0]

    def _reading(self, model: StateSpaceModel, belief: Belief, row: Observations) -> Linearisation:
        return self.linearise(lambda x: model.predict(x, row), belief, model.emission.linear)

    def _update(
        self,
        model: StateSpaceModel,
        prior: Belief,
        slope: Matrix,
        screen: Screen,
        row: Observations,
    ) -> tuple[Screen, Innovations, _Memo]:
        reading = self._reading(model, prior, row)
        noise, slots = model.error_variance(row), len(reading.mean)
        total = reading.covariance + as_matrix(noise, slots)
        screen, innovations = screen(
            jnp.asarray(row.values), reading.mean, jnp.diagonal(total), self.outlier_threshold
        )
        used = innovations.used
        precision, log_determinant = invert(jnp.where(used[:, None] & used[None, :], total, 0))
        weighted = precision @ innovations.values
        gain = reading.cross @ precision
        covariance = prior.covariance - gain @ flip(reading.cross)
        # Joseph's form: this term is zero but for rounding, which it cancels.
        if reading.residual is not None:
            noise = as_matrix(noise, slots) + reading.residual
        explained = gain @ noise if noise.ndim == 2 else gain * noise[None]
        covariance -= (reading.push(covariance) - explained) @ flip(gain)
        filtered = Belief(prior.mean + reading.cross @ weighted, (covariance + covariance.T) / 2)
        fit = -(weighted @ innovations.values + log_determinant) / 2
        memo = _Memo(
            filtered,
            slope,
            kept=jnp.eye(len(covariance), dtype=gain.dtype) - reading.pull(gain),
            pull=reading.pull(weighted[None])[0],
            information=reading.pull(reading.pull(precision).T),
        )
        return screen, innovations.adding(fit), memo

    def _smooth(self, model: StateSpaceModel, memos: _Memo, sequence: Observations) -> Estimate:
        """Bryson and Frazier's form of the Rauch-Tung-Striebel smoother: it inverts nothing."""

        def recede(later: tuple[Array, Matrix], step: tuple[_Memo, Observations]) -> tuple:
            (pull, information), (memo, row) = later, step
            mean, covariance = memo.filtered
            smoothed = Belief(
                mean + covariance @ pull, covariance - covariance @ information @ covariance
            )
            pull = memo.pull + pull @ memo.kept
            information = memo.information + flip(information @ memo.kept) @ memo.kept
            earlier = memo.slope @ pull, memo.slope @ flip(memo.slope @ information)
            return earlier, self._estimate(model, smoothed, row)

        nothing = jnp.zeros_like(memos.pull[0]), jnp.zeros_like(memos.information[0])
        return jax.lax.scan(recede, nothing, (memos, sequence), reverse=True)[1]

    def _estimate(self, model: StateSpaceModel, belief: Belief, row: Observations) -> Estimate:
        return Estimate(
            belief.mean,
            jnp.maximum(jnp.diagonal(belief.covariance), 0),
            self.linearise(model.signal, belief, model.emission.linear).mean,
            jnp.maximum(jnp.diagonal(self._reading(model, belief, row).covariance), 0),
        )


def _ensemble(belief: Belief, members: int) -> States:
    """Members with exactly this mean and covariance."""
    draws = (members - 1) ** 0.5 * centred_basis(members, len(belief.mean))
    root, _ = factorise(belief.covariance)
    return belief.mean[None] + jnp.asarray(draws, root.dtype) @ root.T
