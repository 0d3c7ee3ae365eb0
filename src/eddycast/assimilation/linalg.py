"""Factorisations of covariances that may be singular, at any scale, with finite gradients."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

Matrix = Float[Array, "size size"]


def centred_basis(members: int, columns: int, seed: int = 0) -> Float[np.ndarray, "member column"]:
    """Orthonormal columns that each sum to zero, in a uniformly random orientation."""
    draws = np.random.default_rng(seed).normal(size=(members, columns))
    basis, triangle = np.linalg.qr(draws - draws.mean(0))
    return basis * np.sign(np.diagonal(triangle))


def flip(matrix: Array) -> Array:
    """The transpose, made in memory: on a CPU, small products that transpose take twice as long."""
    return jax.lax.optimization_barrier(jax.lax.optimization_barrier(matrix).T)


@jax.custom_jvp
def factorise(covariance: Matrix) -> tuple[Matrix, Matrix]:
    """The lower Cholesky factor and its inverse. Both are zero along what has no variance."""
    size, variance = len(covariance), jnp.diagonal(covariance)
    varies = variance > 0
    both = varies[:, None] & varies[None, :]
    slack = jnp.where(varies, size * jnp.finfo(covariance.dtype).eps * variance, 1)
    # On a CPU, batched LAPACK calls wait on XLA's own threads, and two at once can deadlock.
    lapack = sequential_vmap(_cholesky) if jax.default_backend() == "cpu" else _cholesky
    root, inverse = lapack(jnp.where(both, covariance, 0) + jnp.diag(slack))
    return jnp.where(both, root, 0), jnp.where(both, inverse, 0)


def _cholesky(definite: Matrix) -> tuple[Matrix, Matrix]:
    root = jax.lax.linalg.cholesky(definite.T, symmetrize_input=False)  # LAPACK stores columns
    identity = jnp.eye(len(root), dtype=root.dtype)
    return root, jax.lax.linalg.triangular_solve(root, identity, left_side=True, lower=True)


@factorise.defjvp
def _factorise_jvp(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple:
    root, inverse = factorise(*primals)
    whitened = inverse @ tangents[0] @ inverse.T
    lower = (jnp.tril(whitened) + jnp.tril(whitened, -1)) / 2
    return (root, inverse), (root @ lower, -lower @ inverse)


@jax.custom_jvp
def invert(covariance: Matrix) -> tuple[Matrix, Array]:
    """The precision, and the log-determinant of 2π times the covariance, on its support."""
    root, whitener = factorise(covariance)
    pivots = jnp.diagonal(root) ** 2
    return flip(whitener) @ whitener, jnp.log(jnp.where(pivots > 0, 2 * jnp.pi * pivots, 1)).sum()


@invert.defjvp
def _invert_jvp(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple:
    precision, log_determinant = invert(*primals)
    (change,) = tangents
    return (precision, log_determinant), (
        -precision @ change @ precision,
        (precision * change).sum(),
    )


@jax.custom_jvp
def inverse_root(matrices: Float[Array, "*batch size size"]) -> Float[Array, "*batch size size"]:
    """The symmetric inverse square roots of matrices whose eigenvalues are at least 1.

    A Newton-Schulz iteration, which needs only products. Each round is scaled to the interval
    that still holds the eigenvalues, and so shrinks their ratio almost sevenfold.
    """
    precision = jnp.finfo(matrices.dtype)
    identity = jnp.broadcast_to(jnp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)
    greatest = 1 + jnp.sqrt(((matrices - identity) ** 2).sum((-2, -1), keepdims=True))

    def refine(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        least, root, inverse = carry
        scale = jnp.sqrt(3 / (1 + least + least**2))
        step = scale / 2 * (3 * identity - scale**2 * (inverse @ root))
        return scale * least * (3 - (scale * least) ** 2) / 2, root @ step, step @ inverse

    start = jnp.maximum(jax.lax.rsqrt(greatest), precision.eps), matrices / greatest, identity
    _, _, inverse = jax.lax.while_loop(
        lambda carry: (carry[0] < 1 - precision.eps**0.6).any(), refine, start
    )
    return inverse * jax.lax.rsqrt(greatest)


@inverse_root.defjvp
def _inverse_root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Unlike the derivative of `eigh` itself, this holds for repeated eigenvalues.
    inverse = inverse_root(*primals)
    values, vectors = jnp.linalg.eigh(inverse)
    rows, columns = values[..., :, None], values[..., None, :]
    rotated = vectors.mT @ tangents[0] @ vectors
    return inverse, vectors @ (-rotated * (rows * columns) ** 2 / (rows + columns)) @ vectors.mT
