"""The advection term in JAX, for any device and any grid size."""

import jax.numpy as jnp

from eddycast.systems.beta_plane.spectral import Band, Spectrum


def advection_tendency(band: Band, psi_hat: Spectrum) -> Spectrum:
    """The streamfunction's rate of change by advection.

    With w = u + iv, u·∇ζ = ½ Im[(∂x - i∂y)² w²]: two complex transforms, not five real ones.
    """
    n, limit = band.n, band.limit
    # `velocity` mirrors and shifts, so this window of the transform runs from +limit to -limit.
    window = slice(n - 3 * limit, n - limit + 1)
    velocity = band.velocity(psi_hat)
    square_hat = jnp.fft.fft2(velocity * velocity)[window, window]
    at_k, at_minus_k = square_hat[::-1, limit::-1], square_hat[:, limit:]
    symbol = (band.ky + 1j * band.kx) ** 2 * band.inverse_k_squared / (4 * n**2)
    return -1j * (symbol * at_k - (symbol * at_minus_k).conj())
