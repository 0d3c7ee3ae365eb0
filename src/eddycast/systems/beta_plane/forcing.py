"""White-in-time stirring of the eddies on a ring of wavenumbers, at a set rate of energy."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from eddycast.dynamics.interface import Parameters
from eddycast.systems.beta_plane.spectral import Band

WIDTHS_FORCED = 4
# One random byte picks a phase. These share every moment below the 256th with a uniform phase.
_PHASES = np.exp(2j * np.pi * np.arange(256) / 256)


@dataclass(frozen=True)
class Forcing:
    band: Band
    reach: float
    """No member is forced at a larger wavenumber, so no noise is drawn there."""

    @cached_property
    def modes(self) -> tuple[Int[np.ndarray, " mode"], Int[np.ndarray, " mode"]]:
        """Rows and columns of the spectrum, from the inside out: more reach only adds modes."""
        rows, columns = np.nonzero((self.band.kx > 0) & (self.band.k_squared <= self.reach**2))
        order = np.argsort(self.band.k_squared[rows, columns], kind="stable")
        return rows[order], columns[order]

    def amplitudes(self, parameters: Parameters, dt: Array) -> Float[Array, " mode"]:
        """The size of each mode's kick to the streamfunction in one step."""
        k_squared = self.band.k_squared[self.modes]
        widths = (np.sqrt(k_squared) - parameters["forcing_wavenumber"]) / parameters[
            "forcing_width"
        ]
        variance = jnp.where(jnp.abs(widths) < WIDTHS_FORCED, jnp.exp(-(widths**2) / 2), 0)
        variance *= parameters["injection"] * dt / jnp.sum(variance / k_squared)
        return jnp.sqrt(variance) / k_squared

    def kicks(
        self, amplitudes: Float[Array, " mode"], key: PRNGKeyArray, substep: Array
    ) -> Complex[Array, " mode"]:
        modes = len(amplitudes)
        words = jax.random.bits(jax.random.fold_in(key, substep), (-(-modes // 4),), jnp.uint32)
        choices = jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[:modes]
        return amplitudes * jnp.asarray(_PHASES)[choices]
