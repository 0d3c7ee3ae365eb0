"""What an ensemble runs, and where it begins: the end of trajectories, or a posterior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Array, Float

from eddycast.api.models import load_model
from eddycast.assimilation.model import StateSpaceModel, Transition
from eddycast.assimilation.model_file import ModelFile, hidden_shape
from eddycast.assimilation.results import KIND, FinalEnsemble
from eddycast.assimilation.sources import Learned, ModelSource, open_model
from eddycast.data.fingerprint import fingerprint
from eddycast.data.labels import label_like
from eddycast.data.layout import Attributes, Layout
from eddycast.data.netcdf import Source, kind_of
from eddycast.data.starts import Start, chosen_members
from eddycast.data.tensors import read_tensors
from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError
from eddycast.systems.user import Function


def load_transition(model: ModelSource | Emulator, system: Function | None = None) -> Transition:
    """From an emulator, a model file, or what `learn` made."""
    if not _is_state_space(model):
        if system is not None:
            raise EddycastError("--system goes with a model file in TOML; drop it, or give one")
        emulator = load_model(model)  # type: ignore[arg-type]
        return Transition(emulator, emulator.layout, hidden_shape=hidden_shape(emulator, {}))
    source = open_model(model, system=system)  # type: ignore[arg-type]
    if isinstance(source, ModelFile):
        return source.transition(system)
    return (source if isinstance(source, StateSpaceModel) else source.model).transition


def _is_state_space(model: ModelSource | Emulator) -> bool:
    if isinstance(model, Emulator | Mapping | StateSpaceModel | Learned):
        return not isinstance(model, Emulator)
    path = Path(model).expanduser()
    if path.suffix == ".safetensors" and path.is_file():
        return read_tensors(path).kind != "emulator"
    return path.suffix.lower() == ".toml"


@dataclass(frozen=True)
class Launch:
    """Starts, each with one or more draws of its state and parameters."""

    layout: Layout
    time: float
    members: range
    """The number of each start in its file."""
    draws: int
    parameters: dict[str, Float[np.ndarray, "start draw"]]
    states: Callable[[np.ndarray, np.ndarray], Array | np.ndarray]
    """Of these starts and draws."""
    description: dict[str, object]
    start: Start | None = None
    """If these are the ends of trajectories."""
    forcings: Mapping[str, float] = field(default_factory=dict)
    """At its time, if it is a posterior."""

    @classmethod
    def read(
        cls,
        source: Source,
        transition: Transition,
        member: int | None = None,
        at: int | str | None = None,
        period: str | None = None,
    ) -> Self:
        """The parameters that the transition states hold. The start gives the others."""
        if kind_of(source) != KIND:
            launch = cls._of_trajectories(source, transition, member, at, period)
        elif (at, period) != (None, None):
            raise EddycastError(
                "a posterior has an ensemble only at its end; drop --at and --period"
            )
        else:
            launch = cls._of_posterior(FinalEnsemble.read(source, transition), transition, member)
        shape = len(launch.members), launch.draws
        stated = {name: np.full(shape, value) for name, value in transition.parameters.items()}
        found = {
            name: values
            for name, values in launch.parameters.items()
            if name in (*transition.estimated_names, *transition.defaulted)
            or (name not in stated and isinstance(transition.dynamics, Emulator))
        }
        return replace(launch, parameters=stated | found)

    def nearest(self, parameters: Mapping[str, np.ndarray], members: int) -> np.ndarray:
        """For each member, the start whose parameters are nearest; the first, if none are given."""
        distances = np.zeros((members, len(self.members)), np.float32)
        for name in parameters.keys() & self.parameters.keys():
            own = self.parameters[name][:, 0]
            distances += np.square((parameters[name][:, None] - own[None]) / (np.ptp(own) or 1))
        return distances.argmin(axis=1)

    @classmethod
    def _of_trajectories(
        cls,
        source: Source,
        transition: Transition,
        member: int | None,
        at: int | str | None,
        period: str | None,
    ) -> Self:
        layout, dynamics = transition.layout, transition.dynamics
        file = label_like(source, layout, period)
        chosen = Start.choose(file, member, at)
        needed = dynamics.needed if isinstance(dynamics, Emulator) else True
        windows = chosen.windows(dynamics.history, needed)
        return cls(
            file.layout,
            chosen.time,
            chosen.members,
            1,
            {name: values[:, None] for name, values in chosen.parameters.items()},
            lambda starts, _: dynamics.states_from(windows[starts]),
            chosen.describe(dynamics.history, needed),
            chosen,
        )

    @classmethod
    def _of_posterior(
        cls, final: FinalEnsemble, transition: Transition, member: int | None
    ) -> Self:
        members = chosen_members(final.name, len(final.states), member)
        draws = final.states.shape[1]
        # Shuffled, so that the first few draws are a fair sample too.
        rows = np.ix_(np.array(members), np.random.default_rng(0).permutation(draws))
        states = final.states[rows].reshape(len(members), draws, *transition.shape)
        parameters = {name: np.full(states.shape[:2], v) for name, v in final.parameters.items()}
        parameters |= {name: values[rows] for name, values in final.estimated.items()}
        calendar: Attributes = {key: str(value) for key, value in final.time.attrs.items()}
        return cls(
            replace(transition.layout, time_attributes=calendar, style=final.style),
            float(final.time),
            members,
            draws,
            parameters,
            lambda starts, draws: states[starts, draws].astype(np.float32),
            {"time": float(final.time), "fingerprint": fingerprint((states, parameters))},
            forcings=final.forcings,
        )
