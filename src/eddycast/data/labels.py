"""Work out what a dataset holds, without reading its values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import netCDF4
import numpy as np
import xarray as xr
from jaxtyping import Bool, Float

from eddycast.data import months
from eddycast.data.cells import without_gap_marks
from eddycast.data.clock import converted, is_dated, shown, year_of
from eddycast.data.frames import require_readable
from eddycast.data.grids import ascending, in_order, plain_attributes
from eddycast.data.hints import Described, unwrapped
from eddycast.data.layout import Attributes, Layout, Variable
from eddycast.data.limits import require_room
from eddycast.data.names import describes_others, find
from eddycast.data.netcdf import Source, name_of, open_dataset, settings_of
from eddycast.data.tidy import parameter_names
from eddycast.data.times import interval_of, rows_within
from eddycast.errors import EddycastError
from eddycast.progress import say

_NEVER_WRITTEN = netCDF4.default_fillvals["f8"]  # the same number in single precision
_MOST_NAMES_SAID, _VALUES_TO_JUDGE_MARKS = 12, 2**18


@dataclass(frozen=True)
class Labelled:
    """A lazy dataset with dimensions (member, time, *grid), all ascending."""

    name: str
    dataset: xr.Dataset
    layout: Layout
    parameters: dict[str, Float[np.ndarray, " member"]]

    @property
    def members(self) -> int:
        return self.dataset.sizes.get("member", 1)

    @cached_property
    def times(self) -> Float[np.ndarray, " time"]:
        """Whole intervals apart. Calendar months are of their mean length here."""
        times = self.dataset["time"].to_numpy().astype(float)
        return months.evened(times, self.layout.time_attributes)

    @property
    def consecutive(self) -> Bool[np.ndarray, " time-1"]:
        """Whether each snapshot comes one interval before the next."""
        return np.diff(self.times) < 1.5 * self.layout.interval

    def values(
        self, members: slice = slice(None), times: slice = slice(None)
    ) -> Float[np.ndarray, "member time variable *grid"]:
        """Only these are read. Missing ones are NaN."""
        order = ("member", "time", *(axis.name for axis in self.layout.grid))
        sizes = len(range(self.members)[members]), len(range(self.dataset.sizes["time"])[times])
        stacked = np.empty((*sizes, *self.layout.shape), self.layout.dtype)
        for position, name in enumerate(self.layout.names):
            field = self.dataset.variables[name]
            field = field.isel(member=members, time=times, missing_dims="ignore")
            try:
                read = field.compute().set_dims(order).to_numpy()
            except (OSError, RuntimeError, ValueError) as error:
                raise EddycastError(
                    f"{self.name} is damaged ({error}); give a whole copy"
                ) from error
            read = read.astype(self.layout.dtype, copy=False)
            stacked[:, :, position] = self.with_gaps(name, read)
        return stacked

    def with_gaps(self, name: str, read: np.ndarray) -> np.ndarray:
        """Values of a variable, with NaN for those never written and for marks such as -9999."""
        if read.size and np.fmax.reduce(read, axis=None) >= _NEVER_WRITTEN:
            read = np.where(read == _NEVER_WRITTEN, np.nan, read)
        if "eddycast_format" in self.dataset.attrs or "unmarked" in self.dataset.encoding:
            return read
        encoding = self.dataset.variables[name].encoding
        stored = np.dtype(encoding.get("dtype", float))
        if stored.kind in "iu" and stored.itemsize > 1 and encoding.get("_FillValue") is None:
            offset, scale = encoding.get("add_offset", 0), encoding.get("scale_factor", 1)

            def packed(values: np.ndarray) -> np.ndarray:
                return np.round((values.astype(float) - offset) / scale)

            # Judged as a mark is, since packing may put the least real value there.
            fill = [float(netCDF4.default_fillvals[stored.str[1:]])]
            kept = without_gap_marks(
                packed(read), self.name, lambda: packed(self._sample(name)), fill
            )
            read = np.where(np.isnan(kept), np.nan, read)
        return without_gap_marks(read, self.name, lambda: self._sample(name))

    @cached_property
    def _samples(self) -> dict[str, np.ndarray]:
        return {}

    def _sample(self, name: str) -> np.ndarray:
        """Written values of a variable, from snapshots all through the record."""
        if name not in self._samples:
            field = self.dataset.variables[name]
            step = -(-field.size // _VALUES_TO_JUDGE_MARKS)
            values = field.isel(time=slice(None, None, step)).to_numpy().astype(float)
            self._samples[name] = values[values < _NEVER_WRITTEN]
        return self._samples[name]

    def like(self, layout: Layout, owner: str = "the model") -> Self:
        """With its variables and axes in the order of `layout`, which it must fit."""
        own = self.layout
        if sorted(own.names) == sorted(layout.names):
            variables = dict(zip(own.names, own.variables, strict=True))
            own = replace(own, variables=tuple(variables[name] for name in layout.names))
        axes = {axis.name: axis for axis in own.grid}
        if axes.keys() == {axis.name for axis in layout.grid}:
            own = replace(own, grid=tuple(axes[axis.name] for axis in layout.grid))
        layout.require_fit(own, owner, self.name)
        return replace(self, layout=own)

    def times_on(self, layout: Layout) -> Float[np.ndarray, " time"]:
        """As `times` would be on the clock of `layout`, which may have other units or origin."""
        ours, theirs = self.layout.time_attributes, layout.time_attributes
        if not (is_dated(ours) and is_dated(theirs)):
            return self.times
        try:
            times = converted(self.dataset["time"].to_numpy().astype(float), ours, theirs)
        except (OverflowError, ValueError) as error:
            raise EddycastError(
                f"the times of {self.name} cannot be put in {theirs['units']} ({error}); convert "
                "them"
            ) from error
        if months.is_monthly(ours):  # by their months, wherever in them each file stamps its times
            return months.of_same_months(times, theirs)
        return times

    def understood(self) -> dict[str, str]:
        """In words, for the user to check."""
        layout, time, style = self.layout, self.dataset["time"], self.layout.style
        first, last = (shown(float(time[at]), layout.time_attributes) for at in (0, -1))
        called = self.dataset.encoding.get("time_column", style.time)
        runs = self.dataset.encoding.get("member_column", style.member)
        gaps = int((~self.consecutive).sum())
        unused = [
            *(str(key) for key in self.dataset.data_vars if key not in layout.names),
            *self.dataset.encoding.get("unused", ()),
        ]
        said = {
            "state": _few(layout.names),
            "grid": " by ".join(map(str, layout.grid)),
            "time": f"{len(time):,} snapshots "
            + ("(no times are given)" if "counted" in self.dataset.encoding else f"along {called}")
            + f" from {first} to {last}, {layout.interval_text} apart"
            + f", with {gaps:,} gap{'s' * (gaps > 1)}" * bool(gaps),
            "runs": f"{self.members:,} along {runs}" * (self.members > 1),
            "parameters": _few(self.parameters),
            "not in the state": _few(unused),
        }
        return {topic: words for topic, words in said.items() if words}


def label(
    source: Source,
    variables: Sequence[str] = (),
    period: str | None = None,
    interval: float | None = None,
    beside: Sequence[str] = (),
) -> Labelled:
    """`interval` is taken for data whose times cannot show their own.

    The state is `variables`, or else what the data suggests, less those named `beside` it.
    """
    dataset, like = open_dataset(source), unwrapped(source)[1].like
    name = name_of(dataset)
    if "time" in dataset.coords and "time" not in dataset.dims and dataset["time"].ndim == 0:
        raise EddycastError(f"{name} is a single snapshot; give a stretch along 'time'")
    if "time" not in dataset.dims:
        dimensions = ", ".join(map(str, dataset.dims)) or "none"
        raise EddycastError(f"{name} has no 'time' dimension (it has {dimensions}); give --time")
    variables = [variables] if isinstance(variables, str) else variables
    if dataset.encoding.get("unnamed") and len(variables) == len(dataset) == 1:
        dataset = dataset.rename({next(iter(dataset)): variables[0]})
    beside = [_meant(dataset, each) for each in beside]
    names = _state_variables(dataset, variables, beside, name)
    require_readable(dataset, [*names, *beside])
    single = [d for d in dataset[names[0]].dims if dataset.sizes[d] == 1]
    dataset = dataset.squeeze([d for d in single if d not in ("member", "time")])
    if "time" not in dataset.variables:
        require_room(name, [dataset.sizes["time"]], "give a part of it", what="snapshots")
        step = like.interval if like else interval or 1.0
        dataset = dataset.assign_coords(time=np.arange(dataset.sizes["time"]) * step)
        dataset.encoding = dataset.encoding | {"counted": True}
    dataset, _ = ascending(dataset, "time", name)
    if not dataset.sizes["time"] or not dataset.sizes.get("member", 1):
        raise EddycastError(f"{name} has no snapshots; give other data")
    grid = [str(d) for d in dataset[names[0]].dims if d not in ("member", "time")]
    dataset, axes, style = in_order(dataset, grid, name)
    clock, interval = _clock(dataset, name, interval, like)
    fields = [dataset.variables[each] for each in names]
    layout = Layout(
        tuple(map(Variable, names, (plain_attributes(each.attrs) for each in fields))),
        axes,
        interval,
        clock,
        np.result_type(np.float32, *{each.dtype for each in fields}).name,
        style,
    )
    if period is not None:
        dataset = dataset.isel(time=rows_within(dataset["time"], period, layout.interval))
        if not dataset.sizes["time"]:
            raise EddycastError(f"{name} has no snapshots in the period {period}; choose another")
    known = "eddycast_format" in dataset.attrs or "labelled" in dataset.encoding
    dataset.encoding = dataset.encoding | {"labelled": True}
    file = Labelled(name, dataset, layout, _parameters(dataset, name))
    if not known:
        say(f"read {name}: " + "; ".join(f"{k}: {v}" for k, v in file.understood().items()))
    return file


def label_like(
    source: Source, layout: Layout, period: str | None = None, owner: str = "the model"
) -> Labelled:
    """Data that must fit `layout`. Whatever labels it lacks, it takes from there."""
    data, hints = unwrapped(source)
    described = Described(data, replace(hints, like=layout))
    return label(described, layout.names, period).like(layout, owner)


def _meant(dataset: xr.Dataset, name: str) -> str:
    """Whoever reads that variable refuses an unknown name."""
    with suppress(EddycastError):
        return str(find(name, dataset.variables, "variable"))
    return name


def _state_variables(
    dataset: xr.Dataset, asked: Sequence[str], beside: Sequence[str], name: str
) -> list[str]:
    series = {
        str(key): field
        for key in dataset.data_vars
        if "time" in (field := dataset.variables[key]).dims and field.dtype.kind in "fiu"
    }
    if not series:
        raise EddycastError(f"{name} has no numeric variable along 'time'; give trajectories")
    names = [
        each if each in series else str(find(each, series, f"variable of {name}")) for each in asked
    ]
    if not names:
        others = {*describes_others(dataset)}
        usable = [key for key in series if key not in beside]
        usable = [key for key in usable if key not in others] or usable
        if not usable:
            raise EddycastError(f"{name} has no variable but {', '.join(beside)}; give a state too")
        ranks = {key: sum(size > 1 for size in series[key].shape) for key in usable}
        names = [each for each in settings_of(dataset).get("variables", ()) if each in ranks]
        most = max(ranks.values())
        names = names or [key for key, rank in ranks.items() if rank == most]
    for each in names:
        if set(series[each].dims) != set(series[names[0]].dims):
            raise EddycastError(
                f"{each} and {names[0]} of {name} are on different grids; pick with --variable"
            )
    if "member" in dataset.dims and "member" not in series[names[0]].dims:
        raise EddycastError(f"{names[0]} of {name} lacks the 'member' dimension; add or drop it")
    return [*dict.fromkeys(names)]


def _clock(
    dataset: xr.Dataset, name: str, assumed: float | None, like: Layout | None
) -> tuple[Attributes, float]:
    """The attributes of time, and the interval."""
    time = dataset["time"]
    times, stated = time.to_numpy().astype(float), plain_attributes(time.attrs)
    clock, rule = months.without_rule(stated), months.month_rule(times, stated)
    assumed = like.interval_on(clock) if like else assumed
    if len(times) == 1:
        assumed = assumed or settings_of(dataset).get("saved_interval")
        if not assumed:
            raise EddycastError(f"{name} has too few times to show its interval; give at least two")
    # A few times may look monthly by chance, as 1 April and 1 May are 30 days apart.
    if rule and assumed and (year := year_of(clock)) and (np.diff(times) == assumed).all():
        count = 12 * assumed / year.length
        rule = rule if abs(count - round(count)) < 1e-3 * count else {}
    if len(times) == 1:
        return clock | rule, float(assumed or 0)
    if not rule:
        return clock, interval_of(time, name, assumed)
    even = xr.DataArray(months.evened(times, clock | rule), attrs=clock)
    return clock | rule, months.exact(interval_of(even, name, None), clock | rule)


def _parameters(dataset: xr.Dataset, name: str) -> dict[str, np.ndarray]:
    members = dataset.sizes.get("member", 1)
    parameters = {
        key: np.broadcast_to(dataset[key].to_numpy().astype(float), members)
        for key in parameter_names(dataset)
    }
    for key, values in parameters.items():
        if not np.isfinite(values).all():
            member = int(np.argmin(np.isfinite(values)))
            raise EddycastError(f"{key} is missing for member {member} of {name}; fill it in")
    return parameters


def _few(names: Sequence[str] | dict[str, np.ndarray]) -> str:
    listed, rest = [*names][:_MOST_NAMES_SAID], len(names) - _MOST_NAMES_SAID
    return ", ".join(listed) + f" and {rest:,} more" * (rest > 0)
