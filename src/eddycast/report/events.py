"""Figures of the time to an event, and of events drawn over their run."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddycast.data.labels import Labelled
from eddycast.data.netcdf import settings_of
from eddycast.errors import EddycastError, require_count
from eddycast.events.jets import count_jets
from eddycast.events.odds import case_name
from eddycast.report.drawing import (
    COLOURS,
    Panel,
    arrange,
    colour_scale,
    field,
    text,
    tidy,
    with_units,
)

_MOST_CURVES, _BINS, _PATHS, _RUNS, _MOST_TIMES = 8, 40, 3, 4, 2000
_PALETTE = (
    COLOURS["emulator"],
    COLOURS["linear"],
    COLOURS["climatology"],
    *(f"C{n}" for n in range(4, 9)),
)
_MARKS = {"nucleation": "^", "coalescence": "v"}


def odds_figure(result: xr.Dataset) -> Figure:
    """The law of the time to the event, with its interval, and splitting's sample paths."""
    if "cdf" not in result:
        raise EddycastError("this is one shard of a job; merge them all first")
    settings = settings_of(result)
    title = settings["event"] + (f" before {settings['before']}" if settings["before"] else "")
    rare = settings["method"] == "splitting"
    others = _paths(result) if rare else [partial(_density, result)]
    return arrange([partial(_distribution, result, title, rare), *others])


def _curves(result: xr.Dataset) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    models, cases = result.sizes["model"], result.sizes["case"]
    if models * cases > _MOST_CURVES:
        yield "all together", result["cdf"].to_numpy(), result["cdf_interval"].to_numpy()
        return
    for model, case in np.ndindex(models, cases):
        one = result.isel(model=model, case=case)
        names = [str(one["model"].item())] * (models > 1 or cases == 1)
        names += [case_name(result, case)] * (cases > 1)
        yield ", ".join(names), one["case_cdf"].to_numpy(), one["case_cdf_interval"].to_numpy()


