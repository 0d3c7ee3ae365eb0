"""Run an ensemble into a trajectory file, resumably, or into memory."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from eddycast.data.atomic import PathLike
from eddycast.data.layout import Attributes, Diagnostic, Layout
from eddycast.data.netcdf import provenance
from eddycast.data.presentation import (
    arranged,
    dimensions_of,
    in_users_order,
    real_times,
    restyled,
    time_attributes,
)
from eddycast.data.shards import Shard
from eddycast.data.stores import DiskStore, MemoryStore, Series
from eddycast.data.workspace import workspace
from eddycast.dynamics.ensemble import Chunk, Cursor, Ensemble, stream
from eddycast.dynamics.keys import resolve_seed
from eddycast.errors import EddycastError
from eddycast.interruption import saving_on_signals
from eddycast.progress import task

MOST_STEPS = 100_000_000
RESTART_STATE = "restart_state"


@dataclass(frozen=True)
class Recording:
    """An ensemble, and what to keep of it. Steps count from 1, one interval after its start."""

    ensemble: Ensemble
    layout: Layout
    saved_steps: range
    remedy: str
    """What to do about a blow-up."""
    restart_steps: Sequence[int] = ()
    diagnostics: Mapping[str, Diagnostic] = field(default_factory=dict)
    bookkeeping: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Numbers for each member that are not parameters."""
    attributes: Attributes = field(default_factory=dict)


def record(
    kind: str,
    settings: Mapping[str, Any],
    plan: Callable[[int], Recording],
    seed: int | None,
    out: PathLike | None,
    overwrite: bool,
    shard: Shard,
) -> xr.Dataset:
    """Run what `plan` gives for the seed. `settings` holds all else that decides the result."""
    if out is None:
        recording, cursor = _share(plan(resolve_seed(seed)), shard)
        return _run(kind, settings, recording, MemoryStore(_series(recording), cursor))
    with workspace(out, {"kind": kind, **settings, **shard.label}, seed, overwrite) as space:
        recording, cursor = _share(plan(space.seed), shard)
        return _run(kind, settings, recording, DiskStore(_series(recording), cursor, space))


def _share(whole: Recording, shard: Shard) -> tuple[Recording, Cursor]:
    members = shard.of(whole.ensemble.size)
    rows = slice(members.start, members.stop)
    part = replace(
        whole,
        ensemble=whole.ensemble.part(members),
        bookkeeping={name: values[rows] for name, values in whole.bookkeeping.items()},
        attributes=whole.attributes | shard.label,
    )
    return part, Cursor.at_start(whole.ensemble, members.start)


def _run(
    kind: str, settings: Mapping[str, Any], recording: Recording, store: MemoryStore | DiskStore
) -> xr.Dataset:
    ensemble, steps = recording.ensemble, recording.saved_steps[-1]
    stops = np.asarray(recording.restart_steps, int)
    with (
        closing(store),
        task(kind, ensemble.size * steps) as report,
        closing(stream(ensemble, steps, store.cursor, stops)) as chunks,
    ):
        with saving_on_signals(lambda: store.checkpoint(at_once=True)) as safe_point:
            for chunk in chunks:
                _require_finite(recording, chunk)
                _write(recording, chunk, store)
                kept = int(np.searchsorted(stops, chunk.steps[-1]))
                if kept < len(stops) and stops[kept] == chunk.steps[-1]:
                    store.write(RESTART_STATE, chunk.members, kept, chunk.states[:, None])
                store.checkpoint()
                safe_point()
                report(store.cursor.member_steps(ensemble.size, steps))
        return store.finish(_frame(kind, settings, recording))


def _write(recording: Recording, chunk: Chunk, store: MemoryStore | DiskStore) -> None:
    saved = recording.saved_steps
    first_row = len(range(saved.start, chunk.steps.start, saved.step))
    if first_row == len(saved) or saved[first_row] not in chunk.steps:
        return
    rows = slice(saved[first_row] - chunk.steps.start, None, saved.step)
    seen = np.asarray(chunk.outputs.seen)[:, rows]
    if (origin := recording.ensemble.dynamics.origin).any():
        seen = seen + origin.astype(recording.layout.dtype)
    layout = recording.layout
    for position, name in enumerate(layout.names):
        block = arranged(seen[:, :, position], layout, layout.grid)
        store.write(name, chunk.members, first_row, block)
    for name, (grid, _) in recording.diagnostics.items():
        block = arranged(np.asarray(chunk.outputs.diagnostics[name])[:, rows], layout, grid)
        store.write(name, chunk.members, first_row, block)


def _require_finite(recording: Recording, chunk: Chunk) -> None:
    outputs = [chunk.outputs.seen, *chunk.outputs.diagnostics.values()]
    finite = np.all([np.isfinite(a).all(axis=tuple(range(2, a.ndim))) for a in outputs], axis=0)
    if finite.all():
        return
    step, member = np.argwhere(~finite.T)[0]
    member += chunk.members.start
    own = [
        f"{name} = {values[member]:g}"
        for name, values in recording.ensemble.parameters.items()
        if np.ptp(values)
    ]
    named = f"member {member} ({', '.join(own)})" if own else f"member {member}"
    raise EddycastError(f"{named} blew up in interval {chunk.steps[step]}; {recording.remedy}")


def _series(recording: Recording) -> dict[str, Series]:
    ensemble, layout = recording.ensemble, recording.layout
    labels = {each.name: Diagnostic(layout.grid, each.attributes) for each in layout.variables}
    rows = ensemble.size, len(recording.saved_steps)
    series = {
        name: Series(
            dimensions_of(layout, grid),
            (*rows, *(len(axis.values) for axis in in_users_order(layout, grid))),
            np.dtype(layout.dtype),
            attributes,
        )
        for name, (grid, attributes) in {**labels, **recording.diagnostics}.items()
    }
    if len(recording.restart_steps):
        state = ensemble.batch(np.zeros(1, int)).states[0]
        series[RESTART_STATE] = Series(
            (layout.style.member, "restart", *(f"state_{axis}" for axis in range(state.ndim))),
            (ensemble.size, len(recording.restart_steps), *state.shape),
            np.dtype(state.dtype),
            {"long_name": "the solver's whole state"},
        )
    return series


def _frame(kind: str, settings: Mapping[str, Any], recording: Recording) -> xr.Dataset:
    """The output, but for its long series."""
    ensemble, layout = recording.ensemble, recording.layout

    def times(steps: Sequence[int]) -> np.ndarray:
        return ensemble.epoch + (ensemble.first_step + np.asarray(steps)) * layout.interval

    grids = [layout.grid, *(diagnostic.grid for diagnostic in recording.diagnostics.values())]
    coordinates: dict[str, tuple[Any, ...]] = {
        "time": ("time", real_times(times(recording.saved_steps), layout), time_attributes(layout)),
        **{a.name: (a.name, np.array(a.values), a.attributes) for grid in grids for a in grid},
        **{name: ("member", values) for name, values in ensemble.parameters.items()},
    }
    if len(recording.restart_steps):
        coordinates["restart"] = ("restart", times(recording.restart_steps))
    described = {
        **settings,
        "variables": layout.names,
        "saved_interval": layout.interval * recording.saved_steps.step,
        "epoch": ensemble.epoch,
    }
    bookkeeping = {"noise_stream": ensemble.streams, **recording.bookkeeping}
    frame = xr.Dataset(
        {name: ("member", values) for name, values in bookkeeping.items()},
        coordinates,
        {**provenance(kind, described, ensemble.seed), **recording.attributes},
    )
    return restyled(frame, layout)
