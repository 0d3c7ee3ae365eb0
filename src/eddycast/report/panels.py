"""The figures of the verification page. Each is small, so that they wrap on a phone."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from eddycast.data.layout import Layout
from eddycast.data.netcdf import settings_of
from eddycast.report.drawing import COLOURS, colour_scale, field, text, tidy, with_units
from eddycast.report.verdict import headline_lead

_SMALL, _WIDE = (3.5, 2.45), (5.3, 2.3)
_LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": 8,
    "handlelength": 1.5,
    "labelspacing": 0.25,
}


class Picture(NamedTuple):
    figure: Figure
    caption: str = ""


class Labels(NamedTuple):
    """The data's own words, as plain text and as Matplotlib takes them."""

    name: str
    axis: str
    variable_label: str
    axis_label: str
    step_label: str
    regime: str | None

    @classmethod
    def of(cls, result: xr.Dataset, name: str) -> "Labels":
        layout, axis = Layout.from_json(json.loads(result.attrs["layout"])), result.attrs["axis"]
        variable = layout.variables[layout.names.index(name)]
        attributes = next((each.attributes for each in layout.grid if each.name == axis), {})
        units = layout.time_unit
        step = text(f"steps of {layout.interval:.4g} {units}".strip().removesuffix(" of 1"))
        label = with_units(name, variable.attributes)
        return cls(
            name, axis, label, with_units(axis, attributes), step, settings_of(result)["regime"]
        )


def _panel(x: str, y: str, size: tuple[float, float] = _SMALL, right: float = 0.1) -> Axes:
    """One axes with margins in inches. A layout engine would draw it twice."""
    width, height = size
    box = (0.68 / width, 0.46 / height, 1 - (0.68 + right) / width, 1 - 0.64 / height)
    return tidy(Figure(size).add_axes(box), x, y)


def _picture(axes: Axes, caption: str, legend: bool = False) -> Picture:
    if legend:
        axes.legend(**_LEGEND)
    assert isinstance(axes.figure, Figure)
    return Picture(axes.figure, caption)


def _finite(values: xr.DataArray | np.ndarray) -> np.ndarray:
    values = np.asarray(values, float)
    return np.where(np.abs(values) < 1e300, values, np.nan)


def _band(axes: Axes, x: np.ndarray, middle: np.ndarray, error: xr.DataArray, who: str) -> None:
    reach = 2 * _finite(error)
    axes.fill_between(x, middle - reach, middle + reach, color=COLOURS[who], alpha=0.16, lw=0)


def examples(part: xr.Dataset, labels: Labels) -> Iterator[Picture]:
    """The truth and the emulator from one start."""
    part = part.isel(step=slice(int(part["example_steps"])))
    steps, values = part["step"].to_numpy(), _finite(part["example"])
    scale = colour_scale(values[0])
    for index, caption in enumerate(("Truth", "Emulator, from the same start")):
        if not labels.axis:
            axes = _panel(labels.step_label, labels.variable_label, _WIDE)
            axes.plot(steps, values[index, :, 0], color=[*COLOURS.values()][index], lw=0.8)
            margin = 0.3 * (scale["vmax"] - scale["vmin"]) or 1
            axes.set_ylim(scale["vmin"] - margin, scale["vmax"] + margin)
            yield _picture(axes, f"{caption}: {labels.name}")
            continue
        axes = _panel(labels.step_label, labels.axis_label, _WIDE, right=0.8)
        image = field(axes, steps, part["point"].to_numpy(), values[index], scale)
        bar = axes.figure.colorbar(image, axes.inset_axes((1.02, 0, 0.025, 1)))
        bar.locator = MaxNLocator(4, steps=[1, 2, 5, 10])
        bar.ax.tick_params(labelsize=8, length=2)
        caption += f": {labels.name}"
        if "example_count" in part:
            _count_strip(axes, steps, part["example_count"].to_numpy(), index)
            caption += f", with the number of {labels.regime} above"
        yield _picture(axes, caption)


