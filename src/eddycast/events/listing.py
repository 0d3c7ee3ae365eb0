"""The events that a stored run holds, read a block at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Int

from eddycast.data.labels import Labelled
from eddycast.dynamics.stepping import Outputs
from eddycast.events.definitions import Definition, Scene
from eddycast.events.interface import Event, Memories

_VALUES_AT_ONCE, _SNAPSHOTS_AT_ONCE = 2**22, 512


class Track(NamedTuple):
    """One event, followed through every snapshot of a file."""

    event: Event
    memories: Memories
    happened: Bool[np.ndarray, "member time"]
    watched: Bool[np.ndarray, "member time"]
    """Where the snapshot and the one just before it are both there, so that it could happen."""


def scene_of(file: Labelled) -> Scene:
    """Its origin is the first value that each point shows, and NaN at points that show none."""
    origin = np.full(file.layout.shape, np.nan)
    for _, _, values in _blocks(file):
        rows = values.reshape(-1, *origin.shape)
        firsts = np.take_along_axis(rows, np.isfinite(rows).argmax(axis=0)[None], axis=0)[0]
        origin = np.where(np.isnan(origin), firsts, origin)
        if np.isfinite(origin).all():
            break
    # One number for each variable, so that what is left has the shape of the field itself.
    middles = np.nanmedian(origin.reshape(len(origin), -1), axis=1)
    origin = np.where(np.isnan(origin), np.nan, middles.reshape(-1, *[1] * (origin.ndim - 1)))
    return Scene(file.name, file.layout, origin, {})


def track(file: Labelled, definition: Definition, scene: Scene) -> Track:
    event, shape = definition.bind(scene), (file.members, len(file.times))
    readings, present = np.empty(0), np.zeros(shape, bool)
    for members, times, values in _blocks(file):
        seen = _seen(values, scene).reshape(-1, *file.layout.shape)
        rows = _measure_all(event, seen).reshape(*values.shape[:2], -1)
        if not readings.size:
            readings = np.empty((*shape, rows.shape[-1]), rows.dtype)
        readings[members, times] = rows
        whole = np.isfinite(seen.reshape(len(seen), -1)) | ~event.needs(file.layout)[None]
        present[members, times] = whole.all(axis=1).reshape(values.shape[:2])
    watched = np.zeros(shape, bool)
    watched[:, 1:] = present[:, 1:] & present[:, :-1] & file.consecutive[None]
    memories, happened = np.zeros(shape, int), np.zeros(shape, bool)
    for member, first, stop in _stretches(present, watched):
        memory = memories[member, first : first + 1]
        memory[:] = event.begin(readings[member, first : first + 1], afresh=False)
        later = slice(member, member + 1), slice(first + 1, stop)
        memories[later], happened[later] = event.follow(memory, readings[later])
    return Track(event, memories, happened, watched)


def after_rival(own: Track, rival: Track) -> Bool[np.ndarray, "member time"]:
    """The events that are the first since one of the rival's: the passages from A to B."""
    times = np.arange(own.happened.shape[1])

    def latest(marks: np.ndarray) -> Int[np.ndarray, "member time"]:
        return np.maximum.accumulate(np.where(marks, times, -1), axis=1)

    armed = latest(rival.happened | rival.event.under_way(rival.memories)) > latest(own.happened)
    return own.happened & np.pad(armed, [(0, 0), (1, 0)])[:, :-1]


def places(
    file: Labelled, found: Track, scene: Scene, chosen: Bool[np.ndarray, "member time"]
) -> dict[str, np.ndarray]:
    """Of the chosen events, in the order of `np.nonzero`."""
    parts = [found.event.locate(np.zeros(0, int), Outputs(np.zeros((0, *file.layout.shape)), {}))]
    for members, times, values in _blocks(file, chosen):
        here = chosen[members, times]
        outputs = Outputs(_seen(values[here], scene), {})
        parts.append(found.event.locate(found.memories[members, times][here], outputs))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _seen(values: np.ndarray, scene: Scene) -> np.ndarray:
    return np.where(np.isnan(scene.origin), 0, values - scene.origin).astype(np.float32)


def _blocks(
    file: Labelled, wanted: np.ndarray | None = None
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    length = len(file.times)
    rows = max(_VALUES_AT_ONCE // math.prod(file.layout.shape), 1)
    together = max(rows // length, 1)
    for member in range(0, file.members, together):
        for time in range(0, length, rows):
            members, times = slice(member, member + together), slice(time, time + rows)
            if wanted is None or wanted[members, times].any():
                yield members, times, file.values(members, times)


def _measure_all(event: Event, seen: np.ndarray) -> np.ndarray:
    """In batches of one size, which compile once."""
    size = int(
        np.clip(_VALUES_AT_ONCE // seen[0].size, 1, max(_SNAPSHOTS_AT_ONCE, 2**17 // seen[0].size))
    )
    rows = np.minimum(np.arange(-(-len(seen) // size) * size), len(seen) - 1).reshape(-1, size)
    return np.concatenate([_measure(event, np.nan_to_num(seen[each])) for each in rows])[
        : len(seen)
    ]


@eqx.filter_jit
def _measure(event: Event, seen: np.ndarray) -> np.ndarray:
    return event.measure(Outputs(seen, {}))  # type: ignore[return-value]


def _stretches(present: np.ndarray, watched: np.ndarray) -> Iterator[tuple[int, int, int]]:
    ends = present & ~np.pad(watched, [(0, 0), (0, 1)])[:, 1:]
    members, firsts = np.nonzero(present & ~watched)
    return zip(members, firsts, np.nonzero(ends)[1] + 1, strict=True)
