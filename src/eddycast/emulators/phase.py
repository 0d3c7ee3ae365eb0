"""The method of slices: turn a window on a ring to a standard phase, and turn the result back."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

# A mode this far below the largest is mostly rounding, and so is its phase.
_VANISHING = 1e-4


def slice_factors(
    spectra: Complex[Array, "history variable mode"], points: int, spare_angle: Float[Array, ""]
) -> Complex[Array, " mode"]:
    """What to multiply each mode by so that the last snapshot's first mode is a pure cosine.

    If that mode vanishes, the beat between neighbouring modes, which turns at the same rate,
    gives the phase. If that vanishes too, nothing in the window marks a place, and a random
    `spare_angle` keeps the step equivariant in distribution.
    """
    turning = spectra[-1, :, 1 : (points + 1) // 2]
    angle = spare_angle
    if turning.size:
        beat = (turning[:, 1:] * turning[:, :-1].conj()).sum()
        largest = jnp.abs(spectra[-1]).max()
        for marker, size in ((beat, largest**2), (turning[0, 0], largest)):
            found = jnp.abs(marker) > _VANISHING * size
            angle = jnp.where(found, jnp.angle(jnp.where(found, marker, 1)), angle)
    factors = jnp.exp(-1j * angle * np.arange(points // 2 + 1, dtype=np.float32))
    if points % 2:
        return factors
    # The Nyquist mode is real, so it can only change sign, which a shift of one point does.
    return factors.at[-1].set(jnp.where(factors[-1].real < 0, -1, 1))
