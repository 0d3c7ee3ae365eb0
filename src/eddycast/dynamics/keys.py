"""Random keys, derived from (seed, purpose, member) so that no member depends on another."""

import secrets
from enum import IntEnum

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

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


def hashed(key: PRNGKeyArray, numbers: Int[Array, "*count"]) -> UInt32[Array, "*count 2"]:
    """The words of `jax.random.fold_in(key, number)`, for each number.

    On a CPU JAX makes a loop of Threefry's rounds, which takes several times as long as this.
    """
    first, second = jnp.unstack(jax.random.key_data(key))
    keys = first, second, first ^ second ^ np.uint32(0x1BD11BDA)
    low, high = first, numbers.astype(jnp.uint32) + second
    for stage in range(1, 6):
        for turn in (13, 15, 26, 6) if stage % 2 else (17, 29, 16, 24):
            low = low + high
            high = low ^ (high << turn | high >> (32 - turn))
        low, high = low + keys[stage % 3], high + keys[(stage + 1) % 3] + np.uint32(stage)
    return jnp.stack(jax.lax.optimization_barrier((low, high)), axis=-1)


@jax.jit
def _derive(halves: Array, purpose: Array) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.wrap_key_data(halves, impl="threefry2x32"), purpose)


_fold_each = jax.jit(jax.vmap(jax.random.fold_in, in_axes=(None, 0)))
