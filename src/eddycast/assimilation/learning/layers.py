"""Small networks that serve both a ring of like sites and a plain vector.

On a ring each site is a unit that sees its neighbours, and all units share their weights.
A plain vector is one unit that sees everything. Weights are float32, and nothing else is.
"""

from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


class Scale(NamedTuple):
    """Between the user's units and a network's. On a ring these are single numbers."""

    centre: Array | np.ndarray
    spread: Array | np.ndarray

    def standardise(self, values: Array) -> Array:
        return (values - self.centre) / self.spread

    def restore(self, values: Array) -> Array:
        return self.centre + self.spread * values


class Wiring(NamedTuple):
    """How a vector of `inputs` values feeds one of `outputs`."""

    inputs: int
    outputs: int
    radius: int | None = None

    @property
    def per_unit(self) -> tuple[int, int]:
        return (self.inputs, self.outputs) if self.radius is None else (2 * self.radius + 1, 1)

    @property
    def identity(self) -> Float[np.ndarray, "input output"]:
        return np.eye(*self.per_unit, k=-(self.radius or 0))

    def gather(self, vector: Float[Array, " size"]) -> Float[Array, "unit input"]:
        if self.radius is None:
            return vector[None]
        ring = jnp.concatenate([vector[-self.radius :], vector, vector[: self.radius]])
        return jnp.stack([ring[at : at + len(vector)] for at in range(2 * self.radius + 1)], -1)


class Affine(eqx.Module):
    weight: Float[Array | np.ndarray, "input output"]
    bias: Float[Array | np.ndarray, " output"]

    @classmethod
    def of(cls, weight: np.ndarray, bias: float | np.ndarray = 0.0) -> Self:
        return cls(weight.astype(np.float32), np.full(weight.shape[1], bias, np.float32))

    @classmethod
    def drawn(
        cls, random: np.random.Generator, *shape: int, gain: float = 1.0, bias: float = 0.0
    ) -> Self:
        return cls.of(random.normal(0, gain / shape[0] ** 0.5, shape), bias)

    def __call__(self, inputs: Float[Array, "unit input"]) -> Float[Array, "unit output"]:
        return inputs @ self.weight + self.bias[None]


class Perceptron(eqx.Module):
    """One hidden layer of rectifiers. It starts out nearly constant, at `bias`."""

    hidden: Affine
    output: Affine

    @classmethod
    def drawn(cls, random: np.random.Generator, wiring: Wiring, width: int, bias: float) -> Self:
        inputs, outputs = wiring.per_unit
        output = Affine.drawn(random, width, outputs, gain=0.1, bias=bias)
        return cls(Affine.drawn(random, inputs, width), output)

    def __call__(self, inputs: Float[Array, "unit input"]) -> Float[Array, "unit output"]:
        return self.output(jnp.maximum(self.hidden(inputs), 0))


class Quadratic(eqx.Module):
    """A linear map, plus products of pairs of them, as in advection, plus a layer of tanh."""

    linear: Affine
    left: Affine
    right: Affine
    products: Affine
    bends: Affine

    @classmethod
    def drawn(cls, random: np.random.Generator, linear: np.ndarray, width: int) -> Self:
        inputs, outputs = linear.shape
        hidden = (Affine.drawn(random, inputs, width) for _ in range(2))
        output = (Affine.drawn(random, width, outputs, gain=0.01) for _ in range(2))
        return cls(Affine.of(linear), *hidden, *output)

    def __call__(self, inputs: Float[Array, "unit input"]) -> Float[Array, "unit output"]:
        left = self.left(inputs)
        curved = self.products(left * self.right(inputs)) + self.bends(jnp.tanh(left))
        return self.linear(inputs) + curved
