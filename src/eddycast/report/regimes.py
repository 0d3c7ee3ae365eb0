"""The figure of a map of regimes: the model as lines and bands, and the solver as points."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddycast.data.netcdf import settings_of
from eddycast.errors import EddycastError
from eddycast.report.drawing import COLOURS, text, tidy

_LEAST_SHARE = 0.02
"""A rate is drawn where its number of jets takes this much of the time."""


def regimes_figure(result: xr.Dataset) -> Figure:
    if "share" not in result:
        raise EddycastError("this is one shard of a job; merge them all first")
    name, numbers = settings_of(result)["parameter"], result["jets"].to_numpy()
    figure = Figure((8.5, 8), layout="constrained")
    shares, rises, falls = figure.subplots(3, sharex=True)
    tidy(shares, y="share of time").set_ylim(0, 1.02)
    for axes, verb in ((rises, "nucleations"), (falls, "coalescences")):
        tidy(axes, text(name) * (axes is falls), f"{verb} per step").set_yscale("log")
    for jets in numbers[result["share"].max(name) >= _LEAST_SHARE]:
        own, colour = result.sel(jets=jets), f"C{(jets - 1) % 10}"
        _draw(shares, own, "share", name, f"{jets} jet" + "s" * int(jets != 1), colour)
        for axes, to in ((rises, jets + 1), (falls, jets - 1)):
            if to in numbers:
                _draw(axes, own.sel(to=to), "rate", name, f"{jets} to {to}", colour)
    for place, ends in zip(result["crossing_value"], result["crossing_interval"], strict=True):
        shares.axvline(float(place), color=COLOURS["truth"], lw=0.8, ls="--")
        shares.axvspan(*ends.to_numpy(), color=COLOURS["truth"], alpha=0.08, lw=0)
    for axes in (shares, rises, falls):
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    points = "; points are the truth's" * ("truth_share" in result)
    shares.set_title(text(f"{settings_of(result)['name']}, with 95% intervals{points}"), loc="left")
    return figure


def _draw(axes: Axes, own: xr.Dataset, what: str, name: str, label: str, colour: str) -> None:
    def read(prefix: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, ends = own[prefix + what].to_numpy(), own[f"{prefix}{what}_interval"].to_numpy().T
        if what == "rate":
            values = np.where(
                (own[f"{prefix}share"] >= _LEAST_SHARE) & (values > 0), values, np.nan
            )
            ends = np.maximum(ends, values / 10)  # a log axis cannot reach 0
        return own[prefix + name].to_numpy(), values, ends

    places, values, ends = read("")
    if np.isfinite(values).any():
        axes.plot(places, values, color=colour, lw=1.5, label=label)
        axes.fill_between(places, *ends, color=colour, alpha=0.18, lw=0)
    if f"truth_{what}" in own:
        places, values, ends = read("truth_")
        axes.errorbar(places, values, np.abs(ends - values), fmt="o", c=colour, mec="k", ms=5, lw=1)
