"""What every architecture shares: units, parameters, settings, a record and a file."""

import json
import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from eddycast.data.atomic import PathLike, require_writable
from eddycast.data.layout import Layout
from eddycast.data.tensors import write_tensors
from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.interface import Tiling
from eddycast.emulators.basis import Basis
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.drivers import Drivers, Timetable
from eddycast.emulators.interface import Emulator
from eddycast.emulators.scaling import Scaling, field_shape
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting

KIND, FORMAT_VERSION = "emulator", 2
LONGEST_HISTORY = 8
_MOST_DIMENSIONS, _MOST_VALUES = 3, 2**20
_VALUES_IN_A_CALL = 2**22


@dataclass(frozen=True)
class Blueprint:
    """All that fixes the shapes of a model's arrays."""

    layout: Layout
    conditioning: Conditioning
    settings: Mapping[str, float] = field(hash=False)

    def __post_init__(self) -> None:
        require_emulable(self.layout)

    def count(self, name: str) -> int:
        return int(self.settings[name])

    @property
    def basis(self) -> Basis:
        return Basis.of(self.layout, bool(self.settings.get("cosines")))


def require_emulable(layout: Layout, name: str = "an emulator", most: int = _MOST_VALUES) -> None:
    if len(layout.grid) > _MOST_DIMENSIONS:
        raise EddycastError(
            f"the data has the grid {', '.join(axis.name for axis in layout.grid)}, and {name} "
            "takes at most three dimensions; average or select along the others"
        )
    if (size := math.prod(layout.shape)) > most:
        raise EddycastError(
            f"a snapshot holds {size:,} values, and {name} takes at most {most:,}; "
            "coarsen the data, or pick fewer variables"
        )


class Fitted(Emulator):
    """An emulator made by `train`. The paths of its arrays are their names in its file."""

    architecture: ClassVar[str]
    known_settings: ClassVar[Mapping[str, Setting]]

    blueprint: Blueprint = eqx.field(static=True)
    scaling: Scaling
    record: str = eqx.field(static=True, default="{}", kw_only=True)
    """The seed and the training record, as JSON."""
    timetable: Timetable | None = eqx.field(default=None, kw_only=True)
    """The season and forcings of one run. It is no part of the file."""

    @classmethod
    def suited_to(cls, data: Trajectories, drivers: Drivers) -> dict[str, float]:
        """The settings whose defaults do not suit this data."""
        return {}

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
        offset, masked = self.scaling.offset, self.scaling.masked
        xp = jnp if isinstance(masked, jax.Array) else np  # a filter traces it
        origin = offset if masked is None else xp.where(masked, np.nan, offset)
        return origin.reshape(self.layout.shape)

    @property
    def drivers(self) -> Drivers:
        return self.blueprint.conditioning.drivers

    @property
    def needed(self) -> Bool[np.ndarray, "#variable *#grid"]:
        """With a way to fill gaps, none."""
        if self.scaling.gaps is not None:
            return np.zeros((), bool)
        return np.isfinite(self.origin)

    def driven_by(self, rows: np.ndarray, first: int = 0) -> Self:
        timetable = Timetable(*jax.device_put((rows, np.float32(first))))
        return replace(self, timetable=timetable) if self.drivers.count else self

    def driving(self, times: Float[Array, " member"]) -> Float[Array, "member driver"]:
        """The drivers' features for the steps from these times."""
        if not self.drivers.count:
            return jnp.zeros((len(times), 0), jnp.float32)
        if self.timetable is None:
            raise EddycastError(
                "an emulator with a season or forcings cannot run here; train it with "
                "--set season=0 and no --forcing"
            )
        return self.timetable.features(self.drivers, times / self.interval)

    @property
    def tiling(self) -> Tiling:
        return self._fitting(super().tiling)

    def _fitting(self, tiling: Tiling) -> Tiling:
        """Cut down so that a call on a large grid takes little memory and time."""
        room = _VALUES_IN_A_CALL // self.scaling.scale.size
        room *= 1 if jax.default_backend() == "cpu" else 64
        members = int(np.clip(room // 64, 2, tiling.members))
        return Tiling(members, int(np.clip(room // members, 1, tiling.steps)), tiling.workers)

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
        fields = self.scaling.normalise(windows[:, -self.history :], leading=2)
        for member in np.flatnonzero(np.isnan(fields).any(axis=(1, 2, 3))):
            earlier = self.scaling.normalise(windows[member], leading=1)
            fields[member] = self.scaling.filled(earlier)[-self.history :]
        return _states_of(self, fields)

    def observe(self, state: Array) -> Float[Array, "variable *grid"]:
        scale = jnp.asarray(self.scaling.scale, state.dtype)
        return (self.field_of(state[-1]) * scale).reshape(self.layout.shape)

    def with_record(self, seed: int | None, training: Mapping[str, Any]) -> Self:
        return replace(self, record=json.dumps({"seed": seed, "training": training}))

    def describe(self) -> dict[str, Any]:
        forcings = {name: ends for name, *ends in self.drivers.forcings}
        return {
            "architecture": self.architecture,
            "weights": self.weight_count,
            "variables": list(self.layout.names),
            "grid": [str(axis) for axis in self.layout.grid],
            "interval": self.interval,
            "ranges": {name: list(ends) for name, ends in self.ranges.items()},
            **({"season": self.drivers.year} if self.drivers.year else {}),
            **({"forcings": forcings} if forcings else {}),
            "settings": dict(self.blueprint.settings),
            "seed": None,
            "training": {},
        } | json.loads(self.record)

    def named_arrays(self) -> dict[str, Array | np.ndarray]:
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): array
            for path, array in jax.tree.leaves_with_path(replace(self, timetable=None))
        }

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        header = {
            "format": FORMAT_VERSION,
            "architecture": self.architecture,
            "layout": self.layout.to_json(),
            "parameters": self.blueprint.conditioning.to_json(),
            "drivers": self.drivers.to_json(),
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
