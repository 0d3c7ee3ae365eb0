"""Two ways to replace a function by a linear one, around a Gaussian belief."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from eddycast.assimilation.linalg import Matrix, factorise, flip

Function = Callable[[Array], Array]
_CENTRE_WEIGHT = 2.0


class Belief(NamedTuple):
    mean: Float[Array, " size"]
    covariance: Matrix


class Linearisation(NamedTuple):
    """A function's value is about `mean + J (state - belief.mean)`, plus noise of `residual`.

    Products with J are functions, which cost nothing where J only selects components.
    """

    mean: Float[Array, " out"]
    cross: Float[Array, "size out"]
    """The covariance of the state with the value."""
    covariance: Float[Array, "out out"]
    residual: Float[Array, "out out"] | None
    push: Function
    """M to M J'"""
    pull: Function
    """M to M J"""
    slope: Float[Array, "size out"]
    """J'"""


def tangent(function: Function, belief: Belief, linear: bool) -> Linearisation:
    """By the derivative at the mean, as the extended filter does. Exact if `linear`."""
    mean, derivative = jax.linearize(function, belief.mean)
    slope = jax.vmap(derivative)(jnp.eye(len(belief.mean), dtype=mean.dtype))
    push, pull = _products(slope)
    if linear:
        transpose = jax.linear_transpose(derivative, belief.mean)
        push, pull = jax.vmap(derivative), jax.vmap(lambda row: transpose(row)[0])
    cross = push(belief.covariance)
    return Linearisation(mean, cross, push(flip(cross)), None, push, pull, slope)


def unscented(function: Function, belief: Belief, linear: bool) -> Linearisation:
    """By regression on sigma points, with α = 1, β = 2 and κ = 0."""
    if linear:
        return tangent(function, belief, linear)
    size = len(belief.mean)
    root, whitener = factorise(belief.covariance)
    offsets = size**0.5 * root.T
    points = belief.mean[None] + jnp.concatenate([offsets, -offsets, jnp.zeros_like(offsets[:1])])
    above, below, centre = jnp.split(jax.vmap(function)(points), [size, 2 * size])
    odd, even = (above - below) / (2 * size**0.5), (above + below) / 2
    mean = even.mean(0, keepdims=True)
    bends = jnp.concatenate([(even - mean) / size**0.5, _CENTRE_WEIGHT**0.5 * (centre - mean)])
    slope, residual = flip(whitener) @ odd, flip(bends) @ bends
    covariance = flip(odd) @ odd + residual
    return Linearisation(mean[0], root @ odd, covariance, residual, *_products(slope), slope)


def _products(slope: Float[Array, "size out"]) -> tuple[Function, Function]:
    return lambda rows: rows @ slope, lambda rows: rows @ flip(slope)
