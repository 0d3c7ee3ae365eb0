"""Put a record of observations on a model's clock and grid."""

import math
import warnings
from dataclasses import replace

import numpy as np
from jaxtyping import Array, Float, Int

from eddycast.assimilation.emission import Emission, Selection
from eddycast.assimilation.model import StateSpaceModel
from eddycast.assimilation.observations import Observations
from eddycast.data.clock import days_per_unit, shown
from eddycast.data.layout import Axis, Layout
from eddycast.data.limits import require_room
from eddycast.data.observations import Record
from eddycast.errors import EddycastError, EddycastWarning, unknown_name

_OFF_CLOCK, _OFF_GRID = 0.02, 1e-4  # in intervals and in grid spacings
_SPARSE = 4
_MONTH, _OFF_MONTH = 365.2425 / 12, 0.1  # in days, and in months

Probes = tuple[Int[np.ndarray, "*slots corner"], Float[np.ndarray, "*slots corner"]]


def align(
    record: Record, layout: Layout, emission: Emission, since: float | None = None
) -> Observations:
    """Rows at the longest spacing that holds every time. With `since`, the first is then, empty."""
    if np.isinf(record.values).any():
        raise EddycastError(f"{record.name} holds an infinite value; mark it as missing")
    observations = _on_grid(record, layout, emission)
    start = record.times[0] if since is None else since
    whole, off = _intervals_since(start, record, layout.interval)
    clock = record.time_attributes
    if since is not None and whole[0] < 1:
        raise EddycastError(
            f"{record.name} begins at {shown(record.times[0], clock)} and the start is at "
            f"{shown(since, clock)}; give only later observations"
        )
    off |= np.diff(whole, prepend=-1) == 0
    if off.any():
        unit = str(clock.get("units", "")).split(" since ")[0]
        raise EddycastError(
            f"time {shown(record.times[off][0], clock)} of {record.name} is not a whole number of "
            f"the model's intervals of {f'{layout.interval:g} {unit}'.strip()} after "
            f"{shown(start, clock)}; round the times, or give the model an interval that divides "
            "them"
        )
    stride = int(np.gcd.reduce(whole)) or 1
    shape = (len(record.values), whole[-1] // stride + 1)
    remedy = "split it, and go on with --start"
    require_room(record.name, (*shape, max(math.prod(layout.shape), emission.size)), remedy)

    def spaced(rows: Array | np.ndarray | None, empty: float) -> np.ndarray | None:
        if rows is None:
            return None
        array = np.full((*shape, *rows.shape[2:]), empty, rows.dtype)
        array[:, whole // stride] = rows
        return array

    rows = np.arange(shape[1]) * stride
    times = np.interp(rows, np.append(0, whole), np.append(start, record.times))
    return Observations(
        spaced(observations.values, np.nan),  # type: ignore[arg-type]
        np.broadcast_to(times, shape),
        spaced(observations.variances, 1),
        spaced(observations.channels, 0),
        spaced(observations.weights, 0),
        stride,
    )


def off_the_mask(rows: Observations, model: StateSpaceModel) -> tuple[Observations, list[str]]:
    """With each value read from unmasked points alone, or else left out with a warning."""
    masked, emission = model.transition.masked, model.emission
    if not (masked.any() and isinstance(emission, Selection)):
        return rows, []
    lost = masked if emission.chosen is None else masked[emission.chosen]
    if rows.channels is not None:
        weights = rows.weights * ~lost[rows.channels]
        total = weights.sum(axis=-1, keepdims=True)
        rows, lost = replace(rows, weights=weights / np.maximum(total, 1e-30)), total[..., 0] == 0
    lost = lost & np.isfinite(rows.values)
    notes = [f"the model is masked at {lost.sum():,} of the values, which are left out"]
    return replace(rows, values=np.where(lost, np.nan, rows.values)), notes * bool(lost.any())


def _intervals_since(
    start: float, record: Record, interval: float
) -> tuple[np.ndarray, np.ndarray]:
    """The whole number for each time, and which times lie between two."""
    steps = (record.times - start) / interval
    off, days = np.abs(steps - np.round(steps)) > _OFF_CLOCK, days_per_unit(record.time_attributes)
    if off.any() and 30 <= interval * days <= 31:  # calendar months differ in length
        gaps = np.diff(record.times, prepend=start) * days / _MONTH
        steps, off = np.round(gaps).cumsum(), np.abs(gaps - np.round(gaps)) > _OFF_MONTH
    return np.round(steps).astype(np.int64), off


def values_at(
    truth: Record, layout: Layout, observations: Observations, observed: Record
) -> Float[np.ndarray, "sequence time seen"]:
    """True states at the rows of `observations`, which were `observed`; NaN where there are none.

    Members are matched by their labels if the truth has them all, and otherwise in order.
    """
    truth = truth.on_clock(observed.time_attributes)
    size, times = math.prod(layout.shape), observations.times[0]
    gridded = _on_grid(truth, layout, Selection(np.zeros(()), size))
    if gridded.channels is not None:
        gridded = _gridded(gridded, size)
    slack = _OFF_CLOCK * layout.interval
    nearest = np.minimum(np.searchsorted(truth.times, times - slack), len(truth.times) - 1)
    shared = np.abs(truth.times[nearest] - times) <= slack
    values = np.asarray(gridded.values)
    if truth.members is not None and observed.members is not None:
        row_of = {str(label): row for row, label in enumerate(truth.members)}
        if len(row_of) == len(values) and all(str(each) in row_of for each in observed.members):
            values = values[[row_of[str(each)] for each in observed.members]]
    if gridded.channels is not None or len(values) != len(observations.values) or not shared.any():
        raise EddycastError(
            f"{truth.name} does not match the observations; give a truth on the model's grid, "
            f"with {len(observations.values)} members and times from {times[0]:g} to {times[-1]:g}"
        )
    return np.where(shared[:, None], values[:, nearest], np.nan)


def _on_grid(record: Record, layout: Layout, emission: Emission) -> Observations:
    observations = Observations(record.values, record.times)
    present, probes = np.isfinite(record.values), _probes(record, layout, emission)
    if probes is not None:
        channels, weights = (np.broadcast_to(x, (*present.shape, x.shape[-1])) for x in probes)
        observations = replace(observations, channels=channels, weights=weights)
    stated = np.asarray(emission.noise_variance)
    if record.errors is not None:
        if (record.errors < 0).any() or np.isinf(record.errors).any():
            raise EddycastError(f"{record.name} has a negative or infinite error; mend it")
        usual = np.broadcast_to(np.diagonal(stated) if stated.ndim == 2 else stated, emission.size)
        usual = usual if probes is None else (usual[channels] * weights).sum(-1)
        variances = np.where(np.isnan(record.errors), usual, record.errors**2)
        observations = replace(observations, variances=np.where(present, variances, 1))
    if probes is None:
        return observations
    if stated.ndim == 2 or _SPARSE * present.shape[2] > emission.size:
        observations = _gridded(observations, emission.size)
    if stated.ndim == 2 and observations.channels is not None and record.errors is None:
        raise EddycastError(
            f"{record.name} has values off the grid or twice at a site, which a matrix of noise "
            "cannot describe; give noise_variance as a number or a list"
        )
    return observations


def _gridded(observations: Observations, size: int) -> Observations:
    """With one slot per channel, if every value lies alone on a grid point."""
    assert observations.channels is not None and observations.weights is not None
    sequence, time, _ = where = np.nonzero(np.isfinite(observations.values))
    weights = observations.weights[where]
    channel = observations.channels[(*where, weights.argmax(-1))]
    shape = (*observations.values.shape[:2], size)
    taken = np.zeros(shape, bool)
    taken[sequence, time, channel] = True
    if (weights.max(-1) < 1).any() or taken.sum() < len(channel):
        return observations

    def scattered(rows: Array | np.ndarray, empty: float) -> np.ndarray:
        array = np.full(shape, empty, float)
        array[sequence, time, channel] = rows[where]
        return array

    variances = None if observations.variances is None else scattered(observations.variances, 1)
    return Observations(scattered(observations.values, np.nan), observations.times, variances)


def _probes(record: Record, layout: Layout, emission: Emission) -> Probes | None:
    """The channels that each slot reads, and their weights; none if slots are channels already."""
    slots, present = record.values.shape[2], np.isfinite(record.values)
    in_order = record.ordered and slots == emission.size
    if emission.sites is None:  # a position is then the number of a channel
        grid = (Axis("channel", tuple(map(float, range(emission.size)))),)
        layout = replace(layout, variables=layout.variables[:1], grid=grid)
    places = _places(record, layout.grid)
    if places is None:
        if in_order:
            if emission.sites is not None:
                layout.require_plain_order(record.name)
            return None
        axes = " and ".join(axis.name for axis in layout.grid)
        if not record.ordered:
            raise EddycastError(
                f"{record.name} does not say where its values lie; give numbers under {axes}, or "
                "a column for each channel"
            )
        raise EddycastError(
            f"{record.name} has {slots} values a time and the model emits {emission.size}; give "
            f"their positions as {axes}, list sites under [emission], or name sequences 'member'"
        )
    indices, weights = _variable_numbers(record, layout)[..., None], np.ones((1, 1, 1, 1))
    for axis, positions in zip(layout.grid, places, strict=True):
        needed = present.any(tuple(np.flatnonzero(np.array(positions.shape) == 1)), keepdims=True)
        points, shares = _interpolation(axis, positions, needed, record.name)
        indices = _pairs(np.add, indices * len(axis.values), points)
        weights = _pairs(np.multiply, weights, shares)
    if isinstance(emission, Selection) and emission.chosen is not None:
        channel = np.full(math.prod(layout.shape), -1)
        channel[emission.chosen] = np.arange(emission.size)
        indices = channel[indices]
        if (((indices < 0) & (weights > 0)).any(-1) & present).any():
            if in_order:
                return None
            raise EddycastError(
                f"{record.name} has values away from the sites under [emission]; remove that list, "
                "for the positions say where they are"
            )
    if in_order and (indices[..., 0] == np.arange(slots)).all() and (weights[..., 0] == 1).all():
        return None
    return np.maximum(indices, 0).astype(np.int32), weights


def _places(record: Record, grid: tuple[Axis, ...]) -> list[np.ndarray] | None:
    known = record.positions
    spelled = {key.lower(): key for key in known} | {key: key for key in known}
    keys = [spelled.get(axis.name) or spelled.get(axis.name.lower(), "") for axis in grid]
    for at, axis in enumerate(grid):
        others = [key for key in known if key not in keys]
        keys[at] = keys[at] or next((k for k in others if _stands_for(axis, k, record)), "")
    if keys == [""]:
        only = next(iter(known)) if len(known) == 1 and not record.ordered else ""
        keys = [spelled.get("position", only)]
    if all(keys):
        if not record.ordered and (unused := [key for key in known if key not in keys]):
            warnings.warn(
                f"{', '.join(unused)} in {record.name} is not used; a column of standard "
                "deviations must be named error",
                EddycastWarning,
                stacklevel=2,
            )
        return [known[key] for key in keys]
    if len(grid) == 1 and len(grid[0].values) == 1 and not record.ordered and not known:
        return [np.full((1, 1, 1), grid[0].values[0])]
    if record.ordered and (backwards := [key for key in known if _descends(known[key])]):
        raise EddycastError(
            f"{backwards[0]} of {record.name} descends, and the model has no such axis; give the "
            f"coordinates the names {', '.join(axis.name for axis in grid)}, or drop them"
        )
    return None


def _stands_for(axis: Axis, name: str, record: Record) -> bool:
    """Whether a coordinate is this axis under a shorter name, or has exactly its points."""
    short, long = sorted((name.lower(), axis.name.lower()), key=len)
    if len(short) > 2 and long.startswith(short):
        return True
    points = np.unique(record.positions[name])
    return record.ordered and len(points) == len(axis.values) and np.allclose(points, axis.values)


def _descends(positions: np.ndarray) -> bool:
    slots = positions[0, 0]
    in_order = slots[np.sort(np.unique(slots, return_index=True)[1])]
    return len(in_order) > 1 and bool((np.diff(in_order) < 0).all())


def _variable_numbers(record: Record, layout: Layout) -> np.ndarray:
    names, inverse = np.unique(record.variables, return_inverse=True)
    if len(layout.names) == 1 and np.count_nonzero(names) <= 1:
        return np.zeros((1, 1, 1), int)
    present = np.isfinite(record.values)
    for name in np.unique(np.broadcast_to(record.variables, present.shape)[present]):
        if name not in layout.names:
            raise unknown_name(f"variable in {record.name}", str(name), layout.names)
    numbers = [layout.names.index(name) if name in layout.names else 0 for name in names]
    return np.array(numbers)[inverse].reshape(record.variables.shape)


def _interpolation(axis: Axis, positions: np.ndarray, needed: np.ndarray, name: str) -> Probes:
    """The grid point at or below each position and the next, with their linear weights."""
    points, size = np.array(axis.values), len(axis.values)
    positions = np.where(needed, positions, points[0])
    if axis.period:
        points = np.append(points, points[0] + axis.period)
        positions = points[0] + (positions - points[0]) % axis.period
    slack = _OFF_GRID * (np.diff(points).min() if len(points) > 1 else 1)
    outside = ~((positions >= points[0] - slack) & (positions <= points[-1] + slack))
    if outside.any():
        raise EddycastError(
            f"{name} has a value at {axis.name} = {positions[outside][0]:g}; give positions within "
            f"the model's {axis}"
        )
    place = np.interp(positions, points, np.arange(len(points)))
    below = np.floor(place + _OFF_GRID).astype(int)
    share = np.where(place - below < _OFF_GRID, 0, place - below)
    return np.stack([below, below + 1], -1) % size, np.stack([1 - share, share], -1)


def _pairs(combine: np.ufunc, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = combine(first[..., :, None], second[..., None, :])
    return both.reshape(*both.shape[:-2], -1)