def _count_strip(axes: Axes, steps: np.ndarray, counts: np.ndarray, index: int) -> None:
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left, bottom, width, height - 0.11))
    strip = axes.figure.add_axes((left, bottom + height - 0.09, width, 0.15))
    strip.plot(steps, counts[index], color=COLOURS["truth"], lw=1, drawstyle="steps-mid")
    least, most = counts.min(), counts.max()
    strip.set(xlim=axes.get_xlim(), ylim=(least - 0.5, most + 0.5), xticks=[], yticks=[least, most])
    strip.spines[:].set_visible(False)
    strip.tick_params(labelsize=8, length=2)


def joint_pdfs(part: xr.Dataset, labels: Labels) -> Iterator[Picture]:
    pdf = part["joint_pdf"]
    names = {
        "gradient": f"∂{labels.name}/∂{labels.axis}",
        "increment": f"change in {labels.name} per step",
    }
    for feature in (each for each in names if f"{each}_bin" in pdf.dims):
        others = {*pdf.dims} - {"source", "value_bin", f"{feature}_bin"}
        shares = pdf.sum(others).to_numpy()
        density = np.ma.masked_equal(shares / shares[0].max(), 0)
        edges = [part[f"{each}_edges"].to_numpy() for each in ("value", feature)]
        figure = Figure(_WIDE)
        for index, source in enumerate(("truth", "emulator")):
            axes = figure.add_axes((0.13 + 0.435 * index, 0.2, 0.41, 0.69))
            tidy(axes, labels.variable_label, "" if index else text(names[feature]))
            axes.pcolorfast(*edges, density[index].T, cmap="YlGnBu", vmin=0, vmax=1)
            axes.set_title(source, fontsize=9, y=1, pad=4)
            if index:
                axes.set_yticks([])
        yield Picture(
            figure, f"Joint PDF of {labels.name} and {names[feature]}; darker is likelier"
        )


def climate_curves(part: xr.Dataset, labels: Labels) -> Iterator[Picture]:
    def pair(x: xr.DataArray, y: np.ndarray, error: xr.DataArray, across: str, up: str) -> Axes:
        axes = _panel(across, up)
        _band(axes, x.to_numpy(), y[0], error, "truth")
        for values, source in zip(y, ("truth", "emulator"), strict=True):
            axes.plot(x.to_numpy(), values, color=COLOURS[source], lw=1.4, label=source)
        return axes

    in_space = "space_correlation" in part
    with np.errstate(all="ignore"):
        power = _finite(np.log10(part["spectrum"]))
    numbers = part["wavenumber"]
    name = text(f"wavenumber along {labels.axis}")
    if not in_space:
        numbers, name = numbers / (2 * len(numbers)), "cycles per step"
    axes = pair(numbers, power, part["spectrum_log10_error"], name, "log10 power")
    if 0 < (last := int(part["spectrum_scored_to"])) < len(numbers):
        axes.axvline(float(numbers[last - 1]), color=COLOURS["persistence"], lw=0.8, ls=":")
    distance, floor = float(part["spectrum_distance"]), float(part["spectrum_floor"])
    errors = f": off by {distance:.3f}; sampling gives {floor:.3f}" * bool(np.isfinite(distance))
    yield _picture(axes, f"Spectrum{errors}", legend=True)

    curves = [("time", "lag", f"lag, in {labels.step_label}", "Correlation in time")]
    if in_space:
        along = f"Correlation along {labels.axis}"
        curves.insert(0, ("space", "separation", f"separation in {labels.axis_label}", along))
    for kind, dimension, name, caption in curves:
        values, error = _finite(part[f"{kind}_correlation"]), part[f"{kind}_correlation_error"]
        yield _picture(pair(part[dimension], values, error, name, "correlation"), caption)


