"""Two ways to replace a function by a linear one, around a Gaussian belief."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from eddycast.assimilation.linalg import Matrix, factorise

Function = Callable[[Array], Array]
_CENTRE_WEIGHT = 2.0


class Belief(NamedTuple):
    mean: Float[Array, " size"]
    covariance: Matrix


class Linearisation(NamedTuple):
    """A function's value is `mean + slope @ (state - belief.mean)`, plus noise of `residual`."""

    mean: Float[Array, " out"]
    slope: Float[Array, "out size"]
    cross: Float[Array, "out size"]
    """The covariance of the value with the state."""
    covariance: Float[Array, "out out"]
    residual: Float[Array, "out out"]
    times: Function
    """Multiplies a matrix by the slope from the left, at no cost if that only selects rows."""


def tangent(function: Function, belief: Belief, linear: bool) -> Linearisation:
    """By the derivative at the mean, as the extended filter does. Exact if `linear`."""
    mean, derivative = jax.linearize(function, belief.mean)
    by_columns = jax.vmap(derivative, in_axes=1, out_axes=1)
    slope = by_columns(jnp.eye(len(belief.mean), dtype=mean.dtype))
    times = by_columns if linear else slope.__matmul__
    cross = times(belief.covariance)
    covariance = times(cross.T)
    return Linearisation(mean, slope, cross, covariance, jnp.zeros_like(covariance), times)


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
    slope, residual = odd.T @ whitener, bends.T @ bends
    return Linearisation(
        mean[0], slope, (root @ odd).T, odd.T @ odd + residual, residual, slope.__matmul__
    )
