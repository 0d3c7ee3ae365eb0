"""Learned transitions and the learned emission. All work in the user's units."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from eddycast.assimilation.emission import Emission
from eddycast.assimilation.learning.layers import Affine, Perceptron, Quadratic, Scale, Wiring
from eddycast.dynamics.gaussian import Covariance, GaussianMap
from eddycast.dynamics.interface import Parameters

_BOUND = 20.0  # spreads from the centre; a network is never asked about states beyond it
_STAGES = np.array([[0, 1 / 6, 0], [1 / 2, 1 / 3, 0], [1 / 2, 1 / 3, 0], [1, 1 / 6, 1]])


class LearnedMap(GaussianMap):
    wiring: Wiring = eqx.field(static=True)
    duration: float = eqx.field(static=True)
    scale: Scale
    change: Array | np.ndarray
    """The typical size of a step, in spreads."""

    @property
    def interval(self) -> float:
        return self.duration

    def standardised(self, state: Array) -> Array:
        return jnp.clip(self.scale.standardise(state), -_BOUND, _BOUND)


class Flow(LearnedMap):
    """Runge-Kutta steps of a learned tendency, which is simpler and more local than its map."""

    tendency: Quadratic
    substeps: int = eqx.field(static=True)

    def mean_step(self, state: Array, parameters: Parameters, time: Array) -> Array:
        def stage(carry: tuple[Array, Array, Array], row: Array) -> tuple[tuple, None]:
            (start, total, slope), (reach, weight, last) = carry, row
            slope = apply(self.wiring, self.tendency, start + reach * slope)
            slope *= self.change / self.substeps
            total = jnp.clip(total + weight * slope, -_BOUND, _BOUND)
            return (jnp.where(last, total, start), total, slope), None

        # As a loop, the stages compile in a fraction of the time.
        start, stages = self.standardised(state), np.tile(_STAGES, (self.substeps, 1))
        (end, _, _), _ = jax.lax.scan(
            stage, (start, start, start), jnp.asarray(stages, start.dtype)
        )
        return self.scale.restore(end)


class GatedTransition(LearnedMap):
    """Krishnan, Shalit and Sontag's: a gate blends a linear map with a network's proposal."""

    direct: Affine
    gate: Perceptron
    proposal: Perceptron
    variance: Affine

    @staticmethod
    def layers(
        random: np.random.Generator, wiring: Wiring, width: int
    ) -> tuple[Affine, Perceptron, Perceptron, Affine]:
        """Those of a random walk, or nearly."""
        gate, proposal = (Perceptron.drawn(random, wiring, width, bias) for bias in (-2.0, 0.0))
        variance = Affine.of(np.zeros([wiring.per_unit[1]] * 2), np.log(np.expm1(1)))
        return Affine.of(wiring.identity), gate, proposal, variance

    def mean_step(self, state: Array, parameters: Parameters, time: Array) -> Array:
        inputs = self.wiring.gather(self.standardised(state))
        gate = jax.nn.sigmoid(self.gate(inputs))
        mean = (1 - gate) * self.direct(inputs) + gate * self.proposal(inputs)
        return self.scale.restore(mean.ravel())

    def noise_variance(self, state: Array, parameters: Parameters) -> Array:
        proposal = self.proposal(self.wiring.gather(self.standardised(state)))
        factor = jax.nn.softplus(self.variance(jnp.maximum(proposal, 0))).ravel() + 1e-6
        return factor * (self.change * self.scale.spread) ** 2


class NeuralEmission(Emission):
    noise_variance: Covariance
    size: int = eqx.field(static=True)
    wiring: Wiring = eqx.field(static=True)
    state: Scale
    signal: Scale
    network: Quadratic

    def __call__(self, seen: Array) -> Array:
        return self.signal.restore(apply(self.wiring, self.network, self.state.standardise(seen)))

    @property
    def sites(self) -> np.ndarray | None:
        return None if self.wiring.radius is None else np.arange(self.size)


def apply(wiring: Wiring, network: Quadratic, vector: Array) -> Array:
    return (_apply if wiring.radius is None else _apply_on_ring)(wiring, network, vector)


def _apply(wiring: Wiring, network: Quadratic, vector: Array) -> Array:
    return network(wiring.gather(vector)).ravel()


_apply_on_ring = jax.custom_jvp(_apply, nondiff_argnums=(0,))


@partial(_apply_on_ring.defjvp, symbolic_zeros=True)
def _banded_jvp(wiring: Wiring, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """One backward pass gives the whole banded Jacobian, where a filter would make one a site."""
    (network, vector), (network_change, vector_change) = primals, tangents
    inputs = wiring.gather(vector)
    value, pull = jax.vjp(network, inputs)
    (band,) = pull(jnp.ones_like(value))
    change = jnp.zeros_like(vector)
    if not _is_zero(vector_change):
        change = (band * wiring.gather(vector_change)).sum(-1)
    if not all(map(_is_zero, jax.tree.leaves(network_change))):
        filled = jax.tree.map(
            lambda x: jnp.zeros(x.shape, x.dtype) if _is_zero(x) else x, network_change
        )
        change += jax.jvp(lambda each: each(inputs).ravel(), (network,), (filled,))[1]
    return value.ravel(), change


def _is_zero(tangent: object) -> bool:
    return isinstance(tangent, jax.custom_derivatives.SymbolicZero)
