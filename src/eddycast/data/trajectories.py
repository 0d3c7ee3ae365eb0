"""Labelled data as plain arrays: unbroken stretches of snapshots, with their parameters."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float

from eddycast.data.drivers import (
    ELAPSED,
    SEASON,
    drivers_of,
    forcing_name,
    require_units,
    units_of,
    year_length,
)
from eddycast.data.fingerprint import fingerprint
from eddycast.data.labels import Labelled, label
from eddycast.data.layout import Layout
from eddycast.data.netcdf import Source, as_sources
from eddycast.errors import EddycastError

VALUES_IN_MEMORY = 2**24
"""Training holds no more of the data than this at once."""
_VALUES_IN_A_BLOCK = 2**20
_LEAST_IN_A_BLOCK = 16


@dataclass(frozen=True)
class OnDisk:
    """Snapshots of one member of a file, not yet read."""

    file: Labelled
    member: int
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "OnDisk":
        return replace(self, rows=self.rows[rows])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.file.layout.shape)

    def read(self) -> np.ndarray:
        times = slice(self.rows.start, self.rows.stop)
        return self.file.values(slice(self.member, self.member + 1), times)[0]


@dataclass(frozen=True)
class Segment:
    """Consecutive snapshots of one run, in the user's units."""

    stored: Float[np.ndarray, "time variable *grid"] | OnDisk
    start_time: float
    parameters: dict[str, float]
    run: int
    """Segments with the same number are parts of one run, with gaps between them."""
    drivers: dict[str, Float[np.ndarray, " time"]] = field(default_factory=dict)
    """Each forcing, and the calendar's drivers if the times are dates."""
    interval: float = 1.0

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def values(self) -> Float[np.ndarray, "time variable *grid"]:
        return self.stored.read() if isinstance(self.stored, OnDisk) else self.stored

    def part(self, first: int, stop: int) -> "Segment":
        return replace(
            self,
            stored=self.stored[first:stop],
            start_time=self.start_time + first * self.interval,
            drivers={name: series[first:stop] for name, series in self.drivers.items()},
        )

    def blocks(self, overlap: int = 0, values: int = _VALUES_IN_A_BLOCK) -> Iterator["Segment"]:
        """Parts of about so many values. Each repeats `overlap` snapshots of the one before."""
        length = max(values // math.prod(self.stored.shape[1:]), _LEAST_IN_A_BLOCK)
        for first in range(0, len(self) - overlap, length):
            yield self.part(first, first + length + overlap)


@dataclass(frozen=True)
class Trajectories:
    layout: Layout
    segments: tuple[Segment, ...]
    incomplete: int = 0
    """Snapshots left out because of their missing values."""
    masked: Bool[np.ndarray, "variable *grid"] | None = None
    """The points that never have a value, if there are any."""
    holes: int = 0
    """The missing values in the segments, other than at masked points."""
    year: float | None = None
    """Its length in intervals, if the segments have a season."""
    forcing_units: dict[str, str] = field(default_factory=dict)

    @property
    def snapshots(self) -> int:
        return sum(map(len, self.segments))

    @property
    def size(self) -> int:
        return self.snapshots * math.prod(self.layout.shape)

    @property
    def forcings(self) -> tuple[str, ...]:
        return tuple(name for name in self.segments[0].drivers if name not in (SEASON, ELAPSED))

    def blocks(self, overlap: int = 0, values: int = _VALUES_IN_A_BLOCK) -> Iterator[Segment]:
        return (block for each in self.segments for block in each.blocks(overlap, values))

    def thinned(self, most: int, overlap: int) -> "Trajectories":
        """In memory: all of it, or else evenly spaced blocks with about `most` values in all."""
        parts = list(self.segments if self.size <= most else self.blocks(overlap, most // 64))
        count = int(np.clip(len(parts) * most // self.size, 1, len(parts)))
        chosen = (parts[(2 * index + 1) * len(parts) // (2 * count)] for index in range(count))
        return replace(self, segments=tuple(replace(p, stored=p.values) for p in chosen))

    def fingerprint(self) -> str:
        """Differs whenever the values, the parameters or the forcings do."""

        def contents(segment: Segment) -> object:
            if isinstance(segment.stored, OnDisk):
                return [fingerprint(block.values) for block in segment.blocks()]
            return segment.values

        return fingerprint(
            [
                (contents(each), each.parameters, [each.drivers[n] for n in self.forcings])
                for each in self.segments
            ]
        )


def read_trajectories(
    sources: Source | Sequence[Source],
    variables: Sequence[str] = (),
    period: str | None = None,
    *,
    forcings: Sequence[str] = (),
    partial: bool = False,
    lazy: bool = False,
    require: Callable[[Layout], None] = lambda layout: None,
) -> Trajectories:
    """Read whole runs, and cut them wherever a snapshot is absent or incomplete.

    Args:
        variables: By default the state that the file declares, or those with most dimensions.
        period: "A:B", as times or dates, with both ends included.
        forcings: Series that drive the state and are no part of it.
        partial: Keep every snapshot that has any value, with NaN for those that it lacks.
        lazy: Leave large data on disk.
        require: Refuses a layout, before any values are read.
    """
    if not (sources := as_sources(sources)):
        raise EddycastError("no data was given; name at least one file")
    first = label(sources[0], variables, period, beside=forcings)
    require(first.layout)
    files, forcings = [first], [*dict.fromkeys(forcing_name(first, each) for each in forcings)]
    for source in sources[1:]:
        file = label(source, variables, period, beside=forcings).like(first.layout, first.name)
        if _periodic(file.layout) != _periodic(first.layout):
            raise EddycastError(
                f"only one of {first.name} and {file.name} is periodic; give both a modulo"
            )
        files.append(file)
    return trajectories_of(files, forcings, needed=not partial, lazy=lazy)


def usable(
    known: Bool[np.ndarray, "member time variable *grid"], needed: np.ndarray | bool
) -> Bool[np.ndarray, "member time"]:
    """Whether each snapshot has some value, and all that are `needed`."""
    axes = tuple(range(2, known.ndim))
    return known.any(axis=axes) & (known | np.logical_not(needed)).all(axis=axes)


def trajectories_of(
    files: Sequence[Labelled],
    forcings: Sequence[str],
    needed: np.ndarray | bool,
    lazy: bool = False,
) -> Trajectories:
    """Of files with one layout. A snapshot that lacks any `needed` value is left out."""
    first, layout = files[0], files[0].layout
    if both := {*forcings} & {*layout.names}:
        raise EddycastError(f"{min(both)} is both a variable and a forcing; make it one of them")
    size = math.prod(layout.shape)
    lazy = lazy and size * sum(each.members * len(each.times) for each in files) > VALUES_IN_MEMORY
    segments: list[Segment] = []
    seen, incomplete, present, runs = np.zeros(size, bool), 0, 0, 0
    units: dict[str, str] = {}
    for file in files:
        require_units(units, own := units_of(file, forcings), "the data before it", file.name)
        units |= own
        drivers, values = drivers_of(file, forcings), None if lazy else file.values()
        counts = np.empty((file.members, len(file.times)), np.int32)
        kept = np.empty(counts.shape, bool)
        for index in _tiles(*counts.shape, size):
            known = np.isfinite(file.values(*index) if values is None else values[index])
            kept[index] = usable(known, needed)
            known = known.reshape(*known.shape[:2], size)
            counts[index], seen = known.sum(axis=-1), seen | known.any(axis=(0, 1))
        for series in drivers.values():
            kept &= np.isfinite(series)
        incomplete, present = incomplete + int((~kept).sum()), present + int(counts[kept].sum())
        segments += _cut(file, values, drivers, kept, runs)
        runs += file.members
    if not segments:
        raise EddycastError(f"every snapshot of {first.name} has missing values; fill some")
    years = [year_length(file) for file in files]
    return Trajectories(
        layout,
        tuple(segments),
        incomplete,
        masked=None if seen.all() else ~seen.reshape(layout.shape),
        holes=sum(map(len, segments)) * int(seen.sum()) - present,
        year=years[0] if all(years) else None,
        forcing_units=units,
    )


def _periodic(layout: Layout) -> list[bool]:
    return [axis.period is not None for axis in layout.grid]


def _tiles(members: int, times: int, size: int) -> Iterator[tuple[slice, slice]]:
    length = max(4 * _VALUES_IN_A_BLOCK // size, 1)
    together = max(length // times, 1)
    for member in range(0, members, together):
        for time in range(0, times, length):
            yield slice(member, member + together), slice(time, time + length)


def _cut(
    file: Labelled,
    values: np.ndarray | None,
    drivers: dict[str, np.ndarray],
    kept: Bool[np.ndarray, "member time"],
    first_run: int,
) -> Iterator[Segment]:
    times = file.times
    for member, joined in enumerate(file.consecutive & kept[:, :-1] & kept[:, 1:]):
        whole = Segment(
            OnDisk(file, member, range(len(times))) if values is None else values[member],
            0.0,
            {name: float(row[member]) for name, row in file.parameters.items()},
            first_run + member,
            {name: series[member] for name, series in drivers.items()},
            file.layout.interval,
        )
        for first, stop in pairwise([0, *(np.flatnonzero(~joined) + 1), len(times)]):
            if kept[member, first]:
                yield replace(whole.part(first, stop), start_time=float(times[first]))
