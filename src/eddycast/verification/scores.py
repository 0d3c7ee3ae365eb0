"""Scores of an ensemble against what happened."""

from itertools import combinations
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Values = TypeVar("Values", np.ndarray, jax.Array)

# Up to here the pairs fuse into one loop, which beats a sort and the scatter in its gradient.
_MOST_MEMBERS_IN_PAIRS = 8


def fair_crps(members: Values, truth: Values, axis: int = 0) -> Values:
    """The fair CRPS at each point: its mean does not depend on the size of the ensemble.

    `truth` has the shape of `members` without `axis`. One member scores its absolute error.
    """
    xp = jnp if isinstance(members, jax.Array) or isinstance(truth, jax.Array) else np
    members = xp.moveaxis(members, axis, -1)
    size = members.shape[-1]
    # Errors, not values: data far from zero would lose its digits in the sum below.
    errors = members - xp.broadcast_to(truth, members.shape[:-1])[..., None]
    if size <= _MOST_MEMBERS_IN_PAIRS:
        each = [errors[..., index] for index in range(size)]
        distance = sum(xp.abs(error) for error in each)
        between = sum(xp.abs(first - second) for first, second in combinations(each, 2))
    else:
        distance = xp.abs(errors).sum(axis=-1)
        weights = xp.broadcast_to(xp.arange(1 - size, size, 2, dtype=errors.dtype), errors.shape)
        between = (xp.sort(errors, axis=-1) * weights).sum(axis=-1)
    return distance / size - between / max(size * (size - 1), 1)
