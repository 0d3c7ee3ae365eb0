"""Read as much of the truth as fits in bounded memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from eddycast.data.labels import Labelled, label
from eddycast.data.layout import Layout
from eddycast.data.netcdf import Source
from eddycast.data.trajectories import Trajectories, read_trajectories
from eddycast.errors import EddycastError, require_count

_MOST_VALUES = 2**26
_MOST_RUNS = 1024
_LONG_ENOUGH = 1000  # runs are dropped rather than cut shorter than this
_RUNS_WORTH_KEEPING = 16


def read_truth(
    sources: Sequence[Source], layout: Layout, period: str | None, most: int | None
) -> tuple[Trajectories, list[str]]:
    """At most `most` snapshots with this layout, and notes on what was left out."""
    if not sources:
        raise EddycastError("no truth was given; name at least one file")
    if most is None:
        most = max(_MOST_VALUES // int(np.prod(layout.shape)), 256)
    require_count("max_snapshots", most)
    files = [label(source, layout.names, period) for source in sources]
    for file in files:
        layout.require_fit(file.layout, "the model", file.name)
    held = sum(file.members * len(file.times) for file in files)
    parts = [_part(file, min(most / held, 1)) for file in files]
    truth = read_trajectories(parts, layout.names)
    if not any((each.values != each.values[:1]).any() for each in truth.segments):
        raise EddycastError(f"{files[0].name} never changes in time; give runs that do")
    notes = []
    if (read := truth.snapshots + truth.incomplete) < held:
        notes.append(
            f"only {read:,} of the truth's {held:,} snapshots were read, from the start of "
            "its runs; choose others with --period, or more with --max-snapshots"
        )
    if truth.incomplete:
        notes.append(f"{truth.incomplete:,} snapshots of the truth have missing values; not scored")
    # A run given twice would count as independent of itself, and so spoil the floor.
    distinct = {replace(truth, segments=(each,)).fingerprint(): each for each in truth.segments}
    if repeated := len(truth.segments) - len(distinct):
        notes.append(f"{repeated:,} of the truth's runs repeat others, and were left out")
    return replace(truth, segments=tuple(distinct.values())), notes


def _part(file: Labelled, share: float) -> xr.Dataset:
    """Independent runs are worth more than long ones, so runs are cut before any is dropped."""
    allowed = round(share * file.members * len(file.times))
    runs = max(
        allowed // min(_LONG_ENOUGH, len(file.times)), min(_RUNS_WORTH_KEEPING, allowed // 64)
    )
    runs = int(np.clip(runs, 1, min(file.members, _MOST_RUNS)))
    part = file.dataset.isel(time=slice(max(allowed // runs, 2)))
    if runs == file.members:
        return part
    # Spread over the parameters, so that the runs kept stand for them all.
    order = np.lexsort([np.arange(file.members), *file.parameters.values()])
    return part.isel(member=np.sort(order[np.arange(runs) * file.members // runs]))
