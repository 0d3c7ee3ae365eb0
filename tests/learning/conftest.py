from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
import pytest
import xarray as xr

from eddycast.assimilation.alignment import align
from eddycast.assimilation.learning.draft import Draft
from eddycast.assimilation.learning.files import LearnedModel
from eddycast.assimilation.learning.guesses import guess
from eddycast.assimilation.learning.plan import Plan
from eddycast.assimilation.model_file import ModelFile
from eddycast.data.observations import read_record


class Twin(NamedTuple):
    truth: xr.Dataset
    observations: xr.Dataset


@pytest.fixture(scope="session")
def walk():
    """Random walks from N(0, 1), with Q = 0.5 and R = 2."""

    def draw(members, steps=12, size=3, seed=0):
        random = np.random.default_rng(seed)
        noise = random.normal(size=(2, members, steps, size))
        noise[0, :, 1:] *= 0.5**0.5
        states = noise[0].cumsum(1)
        arrays = states, states + 2**0.5 * noise[1]
        times = {"time": np.arange(steps, dtype=float)}
        return Twin(*(xr.Dataset({"x": (("member", "time", "site"), x)}, times) for x in arrays))

    return draw


@pytest.fixture(scope="session")
def walk_model():
    def tables(size=3, geometry="line", Q=0.5, R=2.0):
        shape = {"size": size, "interval": 1.0, "geometry": geometry}
        return {
            "transition": {"system": "linear", "noise_variance": Q} | shape,
            "emission": {"noise_variance": R},
            "initial": {"mean": 0.0, "variance": 1.0},
        }

    return tables


@pytest.fixture(scope="session")
def untrained():
    """A model as training would begin it, its weights shaken by `shake`, and its observations."""

    def build(data, tables, method, unknown, shake=0.0, **settings):
        plan = Plan.make(ModelFile.read(tables), method, unknown, settings)
        observations = align(read_record(data), plan.transition.layout, plan.emission)
        guesses, random = guess(plan, observations), np.random.default_rng(0)
        weights, rest = Draft.build(plan, guesses, 0).split()
        weights = jax.tree.map(
            lambda x: np.asarray(x + random.normal(0, shake, x.shape), "f4"), weights
        )
        record = {"seed": 0, "training": {}}
        return LearnedModel(plan, guesses, eqx.combine(weights, rest), record), observations

    return build