def _by_lead(scores: xr.Dataset, name: str, forecasters: list[str], axes: Axes) -> None:
    leads = scores["lead"].to_numpy()
    for order, who in enumerate(forecasters):
        values = _finite(scores[name].sel(forecaster=who))
        _band(axes, leads, values, scores[f"{name}_error"].sel(forecaster=who), who)
        axes.plot(leads, values, "o-", lw=1.4, ms=2.5, c=COLOURS[who], label=who, zorder=9 - order)
    axes.set_xscale("log")
    ticks = leads[:: -(-len(leads) // 8)]
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_locator(NullLocator())


def draw_crps(part: xr.Dataset, labels: Labels, axes: Axes) -> None:
    tidy(axes, f"lead, in {labels.step_label}", f"CRPS of {labels.variable_label}")
    _by_lead(part, "crps", part["forecaster"].to_numpy().tolist(), axes)
    highest = float(part["crps"].sel(forecaster=["persistence", "climatology"]).max())
    axes.set_ylim(0, 1.2 * min(axes.get_ylim()[1], 2 * highest) or 1)
    axes.legend(ncols=2, columnspacing=1, loc="upper left", borderaxespad=0, **_LEGEND)


def draw_spread(part: xr.Dataset, labels: Labels, axes: Axes) -> None:
    tidy(axes, f"lead, in {labels.step_label}", "spread / error")
    ensembles = [name for name in part["forecaster"].to_numpy() if name != "persistence"]
    _by_lead(part, "spread_to_error", ensembles, axes)
    axes.axhline(1, color=COLOURS["truth"], lw=0.8)
    least, most = axes.get_ylim()
    axes.set_ylim(np.clip(least, 0, 0.75), np.clip(most, 1.25, 3))


def forecast_curves(part: xr.Dataset, labels: Labels) -> Iterator[Picture]:
    for draw, caption in (
        (draw_crps, "Forecast error (CRPS); lower is better"),
        (draw_spread, "Spread against error; 1 is right"),
    ):
        draw(part, labels, axes := _panel("", ""))
        yield _picture(axes, caption)

    leads = part["lead"].to_numpy()
    axes, lead = _panel("rank of the truth", "frequency / even share"), headline_lead(part)
    ranks = part["rank_histogram"] * part.sizes["rank"]
    edges = np.arange(part.sizes["rank"] + 1) - 0.5
    lines = {(leads[0], "emulator"): ":", (leads[-1], "emulator"): "--"}
    lines |= {(lead, name): "-" for name in ("emulator", "linear") if name in part["forecaster"]}
    for (each, method), line in sorted(lines.items(), key=lambda item: item[0][::-1]):
        values = ranks.sel(forecaster=method, lead=each).to_numpy()
        label = f"lead {each}" if method == "emulator" else f"{method}, {each}"
        axes.stairs(values, edges, baseline=None, color=COLOURS[method], ls=line, label=label)
    axes.axhline(1, color=COLOURS["truth"], lw=0.8)
    axes.set_xticks([0, len(edges) // 2 - 1, len(edges) - 2])
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.5))
    axes.legend(ncols=2, loc="lower center", **_LEGEND)
    yield _picture(axes, "Rank histograms; flat is right")


def regime_shares(part: xr.Dataset, regime: str) -> Picture:
    axes, counts = _panel(text(f"number of {regime}"), "share of time"), part["regime"].to_numpy()
    shares, (low, high) = (
        part["regime_share"].to_numpy(),
        part["regime_share_interval"].T.to_numpy(),
    )
    axes.bar(counts - 0.2, shares[0], 0.38, color="#aab0b8", label="truth")
    axes.bar(counts + 0.2, shares[1], 0.38, color=COLOURS["emulator"], label="emulator")
    axes.vlines(counts - 0.2, low, high, color=COLOURS["truth"], lw=1.2)
    axes.set(xticks=counts[:: -(-len(counts) // 10)], ylim=(0, 1.02))
    return _picture(axes, f"Time at each count: {part['group'].item()}", legend=True)


def change_rates(result: xr.Dataset, regime: str) -> Picture:
    names = [text(name) for name in result["group"].to_numpy()]
    figure = Figure((_SMALL[0], max(_SMALL[1], 0.8 + 0.25 * len(names))), layout="constrained")
    axes, rows = tidy(figure.add_subplot(), "changes per 1,000 steps"), np.arange(len(names))
    for source, shift in (("truth", -0.14), ("emulator", 0.14)):
        rates = result.sel(source=source)
        low, high = rates["change_rate_interval"].T.to_numpy()
        axes.hlines(rows + shift, low, high, color=COLOURS[source], lw=1)
        axes.plot(rates["change_rate"], rows + shift, "o", ms=4, c=COLOURS[source], label=source)
    axes.set_yticks(rows, names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlim=(0, None))
    axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 0.97), **_LEGEND)
    return Picture(figure, f"Changes in the number of {regime}")
