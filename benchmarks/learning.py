"""Learned models beside the smoother that knows the truth, and the inference network's speed.

    python benchmarks/learning.py [CASE]... [speed]

Every score is on sequences that training never saw. `eddycast reproduce dmm` has the paper's task.
"""

import sys
import time
import warnings
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from assimilation_speed import race, show

import eddycast
from eddycast.assimilation.model_file import ModelFile
from eddycast.studies import dmm


def blur(x):
    """An instrument that mixes neighbours and saturates."""
    return 8 * jnp.tanh((x + 0.5 * jnp.roll(x, 1)) / 8)


class Case(NamedTuple):
    """Lorenz-96 in Runge-Kutta steps of 0.05, with Q = 0.01 an interval and R = 1."""

    interval: float = 0.05
    observing: dict | None = None
    size: int = 20
    train: tuple[int, int] = (1000, 50)
    test: tuple[int, int] = (100, 50)
    emission: object = None
    unknown: str = "transition"
    geometry: str = "ring"
    smoother: str = "unscented-smoother"

    @property
    def system(self):
        return {"size": self.size, "interval": self.interval, "noise_variance": 0.01}

    def draw(self, members, steps, seed):
        """The noise-free signal, and observations of it."""
        given = {"steps": steps, "members": members, "settings": self.system, "seed": seed}
        run = eddycast.simulate("lorenz96", **given)[["x"]]
        if self.emission:
            run["x"].values = jax.vmap(jax.vmap(self.emission))(run["x"].values)
        return run, eddycast.observe(run, settings=self.observing, seed=seed)


CASES = {
    "often": Case(),
    "seldom": Case(0.2),
    "half": Case(0.2, {"every_site": 2}),
    "blurred": Case(emission=blur, unknown="transition,emission"),
    "record": Case(0.05, {"gaps": 0.3}, 400, (1, 2000), (1, 100), smoother="extended-smoother"),
    "no-ring": Case(geometry="line"),
}


def errors(observations, truth, model, **options):
    """The mean square error of the signal in each sequence, or in each tenth of a lone ring."""
    with warnings.catch_warnings(action="ignore"):
        signal = eddycast.assimilate(observations, model, estimate="none", seed=0, **options)[
            "signal_mean"
        ]
    squares = (signal.values - truth["x"].sel(time=signal["time"]).values) ** 2
    return squares.mean((1, 2)) if len(squares) > 1 else squares[0].T.reshape(10, -1).mean(1)


def compare(name, case, seed=0, **options):
    (_, training), (truth, observations) = case.draw(*case.train, 1), case.draw(*case.test, 2)
    shape = {"size": case.size, "interval": case.interval, "geometry": case.geometry}
    noise = {} if "emission" in case.unknown else {"emission": {"noise_variance": 1.0}}
    began = time.process_time()
    learned = eddycast.learn(
        training, {"transition": shape} | noise, unknown=case.unknown, seed=seed, **options
    )
    seconds = time.process_time() - began
    known = {
        "transition": {"system": "lorenz96", **case.system},
        "emission": {"noise_variance": 1.0},
        "initial": {"mean": 2.34, "variance": 13.25},
    }
    ours = errors(observations, truth, learned, method=case.smoother)
    best = errors(observations, truth, known, method=case.smoother, emission=case.emission)
    doubt = (ours - best * ours.mean() / best.mean()).std() / len(ours) ** 0.5 / best.mean() / 2
    print(
        f"{name}: learned {ours.mean() ** 0.5:.4f}, known {best.mean() ** 0.5:.4f}, "
        f"{(ours.mean() / best.mean()) ** 0.5 - 1:+.1%} ± {doubt:.1%}; {seconds:.0f} s of CPU; "
        f"noise {learned.describe()['noise']}",
        flush=True,
    )
    return learned


def speed():
    """The paper's 500 sequences. Ours is the whole of `eddycast.assimilate`."""
    from dynamax import nonlinear_gaussian_ssm as peer

    observations, one = dmm.twin(500, 0)[1], jnp.eye(20)
    contenders = {}
    for name, unknown in (("eddycast", "none"), ("with both learned", "transition,emission")):
        # What the weights are makes no difference to the time.
        learned = eddycast.learn(observations, dmm.MODEL, unknown=unknown, method="dmm", updates=8)
        contenders[name] = partial(eddycast.assimilate, observations, learned, method="network")
    step = partial(ModelFile.read(dmm.MODEL).transition().mean, time=0.0)
    given = peer.ParamsNLGSSM(
        2.341 * jnp.ones(20), 13.25 * one, step, 5 * one, lambda x: x, 5 * one
    )

    @jax.jit
    @jax.vmap
    def smooth(values):
        result = peer.unscented_kalman_smoother(given, values, peer.UKFHyperParams(1, 2, 0))
        return result.smoothed_means, jnp.diagonal(result.smoothed_covariances, axis1=1, axis2=2)

    contenders["dynamax float32"] = lambda: jax.device_get(smooth(observations["x"].values))
    show("the inference network and the unscented smoother", race(contenders, repeats=2))


if __name__ == "__main__":
    for name, case in CASES.items():
        if name in sys.argv or len(sys.argv) == 1:
            compare(name, case)
    if "speed" in sys.argv or len(sys.argv) == 1:
        speed()
