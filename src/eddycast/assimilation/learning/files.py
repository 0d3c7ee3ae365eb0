"""A learned model, and its file: the model's tables, the first guesses and the weights."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from eddycast.assimilation.learning.draft import Draft
from eddycast.assimilation.learning.guesses import Guesses
from eddycast.assimilation.learning.inference import InferenceNetwork, forecast_of
from eddycast.assimilation.learning.layers import Scale
from eddycast.assimilation.learning.plan import Plan
from eddycast.assimilation.model import Initial, StateSpaceModel, cast_floats
from eddycast.assimilation.model_file import ModelFile
from eddycast.data.atomic import PathLike, require_writable
from eddycast.data.tensors import Tensors, loading, write_tensors
from eddycast.errors import EddycastError
from eddycast.systems.user import Function

KIND, FORMAT_VERSION = "state-space", 1


@dataclass(frozen=True, repr=False, eq=False)
class LearnedModel:
    """What `learn` makes. `assimilate` and `forecast` take it, or its file, as their model."""

    plan: Plan
    guesses: Guesses
    draft: Draft
    record: dict[str, Any]
    """The seed and the course of the training."""

    @cached_property
    def model(self) -> StateSpaceModel:
        with jax.enable_x64():
            return jax.device_get(cast_floats(self.draft, np.float64).model())

    @property
    def network(self) -> InferenceNetwork | None:
        return self.draft.network

    def describe(self) -> dict[str, Any]:
        """As JSON values. `noise` holds the mean variances, at the prior's mean."""
        plan, model = self.plan, self.model
        with jax.enable_x64():
            stepping = eqx.filter_jit(forecast_of)(
                model.transition, jnp.asarray(model.initial.mean), jnp.zeros(())
            )
        reading = np.asarray(model.emission.noise_variance)
        noise = {
            "Q": stepping.variance,
            "R": np.diagonal(reading) if reading.ndim == 2 else reading,
        }
        return {
            "kind": KIND,
            "method": plan.method,
            "unknown": list(plan.unknown),
            "size": plan.transition.size,
            "channels": plan.emission.size,
            "interval": plan.transition.layout.interval,
            "time_attributes": dict(plan.transition.layout.time_attributes),
            "weights": sum(x.size for x in jax.tree.leaves(self.draft.split()[0])),
            "noise": {name: float(np.mean(np.asarray(each))) for name, each in noise.items()},
            "functions": list(plan.functions),
            "model": listed(plan.file.tables),
            "settings": dict(plan.settings),
        } | copy.deepcopy(self.record)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        arrays = _named("guesses", self.guesses) | _named("weights", self.draft.split()[0])
        header = {"format": FORMAT_VERSION} | self.describe()
        write_tensors(require_writable(path, overwrite), KIND, arrays, header)

    def __repr__(self) -> str:
        return f"<a state-space model of {self.plan.transition.size} values, by {self.plan.method}>"


def load_learned(
    path: PathLike, system: Function | None = None, emission: Function | None = None
) -> LearnedModel:
    """Read what `learn` wrote. If it was given the user's own functions, it needs them again."""
    with loading(path, KIND, FORMAT_VERSION, "learn") as stored:
        for name, given in (("system", system), ("emission", emission)):
            if name in stored.header["functions"] and given is None:
                raise EddycastError(f"it was learned with your own {name}; give --{name} again")
            if name not in stored.header["functions"] and given is not None:
                raise EddycastError(f"it has its own {name}; drop --{name}")
        return _assemble(stored, system, emission)


def listed(value: Any) -> Any:
    """With lists in place of arrays, and text in place of paths."""
    if hasattr(value, "items"):
        return {key: listed(each) for key, each in value.items()}
    return str(value) if hasattr(value, "__fspath__") else np.asarray(value).tolist()


def _assemble(stored: Tensors, system: Function | None, emission: Function | None) -> LearnedModel:
    header, arrays = stored.header, stored.arrays
    file = ModelFile("the learned model", header["model"])
    plan = Plan.make(
        file, header["method"], header["unknown"], header["settings"], system, emission
    ).on_clock(header.get("time_attributes", {}))
    some = np.zeros(())
    prior = Initial(some, some) if plan.prior_known else None
    like = Guesses(Scale(some, some), Scale(some, some), some, some, prior)
    guesses = _filled("guesses", like, arrays)
    blank, frozen = Draft.build(plan, guesses, 0).split()
    weights = _filled("weights", blank, arrays)
    if jax.tree.map(np.shape, blank) != jax.tree.map(np.shape, weights):
        raise ValueError("the weights have other shapes")
    record = {key: header[key] for key in ("seed", "training")}
    return LearnedModel(plan, guesses, eqx.combine(weights, frozen), record)


def _named(prefix: str, tree: object) -> dict[str, np.ndarray]:
    return {
        f"{prefix}.{jax.tree_util.keystr(path, simple=True, separator='.')}": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _filled(prefix: str, like: Any, arrays: dict[str, np.ndarray]) -> Any:
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[x] for x in _named(prefix, like)])
