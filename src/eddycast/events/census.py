"""What a model's training data held, so that odds can be set beside it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from eddycast.data.layout import Layout
from eddycast.events.jets import count_jets, holds_profiles

_JETS_VARIABLE = "u"


def census(layout: Layout, runs: Iterable[np.ndarray]) -> dict[str, Any]:
    """The range of each variable, and the changes in the number of any jets, as JSON values."""
    least, most = np.full((2, len(layout.names)), np.nan)
    jets = holds_profiles(layout) and layout.names == (_JETS_VARIABLE,)
    changes = {"nucleation": 0, "coalescence": 0}
    for run in runs:
        others = (0, *range(2, run.ndim))
        least = np.fmin(least, np.fmin.reduce(run, axis=others))
        most = np.fmax(most, np.fmax.reduce(run, axis=others))
        if jets:
            steps = np.diff(count_jets(run[np.isfinite(run).all(axis=(1, 2)), 0]))
            changes["nucleation"] += int((steps > 0).sum())
            changes["coalescence"] += int((steps < 0).sum())
    ranges = {
        name: [float(low), float(high)]
        for name, low, high in zip(layout.names, least, most, strict=True)
        if low <= high
    }
    return {"ranges": ranges} | (changes if jets else {})
