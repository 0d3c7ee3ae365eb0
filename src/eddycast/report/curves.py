"""Figures of a model's training and of a saved verification."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddycast.errors import EddycastError
from eddycast.report.drawing import COLOURS, arrange, text, tidy
from eddycast.report.panels import Labels, draw_crps, draw_spread
from eddycast.report.verdict import pooled, varying

_MOST_VARIABLES = 4
_FAILED = 1e29  # training records a score that was not finite as more than this


def training_curves(description: Mapping[str, Any]) -> Figure:
    """Each score on held-out data, against the updates made."""
    checks = description.get("training", {}).get("checks")
    if not checks:
        raise EddycastError(
            f"a {description.get('architecture', 'fitted')} model has no training curve to draw; "
            "see its record with info, or its skill with verify"
        )
    updates = [check["updates"] for check in checks]
    kept = min(checks, key=lambda check: check["score"])["updates"]

    def curve(name: str, axes: Axes) -> None:
        values = np.array([check[name] for check in checks], float)
        shown = np.where(values < _FAILED, values, np.nan)
        tidy(axes, "updates").plot(updates, shown, "o-", ms=4, color=COLOURS["emulator"])
        axes.axvline(kept, color=COLOURS["persistence"], ls=":", label="kept")
        axes.set_title(text(f"{name.replace('_', ' ')} on held-out data"), fontsize=10, loc="left")
        axes.legend(frameon=False, fontsize=8)

    return arrange([partial(curve, name) for name in checks[0] if name != "updates"])


def verification_curves(result: xr.Dataset) -> Figure:
    """The pooled forecast scores by lead."""
    pool = pooled(varying(result))
    return arrange(
        [
            partial(draw, pool.sel(variable=name), Labels.of(result, name))
            for name in pool["variable"].to_numpy().tolist()[:_MOST_VARIABLES]
            for draw in (draw_crps, draw_spread)
        ]
    )
