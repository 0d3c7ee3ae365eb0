"""An emulator with weights that are learned by gradient descent."""

from abc import abstractmethod
from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, UInt32

from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.interface import Parameters
from eddycast.emulators.fitted import LONGEST_HISTORY, Blueprint, Fitted
from eddycast.emulators.layers import random_words
from eddycast.emulators.validation import LEADS
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training.schedule import Schedule
from eddycast.verification.scores import fair_crps

Runs = list[Float[np.ndarray, "time variable point"]]
"""Normalised stretches of training data."""


def shared_settings(**defaults: float) -> dict[str, Setting]:
    """The settings that every network has, with one architecture's defaults."""
    shared = {
        "history": Setting(2, "Snapshots that a step sees", 1, LONGEST_HISTORY, whole=True),
        "batch": Setting(256, "Windows in an update", 1, 2**16, whole=True),
        "replicas": Setting(1, "Devices, or CPU threads, that share a batch", 1, 64, whole=True),
        "epochs": Setting(250, "Passes over the data, with no other budget", 1, 1e6, whole=True),
        "learning_rate": Setting(5e-4, "At its highest", 1e-9, 1),
        "members": Setting(2, "Forecasts of each window in the loss", 2, 64, whole=True),
        "rollout": Setting(1, "Steps forecast in the loss", 1, 64, whole=True),
        "spectral_weight": Setting(1, "Weight of the loss on Fourier coefficients", 0, 1e3),
        "weight_decay": Setting(0, "As in AdamW; below 0 suits the amount of data", -1, 100),
        "clip": Setting(0, "Longest gradient; 0 for no limit", 0, 1e6),
        "averaging": Setting(0, "Share of past updates that the weights average over", 0, 1),
        "held_out": Setting(0.1, "Share of the data kept for choosing a checkpoint", 0.001, 0.5),
        "checks": Setting(8, "Validations in a training", 1, 1000, whole=True),
        "leads": Setting(LEADS, "Steps ahead that a check scores", 1, 1000, whole=True),
        "climate_steps": Setting(1000, "Length of a check's long rollouts", 2, 1e5, whole=True),
        "climate_weight": Setting(0.25, "Weight of their Hellinger distance in a check", 0, 100),
    }
    return {n: each._replace(default=defaults.get(n, each.default)) for n, each in shared.items()}


def mean_crps(errors: Float[Array, "start member ..."]) -> Float[Array, ""]:
    """The fair CRPS of members with these errors, averaged over everything else."""
    return fair_crps(errors, jnp.zeros((), errors.dtype), axis=1).mean()


class Network(Fitted):
    weights: eqx.AbstractVar[PyTree]
    """All that training changes. The rows of its `parameter_rows` go with the model's inputs."""

    shape_settings: eqx.AbstractClassVar[tuple[str, ...]]
    """The settings that fine-tuning cannot change."""
    fine_tuning_rate: eqx.AbstractClassVar[float]
    """The default `learning_rate` when training goes on from a model."""

    @classmethod
    def settled(cls, blueprint: Blueprint, runs: Runs) -> Blueprint:
        """The blueprint with the settings that were left to the data filled in."""
        return blueprint

    def centred(self, data: Trajectories) -> Self:
        """The model with any statistics that need all of the training data."""
        return self

    @abstractmethod
    def calibrated(self, sample: Trajectories, runs: Runs) -> Self:
        """The model with its fixed statistics taken from this sample, which `runs` hold too."""

    @property
    @abstractmethod
    def words(self) -> int:
        """The random words that one member needs for one step."""

    @abstractmethod
    def predict(
        self,
        states: Float[Array, "start history ..."],
        features: Float[Array, "start input"],
        words: UInt32[Array, "start member word"],
    ) -> Float[Array, "start member ..."]:
        """The next row of each member's state."""

    @abstractmethod
    def score(
        self, members: Float[Array, "start member ..."], truth: Float[Array, "start ..."]
    ) -> Float[Array, ""]:
        """The loss of such predictions."""

    @abstractmethod
    def schedule(self) -> Schedule: ...

    def widened(self, sample: Trajectories, runs: Runs) -> Self:
        """The trained model, made ready to go on with this sample, which `runs` hold too."""
        return self

    def seeded_by(self, source: Self) -> Self:
        """This new model, with what it can take from one that was trained on another grid."""
        raise EddycastError(
            f"a {self.architecture} model is tied to its grid; use data on the same grid"
        )

    @property
    def weight_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.weights))

    def with_weights(self, weights: PyTree) -> Self:
        return replace(self, weights=weights)  # type: ignore[call-arg]

    def features(self, parameters: Parameters, times: Array) -> Float[Array, "member input"]:
        own = jax.vmap(self.blueprint.conditioning.features, axis_size=len(times))(parameters)
        return jnp.concatenate([own, self.driving(times)], axis=1)

    def step(self, state: Array, parameters: Parameters, time: Array, key: PRNGKeyArray) -> Array:
        rows = {name: jnp.asarray(value)[None] for name, value in parameters.items()}
        return self.step_batch(state[None], rows, jnp.reshape(time, 1), key[None])[0]

    def step_batch(
        self, states: Array, parameters: Parameters, times: Array, keys: PRNGKeyArray
    ) -> Array:
        features = self.features(parameters, times)
        words = jax.vmap(lambda key: random_words(key, self.words))(keys)
        # A filter may hand back states in double precision.
        after = self.predict(states.astype(jnp.float32), features, words[:, None])
        return jnp.concatenate([states[:, 1:], after], axis=1)
