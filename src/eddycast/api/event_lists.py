"""The events in a stored run, as a table with their rates."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from eddycast.data.clock import with_dates
from eddycast.data.labels import Labelled, label
from eddycast.data.netcdf import Source, provenance
from eddycast.data.starts import Start
from eddycast.errors import EddycastError
from eddycast.events.definitions import Definition
from eddycast.events.intervals import ratio_interval
from eddycast.events.jets import holds_profiles
from eddycast.events.listing import after_rival, places, scene_of, track
from eddycast.events.odds import ENDS
from eddycast.events.transitions import KINDS


def list_events(
    source: Source,
    target: Definition | None,
    rival: Definition | None,
    member: int | None,
    period: str | None,
) -> xr.Dataset:
    """With no `target`, every change in the number of jets."""

    def open_for(definition: Definition | None) -> Labelled:
        file = label(
            source, [definition.variable] if definition and definition.variable else (), period
        )
        rows = Start.choose(file, member, None).rows
        return replace(file, dataset=file.dataset.isel(member=rows, missing_dims="ignore"))

    file = open_for(target)
    if target is None and (rival or not holds_profiles(file.layout)):
        raise EddycastError("no event is given; give --event, --above or --below")
    first_member = 0 if member is None else Start.choose(label(source), member, None).members[0]
    scene, tables, rates = scene_of(file), [], {}
    rivals = track(other := open_for(rival), rival, scene_of(other)) if rival else None
    for definition in [target] if target else [Definition(kind) for kind in KINDS]:
        found = track(file, definition, scene)
        chosen = after_rival(found, rivals) if rivals else found.happened
        members, times = np.nonzero(chosen)
        columns = {
            "kind": np.full(len(times), found.event.name),
            "run": first_member + members,
            "snapshot": times,
            **places(file, found, scene, chosen),
        }
        if definition.named in KINDS:
            columns["jets"] = found.memories[chosen]
        table = xr.Dataset({name: ("event", values) for name, values in columns.items()})
        dates = file.dataset["time"]
        tables.append(table.assign(time=("event", dates.to_numpy()[times], dates.attrs)))
        rates[found.event.name] = _rate(chosen.sum(axis=1), found.watched.sum(axis=1))

    settings = {"file": file.name, "variables": file.layout.names, "period": period}
    settings["before"] = rivals.event.name if rivals else None
    result = xr.concat(tables, "event", data_vars="all").sortby(["run", "snapshot"])
    result = result.assign(
        rate=("of", [each["rate"] for each in rates.values()], {"units": "per step"}),
        rate_interval=(("of", "end"), [each["rate_interval"] for each in rates.values()]),
    ).assign_coords(of=[*rates], end=ENDS)
    result.attrs = provenance("event list", settings, None) | {"summary": json.dumps(rates)}
    return with_dates(result)


def _rate(counts: np.ndarray, steps: np.ndarray) -> dict[str, Any]:
    if not steps.any():
        raise EddycastError("the data has no two whole snapshots in a row; give longer runs")
    events, watched = int(counts.sum()), int(steps.sum())
    return {
        "events": events,
        "steps": watched,
        "rate": events / watched,
        "rate_interval": ratio_interval(counts, steps).tolist(),
        "return_steps": watched / events if events else None,
    }
