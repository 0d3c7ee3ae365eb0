"""What is to be learned, how, and what is known already."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eddycast.assimilation.emission import Emission, MatrixEmission, Selection
from eddycast.assimilation.model import Transition
from eddycast.assimilation.model_file import ModelFile
from eddycast.data.layout import Attributes
from eddycast.errors import EddycastError, unknown_name
from eddycast.systems.interface import Setting
from eddycast.systems.user import Function
from eddycast.training.settings import Settings, resolve_settings

_UNKNOWNS = ("transition", "emission", "Q", "R")


def _whole(default: int, description: str, least: int, most: int) -> Setting:
    return Setting(default, description, least, most, whole=True)


_SHARED = {
    "width": _whole(0, "hidden units of the transition and emission; 0 chooses", 0, 4096),
    "radius": _whole(2, "neighbours on each side that a site of a ring sees", 1, 16),
    "shared_emission": _whole(1, "on a ring, channel i reads the sites around site i", 0, 1),
    "random_start": _whole(0, "start the emission at random, not at the identity", 0, 1),
    "window": _whole(50, "the most rows of a sequence to take at once", 2, 100_000),
    "weight_decay": Setting(0.0, "decoupled, on matrices", 0.0, 100.0),
    "checks": _whole(8, "scorings of the held-out data", 1, 1000),
}
SETTINGS = {
    "filter": _SHARED
    | {
        "learning_rate": Setting(0.02, "at its peak", 1e-8, 1.0),
        "batch": _whole(4, "windows in an update", 2, 4096),
        "substeps": _whole(0, "Runge-Kutta steps in an interval; 0 chooses", 0, 100),
        "outlier_threshold": Setting(5.0, "in standard deviations; 0 rejects nothing", 0.0),
    },
    "dmm": _SHARED
    | {
        "learning_rate": Setting(0.01, "at its peak", 1e-8, 1.0),
        "batch": _whole(16, "windows in an update", 2, 4096),
        "plain": _whole(0, "the paper's ST-R, dense networks and a random emission", 0, 1),
        "memory": _whole(0, "units of the backward cell; 0 chooses", 0, 4096),
        "paths": _whole(8, "over which the network's moments are taken", 2, 4096),
    },
}

# Off a ring no sites share weights, so each weight's gradient is far noisier.
_DENSE_DMM = SETTINGS["dmm"] | {
    name: SETTINGS["dmm"][name]._replace(default=default)
    for name, default in (("learning_rate", 0.002), ("batch", 48))
}


@dataclass(frozen=True)
class Plan:
    file: ModelFile
    method: str
    unknown: tuple[str, ...]
    settings: Settings
    transition: Transition
    emission: Emission
    """As the file has them. An unknown part stands in for the one to be learned."""
    functions: tuple[str, ...]
    """Which of "system" and "emission" are the user's own code."""

    @classmethod
    def make(
        cls,
        file: ModelFile,
        method: str,
        unknown: str | Collection[str] | None,
        settings: Mapping[str, object],
        system: Function | None = None,
        emission: Function | None = None,
        defaults: Mapping[str, object] | None = None,
    ) -> Self:
        """With no `unknown`, it is whatever the file leaves unsaid."""
        if method not in SETTINGS:
            raise unknown_name("method", method, SETTINGS)
        names = _names(unknown or ())
        if unknown is None and system is None and "system" not in file.tables.get("transition", {}):
            names.add("transition")
        for part, flag, given in (
            ("transition", "system", system),
            ("emission", "emission", emission),
        ):
            if part in names and given is not None:
                raise EddycastError(f"the {part} is unknown, yet --{flag} gives it; drop one")
        if "estimate" in file.tables:
            raise EddycastError(f"learn takes no [estimate]; remove it from {file.name}")
        stepping = file.transition(system, "transition" in names)
        if not (stepping.gaussian and stepping.dynamics.differentiable):
            raise EddycastError(
                "learn needs a transition that is a map in JAX plus Gaussian noise; give one, or "
                "add --unknown transition"
            )
        reading = file.emission(stepping, emission)
        if not reading.differentiable:
            raise EddycastError(
                "learn needs an emission in JAX; give one, or add --unknown emission"
            )
        if np.isnan(getattr(reading, "matrix", 0)).any():
            if unknown is not None and "emission" not in names:
                raise EddycastError(
                    f"[emission] of {file.name} gives only a size; state it, or add it to --unknown"
                )
            names.add("emission")
        names |= {"Q"} if "transition" in names else set()
        names |= {"R"} if "emission" in names or np.isnan(reading.noise_variance).any() else set()
        if method == "filter" and not names:
            raise EddycastError(
                "the whole model is known; name a part with --unknown, or assimilate"
            )
        functions = [
            key for key, f in (("system", system), ("emission", emission)) if f is not None
        ]
        chosen = resolve_settings(SETTINGS[method], defaults or {}, settings)
        listed = tuple(name for name in _UNKNOWNS if name in names)
        plan = cls(file, method, listed, chosen, stepping, reading, tuple(functions))
        if method == "dmm" and plan.radius is None and not chosen["plain"]:
            plan = replace(plan, settings=resolve_settings(_DENSE_DMM, defaults or {}, settings))
        if "emission" not in names:
            return plan
        # Observations are put in order by the stand-in, so it has sites only if its heir will.
        kept = reading.noise_variance, reading.size
        unplaced = MatrixEmission(*kept, np.broadcast_to(np.nan, (reading.size, stepping.size)))
        return replace(plan, emission=Selection(*kept) if plan.signal_radius else unplaced)

    def on_clock(self, clock: Attributes) -> Self:
        """With the interval in these units, to which later observations are converted."""
        layout = replace(self.transition.layout, time_attributes=clock)
        return replace(self, transition=replace(self.transition, layout=layout))

    @property
    def radius(self) -> int | None:
        """Of a site's neighbourhood, if the state is a ring of like sites."""
        layout = self.transition.layout
        ring = len(layout.shape) == 2 and layout.shape[0] == 1 and layout.grid[0].period
        if not ring or self.settings.get("plain"):
            return None
        return min(int(self.settings["radius"]), self.transition.size)

    @property
    def signal_radius(self) -> int | None:
        """The same, if the channels lie on that ring too."""
        if "emission" in self.unknown:
            matched = self.emission.size == self.transition.size
        elif self.emission.sites is not None:
            return self.radius
        else:
            matched = self.emission.size == self.transition.size
            matched &= not isinstance(self.emission, MatrixEmission)
        return self.radius if matched and self.settings["shared_emission"] else None

    @property
    def prior_known(self) -> bool:
        """With both parts unknown the state has no set coordinates, so a prior says nothing."""
        free = {"transition", "emission"} <= set(self.unknown)
        return bool(self.file.tables.get("initial")) and not free


def _names(unknown: str | Collection[str]) -> set[str]:
    known = {name.lower(): name for name in _UNKNOWNS}
    given = unknown.split(",") if isinstance(unknown, str) else unknown
    names = {name.strip().lower() for name in given} - {"", "none"}
    for name in names - known.keys():
        raise unknown_name("part", name, (*_UNKNOWNS, "none"))
    return {known[name] for name in names}
