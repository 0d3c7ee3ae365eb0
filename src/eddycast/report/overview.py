"""One figure of what a file of trajectories holds, read thinly enough to suit any size."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddycast.data.clock import shown as as_date
from eddycast.data.labels import Labelled
from eddycast.data.names import axis_rank, describes_others
from eddycast.errors import EddycastError, require_count
from eddycast.report.drawing import (
    COLOURS,
    Panel,
    arrange,
    colour_scale,
    field,
    mark_dates,
    text,
    tidy,
    with_units,
)
from eddycast.verification.climate import main_axis

_MEMBERS, _MOST_MEMBERS, _MOST_VARIABLES, _MOST_EXTRAS = 4, 24, 4, 4
_MOST_TIMES, _MOST_POINTS, _MOST_IN_ENSEMBLE, _MOST_SERIES = 1000, 512, 64, 12


def overview(data: Labelled, members: Sequence[int] | None, extras: bool) -> Figure:
    """A few members of each variable, a forecast's mean and spread, and any `extras`."""
    siblings = _siblings(data, members)
    if members is None:
        among = np.arange(data.members) if siblings is None else siblings
        members = _evenly(among, _MEMBERS).tolist()
    require_count("the number of members to draw", len(members), 1, _MOST_MEMBERS)
    dataset = data.dataset
    along = main_axis(data.layout)
    axis = data.layout.grid[along or 0].name if data.layout.grid else None
    titles = {member: _title(data, member) for member in members}
    panels = [
        panel
        for name in data.layout.names[: _MOST_VARIABLES if data.layout.grid else _MOST_SERIES]
        for panel in _of_variable(dataset[name], axis, titles, siblings)
    ]
    about = describes_others(dataset)
    others = [
        each
        for name, each in dataset.data_vars.items()
        if name not in (*data.layout.names, *about) and "time" in each.dims
        if each.dtype.kind in "fiu"
    ]
    for each in others[: _MOST_EXTRAS * extras]:
        panels.append(_of_extra(each, titles, siblings))
    try:
        return arrange(panels)
    except (OSError, RuntimeError) as error:
        raise EddycastError(f"{data.name} is damaged ({error}); give a whole copy") from error


def _siblings(data: Labelled, members: Sequence[int] | None) -> np.ndarray | None:
    """In a forecast, the members with the first drawn one's start and parameters."""
    for member in members or ():
        require_count("member", member, 0, data.members - 1)
    if data.dataset.attrs.get("kind") != "forecast":
        return None
    first, alike = members[0] if members else 0, np.ones(data.members, bool)
    starts = [
        each.to_numpy()
        for name, each in data.dataset.data_vars.items()
        if each.dims == ("member",) and str(name).startswith("start")
    ]
    for values in (*starts, *data.parameters.values()):
        if (alike & (values == values[first])).sum() > 1:  # not a value drawn for each member
            alike &= values == values[first]
        elif any(values is each for each in starts):
            return None
    return np.flatnonzero(alike) if alike.sum() > 1 else None


def _title(data: Labelled, member: int) -> str:
    varying = [name for name, values in data.parameters.items() if np.ptp(values) > 0]
    named = varying[:3] or [*data.parameters][:1]
    return ", ".join(
        [f"member {member}", *(f"{k} = {data.parameters[k][member]:.3g}" for k in named)]
    )


