"""What every architecture shares: units, parameters, settings, a record and a file."""

import json
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.atomic import PathLike, require_writable
from eddycast.data.layout import Layout
from eddycast.data.tensors import write_tensors
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.interface import Emulator
from eddycast.emulators.scaling import Scaling, field_shape
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting

KIND, FORMAT_VERSION = "emulator", 1
LONGEST_HISTORY = 8


@dataclass(frozen=True)
class Blueprint:
    """All that fixes the shapes of a model's arrays."""

    layout: Layout
    conditioning: Conditioning
    settings: Mapping[str, float] = field(hash=False)

    def __post_init__(self) -> None:
        if len(self.layout.grid) > 1:
            raise EddycastError(
                f"the data has the grid {', '.join(axis.name for axis in self.layout.grid)}, and "
                "emulators take at most one dimension; average or select along the others"
            )

    def count(self, name: str) -> int:
        return int(self.settings[name])

    def require_size(self, architecture: str, most: int) -> None:
        size = int(np.prod(self.layout.shape))
        if size > most:
            raise EddycastError(
                f"a snapshot holds {size:,} values, and {architecture} takes at most {most:,} on "
                "such a grid; coarsen the data, or pick fewer variables"
            )


class Fitted(Emulator):
    """An emulator made by `train`. The paths of its arrays are their names in its file."""

    architecture: ClassVar[str]
    known_settings: ClassVar[Mapping[str, Setting]]

    blueprint: Blueprint = eqx.field(static=True)
    scaling: Scaling
    record: str = eqx.field(static=True, default="{}", kw_only=True)
    """The seed and the training record, as JSON."""

    @classmethod
    @abstractmethod
    def blank(cls, blueprint: Blueprint, random: np.random.Generator) -> Self:
        """A model with arrays of the right shapes, which has seen no data."""

    @property
    @abstractmethod
    def weight_count(self) -> int: ...

    @property
    def layout(self) -> Layout:
        return self.blueprint.layout

    @property
    def history(self) -> int:
        return self.blueprint.count("history")

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return {p.name: (p.least, p.most) for p in self.blueprint.conditioning.parameters}

    @property
    def origin(self) -> Float[np.ndarray, "variable *grid"]:
        return self.scaling.offset.reshape(self.layout.shape)

    def state_of(self, window: Float[Array, "history variable point"]) -> Array:
        """The state that holds these normalised snapshots, oldest first."""
        return window

    def field_of(self, snapshot: Array) -> Float[Array, "variable point"]:
        """One row of a state as a normalised snapshot."""
        return snapshot

    def states_from(self, windows: Float[np.ndarray, "member history variable *grid"]) -> Array:
        shape = np.shape(windows)
        if shape[2:] != self.layout.shape or shape[1] < self.history:
            raise EddycastError(
                f"the starts have shape {shape}; give (member, time, variable, *grid) with at "
                f"least {self.history} times of shape {self.layout.shape}"
            )
        return _states_of(self, self.scaling.normalise(windows[:, -self.history :], leading=2))

    def observe(self, state: Array) -> Float[Array, "variable *grid"]:
        scale = jnp.asarray(self.scaling.scale, state.dtype)
        return (self.field_of(state[-1]) * scale).reshape(self.layout.shape)

    def with_record(self, seed: int | None, training: Mapping[str, Any]) -> Self:
        return replace(self, record=json.dumps({"seed": seed, "training": training}))

    def describe(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture,
            "weights": self.weight_count,
            "variables": list(self.layout.names),
            "grid": [str(axis) for axis in self.layout.grid],
            "interval": self.interval,
            "ranges": {name: list(ends) for name, ends in self.ranges.items()},
            "settings": dict(self.blueprint.settings),
            "seed": None,
            "training": {},
        } | json.loads(self.record)

    def named_arrays(self) -> dict[str, Array | np.ndarray]:
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): array
            for path, array in jax.tree.leaves_with_path(self)
        }

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        header = {
            "format": FORMAT_VERSION,
            "architecture": self.architecture,
            "layout": self.layout.to_json(),
            "parameters": self.blueprint.conditioning.to_json(),
            "settings": dict(self.blueprint.settings),
            "record": json.loads(self.record),
        }
        write_tensors(require_writable(path, overwrite), KIND, self.named_arrays(), header)

    def __repr__(self) -> str:
        variables, points = field_shape(self.layout)
        return (
            f"<{self.architecture} emulator of {variables} x {points} values, "
            f"{self.weight_count:,} weights>"
        )


@eqx.filter_jit
def _states_of(model: Fitted, windows: np.ndarray) -> Array:
    return jax.vmap(model.state_of)(jnp.asarray(windows))
