"""The pieces that networks are made of, written for speed on a CPU."""

import math
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

from eddycast.dynamics.keys import hashed


def random_matrix(random: np.random.Generator, *shape: int, gain: float = 1.0) -> Array:
    """Weights that multiply the variance of their input by `gain` squared."""
    spread = np.float32(gain / np.sqrt(max(shape[-2], 1)))
    return spread * random.standard_normal(shape, np.float32)  # type: ignore[return-value]


def filled(value: float, *shape: int) -> Array:
    return np.full(shape, value, np.float32)  # type: ignore[return-value]


def spread_over(array: Array, like: Array) -> Array:
    """`array` with leading axes of length 1, to broadcast against `like`."""
    return jnp.expand_dims(array, range(like.ndim - array.ndim))


def dense(inputs: Float[Array, "... input"], matrix: Float[Array, "input output"]) -> Array:
    rows = inputs.reshape(math.prod(inputs.shape[:-1]), inputs.shape[-1])
    return _product(rows, matrix).reshape(*inputs.shape[:-1], matrix.shape[1])


@jax.custom_jvp
def _product(rows: Array, matrix: Array) -> Array:
    return rows @ matrix


@_product.defjvp
def _product_tangent(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Transposed, this gives the matrix's gradient as a plain row-by-column product. XLA's CPU
    # kernel for that is three times as fast as the one for the product that it would form.
    rows, matrix = primals
    by_matrix = jax.lax.optimization_barrier(tangents[1].T) @ rows.T
    return rows @ matrix, tangents[0] @ matrix + jax.lax.optimization_barrier(by_matrix).T


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def repeated(array: Array, count: int) -> Array:
    """`count` copies along a new first axis."""
    return jnp.broadcast_to(array, (count, *array.shape))


@repeated.defjvp
def _repeated_tangent(
    count: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    # The gradient is then a product with ones, which beats XLA's strided sum several times over.
    (array,), (tangent,) = primals, tangents
    copies = jnp.ones((count, 1), tangent.dtype) @ tangent.reshape(1, -1)
    return repeated(array, count), copies.reshape(count, *array.shape)


def random_words(key: PRNGKeyArray, count: int) -> UInt32[Array, " count"]:
    """Random bits: both words of each hash, where `random.bits` keeps one."""
    return hashed(key, jnp.arange(-(-count // 2))).reshape(-1)[:count]


def words_for(normals: int) -> int:
    return -(-normals // 2)


def normals_from(words: UInt32[Array, "... word"], count: int) -> Float[Array, "... count"]:
    """Standard normal numbers, two from each word. They reach 4.3 deviations."""
    halves = jnp.concatenate([words >> 16, words & 0xFFFF], axis=-1)[..., :count]
    entries = jnp.asarray(_normal_quantiles()).at[halves.astype(jnp.int32)]
    return entries.get(mode="promise_in_bounds", wrap_negative_indices=False)


@cache
def _normal_quantiles() -> np.ndarray:
    """One for each 16-bit number. Looking them up takes a third as long as computing them."""
    uniform = (np.arange(2**16, dtype=np.float32) - 32767.5) / 32768
    with jax.ensure_compile_time_eval():
        return math.sqrt(2) * np.asarray(jax.lax.erf_inv(uniform))
