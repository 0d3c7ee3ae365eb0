"""The figure of a posterior: the state, its uncertainty, and how well the observations fit."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddycast.data.clock import is_dated, shown
from eddycast.errors import require_count
from eddycast.report.drawing import COLOURS, Panel, arrange, colour_scale, field, text, tidy

_NINETY, _FEW_SITES, _LAST_ROWS = 1.645, 4, 150
_ESTIMATE, _TRUTH, _OBSERVED = COLOURS["emulator"], COLOURS["truth"], COLOURS["linear"]


def posterior_figure(result: xr.Dataset, member: int = 0) -> Figure:
    """Of one sequence. A state with several axes is drawn flattened."""
    if "member" in result.dims:
        require_count("member", member, -result.sizes["member"], result.sizes["member"] - 1)
        result = result.isel(member=member)
    one = result.drop_vars("final_ensemble", errors="ignore").load()
    sites = _rows(one["state_mean"]).shape[1]
    panels: list[Panel] = []
    if sites > _FEW_SITES:
        panels += [partial(_image, one["state_mean"], "Posterior mean")]
        panels += [partial(_image, one["state_variance"] ** 0.5, "Posterior standard deviation")]
    drawn = range(sites) if sites <= _FEW_SITES else (0, sites // 2 + 1)
    panels += [partial(_site, one.isel(time=slice(-_LAST_ROWS, None)), site) for site in drawn]
    panels += [partial(_errors, one)]
    if "innovation" in one:
        panels += [partial(_innovations, one)]
    panels += [partial(_parameter, one, at) for at in range(one.sizes.get("parameter", 0))]
    figure = arrange(panels)
    if is_dated(clock := one["time"].attrs):
        for axes in (each for each in figure.axes if each.get_xlabel() == "time"):
            axes.xaxis.set_major_formatter(lambda time, _: shown(time, clock)[:16])
    return figure


def _rows(array: xr.DataArray) -> np.ndarray:
    return array.to_numpy().reshape(array.sizes["time"], -1)


def _title(axes: Axes, words: str) -> None:
    axes.set_title(text(words), fontsize=10, loc="left")


def _image(array: xr.DataArray, title: str, axes: Axes) -> None:
    values, along = _rows(array), array.dims[1:]
    places = array[along[0]].to_numpy() if len(along) == 1 else np.arange(values.shape[1])
    image = field(axes, array["time"].to_numpy(), places, values, colour_scale(values))
    axes.figure.colorbar(image, ax=axes, pad=0.01).ax.tick_params(labelsize=8)
    _title(tidy(axes, "time", text(" × ".join(map(str, along)))), title)


def _band(axes: Axes, time: xr.DataArray, mean: np.ndarray, variance: np.ndarray) -> None:
    reach = _NINETY * np.sqrt(variance)
    axes.fill_between(time, mean - reach, mean + reach, color=_ESTIMATE, alpha=0.25, linewidth=0)
    axes.plot(time, mean, color=_ESTIMATE, linewidth=1.2, label="mean, 90%")


def _site(one: xr.Dataset, site: int, axes: Axes) -> None:
    time = one["time"]
    _band(axes, time, _rows(one["state_mean"])[:, site], _rows(one["state_variance"])[:, site])
    if "truth" in one:
        axes.plot(time, _rows(one["truth"])[:, site], color=_TRUTH, linewidth=0.8, label="truth")
    if one["observation"].dims == one["state_mean"].dims:
        kept = (
            one["observation"].where(~one["rejected"]) if "rejected" in one else one["observation"]
        )
        axes.plot(time, _rows(kept)[:, site], ".", color=_OBSERVED, markersize=3, label="observed")
    _title(tidy(axes, "time"), f"Component {site}")
    axes.legend(fontsize=8, ncols=3, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.97))


def _errors(one: xr.Dataset, axes: Axes) -> None:
    time = one["time"]
    if "truth" in one:
        error = np.sqrt((_rows(one["state_mean"] - one["truth"]) ** 2).mean(1))
        axes.plot(time, error, color=_TRUTH, linewidth=0.8, label="RMS error")
    spread = np.sqrt(_rows(one["state_variance"]).mean(1))
    axes.plot(time, spread, color=_ESTIMATE, linewidth=1.2, label="RMS spread")
    if "diverged" in one and one["diverged"].any():
        shade = {"transform": axes.get_xaxis_transform(), "color": "red", "alpha": 0.12}
        axes.fill_between(time, 0, 1, one["diverged"].to_numpy(), label="diverged", **shade)  # type: ignore[arg-type]
    axes.set_ylim(bottom=0)
    _title(tidy(axes, "time"), "Uncertainty")
    axes.legend(fontsize=8, ncols=3, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.97))


def _innovations(one: xr.Dataset, axes: Axes) -> None:
    deviation = np.sqrt(one["innovation_variance"].where(one["innovation_variance"] > 0))
    z = (one["innovation"] / deviation).to_numpy()
    z, edges = z[np.isfinite(z)], np.linspace(-5, 5, 41)
    density = np.histogram(z, edges)[0] / max(len(z), 1) / (edges[1] - edges[0])
    axes.stairs(density, edges, fill=True, color=_OBSERVED, alpha=0.5)
    axes.plot(edges, np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), color=_TRUTH, linewidth=1)
    rejected = int(one["rejected"].sum())
    _title(tidy(axes, "standard deviations"), f"Innovations against N(0, 1); {rejected} rejected")


def _parameter(one: xr.Dataset, at: int, axes: Axes) -> None:
    own = one.isel(parameter=at)
    _band(axes, own["time"], own["parameter_mean"].to_numpy(), own["parameter_variance"].to_numpy())
    _title(tidy(axes, "time"), str(own["parameter"].item()))
