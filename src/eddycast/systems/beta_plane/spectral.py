"""The band of Fourier modes that survives two-thirds dealiasing.

A spectrum holds the streamfunction's Fourier coefficients for ky from -m to m down its rows and
kx from 0 to m along them, where m is the largest integer below n / 3.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

Spectrum = Complex[Array, "ky kx"]
State = Float[Array, "2 ky kx"]
"""A spectrum's real and imaginary parts, which is how files can hold it."""


def as_spectrum(state: State) -> Spectrum:
    return jax.lax.complex(state[0], state[1])


def as_state(psi_hat: Spectrum) -> State:
    return jnp.stack([psi_hat.real, psi_hat.imag])


@dataclass(frozen=True)
class Band:
    n: int

    @property
    def limit(self) -> int:
        return (self.n - 1) // 3

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * self.limit + 1, self.limit + 1

    @property
    def kx(self) -> Float[np.ndarray, "1 kx"]:
        return np.arange(self.limit + 1.0)[None, :]

    @property
    def ky(self) -> Float[np.ndarray, "ky 1"]:
        return np.arange(-self.limit, self.limit + 1.0)[:, None]

    @property
    def k_squared(self) -> Float[np.ndarray, "ky kx"]:
        return self.kx**2 + self.ky**2

    @property
    def inverse_k_squared(self) -> Float[np.ndarray, "ky kx"]:
        """Zero for the mean, which has no dynamics."""
        return (self.k_squared > 0) / np.maximum(self.k_squared, 1)

    def velocity(self, psi_hat: Spectrum) -> Complex[Array, "n n"]:
        """u + iv at the points (-x, -y), times a phase that shifts its spectrum by the limit.

        Leaving both in lets a forward transform of a zero-padded array serve, which saves the
        passes over memory that would reorder and rescale it.
        """
        w_hat = -(self.kx + 1j * self.ky) * psi_hat
        w_hat_opposite = (self.kx + 1j * self.ky) * psi_hat.conj()
        whole = jnp.concatenate([w_hat_opposite[::-1, :0:-1], w_hat], axis=1)
        return jnp.fft.fft2(whole, s=(self.n, self.n))

    def vorticity(self, psi_hat: Spectrum) -> Float[Array, "y x"]:
        rows = jnp.pad(-self.k_squared * psi_hat, ((0, self.n - self.shape[0]), (0, 0)))
        rows = jnp.roll(rows, -self.limit, axis=0)
        return jnp.fft.irfft2(rows, s=(self.n, self.n), norm="forward")

    def zonal_velocity(self, psi_hat: Spectrum) -> Float[Array, " y"]:
        u_hat = -1j * self.kx[0] * psi_hat[self.limit :, 0]
        return jnp.fft.irfft(u_hat, self.n, norm="forward")

    def half_mean_square(self, psi_hat: Spectrum, derivatives: int) -> Float[Array, ""]:
        """The energy for one derivative, and the enstrophy for two."""
        # Each mode with kx > 0 stands for its conjugate too.
        weights = np.where(self.kx > 0, 1.0, 0.5) * self.k_squared**derivatives
        return jnp.sum(weights * (psi_hat.real**2 + psi_hat.imag**2))
