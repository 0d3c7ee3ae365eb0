"""A posterior as a labelled dataset, and its final ensemble read back as a start."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from jaxtyping import Float

from eddycast.assimilation.emission import Selection
from eddycast.assimilation.model import StateSpaceModel, Transition
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Posterior
from eddycast.data.fingerprint import fingerprint
from eddycast.data.layout import Layout, Style
from eddycast.data.months import month_rule
from eddycast.data.netcdf import Source, name_of, open_dataset, settings_of
from eddycast.data.observations import Record
from eddycast.data.presentation import restyled
from eddycast.errors import EddycastError
from eddycast.systems.interface import System

KIND = "assimilation"
_ROWS = ("member", "time")


def as_dataset(
    posterior: Posterior,
    model: StateSpaceModel,
    observations: Observations,
    record: Record,
    truth: np.ndarray | None,
) -> xr.Dataset:
    transition, emission, estimate = model.transition, model.emission, posterior.estimate
    layout, seen = transition.layout, math.prod(transition.layout.shape)
    times = np.asarray(observations.times[0])
    coordinates: dict[str, Any] = {
        "time": ("time", times, record.time_attributes | month_rule(times, record.time_attributes)),
        **{axis.name: (axis.name, list(axis.values), axis.attributes) for axis in layout.grid},
    }
    field, shape = [axis.name for axis in layout.grid], layout.shape[1:]
    units = {key: value for key, value in layout.variables[0].attributes.items() if key == "units"}
    if len(layout.names) > 1:
        field, shape, units = ["variable", *field], layout.shape, {}
        coordinates["variable"] = list(layout.names)
    if record.members is not None:
        coordinates["member"] = record.members
    identity, masked = (
        isinstance(emission, Selection) and emission.chosen is None,
        transition.masked,
    )

    def on_grid(rows: Any, meaning: str, **attributes: object) -> tuple:
        rows = rows[..., :seen]
        if masked.any() and rows.dtype.kind == "f":
            rows = np.where(masked, np.nan, rows)
        gridded = rows.reshape(*rows.shape[:2], *shape)
        return (*_ROWS, *field), gridded, {"long_name": meaning} | attributes

    def by_channel(rows: Any, meaning: str) -> tuple:
        return (
            on_grid(rows, meaning)
            if identity
            else ((*_ROWS, "channel"), rows, {"long_name": meaning})
        )

    def by_slot(rows: Any, meaning: str) -> tuple:
        if observations.channels is None:
            return by_channel(rows, meaning)
        return (*_ROWS, "slot"), rows, {"long_name": meaning}

    variables = {
        "state_mean": on_grid(estimate.mean, "posterior mean", **units),
        "state_variance": on_grid(estimate.variance, "posterior variance"),
        "signal_mean": by_channel(estimate.signal, "posterior mean of the emitted signal"),
        "observation": by_slot(observations.values, "observed value"),
        "final_ensemble": (("member", "draw", "component"), posterior.final),
    }
    if truth is not None:
        variables["truth"] = on_grid(truth, "true state", **units)
    if posterior.filtered_mean is not None:
        variables["filtered_mean"] = on_grid(
            posterior.filtered_mean, "mean given the past", **units
        )
    if posterior.inflation is not None:
        variables["inflation"] = (_ROWS, posterior.inflation, {"long_name": "factor on anomalies"})
    if transition.estimated:
        coordinates["parameter"] = transition.estimated_names
        variables["parameter_mean"] = ((*_ROWS, "parameter"), estimate.mean[..., seen:])
        variables["parameter_variance"] = ((*_ROWS, "parameter"), estimate.variance[..., seen:])
    if (innovations := posterior.innovations) is not None:
        present = np.isfinite(observations.values)
        misfits = np.where(present, innovations.values, np.nan)
        variables |= {
            "log_likelihood": (("member",), posterior.log_likelihood),
            "innovation": by_slot(misfits, "observation less its forecast"),
            "innovation_variance": by_slot(innovations.variance, "expected square of innovation"),
            "rejected": by_slot(present & ~innovations.used, "left out as a gross outlier"),
        }
    return xr.Dataset(variables, coordinates)


def renamed(result: xr.Dataset, record: Record, layout: Layout) -> xr.Dataset:
    """With the observations' names for time and member, unless the result has those already."""
    taken = {*result.dims, *result.variables}
    free = {ours: theirs for ours, theirs in record.dimensions.items() if theirs not in taken}
    style = Style(free.get("time", "time"), free.get("member", "member"))
    return restyled(result, replace(layout, style=style))


def describe_state(transition: Transition) -> dict[str, Any]:
    """What a later run must know to take up the final ensemble, as JSON values."""
    private = transition.hidden_shape or not isinstance(transition.dynamics, System)
    return {
        "shape": list(transition.shape),
        "estimated": transition.estimated_names,
        "parameters": {name: float(value) for name, value in transition.parameters.items()},
        # A hidden or learned state means something only to the dynamics that made it.
        "dynamics": fingerprint(transition.dynamics) if private else None,
    }


@dataclass(frozen=True)
class FinalEnsemble:
    name: str
    states: Float[np.ndarray, "sequence draw own"]
    estimated: dict[str, Float[np.ndarray, "sequence draw"]]
    parameters: dict[str, float]
    """Those that were not estimated."""
    time: xr.DataArray
    style: Style
    forcings: dict[str, float]
    """At that time."""

    @classmethod
    def read(cls, source: Source, transition: Transition) -> Self:
        name, dataset = name_of(source), open_dataset(source)
        if dataset.attrs.get("kind") != KIND or "final_ensemble" not in dataset:
            raise EddycastError(f"{name} holds no final ensemble; give an output of assimilate")
        stored, own = settings_of(dataset)["state"], describe_state(transition)
        if (stored["shape"], stored["dynamics"]) != (own["shape"], own["dynamics"]):
            raise EddycastError(
                f"{name} holds the states of another model; use the one that made it"
            )
        time = dataset["time"][-1].load()
        if float(time) != stored["time"]:
            raise EddycastError(f"the ensemble of {name} is of a later time; give the whole file")
        vectors = dataset["final_ensemble"].to_numpy()
        vectors = vectors.reshape(-1, *vectors.shape[-2:])
        states, extra = np.split(vectors, [math.prod(transition.shape)], axis=-1)
        estimated = dict(zip(stored["estimated"], np.moveaxis(extra, -1, 0), strict=True))
        names = dataset.encoding
        style = Style(names.get("time_name", "time"), names.get("member_name", "member"))
        forcings = stored.get("forcings", {})
        return cls(name, states, estimated, stored["parameters"], time, style, forcings)

    def time_in(self, record: Record) -> float:
        ours, theirs = self.time.attrs.get("units"), record.time_attributes.get("units")
        if ours != theirs:
            raise EddycastError(
                f"time is in {ours} in {self.name} but in {theirs} in {record.name}; convert it"
            )
        return float(self.time)

    def vectors(self, transition: Transition, sequences: int) -> np.ndarray:
        """As the filters of `transition` see them."""
        if len(self.states) != sequences:
            raise EddycastError(
                f"{self.name} has {len(self.states)} members and the observations have "
                f"{sequences}; give the same members"
            )
        for name in transition.estimated_names:
            if name not in self.estimated:
                raise EddycastError(f"{self.name} did not estimate {name}; use the same model file")
        extra = [self.estimated[name][..., None] for name in transition.estimated_names]
        return np.concatenate([self.states, *extra], axis=-1)