def _evenly(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _thinned(values: xr.DataArray, axis: str | None) -> xr.DataArray:
    """Still lazy: every few times, along `axis` through the middle of the other dimensions."""
    most = {"time": _MOST_TIMES, axis: _MOST_POINTS}
    return values.isel(
        {
            name: slice(None, None, -(-size // most[name])) if name in most else size // 2  # type: ignore[index]
            for name, size in values.sizes.items()
            if name != "member"
        }
    )


def _last_map(values: xr.DataArray) -> xr.DataArray:
    """Still lazy: y and x at the last time, in the middle of any other dimensions."""
    grid = _grid(values)
    strides = {name: slice(None, None, -(-values.sizes[name] // _MOST_POINTS)) for name in grid}
    middles = {name: values.sizes[name] // 2 for name in grid[:-2]}
    return values.isel(strides | middles | {"time": -1})


def _grid(values: xr.DataArray) -> list[str]:
    names = [str(name) for name in values.dims if name not in ("member", "time")]
    return sorted(names, key=lambda name: axis_rank(name, values[name].variable))


def _across_and_up(values: xr.DataArray) -> list[str]:
    return ["time"] * ("time" in values.dims) + _grid(values)[::-1]


def _read(values: xr.DataArray, members: Sequence[int] | np.ndarray) -> np.ndarray:
    # One member at a time: NetCDF reads a list of indices far more slowly.
    each = [values.isel(member=member, missing_dims="ignore").compute() for member in members]
    return np.array([part.transpose(*_across_and_up(values)) for part in each], float)


def _of_variable(
    variable: xr.DataArray, axis: str | None, titles: dict[int, str], siblings: np.ndarray | None
) -> Iterator[Panel]:
    thin, when = _thinned(variable, axis), ""
    if axis is None:
        yield partial(_lines, thin, titles, siblings)
        return
    if len(_grid(variable)) > 1:
        member, title = next(iter(titles.items()))
        if np.isfinite(section := _read(thin, [member])[0]).any():  # it may lie on land
            place = [f"{k} = {float(thin[k]):g}" for k in _grid(variable) if k != axis]
            yield partial(_image, thin, section, colour_scale(section), ", ".join([title, *place]))
        thin = _last_map(variable)
        when = _when(thin)
    shown = _read(thin, [*titles])
    scale = colour_scale(shown)
    for values, title in zip(shown, titles.values(), strict=True):
        yield partial(_image, thin, values, scale, title + when)
    if siblings is not None:
        ensemble = _read(thin, siblings[:_MOST_IN_ENSEMBLE])
        count = f"{len(ensemble)} members from one start"
        yield partial(_image, thin, ensemble.mean(axis=0), scale, f"mean of {count}")
        spread = ensemble.std(axis=0, ddof=1)
        yield partial(_image, thin, spread, colour_scale(spread), f"spread of {count}")


def _when(values: xr.DataArray) -> str:
    return f", time {as_date(float(values['time']), values['time'].attrs)}"


def _of_extra(values: xr.DataArray, titles: dict[int, str], siblings: np.ndarray | None) -> Panel:
    grid, (member, title) = _grid(values), next(iter(titles.items()))
    if not grid:
        return partial(_lines, _thinned(values, None), titles, siblings)
    shown = _thinned(values, grid[0]) if len(grid) == 1 else _last_map(values)
    (read,) = _read(shown, [member])
    title += _when(shown) if len(grid) > 1 else ""
    return partial(_image, shown, read, colour_scale(read), title)


def _image(labels: xr.DataArray, values: np.ndarray, scale: dict, title: str, axes: Axes) -> None:
    x, y = (labels[name] for name in _across_and_up(labels))
    tidy(axes, with_units(x.name, x.attrs), with_units(y.name, y.attrs))
    points = [
        each.to_numpy() if each.dtype.kind in "fiu" else np.arange(len(each)) for each in (x, y)
    ]
    orders = [np.argsort(each) for each in points]
    across, up = (each[order] for each, order in zip(points, orders, strict=True))
    image = field(axes, across, up, values[np.ix_(*orders)], scale)
    if x.name != "time" and x.attrs.get("units") == y.attrs.get("units"):
        axes.set_aspect("equal")
    bar = axes.figure.colorbar(image, axes.inset_axes((1.02, 0, 0.025, 1)))
    bar.set_label(with_units(labels.name, labels.attrs), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    axes.set_title(text(title), fontsize=10, loc="left")
    mark_dates(axes, x.attrs)
    if y.attrs.get("positive") == "down" or y.attrs.get("units") in ("hPa", "Pa", "mbar"):
        axes.invert_yaxis()


def _lines(
    series: xr.DataArray, titles: dict[int, str], siblings: np.ndarray | None, axes: Axes
) -> None:
    time = series["time"]
    tidy(axes, with_units("time", time.attrs), with_units(series.name, series.attrs))
    if siblings is not None:
        ensemble = _read(series, siblings[:_MOST_IN_ENSEMBLE])
        mean, spread = ensemble.mean(axis=0), ensemble.std(axis=0, ddof=1)
        colour = COLOURS["truth"]
        axes.fill_between(time, mean - spread, mean + spread, color=colour, alpha=0.12, lw=0)
        axes.plot(time, mean, color=colour, lw=1.5, label=f"mean ± spread of {len(ensemble)}")
    members = [*titles][: None if "member" in series.dims else 1]
    for member, values in zip(members, _read(series, members), strict=True):
        marker = "o" if len(time) == 1 else ""
        axes.plot(time, values, lw=0.8, marker=marker, label=text(titles[member]))
    axes.set_title(text(series.attrs.get("long_name", series.name)), fontsize=10, loc="left")
    mark_dates(axes, time.attrs)
    if 1 < len(axes.lines) <= 6:
        axes.legend(fontsize=7.5, framealpha=0.7, edgecolor="none", loc="best")
