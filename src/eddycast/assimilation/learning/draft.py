"""A model with weights in place of its unknown parts."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from eddycast.assimilation.emission import Emission
from eddycast.assimilation.learning.guesses import Guesses
from eddycast.assimilation.learning.inference import (
    FEATURES,
    InferenceNetwork,
    ProductOfGaussians,
    StructuredRight,
)
from eddycast.assimilation.learning.layers import Affine, Quadratic, Scale, Wiring
from eddycast.assimilation.learning.parts import Flow, GatedTransition, NeuralEmission
from eddycast.assimilation.learning.plan import Plan
from eddycast.assimilation.model import Initial, StateSpaceModel, Transition

_LEVEL_RATE, _WIDEST_LEVEL = 4.0, 16.0
_LONGEST_SUBSTEP = 0.5  # in spreads


class Draft(eqx.Module):
    transition: Transition
    emission: Emission
    network: InferenceNetwork | None
    state: Scale
    prior: Initial | None
    levels: dict[str, Array | np.ndarray]
    """Weights that move the first guesses of the noises and of the prior."""

    @classmethod
    def build(cls, plan: Plan, guesses: Guesses, seed: int) -> Self:
        random = np.random.default_rng(seed)
        transition, emission = _transition(plan, guesses, random), _emission(plan, guesses, random)
        network = _network(plan, guesses, emission, random) if plan.method == "dmm" else None
        like = {"prior_mean": guesses.state.centre, "prior_variance": guesses.state.centre}
        for name, part, scale in (
            ("Q", transition, guesses.state),
            ("R", emission, guesses.signal),
        ):
            if name in plan.unknown and part.noise_variance is not None:
                like[name] = np.zeros(()) if part.noise_variance.ndim == 2 else scale.spread
        levels: dict = {name: np.zeros(x.shape, np.float32) for name, x in like.items()}
        return cls(transition, emission, network, guesses.state, guesses.prior, levels)

    def split(self) -> tuple[Self, Self]:
        """The weights, and the rest: no optimiser ever sees what is known."""
        return eqx.partition(self, lambda leaf: getattr(leaf, "dtype", None) == np.float32)

    def model(self, from_start: bool = True) -> StateSpaceModel:
        """A known prior is of a sequence's start, so later windows take the learned one."""
        transition, emission, initial = self.transition, self.emission, self.prior
        if "Q" in self.levels:
            assert transition.noise_variance is not None
            noise = transition.noise_variance * factor(self.levels["Q"])
            transition = replace(transition, noise_variance=noise)
        if "R" in self.levels:
            noise = emission.noise_variance * factor(self.levels["R"])
            emission = replace(emission, noise_variance=noise)  # type: ignore[call-arg]
        if initial is None or not from_start:
            mean = self.state.restore(jnp.broadcast_to(self.levels["prior_mean"], transition.size))
            initial = Initial(mean, self.state.spread**2 * factor(self.levels["prior_variance"]))
        return StateSpaceModel(initial, transition, emission)


def factor(level: Array | np.ndarray) -> Array:
    """Noises must move by powers of ten while the networks' weights move by one."""
    return jnp.exp(_WIDEST_LEVEL * jnp.tanh(_LEVEL_RATE / _WIDEST_LEVEL * level))


def _width(plan: Plan, wiring: Wiring, on_ring: int) -> int:
    chosen = on_ring if wiring.radius else np.clip(3 * max(wiring.per_unit), 16, 256)
    return int(plan.settings["width"] or chosen)


def _transition(plan: Plan, guesses: Guesses, random: np.random.Generator) -> Transition:
    known, noise = plan.transition, np.asarray((guesses.change * guesses.state.spread) ** 2)
    if "transition" not in plan.unknown:
        unstated = "Q" in plan.unknown and known.noise_variance is None
        return replace(known, noise_variance=noise) if unstated else known
    wiring = Wiring(known.size, known.size, plan.radius)
    common = wiring, known.layout.interval, guesses.state, guesses.change
    if plan.method == "dmm":
        layers = GatedTransition.layers(random, wiring, _width(plan, wiring, 16))
        return Transition(GatedTransition(*common, *layers), known.layout)
    tendency = Quadratic.drawn(random, 0 * wiring.identity, _width(plan, wiring, 8))
    substeps = int(plan.settings["substeps"] or np.ceil(guesses.change / _LONGEST_SUBSTEP))
    return Transition(Flow(*common, tendency, substeps), known.layout, noise_variance=noise)


def _emission(plan: Plan, guesses: Guesses, random: np.random.Generator) -> Emission:
    known, noise = plan.emission, np.asarray((guesses.error * guesses.signal.spread) ** 2)
    if "emission" not in plan.unknown:
        unstated = "R" in plan.unknown and not np.any(known.noise_variance > 0)
        return replace(known, noise_variance=noise) if unstated else known  # type: ignore[call-arg]
    wiring = Wiring(plan.transition.size, known.size, plan.signal_radius)
    linear = wiring.identity
    if plan.settings["random_start"] or plan.settings.get("plain"):
        linear = random.normal(0, len(linear) ** -0.5, linear.shape)
    network = Quadratic.drawn(random, linear, _width(plan, wiring, 4))
    return NeuralEmission(noise, known.size, wiring, guesses.state, guesses.signal, network)


def _network(
    plan: Plan, guesses: Guesses, emission: Emission, random: np.random.Generator
) -> InferenceNetwork:
    size, radius, settings = plan.transition.size, plan.signal_radius, plan.settings
    wiring = Wiring(size if radius else emission.size, size, radius)
    inputs, outputs = wiring.per_unit
    memory = int(settings["memory"] or (16 if radius else np.clip(6 * size, 32, 512)))
    cell = Affine.drawn(random, FEATURES * inputs + memory, 2 * memory, gain=0.5)
    paths = -(-int(settings["paths"]) // 2) * 2
    common = wiring, paths, guesses.need_double, guesses.state, guesses.signal, guesses.error, cell
    if settings["plain"]:
        layers = Affine.drawn(random, size, memory), Affine.drawn(random, memory, 2 * size)
        return StructuredRight(*common, *layers)
    inverse = wiring.identity
    if radius is None:
        with jax.enable_x64():
            slope = jax.jacfwd(
                lambda x: guesses.signal.standardise(emission(guesses.state.restore(x)))
            )(jnp.zeros(size))
        inverse = np.linalg.pinv(np.nan_to_num(slope), rcond=0.05).T
    head = Affine.of(np.zeros((FEATURES * inputs + memory, 2 * outputs)))
    return ProductOfGaussians(*common, head, Affine.of(inverse))
