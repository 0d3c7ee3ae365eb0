"""The statistics of the training data that `local` scales by, mode by mode."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.emulators.geometry import Geometry
from eddycast.emulators.layers import filled
from eddycast.emulators.network import Runs

LARGEST_KEEP = 0.9999
_MOST_VALUES = 2**22
# Modes with less of the mean variance than this hold only rounding, which must not be magnified.
_STATE_FLOOR, _CHANGE_FLOOR = 1e-5, 1e-4
_MARGIN = 1.5


def consecutive_pairs(runs: Runs) -> Float[np.ndarray, "2 sample variable point"]:
    """Snapshots and their successors, evenly thinned to a number that is quick to use."""
    stride = sum(run.size for run in runs) // _MOST_VALUES + 1
    pairs = [np.stack([run[:-1:stride], run[1::stride]]) for run in runs]
    return np.concatenate(pairs, axis=1)


def power(coefficients: np.ndarray) -> Float[np.ndarray, "variable 1 mode"]:
    return np.square(coefficients).mean(axis=0, dtype=float).sum(axis=1, keepdims=True)


class Calibration(eqx.Module):
    state_gain: Float[Array, "variable 1 mode"]
    change_gain: Float[Array, "variable 1 mode"]
    keep: Float[Array, "variable 1 mode"]
    """The inverse tanh of the share of a mode that a step keeps, before training."""
    output_spread: Float[Array, "variable 1 mode"]
    noise_spread: Float[Array, "variable 1 mode"]
    grid_gain: Float[Array, "variable 1"]
    """Gives each variable's increments a variance of 1."""
    envelope: Float[Array, " 2"]
    """Somewhat above the greatest energy in training: plain, and whitened."""
    error_gain: Float[Array, "variable 1 mode"] | None = None
    """Whitens the errors of the model's autoregression, if it has one."""

    @classmethod
    def blank(cls, variables: int, modes: int, regressed: bool) -> Self:
        ones = filled(1, variables, 1, modes)
        gain = ones if regressed else None
        return cls(ones, ones, ones, ones, ones, filled(1, variables, 1), filled(1, 2), gain)

    @classmethod
    def of(cls, runs: Runs, geometry: Geometry, damping: float) -> Self:
        now, after = geometry.basis.analyse(consecutive_pairs(runs), np)
        variance, change = (power(now) + power(after)) / 2, power(after - now)
        relative = change / np.maximum(variance, 1e-30)
        change_gain = _whitening(change, _CHANGE_FLOOR)
        live = geometry.reached * change * change_gain**2

        # The network has to hold slow modes up against a damping as large as their increments,
        # so that a state that leaves the data falls back quickly.
        lost = np.maximum(relative / 2, live * np.minimum(damping * np.sqrt(relative), 1))
        keep = np.clip(1 - lost, -0.999, 0.999)
        residual = power(after - keep.astype(np.float32)[None] * now)
        arrays = {
            "state_gain": _whitening(variance, _STATE_FLOOR),
            "change_gain": change_gain,
            "keep": np.arctanh(keep / LARGEST_KEEP),
            "output_spread": live * np.sqrt(residual),
            "noise_spread": np.sqrt(np.minimum(residual, change) * (1 - 0.7 * live)),
            "grid_gain": _whitening(change.mean(axis=-1), 0),
            "envelope": np.zeros(2),
        }
        bare = cls(**{name: array.astype(np.float32) for name, array in arrays.items()})
        return bare.enclosing(runs, geometry)

    def around(self, errors: Float[np.ndarray, "variable 1 mode"], geometry: Geometry) -> Self:
        """For a network that corrects an autoregression whose errors have this power."""
        gain = _whitening(errors, _CHANGE_FLOOR)
        arrays = {
            "output_spread": geometry.reached * errors**1.5 * gain**2,
            "grid_gain": _whitening(errors.mean(axis=-1), 0),
            "error_gain": gain,
        }
        return replace(self, **{name: array.astype(np.float32) for name, array in arrays.items()})

    def enclosing(self, runs: Runs, geometry: Geometry) -> Self:
        """With an envelope that holds these runs too."""
        coefficients = geometry.basis.analyse(consecutive_pairs(runs)[1], np)
        energy = np.square(coefficients).sum(axis=2, keepdims=True)
        whitened = energy * np.square(self.state_gain)[None]
        peaks = np.array([each.mean(axis=(1, 2, 3)).max() for each in (energy, whitened)])
        envelope = np.maximum(self.envelope, _MARGIN * peaks + 1e-30)
        return replace(self, envelope=envelope.astype(np.float32))

    def trust(self, snapshot: Float[Array, "variable part mode"]) -> Float[Array, ""]:
        """1 among states like those of training, falling quickly to 0 beyond them."""
        # As a product, which XLA does several times as fast as the two sums.
        gains = jnp.broadcast_to(self.state_gain**2, snapshot.shape).ravel()
        weights = jnp.stack([1 / self.envelope[0] + 0 * gains, gains / self.envelope[1]], axis=1)
        excess = (jnp.square(snapshot).ravel() @ weights).max() / self.state_gain.size
        return jnp.maximum(excess, 1) ** -4


def _whitening(variance: np.ndarray, floor: float) -> np.ndarray:
    floored = variance + floor * variance.mean(axis=-1, keepdims=True)
    return np.where(floored > 0, 1 / np.sqrt(np.maximum(floored, 1e-30)), 0)
