"""A state-space model from the tables of a TOML file. Reading one never runs code."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from eddycast.assimilation import priors
from eddycast.assimilation.emission import Emission, FunctionEmission, MatrixEmission, Selection
from eddycast.assimilation.entries import Table
from eddycast.assimilation.model import Initial, StateSpaceModel, Transition
from eddycast.data.atomic import PathLike
from eddycast.data.tensors import require_known_format
from eddycast.dynamics.gaussian import VectorDynamics
from eddycast.dynamics.interface import Dynamics
from eddycast.emulators.files import read_emulator, shipped_models
from eddycast.emulators.interface import Emulator
from eddycast.emulators.parameters import parameters_for
from eddycast.errors import EddycastError, unknown_name
from eddycast.systems.catalogue import built_in_system, find_system
from eddycast.systems.interface import System
from eddycast.systems.linear import Linear
from eddycast.systems.maps import site_layout
from eddycast.systems.user import Function, VectorFunction, load_function
from eddycast.training.settings import resolve_settings

FORMAT_VERSION = 1
_TABLES = ("transition", "emission", "initial", "estimate")
_STRUCTURE = ("system", "noise_variance", "geometry", "matrix")


@dataclass(frozen=True)
class ModelFile:
    name: str
    tables: Mapping[str, Mapping[str, Any]]
    folder: Path = Path()
    """Files that the tables name are looked for here."""

    @classmethod
    def read(cls, source: PathLike | Mapping[str, Any]) -> Self:
        """From a TOML file, or from its tables as a mapping."""
        if isinstance(source, Mapping):
            name, tables, folder = "the model", dict(source), Path()
        else:
            name, path = str(source), Path(source).expanduser()
            try:
                tables, folder = tomllib.loads(path.read_text("utf-8-sig")), path.parent
            except FileNotFoundError:
                raise EddycastError(f"there is no file {name}; check the name") from None
            except IsADirectoryError:
                raise EddycastError(f"{name} is a folder; give a model file in TOML") from None
            except ValueError as error:
                raise EddycastError(
                    f"{name} is not TOML in UTF-8 ({error}){_line_at_fault(path, error)}; mend it"
                ) from error
        require_known_format(name, tables.pop("format", 1), FORMAT_VERSION)
        for key, table in tables.items():
            if key not in _TABLES or not isinstance(table, Mapping):
                raise unknown_name(f"table of {name}", key, (f"[{each}]" for each in _TABLES))
        return cls(name, tables, folder)

    def build(
        self,
        system: Function | Dynamics | None = None,
        emission: Function | None = None,
        unknown: Collection[str] = (),
    ) -> StateSpaceModel:
        """The whole model. `system` and `emission` are the user's own functions, if any.

        An unknown transition stands as a random walk, and an unstated prior then as N(0, 1).
        """
        transition = self.transition(system, "transition" in unknown)
        initial = self.initial(transition, "transition" in unknown)
        return StateSpaceModel(initial, transition, self.emission(transition, emission))

    def transition(
        self, system: Function | Dynamics | None = None, unknown: bool = False
    ) -> Transition:
        table = self._table("transition")
        given = {key: value for key, value in table.entries.items() if key not in _STRUCTURE}
        beliefs = self._beliefs()
        given |= {name: belief.mean for name, belief in beliefs.items()}
        if unknown:
            table.require("size", "interval")
            source: type[System] | Dynamics = Linear
            given = {key: given[key] for key in ("size", "interval")}
        else:
            source = self._source(table, system)
        matrix = table.matrix("matrix") if "matrix" in table and not unknown else None
        if matrix is not None:
            size = given["size"] = table.count("size") if "size" in table else len(matrix)
            if source is not Linear or matrix.shape != (size,) * 2:
                raise table.fault("matrix", 'give a square one, of size rows, with system="linear"')
        dynamics, parameters, bounds = _instantiate(source, given)
        if matrix is not None:
            dynamics = replace(dynamics, matrix=matrix)  # type: ignore[call-arg]
        for name in beliefs:
            if name not in bounds:
                raise unknown_name("parameter to estimate", name, bounds)

        layout = dynamics.layout
        if "geometry" in table:
            if table.entries["geometry"] not in ("ring", "line") or len(layout.grid) != 1:
                raise table.fault("geometry", 'give "ring" or "line", for sites along one axis')
            ring = table.entries["geometry"] == "ring"
            if ring != bool(layout.grid[0].period):
                layout = replace(layout, grid=site_layout(layout.shape[1], 1, ring).grid)
        transition = Transition(
            dynamics,
            layout,
            {name: np.asarray(value, float) for name, value in parameters.items()},
            estimated=tuple((name, *each.within(*bounds[name])) for name, each in beliefs.items()),
            hidden_shape=hidden_shape(dynamics, parameters),
            defaulted=tuple(name for name in parameters if name not in given),
        )
        own = math.prod(transition.shape)
        noise = table.covariance("noise_variance", own, default=float(unknown))
        if noise.any() and transition.hidden_shape:
            raise table.fault(
                "noise_variance", "remove it, for these dynamics make their own noise"
            )
        if beliefs:
            noise = priors.joined(noise, own, [each.drift_variance for each in beliefs.values()])
        return replace(transition, noise_variance=noise if noise.any() else None)

    def emission(self, transition: Transition, function: Function | None = None) -> Emission:
        """Its noise variance is NaN if the file states none."""
        table, seen = self._table("emission"), math.prod(transition.layout.shape)
        if "function" in table:
            raise table.fault("function", "a file never runs code, so give it with --emission")
        table.allow("noise_variance", "sites", "matrix", "size")
        if ("sites" in table) + ("matrix" in table) + (function is not None) > 1:
            raise EddycastError(
                f"{self.name} has several emissions; keep one of sites, matrix and --emission"
            )
        unstated = np.array(np.nan)
        emission: Emission = Selection(unstated, seen)
        if function is not None:
            call = VectorFunction.probe(load_function(function), seen)
            emission = FunctionEmission(unstated, call.size, call)
        elif "matrix" in table:
            matrix = table.matrix("matrix", columns=seen)
            emission = MatrixEmission(unstated, len(matrix), matrix)
        elif "sites" in table:
            sites = table.numbers("sites").ravel()
            if not len(sites) or not np.isin(sites, np.arange(seen)).all():
                raise table.fault("sites", f"list whole numbers from 0 to {seen - 1}")
            emission = Selection(unstated, len(sites), sites.astype(np.int32))
        if table.entries.get("size", emission.size) != emission.size:
            # Stands in for an emission that is yet to be learned.
            size = table.count("size")
            emission = MatrixEmission(unstated, size, np.full((size, seen), np.nan))
        noise = table.covariance("noise_variance", emission.size, default=np.nan)
        return replace(emission, noise_variance=noise)  # type: ignore[call-arg]

    def initial(self, transition: Transition, unknown: bool = False) -> Initial:
        table, seen = self._table("initial"), math.prod(transition.layout.shape)
        beliefs = list(self._beliefs().values())
        if "data" in table:
            table.allow("data")
            state = priors.from_data(transition, self.folder / str(table.entries["data"]))
        elif table.entries or unknown:
            table.allow("mean", "variance", "data")
            if not unknown:
                table.require("mean", "variance")
            mean, variance = (
                table.vector("mean", seen, 0.0),
                table.covariance("variance", seen, 1.0),
            )
            state = priors.from_moments(transition, mean, variance)
        else:
            return priors.from_climate(transition, beliefs)
        return priors.with_parameters(state, beliefs)

    def _table(self, key: str) -> Table:
        return Table(f"[{key}] of {self.name}", self.tables.get(key, {}))

    def _beliefs(self) -> dict[str, priors.ParameterPrior]:
        table = self._table("estimate")
        return {name: priors.ParameterPrior.read(table.table(name)) for name in table.entries}

    def _source(self, table: Table, system: Function | Dynamics | None) -> type[System] | Dynamics:
        if isinstance(system, Dynamics):
            return system
        if system is not None:
            return find_system(system)
        table.require("system")
        name = str(table.entries["system"])
        if name in shipped_models():
            return read_emulator(shipped_models()[name])
        if name.endswith(".safetensors"):
            return read_emulator(self.folder / Path(name).expanduser())
        if ":" in name:
            raise table.fault("system", f"a file never runs code, so add --system {name}")
        return built_in_system(name)


def _instantiate(
    source: type[System] | Dynamics, given: Mapping[str, Any]
) -> tuple[System | Emulator, dict[str, float], dict[str, tuple[float, float]]]:
    """The dynamics, the values of their parameters, and the bounds of those."""
    if isinstance(source, type):
        values = resolve_settings(source.settings, given)
        if "noise_variance" in values:
            values["noise_variance"] = 0.0  # the transition adds it, as a matrix if need be
        shared = {name: values.pop(name) for name, each in source.settings.items() if each.shared}
        system = source.build(shared, {k: np.array([v], float) for k, v in values.items()}, False)
        values.pop("noise_variance", None)
        return system, values, {name: source.settings[name][2:4] for name in values}
    if not isinstance(source, Emulator):
        raise EddycastError(f"{type(source).__name__} is no emulator; give a system by its name")
    table = Table("[transition] of an emulator", given)
    table.allow(*source.ranges, "size", "interval")
    for key, value in (("size", math.prod(source.layout.shape)), ("interval", source.interval)):
        if key in table and not np.isclose(table.numbers(key), value, rtol=1e-3, atol=0).all():
            raise table.fault(key, f"remove it, for the emulator's is {value:g}")
    stated = {name: table.vector(name, 1) for name in source.ranges if name in table}
    parameters, _ = parameters_for(source, stated, 1)
    return source, {name: row[0] for name, row in parameters.items()}, dict(source.ranges)


def hidden_shape(
    dynamics: System | Emulator, parameters: Mapping[str, float]
) -> tuple[int, ...] | None:
    if isinstance(dynamics, VectorDynamics):
        return None
    if isinstance(dynamics, System):
        return jax.eval_shape(dynamics.initial_state, dict(parameters), jax.random.key(0)).shape
    return dynamics.states_from(np.zeros((1, dynamics.history, *dynamics.layout.shape))).shape[1:]


def _line_at_fault(path: Path, error: ValueError) -> str:
    """With escapes, which show a space or a quote that a word processor has changed."""
    if not (line := re.search(r"at line (\d+)", str(error))):
        return ""
    text = path.read_text("utf-8-sig").split("\n")[int(line[1]) - 1]
    return f", in {text[:80]!a}"
