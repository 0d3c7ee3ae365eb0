"""Read as much of the truth as fits in bounded memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eddycast.data.labels import Labelled, label_like
from eddycast.data.layout import Layout
from eddycast.data.netcdf import Source
from eddycast.data.rings import with_shifts, with_shifts_of
from eddycast.data.trajectories import Trajectories, trajectories_of
from eddycast.errors import EddycastError, require_count

_MOST_VALUES = 2**26
_MOST_RUNS = 1024
_LONG_ENOUGH = 1000  # runs are dropped rather than cut shorter than this
_RUNS_WORTH_KEEPING = 16


def read_truth(
    sources: Sequence[Source],
    layout: Layout,
    period: str | None,
    most: int | None,
    forcings: Sequence[str] = (),
    needed: np.ndarray | bool = True,
    ignored: np.ndarray | bool = False,
) -> tuple[Trajectories, list[str]]:
    """At most `most` snapshots with this layout, and notes on what was left out.

    Those that lack a `needed` value are dropped, and `ignored` points are taken as missing.
    """
    if not sources:
        raise EddycastError("no truth was given; name at least one file")
    if most is None:
        most = max(_MOST_VALUES // int(np.prod(layout.shape)), 256)
    require_count("max_snapshots", most)
    files = [label_like(source, layout, period) for source in sources]
    held = sum(file.members * len(file.times) for file in files)
    parts = [_part(file, min(most / held, 1)) for file in files]
    truth = trajectories_of(parts, forcings, needed)
    if np.any(ignored):
        masked = np.broadcast_to(ignored, layout.shape) | (
            False if truth.masked is None else truth.masked
        )
        truth = replace(truth, masked=masked)
        for segment in truth.segments:
            segment.values[:, masked] = np.nan
    truth = replace(truth, layout=with_shifts(with_shifts_of(layout, truth.layout), truth.masked))
    if not any(_changes(each.values) for each in truth.segments):
        raise EddycastError(f"{files[0].name} never changes in time; give runs that do")
    notes = []
    if (read := truth.snapshots + truth.incomplete) < held:
        notes.append(
            f"only {read:,} of the truth's {held:,} snapshots were read, from the start of "
            "its runs; choose others with --period, or more with --max-snapshots"
        )
    if truth.incomplete:
        notes.append(f"{truth.incomplete:,} snapshots of the truth have missing values; not scored")
    if truth.holes:
        notes.append(
            f"{truth.holes:,} values of the truth are missing; they are not scored, and count as "
            "the mean in the spectra and correlations of both truth and model"
        )
    # A run given twice would count as independent of itself, and so spoil the floor.
    distinct = {replace(truth, segments=(each,)).fingerprint(): each for each in truth.segments}
    if repeated := len(truth.segments) - len(distinct):
        notes.append(f"{repeated:,} of the truth's runs repeat others, and were left out")
    return replace(truth, segments=tuple(distinct.values())), notes


def _changes(run: np.ndarray) -> bool:
    return bool((np.fmax.reduce(run) > np.fmin.reduce(run)).any())


def _part(file: Labelled, share: float) -> Labelled:
    """Independent runs are worth more than long ones, so runs are cut before any is dropped."""
    allowed = round(share * file.members * len(file.times))
    runs = max(
        allowed // min(_LONG_ENOUGH, len(file.times)), min(_RUNS_WORTH_KEEPING, allowed // 64)
    )
    runs = int(np.clip(runs, 1, min(file.members, _MOST_RUNS)))
    part = file.dataset.isel(time=slice(max(allowed // runs, 2)))
    if runs == file.members:
        return replace(file, dataset=part)
    # Spread over the parameters, so that the runs kept stand for them all.
    order = np.lexsort([np.arange(file.members), *file.parameters.values()])
    kept = np.sort(order[np.arange(runs) * file.members // runs])
    parameters = {name: values[kept] for name, values in file.parameters.items()}
    return replace(file, dataset=part.isel(member=kept), parameters=parameters)