def draw_cdf(axes: Axes, cdf: np.ndarray, interval: np.ndarray, label: str, colour: str) -> None:
    steps, shown = np.arange(1, len(cdf) + 1), slice(None, None, -(-len(cdf) // _MOST_TIMES))
    low, high = interval[shown].T
    axes.fill_between(steps[shown], low, high, color=colour, alpha=0.18, lw=0, step="post")
    axes.step(steps[shown], cdf[shown], where="post", color=colour, lw=1.4, label=text(label))


def _distribution(result: xr.Dataset, title: str, rare: bool, axes: Axes) -> None:
    tidy(axes, "steps ahead", "probability by then")
    for colour, (name, cdf, interval) in zip(_PALETTE, _curves(result), strict=False):
        hidden = np.where(rare & (cdf == 0), np.nan, 1)
        draw_cdf(axes, cdf * hidden, interval * hidden[:, None], name, colour)
    if rare and result["probability"] > 0:
        axes.set_yscale("log")
        axes.set_ylim(bottom=max(axes.get_ylim()[0], 1e-4 * float(result["probability"])))
    else:
        axes.set_ylim(bottom=0)
    low, high = result["interval"].to_numpy()
    odds = f"{float(result['probability']):.3g} ({low:.3g} to {high:.3g})"
    axes.set_title(text(f"{title}: {odds}"), fontsize=10, loc="left")
    axes.legend(frameon=False, fontsize=8)


def draw_density(axes: Axes, cdf: np.ndarray, bins: int, label: str, colour: str) -> np.ndarray:
    """Returns the edges of the bins, in steps."""
    edges = np.unique(np.append(np.arange(0, len(cdf), -(-len(cdf) // bins)), len(cdf)))
    density = np.diff(np.append(0, cdf)[edges]) / np.diff(edges)
    axes.stairs(density, edges, color=colour, lw=1.4, label=text(label))
    return edges


def _density(result: xr.Dataset, axes: Axes) -> None:
    tidy(axes, "steps ahead", "probability per step")
    for colour, (name, cdf, _) in zip(_PALETTE, _curves(result), strict=False):
        draw_density(axes, cdf, _BINS, name, colour)
    rest = f"{1 - float(result['probability']):.1%} of members have none"
    axes.set_title(f"time to the first event; {rest}", fontsize=10, loc="left")


def _paths(result: xr.Dataset) -> list[Panel]:
    names = [str(each) for each in result if str(each).startswith("path_")]
    name = own if (own := f"path_{settings_of(result)['variable']}") in names else names[0]
    paths = result[name].isel(model=0, case=0).rename(name.removeprefix("path_"))
    paths = paths.isel(
        {d: n // 2 for d, n in paths.sizes.items() if d in paths.dims[2:-1] or n == 1}
    )
    arrived = [each.dropna("step", how="all") for each in paths if each.notnull().any()]

    def lines(axes: Axes) -> None:
        tidy(axes, "steps ahead", with_units(paths.name, paths.attrs))
        for path in arrived[:_MOST_CURVES]:
            axes.plot(path["step"], path, lw=0.9)
        axes.set_title("sample paths to the event", fontsize=10, loc="left")

    def image(path: xr.DataArray, axes: Axes) -> None:
        axis, values = path[path.dims[-1]], path.to_numpy()
        tidy(axes, "steps ahead", with_units(axis.name, axis.attrs))
        field(axes, path["step"].to_numpy(), axis.to_numpy(), values, colour_scale(values))
        axes.set_title(text(f"a sample path of {path.name}"), fontsize=10, loc="left")

    return [lines] if paths.ndim == 2 else [partial(image, each) for each in arrived[:_PATHS]]


def listing_figure(file: Labelled, listing: xr.Dataset, members: list[int] | None) -> Figure:
    """The first variable of some runs against time, with a mark for each event."""
    if listing.attrs.get("kind") != "event list":
        raise EddycastError("--events is not a list of events; make one with `events FILE`")
    if members is None:
        busiest = np.bincount(listing["run"], minlength=1)
        members = sorted(
            np.argsort(-busiest, kind="stable")[: np.clip((busiest > 0).sum(), 1, _RUNS)]
        )
    figure = Figure((11, 2.2 * len(members) + 0.5), layout="constrained")
    for axes, member in zip(
        figure.subplots(len(members), squeeze=False)[:, 0], members, strict=True
    ):
        require_count("member", int(member), 0, file.members - 1)
        draw_run(axes, file, member, listing.isel(event=np.flatnonzero(listing["run"] == member)))
    return figure


def draw_run(axes: Axes, file: Labelled, member: int, events: xr.Dataset) -> None:
    thinned = slice(None, None, -(-len(file.times) // _MOST_TIMES))
    steps, grid = np.arange(len(file.times))[thinned], file.layout.grid
    values = file.values(slice(member, member + 1), thinned)[0, :, 0]
    values = values[(slice(None), *(n // 2 for n in values.shape[1:-1]))]
    variable, at = file.layout.variables[0], events["snapshot"].to_numpy()
    if grid:
        tidy(axes, "snapshot", with_units(grid[-1].name, grid[-1].attributes))
        field(axes, steps, np.array(grid[-1].values), values, colour_scale(values))
    else:
        tidy(axes, "snapshot", with_units(variable.name, variable.attributes))
        axes.plot(steps, values, color=COLOURS["linear"], lw=0.8)
    placed = events[grid[-1].name].to_numpy() if grid and grid[-1].name in events else at * np.nan
    faded = events["merged"].to_numpy() == 0 if "merged" in events else np.zeros(len(at), bool)
    kinds = np.where(faded, "fading", events["kind"].to_numpy().astype(str))
    for kind in np.unique(kinds):
        mark, own = _MARKS.get(kind, "X"), kinds == kind
        axes.plot(at[own], placed[own], mark, ms=8, mfc="#ffd60a", mec="k", label=text(kind))
    for time in at[np.isnan(placed)]:
        axes.axvline(time, color=COLOURS["truth"], lw=0.8, ls=":")
    if "jets" in events and thinned.step == 1:
        counts, strip = count_jets(values), axes.inset_axes((0, 1.01, 1, 0.14), sharex=axes)
        strip.step(steps, counts, where="post", color=COLOURS["truth"], lw=1)
        strip.set(
            ylim=(counts.min() - 0.5, counts.max() + 0.5), yticks=[counts.min(), counts.max()]
        )
        strip.tick_params(labelbottom=False, bottom=False, labelsize=8)
        strip.spines[:].set_visible(False)
    own_values = [f"{k} = {v[member]:.3g}" for k, v in file.parameters.items() if np.ptp(v)]
    axes.set_title(text(", ".join([f"member {member}", *own_values[:3]])), fontsize=10, loc="left")
    if len(at):
        axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
