"""A stochastic autoregression, fitted in closed form: the baseline that a network must beat.

A separate regression is kept for each of many anchors among the parameters, and a member uses the
nearest, because a blend of stable regressions need not be stable.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.interface import Parameters
from eddycast.emulators.autoregression import (
    PATTERNS,
    Autoregression,
    fit_autoregressions,
    patterns_for,
)
from eddycast.emulators.basis import Basis
from eddycast.emulators.centre import scaling_for
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.drivers import Drivers
from eddycast.emulators.fitted import LONGEST_HISTORY, Blueprint, Fitted
from eddycast.emulators.patterns import Patterns
from eddycast.emulators.regression import anchor_weights, choose_anchors
from eddycast.emulators.scaling import Scaling
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training.settings import resolve_settings

_MOST_COEFFICIENTS = 2**21


class Linear(Fitted):
    architecture: ClassVar[str] = "linear"
    known_settings: ClassVar[Mapping[str, Setting]] = {
        "history": Setting(2, "Snapshots that a step sees", 1, LONGEST_HISTORY, whole=True),
        "anchors": Setting(33, "Most regressions across the parameters", 1, 1024, whole=True),
        "patterns": PATTERNS,
    }

    anchors: Float[Array, "anchor input"]
    coefficients: Float[Array, "anchor part block row column"]
    patterns: Patterns | None

    @classmethod
    def suited_to(cls, data: Trajectories, drivers: Drivers) -> dict[str, float]:
        return {"patterns": patterns_for(data)}

    @classmethod
    def blank(cls, blueprint: Blueprint, random: np.random.Generator) -> Self:
        anchors, one = blueprint.count("anchors"), Autoregression.blank(blueprint)
        return cls(
            blueprint,
            Scaling.identity(blueprint.layout),
            np.zeros((anchors, len(blueprint.conditioning.inputs)), np.float32),  # type: ignore[arg-type]
            np.zeros((anchors, *one.coefficients.shape), np.float32),  # type: ignore[arg-type]
            one.patterns,
        )

    @property
    def weight_count(self) -> int:
        return sum(each.size for each in jax.tree.leaves((self.coefficients, self.patterns)))

    def step(self, state: Array, parameters: Parameters, time: Array, key: PRNGKeyArray) -> Array:
        features, basis = self.blueprint.conditioning.features(parameters), Basis.of(self.layout)
        nearest = jnp.square(self.anchors - features[None]).sum(axis=1).argmin()
        parts = jnp.asarray(self.coefficients)[nearest if len(self.anchors) > 1 else 0]
        own = Autoregression(parts, self.patterns)
        noise = jax.random.normal(key, state[:1].shape, state.dtype)
        inputs = basis.analyse(jnp.concatenate([state, noise]))
        after = own.mean(basis, inputs[None, :-1], self.driving(jnp.reshape(time, 1)))
        snapshot = basis.synthesise(after + own.shock(basis, self.history, inputs[-1:]))
        return jnp.concatenate([state[1:], snapshot * (self.scaling.scale > 0)[None]])


def fit_linear(
    trajectories: Trajectories,
    settings: Mapping[str, object] | None = None,
    drivers: Drivers | None = None,
    scaling: Scaling | None = None,
) -> Linear:
    """The stable autoregression that fits these runs best, for any parameters in their range."""
    drivers = drivers or Drivers.of(trajectories)
    given = {**Linear.suited_to(trajectories, drivers), **(settings or {})}
    chosen = resolve_settings(Linear.known_settings, given)
    history = int(chosen["history"])
    usable = tuple(each for each in trajectories.segments if len(each) > history)
    if not usable:
        raise EddycastError(f"no run has {history + 1} consecutive snapshots; give longer runs")
    data = replace(trajectories, segments=usable)
    blueprint = Blueprint(data.layout, Conditioning.of(data, drivers), chosen)
    _, blocks, rows, _ = Autoregression.blank(blueprint).coefficients.shape
    scaling, features = scaling or scaling_for(data, blueprint), blueprint.conditioning.table(data)

    affordable = max(1, _MOST_COEFFICIENTS // (blocks * rows * rows * (history + 1)))
    anchors = choose_anchors(features, min(int(chosen["anchors"]), affordable))
    counts = np.array([len(each) - history for each in usable])
    weights = anchor_weights(anchors, features, counts, enough=max(200, 10 * history * rows))
    fits = fit_autoregressions(data, blueprint, scaling, weights)
    arrays = anchors.astype(np.float32), np.stack([each.coefficients for each in fits])
    model = Linear(
        replace(blueprint, settings=chosen | {"anchors": len(anchors)}),
        scaling,
        *jax.device_put((*arrays, fits[0].patterns)),
    )
    return model.with_record(None, {"snapshots": data.snapshots})
