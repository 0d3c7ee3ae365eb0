"""The figures of the Stochastic Transformer paper, and of the test of its need for data."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from eddycast.events.intervals import binomial_interval
from eddycast.report.drawing import COLOURS, colour_scale, field, tidy
from eddycast.report.events import draw_cdf, draw_density

_MODELS = (COLOURS["linear"], COLOURS["emulator"], COLOURS["climatology"])
_FEATURES = {"gradient": "∂U/∂y", "increment": "change in U per step"}
_BINS = 15


def _grid(rows: int, columns: int, width: float, height: float, **share: Any) -> tuple[Figure, Any]:
    figure = Figure((width * columns + 0.5, height * rows + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **share)


def ensembles(truth: xr.Dataset, forecasts: Mapping[str, xr.Dataset]) -> Figure:
    """Figure 1. Each forecast holds the same number of members for each run of the truth."""
    runs, rows = truth.sizes["member"], [("solver", truth["u"].to_numpy())]
    for name, forecast in forecasts.items():
        members = forecast["u"].to_numpy().reshape(runs, -1, *truth["u"].shape[1:])
        rows += [(name.replace(", ", ",\n"), each) for each in members.swapaxes(0, 1)]
    figure, grid = _grid(len(rows), runs, 3.1, 1.3, sharex=True, sharey=True)
    scale, steps = colour_scale(rows[0][1]), np.arange(truth.sizes["time"])
    for row, (name, values) in zip(grid, rows, strict=True):
        for axes, run in zip(row, values, strict=True):
            tidy(axes, "steps" * (axes in grid[-1]), name * (axes is row[0]))
            image = field(axes, steps, truth["y"].to_numpy(), run, scale)
    for axes, beta in zip(grid[0], truth["beta"].to_numpy(), strict=True):
        axes.set_title(f"β = {beta:g}", fontsize=10)
    figure.colorbar(image, ax=grid, label="U(y)", shrink=0.4)
    return figure


def joint_pdfs(results: Mapping[str, xr.Dataset]) -> Figure:
    """Figure 5, from verifications against one truth."""
    first = next(iter(results.values()))
    sources = {"solver": first.sel(source="truth")}
    sources |= {name: each.sel(source="emulator") for name, each in results.items()}
    figure, grid = _grid(first.sizes["group"], 2 * len(sources), 1.75, 1.75)
    for group, row in enumerate(grid):
        for part, (feature, label) in zip(np.split(row, 2), _FEATURES.items(), strict=True):
            edges = [first[f"{each}_edges"][group].to_numpy() for each in ("value", feature)]
            summed = [each["joint_pdf"][group] for each in sources.values()]
            summed = [each.sum({*each.dims} - {"value_bin", f"{feature}_bin"}) for each in summed]
            for axes, name, pdf in zip(part, sources, summed, strict=True):
                words = f"{first['group'][group].item()}\n" * (axes is row[0]) + label
                tidy(axes, "U" * (group == len(grid) - 1), words * (axes is part[0]))
                density = np.ma.masked_equal(pdf / summed[0].max(), 0)
                axes.pcolorfast(*edges, density.T, cmap="YlGnBu", vmin=0, vmax=1)
                axes.tick_params(labelleft=axes is part[0])
                axes.set_title(name * (group == 0), fontsize=9)
    return figure


def spectra(results: Mapping[str, xr.Dataset]) -> Figure:
    """Figure 6."""
    first = next(iter(results.values()))
    figure, grid = _grid(1, first.sizes["group"], 3.1, 3, sharex=True, sharey=True)
    for group, axes in enumerate(grid[0]):
        tidy(axes, "wavenumber", "power of U" * (group == 0))
        shown = {"group": group, "wavenumber": slice(int(first["spectrum_scored_to"].max()))}
        truth = first["spectrum"].sel(source="truth").isel(shown)
        axes.plot(truth["wavenumber"], truth, color=COLOURS["truth"], lw=2.2, label="solver")
        for colour, (name, result) in zip(_MODELS, results.items(), strict=False):
            power = result["spectrum"].sel(source="emulator").isel(shown)
            axes.plot(power["wavenumber"], power, color=colour, lw=1.1, label=name)
        axes.set_title(first["group"][group].item(), fontsize=10)
    grid[0, 0].set(xscale="log", yscale="log")
    grid[0, 0].legend(frameon=False, fontsize=8)
    return figure


def data_needed(rows: Sequence[Mapping[str, Any]]) -> Figure:
    """Skill and climate against the snapshots at each β, with two standard errors."""
    figure, grid = _grid(1, 2, 4.6, 3.4)
    scores = {
        ("crps_over_persistence", "crps_error"): "CRPS over persistence's",
        ("hellinger_ratio", "hellinger_error"): "Hellinger distance over its floor",
    }

    def series(row: Mapping[str, Any]) -> tuple[str, str]:
        return row["architecture"], row["way"]

    for axes, (keys, label) in zip(grid[0], scores.items(), strict=True):
        tidy(axes, "snapshots at each β", label).set_xscale("log")
        for (architecture, way), own in groupby(sorted(rows, key=series), series):
            x, y, error = np.array([[row[k] for k in ("per_beta", *keys)] for row in own], float).T
            style = {
                "ls": "-" if way == "fine-tuned" else "--",
                "c": _MODELS[architecture == "local"],
            }
            axes.errorbar(
                x, y, 2 * error, marker="o", ms=4, label=f"{architecture}, {way}", **style
            )
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=4,
        frameon=False,
        fontsize=9,
    )
    return figure


def times_to_events(
    references: Mapping[str, xr.DataArray], odds: Mapping[tuple[str, int], Mapping[str, xr.Dataset]]
) -> Figure:
    """Figure 2. A reference's time counts from its event. In `odds` the solver comes first."""
    figure, grid = _grid(2 * len(references), 3, 4.1, 2.1)
    for (top, bottom), (kind, run) in zip(grid.reshape(-1, 2, 3), references.items(), strict=True):
        leads = [lead for each, lead in odds if each == kind]
        first = top[0].get_subplotspec().rowspan.start
        top[0].set_subplotspec(top[0].get_gridspec()[first : first + 2, 0])
        bottom[0].remove()
        run = run.sel(time=slice(-1.5 * max(leads), max(leads)))
        tidy(top[0], f"steps after the {kind}", "y")
        field(
            top[0],
            run["time"].to_numpy(),
            run["y"].to_numpy(),
            run.to_numpy(),
            colour_scale(run.to_numpy()),
        )
        for lead, density, cumulative in zip(leads, top[1:], bottom[1:], strict=True):
            top[0].axvline(-lead, color=COLOURS["truth"], ls=":")
            tidy(density, y="probability per step").set_title(
                f"{kind}, from {lead} before", fontsize=10
            )
            tidy(cumulative, "steps ahead", "probability by then")
            _times(odds[kind, lead], density, cumulative)
            for axes in (density, cumulative):
                axes.axvline(lead, color=COLOURS["persistence"], ls=":")
                axes.set_ylim(bottom=0)
    figure.legend(
        *cumulative.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=6,
        frameon=False,
        fontsize=9,
    )
    return figure


def _times(results: Mapping[str, xr.Dataset], density: Any, cumulative: Any) -> None:
    (_, solver), (name, emulator), *others = results.items()
    for label, result, colour in (
        (name, emulator, _MODELS[1]),
        ("solver", solver, COLOURS["truth"]),
    ):
        cdf, members = result["cdf"].to_numpy(), result.sizes["member"]
        draw_cdf(
            cumulative, cdf, result["cdf_interval"].to_numpy(), f"{label} ({members:,})", colour
        )
        edges = draw_density(density, cdf, _BINS, label, colour)
    counts = (np.diff(np.append(0, cdf)[edges]) * members).round()
    ends = binomial_interval(counts, members).T / np.diff(edges)
    density.vlines((edges[1:] + edges[:-1]) / 2, *ends, color=COLOURS["truth"], lw=0.6)
    for label, result in others:
        style = {"ls": "--" if "not" in label else "-", "c": _MODELS[2 * label.startswith("local")]}
        cumulative.plot(result["step"], result["cdf"], lw=0.9, label=label, **style)
