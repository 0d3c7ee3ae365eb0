"""A process whose statistics are known: x' = decay * x + amplitude * noise at every point."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

from eddycast.data.labels import label
from eddycast.data.layout import Layout
from eddycast.emulators.interface import Emulator

DECAY = 0.8


class Autoregression(Emulator):
    layout: Layout = eqx.field(static=True)
    decay: jax.Array
    gain: jax.Array
    offset: np.ndarray

    @property
    def ranges(self):
        return {"amplitude": (1.0, 2.0)}

    @property
    def origin(self):
        return self.offset

    def describe(self):
        return {"architecture": "known"}

    def states_from(self, windows):
        return jnp.asarray(windows[:, -1] - self.offset)

    def observe(self, state):
        return state

    def step(self, state, parameters, time, key):
        noise = jax.random.normal(key, state.shape)
        return self.decay * state + self.gain * parameters["amplitude"] * noise


def _runs(amplitudes, steps=400, points=16, seed=0, periodic=True, decay=DECAY):
    amplitudes = np.array(amplitudes, float)
    noise = np.random.default_rng(seed).normal(size=(len(amplitudes), steps, points or 1))
    values = noise / np.sqrt(1 - decay**2)
    for step in range(1, steps):
        values[:, step] = decay * values[:, step - 1] + noise[:, step]
    data = xr.Dataset(
        {"x": (("member", "time", "site"), values * amplitudes[:, None, None], {"units": "m"})},
        {
            "time": np.arange(steps) * 0.5,
            "site": ("site", np.arange(points or 1), {"modulo": points} if periodic else {}),
            "amplitude": ("member", amplitudes),
        },
    )
    return data if points else data.isel(site=0, drop=True)


def _model(truth, decay=DECAY, gain=1.0, offset=0.0):
    numbers = jnp.float32(decay), jnp.float32(gain), np.array(offset)
    return Autoregression(label(truth).layout, *numbers)


@pytest.fixture(scope="session")
def runs():
    """Make runs of the process, one for each amplitude."""
    return _runs


@pytest.fixture(scope="session")
def model():
    """Make a model for some runs. It is perfect unless told otherwise."""
    return _model


@pytest.fixture(scope="session")
def truth():
    return _runs([1] * 8 + [2] * 8)
