"""What all figures share: colours, labels that stay text, and the two kinds of panel."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from eddycast.data.clock import Clock, dates_of, is_dated, month_numbers, month_starts, shown

Panel = Callable[[Axes], None]

COLOURS = {
    "truth": "#1b1f24",
    "emulator": "#d55e00",
    "linear": "#0072b2",
    "persistence": "#8a8f98",
    "climatology": "#009e73",
}
_MISSING = "#b9bec6"


def text(words: object) -> str:
    """`words` as Matplotlib will show them, without reading dollar signs as mathematics."""
    return str(words).replace("$", r"\$")


def with_units(name: object, attributes: Mapping[Any, Any]) -> str:
    units = attributes.get("units")
    return text(f"{name} [{units}]" if units else name)


def tidy(axes: Axes, x: str = "", y: str = "") -> Axes:
    """Few ticks and no box. Ticks are most of the cost of drawing."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8.5, length=3)
    for axis, label in ((axes.xaxis, x), (axes.yaxis, y)):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axis.set_label_text(label, fontsize=9)
    axes.ticklabel_format(scilimits=(-4, 7))
    return axes


def mark_dates(axes: Axes, clock: Clock) -> None:
    """Label the x axis in years, months or days, once it is drawn on, if its clock has dates."""
    if not is_dated(clock):
        return
    ends = axes.get_xlim()
    first, last = month_numbers(dates_of(ends, clock))
    if last - first > 36:
        locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True)
        years = np.array(locator.tick_values(first / 12, last / 12))
        times, letters = month_starts(12 * years[years >= 1], clock), -len("-01-01")
    elif last - first > 1:
        step = next(step for step in (1, 2, 3, 6, 12) if last - first <= 5 * step)
        times, letters = month_starts(np.arange(first - first % step, last + 1, step), clock), -3
    else:
        times = np.array(MaxNLocator(3, integer=True).tick_values(*ends))
        letters = len("2000-01-01 00:00")
    times = times[(ends[0] <= times) & (times <= ends[1])]
    axes.set_xticks(times, [shown(time, clock)[:letters] for time in times])
    axes.set_xlabel("")


def arrange(panels: Sequence[Panel]) -> Figure:
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure((11 if columns > 1 else 8, 2.3 * rows + 0.5), layout="constrained")
    for number, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, number))
    return figure


def colour_scale(values: np.ndarray) -> dict[str, Any]:
    """A diverging scale for values of both signs, and else a sequential one."""
    finite = values[np.isfinite(values)]
    least, most = np.quantile(finite, [0.001, 0.999]) if finite.size else (0.0, 1.0)
    name = "viridis"
    if least < 0 < most:
        name, most = "RdBu_r", max(most, -least)
        least = -most
    return {"cmap": colormaps[name].with_extremes(bad=_MISSING), "vmin": least, "vmax": most}


def field(
    axes: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, scale: Mapping[str, Any]
) -> AxesImage:
    """Draw values, given as (x, y), on ascending coordinates that need not be even."""
    if scale["vmax"] > scale["vmin"]:
        values = np.clip(values, scale["vmin"], scale["vmax"])
    image = axes.pcolorfast(_edges(x), _edges(y), np.ma.masked_invalid(values.T), **scale)
    assert isinstance(image, AxesImage)
    image.set_interpolation("nearest")
    return image


def _edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2
