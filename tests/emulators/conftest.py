import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast.data.trajectories import read_trajectories
from eddycast.dynamics.ensemble import Ensemble, rollout
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.learning import fresh_network, settings_for
from eddycast.emulators.parameters import parameters_for

SMALL = {"width": 16, "depth": 2, "batch": 32, "checks": 2, "climate_steps": 100}
SMALL |= {"weight_decay": 0.05, "replicas": 1, "learning_rate": 6e-3}


def _process(kicks=(0.5, 1.0, 2.0), steps=400, points=12, periodic=True, keep=0.8, seed=0):
    """u' = keep * (u moved on by one point) + kick * noise, whose next state is known exactly."""
    random, kicks = np.random.default_rng(seed), np.asarray(kicks, float)
    noise = random.standard_normal((steps + 30, len(kicks), points)) * kicks[:, None]
    for step in range(1, len(noise)):
        noise[step] += keep * np.roll(noise[step - 1], 1, axis=-1)
    y = ("y", np.arange(points) / points, {"modulo": 1.0} if periodic else {})
    return xr.Dataset(
        {"u": (("member", "time", "y"), noise[30:].swapaxes(0, 1))},
        {"time": np.arange(steps) * 0.5, "y": y, "kick": ("member", kicks)},
    )


def _run(model, window, members=32, steps=1, seed=0, **given):
    """An ensemble from one window of (time, variable, *grid), in the user's units."""
    states = np.asarray(model.states_from(np.repeat(window[None], members, axis=0)))
    parameters, _ = parameters_for(model, given, members)
    ensemble = Ensemble(model, states.__getitem__, parameters, np.arange(members), seed)
    return rollout(ensemble, steps) + model.origin


@pytest.fixture(scope="session")
def process():
    return _process


@pytest.fixture(scope="session")
def run():
    return _run


@pytest.fixture(scope="session")
def small():
    return SMALL


@pytest.fixture(scope="session")
def window():
    return _process(kicks=[1.0], steps=8, seed=9)["u"].to_numpy()[0, :, None]


@pytest.fixture(scope="session")
def local():
    return eddycast.train(_process(), updates=1000, settings=SMALL, seed=1)


@pytest.fixture(scope="session")
def linear():
    return eddycast.train(_process(steps=2000), architecture="linear", seed=1)


@pytest.fixture(scope="session")
def untrained():
    def build(architecture, data, **given):
        data, settings = (
            read_trajectories(data, partial=True),
            settings_for(architecture, given, None),
        )
        blueprint = Blueprint(data.layout, Conditioning.of(data), settings)
        return fresh_network(architecture, blueprint, data, data, seed=0)

    return build
