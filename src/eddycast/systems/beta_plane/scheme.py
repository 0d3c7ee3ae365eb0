"""Fourth-order Runge-Kutta with an integrating factor, and the choice of its step."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int

from eddycast.dynamics.interface import Parameters
from eddycast.systems.beta_plane.spectral import Band, Spectrum

Operand = Any
"""A JAX array, or the CPU kernel's vector: `take_stage` is traced with each."""

STAGES = 4
MOST_SUBSTEPS = 1_000_000
# The square of the peak speed that forcing can add, per unit of energy injected.
_PEAK_SPEED_SQUARED_PER_ENERGY = 24.0
# The peak speed wanders by a tenth within an interval, so a lull is not trusted.
_USUAL_PEAK_TO_RMS = 2.7
# Radians that the fastest Rossby wave may turn in a step, to keep its interactions resolved.
_MOST_WAVE_PHASE = 1.5
# Smaller factors would fill the spectrum's corners with slow denormal numbers.
_NEGLIGIBLE_EXPONENT = -20.0


class StepControl(NamedTuple):
    interval: float
    courant: float
    max_step: float


class Registers(NamedTuple):
    base: Operand
    """The state, carried forward by the linear terms."""
    total: Operand
    """The next state, as summed so far."""
    probe: Operand
    """Where the next tendency is taken."""


def take_stage(
    stage: int, base: Operand, total: Operand, tendency: Operand, factor: Operand, dt: Operand
) -> Registers:
    """One stage, given the tendency at the last probe. `factor` is half a linear step."""
    if stage == 0:
        base, tendency = factor * base, factor * tendency
        return Registers(base, base + tendency * (dt / 6), base + tendency * (dt / 2))
    if stage == 1:
        return Registers(base, total + tendency * (dt / 3), base + tendency * (dt / 2))
    if stage == 2:
        total = factor * (total + tendency * (dt / 3))
        return Registers(base, total, factor * (base + tendency * dt))
    base = total + tendency * (dt / 6)
    return Registers(base, total, base)


def half_step_factor(band: Band, parameters: Parameters, dt: Array) -> Spectrum:
    """The exact effect of β, drag and hyperviscosity over half a step."""
    scale = (band.k_squared / (band.n / 3) ** 2) ** parameters["hyperviscosity_order"]
    decay = -(parameters["drag"] + parameters["hyperviscosity"] * scale) * dt / 2
    turn = band.kx * band.inverse_k_squared * parameters["beta"] * dt / 2
    return jnp.where(decay > _NEGLIGIBLE_EXPONENT, jnp.exp(decay + 1j * turn), 0)


def count_substeps(
    band: Band, psi_hat: Spectrum, parameters: Parameters, control: StepControl
) -> Int[Array, ""]:
    """The steps that this flow needs for the next interval; 0 if it has blown up."""
    velocity = band.velocity(psi_hat)
    gain = _PEAK_SPEED_SQUARED_PER_ENERGY * parameters["injection"] * control.interval
    squares = velocity.real**2 + velocity.imag**2
    speed = jnp.sqrt(jnp.maximum(squares.max(), _USUAL_PEAK_TO_RMS**2 * squares.mean()) + gain)
    rates = jnp.array(
        [
            speed * band.limit / control.courant,
            jnp.abs(parameters["beta"]) / _MOST_WAVE_PHASE,
            1 / control.max_step,
        ]
    )
    # The margin keeps a step that divides the interval from gaining one by rounding.
    substeps = jnp.ceil(control.interval * rates.max() * (1 - 1e-6))
    return jnp.where(substeps <= MOST_SUBSTEPS, substeps, 0).astype(jnp.int32)
