"""Several files: the pieces of one run, such as a file a year, or separate runs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import xarray as xr

from eddycast.data.clock import converted, is_dated, shown
from eddycast.data.lazy import joined, release
from eddycast.data.tidy import parameter_names
from eddycast.errors import EddycastError

_SAME_STEP = 0.15  # months differ by a tenth
_EDGE, _MOST_POINTS, _LARGEST_JUMP = 8, 64, 8.0


@dataclass(frozen=True)
class _Piece:
    dataset: xr.Dataset
    times: np.ndarray
    """On the clock of the first file, if they can be."""
    contents: object
    """Equal for pieces that could be of one run."""

    @property
    def name(self) -> str:
        return str(self.dataset.encoding["source"])

    @property
    def step(self) -> float:
        return float(np.diff(self.times).min()) if len(self.times) > 1 else np.nan

    def sample(self, rows: slice) -> np.ndarray:
        """Some values of the largest variable, as (time, point)."""
        field = max((self.dataset.variables[k] for k in _series(self.dataset)), key=np.size)
        strides = {d: slice(None, None, n // _MOST_POINTS + 1) for d, n in field.sizes.items()}
        try:
            part = field.isel(strides | {"time": rows}, missing_dims="ignore").compute()
        except (OSError, RuntimeError) as error:
            raise EddycastError(f"{self.name} is damaged ({error}); give a whole copy") from error
        release(self.dataset)
        part = part.set_dims(["time", *sorted(map(str, {*part.dims} - {"time"}))])
        return part.to_numpy().reshape(part.shape[0], -1).astype(float)


def is_timed(dataset: xr.Dataset) -> bool:
    """Whether it has times of its own, by which it could follow another file."""
    if "time" not in dataset.coords or not _series(dataset) or "eddycast_format" in dataset.attrs:
        return False
    times = np.atleast_1d(dataset["time"])
    return times.dtype.kind in "fiu" and len(times) > 0 and bool((np.diff(times) > 0).all())


def runs_of(datasets: Sequence[xr.Dataset]) -> dict[int, xr.Dataset]:
    """Each run, by the position of its earliest piece. A piece must follow on in time and value."""
    clock = datasets[0]["time"].attrs
    pieces = [_piece(each, clock) for each in datasets]
    chains: dict[int, list[_Piece]] = {}
    for position in sorted(range(len(pieces)), key=lambda at: pieces[at].times[0]):
        piece = pieces[position]
        alike = [chain for chain in chains.values() if chain[0].contents == piece.contents]
        for chain in alike[-8:]:
            _require_no_repeat(chain[-1], piece, clock)
        earlier = [chain for chain in alike if chain[-1].times[-1] < piece.times[0]]
        if len(earlier) > 1:  # the members of an ensemble, each in pieces
            earlier = [max(earlier, key=lambda chain: _likeness(chain[-1].name, piece.name))]
        if earlier and _follows(earlier[0], piece, is_dated(clock)):
            earlier[0].append(piece)
        else:
            chains[position] = [piece]
    return {position: _run(chain, clock) for position, chain in chains.items()}


def as_members(runs: Sequence[xr.Dataset], name: str) -> xr.Dataset:
    """Separate runs at the same times, as one dataset."""
    first = runs[0]
    for other in runs[1:]:
        if not _same_times(first, other) or _contents(first, False) != _contents(other, False):
            raise EddycastError(
                f"{first.encoding['source']} and {other.encoding['source']} are separate runs, "
                "with different times or contents; give one of them here"
            )
    whole = first.drop_vars([k for k, v in first.variables.items() if "member" in v.dims])
    whole = whole.assign({key: joined(runs, key, "member") for key in _series(first)})
    for key in parameter_names(first):
        whole = whole.assign_coords({key: joined(runs, key, "member").compute()})
    sources = [each for run in runs for each in run.encoding.get("sources", ())]
    whole.encoding = first.encoding | {"source": name, "sources": sources}
    return whole


def _same_times(one: xr.Dataset, other: xr.Dataset) -> bool:
    if "time" not in one.dims or one.sizes["time"] != other.sizes.get("time"):
        return False
    clock = one["time"].attrs
    return np.array_equal(one["time"], _piece(other, clock).times)


def _series(dataset: xr.Dataset) -> list[str]:
    return [
        str(key)
        for key, each in dataset.data_vars.items()
        if each.dtype.kind in "fiu" and ("time" in each.dims or "time" not in dataset.dims)
    ]


def _contents(dataset: xr.Dataset, parameters: bool = True) -> object:
    variables = dataset.variables
    fixed = [key for key in dataset.indexes if key != "time" and (parameters or key != "member")]
    apart = {"time"} if parameters else {"time", "member"}
    return (
        {
            key: ({d: n for d, n in variables[key].sizes.items() if d not in apart},
                  str(variables[key].attrs.get("units")))
            for key in (*_series(dataset), *parameter_names(dataset))
        },
        {k: variables[k].values.tolist() for k in (*fixed, *parameter_names(dataset) * parameters)},
    )  # fmt: skip


def _piece(dataset: xr.Dataset, clock: dict) -> _Piece:
    time, comparable = dataset["time"], dataset["time"].attrs.get("units") == clock.get("units")
    times = np.atleast_1d(time).astype(float)
    if is_dated(clock) and is_dated(time.attrs):
        comparable = False
        with suppress(OverflowError, ValueError):
            times, comparable = converted(times, time.attrs, clock), True
    return _Piece(dataset, times, _contents(dataset) if comparable else object())


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other, autojunk=False).ratio()


def _require_no_repeat(earlier: _Piece, later: _Piece, clock: dict) -> None:
    shared, ours, theirs = np.intersect1d(earlier.times, later.times, return_indices=True)
    if not len(shared):
        return
    # At their end, since separate runs may begin alike.
    pairs = zip(ours[-4:], theirs[-4:], strict=True)
    seen = np.array(
        [[earlier.sample(slice(a, a + 1)), later.sample(slice(b, b + 1))] for a, b in pairs]
    )
    finite = seen[np.isfinite(seen)]
    if finite.any() and np.array_equal(seen[:, 0], seen[:, 1], equal_nan=True):
        raise EddycastError(
            f"time {shown(shared[0], clock)} stands twice, in {earlier.name} and {later.name}; "
            "drop the duplicates"
        )


def _follows(chain: list[_Piece], piece: _Piece, dated: bool) -> bool:
    """Only dates show that a file follows after a gap."""
    last = chain[-1]
    gap, steps = piece.times[0] - last.times[-1], [s for s in (last.step, piece.step) if s > 0]
    if not steps:
        return True
    if max(steps) > min(steps) * (1 + _SAME_STEP):
        return False
    if gap > 1.5 * steps[0]:
        return dated
    before, after = last.sample(slice(-_EDGE, None)), piece.sample(slice(_EDGE))
    changes = np.abs(np.diff(np.concatenate([before, after]), axis=0))
    sizes = np.nansum(changes, axis=1) / np.maximum(np.isfinite(changes).sum(axis=1), 1)
    usual = np.delete(sizes, len(before) - 1).max()
    return not sizes[len(before) - 1] > _LARGEST_JUMP * usual


def _run(chain: list[_Piece], clock: dict) -> xr.Dataset:
    first, parts = chain[0].dataset, [piece.dataset for piece in chain]
    if len(chain) == 1:
        return first
    along = [
        str(key)
        for key, each in first.variables.items()
        if key != "time" and each.dtype.kind in "fiu" and all(key in part for part in parts)
        if "time" in each.dims or key in _series(first)
    ]
    run = first.drop_vars([k for k, v in first.variables.items() if "time" in (k, *v.dims)])
    run = run.assign({key: joined(parts, key, "time") for key in along})
    run = run.set_coords([key for key in along if key in first.coords])
    times = np.concatenate([piece.times for piece in chain])
    run = run.assign_coords(time=("time", times, clock))
    sources = [piece.name for piece in chain]
    name = f"{sources[0]} to {sources[-1]} ({len(sources):,} files)"
    run.encoding = first.encoding | {"source": name, "sources": sources}
    return run
