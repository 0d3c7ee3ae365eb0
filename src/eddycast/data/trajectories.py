"""Labelled data as plain arrays: unbroken stretches of snapshots, with their parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from eddycast.data.fingerprint import fingerprint
from eddycast.data.labels import Labelled, label
from eddycast.data.layout import Layout
from eddycast.data.netcdf import Source, as_sources
from eddycast.errors import EddycastError


@dataclass(frozen=True)
class Segment:
    """Consecutive, complete snapshots of one run, in the user's units."""

    values: Float[np.ndarray, "time variable *grid"]
    start_time: float
    parameters: dict[str, float]
    run: int
    """Segments with the same number are parts of one run, with gaps between them."""


@dataclass(frozen=True)
class Trajectories:
    layout: Layout
    segments: tuple[Segment, ...]
    incomplete: int = 0
    """Snapshots left out because they have missing values."""

    @property
    def snapshots(self) -> int:
        return sum(len(segment.values) for segment in self.segments)

    def fingerprint(self) -> str:
        """Differs whenever the values or the parameters do."""
        return fingerprint([(segment.values, segment.parameters) for segment in self.segments])


def read_trajectories(
    sources: Source | Sequence[Source],
    variables: Sequence[str] = (),
    period: str | None = None,
) -> Trajectories:
    """Read whole runs, and cut them wherever a snapshot is absent or incomplete.

    `variables` defaults to the state that the file declares, or else to those with the most
    dimensions. `period` is "A:B", as times or dates, with both ends included.
    """
    if not (sources := as_sources(sources)):
        raise EddycastError("no data was given; name at least one file")
    files = [label(source, variables, period) for source in sources]
    segments: list[Segment] = []
    incomplete, runs, grid = 0, 0, files[0].layout.grid
    for file in files:
        files[0].layout.require_fit(file.layout, files[0].name, file.name)
        if [a.period is None for a in file.layout.grid] != [a.period is None for a in grid]:
            raise EddycastError(
                f"only one of {files[0].name} and {file.name} is periodic; give both a modulo"
            )
        values = file.values()
        complete = np.isfinite(values).reshape(*values.shape[:2], -1).all(axis=-1)
        incomplete += int((~complete).sum())
        for member in range(len(values)):
            segments += _cut(file, member, values[member], complete[member], runs + member)
        runs += len(values)
    if not segments:
        raise EddycastError(f"every snapshot of {files[0].name} has missing values; fill some")
    return Trajectories(files[0].layout, tuple(segments), incomplete)


def _cut(
    file: Labelled, member: int, values: np.ndarray, complete: np.ndarray, run: int
) -> list[Segment]:
    joined = file.consecutive & complete[:-1] & complete[1:]
    edges = [0, *(np.flatnonzero(~joined) + 1), len(values)]
    parameters = {name: float(row[member]) for name, row in file.parameters.items()}
    return [
        Segment(values[first:stop], float(file.times[first]), parameters, run)
        for first, stop in pairwise(edges)
        if complete[first]
    ]
