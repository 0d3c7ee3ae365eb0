"""The deep Markov paper's Figure 3: validation RMSE by epoch, under each condition."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eddycast.report.drawing import COLOURS, tidy

_PANELS = {"state_rmse": "RMSE of the latents", "signal_rmse": "RMSE of the decoded observations"}
_CURVES = {
    "dmm": ("product of Gaussians", COLOURS["emulator"]),
    "plain": ("plain ST-R", COLOURS["linear"]),
}
_LINES = (":", "--", "-")


def condition_curves(
    records: Mapping[str, Mapping[str, Mapping[str, Any]]], baselines: Mapping[str, float]
) -> Figure:
    """`records` holds a training's record by condition and variant. The last baseline is best."""
    figure = Figure((3.2 * len(records), 6.4), layout="constrained")
    grid = figure.subplots(len(_PANELS), len(records), sharex=True, sharey=True, squeeze=False)
    best, worst = min(baselines.values()), max(baselines.values())
    for row, (score, label) in zip(grid, _PANELS.items(), strict=True):
        for axes, (condition, variants) in zip(row, records.items(), strict=True):
            tidy(axes, "epoch" * (axes in grid[-1]), label * (axes is row[0]))
            axes.set_title(condition, fontsize=10, loc="left")
            for (name, value), style in zip(baselines.items(), _LINES, strict=True):
                axes.axhline(value, color=COLOURS["truth"], ls=style, lw=0.9, label=name)
            for variant, record in variants.items():
                checks = [record["untrained"] | {"updates": 0}, *record["checks"]]
                epochs = [each["updates"] * record["epochs"] / record["updates"] for each in checks]
                name, colour = _CURVES[variant]
                axes.plot(epochs, [each[score] for each in checks], color=colour, label=name)
    # Linear near the smoother, where the differences are small, and logarithmic far above it.
    gap = (worst - best) / 20
    axes.set_yscale(
        "function",
        functions=(lambda y: np.arcsinh((y - best) / gap), lambda y: best + gap * np.sinh(y)),
    )
    ticks = np.unique(np.round(best + gap * np.array([0, 1, 3, 10, 30, 100, 300]), 2))
    axes.set_yticks(ticks, [f"{tick:.2f}" for tick in ticks])
    axes.set_ylim(best - gap / 2, ticks[-1])
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure
