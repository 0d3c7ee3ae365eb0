"""Random keys, derived from (seed, purpose, member) so that no member depends on another."""

import secrets
from enum import IntEnum

import jax
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from eddycast.errors import require_count

_SEED_BITS = 53  # what a JSON reader keeps exactly


class Purpose(IntEnum):
    """Independent uses of one seed. The numbers are part of every stored run."""

    NOISE = 0
    START = 1
    PARAMETERS = 2
    TRAINING = 3
    OBSERVATION = 4
    INFERENCE = 5
    SPLITTING = 6


def resolve_seed(seed: int | None) -> int:
    """The given seed, checked, or a fresh one."""
    if seed is None:
        return secrets.randbits(_SEED_BITS)
    require_count("seed", seed, 0, 2**_SEED_BITS - 1)
    return int(seed)


def root_key(seed: int, purpose: Purpose) -> PRNGKeyArray:
    # `jax.random.key` would drop the seed's upper half unless 64-bit types are on.
    halves = np.array(divmod(seed, 2**32), np.uint32)
    return _derive(halves, np.uint32(purpose))


def member_keys(seed: int, purpose: Purpose, streams: Int[np.ndarray, " member"]) -> PRNGKeyArray:
    """One key for each numbered stream of random numbers."""
    return _fold_each(root_key(seed, purpose), streams.astype(np.uint32))


@jax.jit
def _derive(halves: Array, purpose: Array) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.wrap_key_data(halves, impl="threefry2x32"), purpose)


_fold_each = jax.jit(jax.vmap(jax.random.fold_in, in_axes=(None, 0)))
