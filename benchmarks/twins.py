"""The twin experiments whose scores DAPPER 1.8.1 records, shared by the assimilation benchmarks."""

import json
import warnings
from typing import NamedTuple

import numpy as np

import eddycast
from eddycast.api.observe import observe


class Twin(NamedTuple):
    system: str
    settings: dict
    noise_variance: float
    prior_variance: float
    """Around the true first state."""

    def draw(self, cycles, seed, **observing):
        """The truth, its observations, and the model."""
        truth = eddycast.simulate(self.system, steps=cycles, settings=self.settings, seed=seed)
        observing = {"noise_variance": self.noise_variance} | observing
        name = next(iter(truth.data_vars.keys() & {"x", "u"}))
        model = {
            "transition": {"system": self.system, **self.settings},
            "emission": {"noise_variance": self.noise_variance},
            "initial": {"mean": truth[name].values[0, 0], "variance": self.prior_variance},
        }
        return truth, observe(truth, settings=observing, seed=seed), model


TWINS = {
    "lorenz96": Twin("lorenz96", {"interval": 0.05}, 1.0, 0.001),
    "lorenz96 every 0.2": Twin("lorenz96", {"interval": 0.2}, 1.0, 0.001),
    "lorenz63": Twin("lorenz63", {"interval": 0.25}, 2.0, 2.0),
    "kuramoto-sivashinsky": Twin("kuramoto-sivashinsky", {"time_step": 0.5}, 1.0, 0.001),
}


def score(truth, observations, model, seed, **options):
    """The time mean of the analysis' spatial RMS error, less the first fifth, and the summary."""
    with warnings.catch_warnings(action="ignore"):
        result = eddycast.assimilate(observations, model, truth=truth, seed=seed, **options)
    analysis = result.get("filtered_mean", result["state_mean"])
    errors = np.sqrt(((analysis - result["truth"]).values[0] ** 2).mean(-1))
    return errors[len(errors) // 5 :].mean(), json.loads(result.attrs["summary"])
