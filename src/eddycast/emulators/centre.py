"""The mean that the season and the forcings give each point, and the departures from it."""

from typing import Any

import numpy as np
from jaxtyping import Float

from eddycast.data.trajectories import Trajectories
from eddycast.emulators.fitted import Fitted
from eddycast.emulators.regression import driven_slopes


def driven_means(
    data: Trajectories, model: Fitted
) -> Float[np.ndarray, "1+driver history+1 variable point"]:
    """The regression on a step's drivers of each snapshot that it sees, and of the one it makes."""
    scaling, history, count = model.scaling, model.history, 1 + model.drivers.count
    gram, sums = np.zeros((count, count)), np.zeros((count, history + 1, scaling.scale.size))
    for block in data.blocks(overlap=history):
        fields = scaling.filled(scaling.normalise(block.values, leading=1)).reshape(len(block), -1)
        drivers = model.blueprint.conditioning.driving(block)[history - 1 :]
        table = np.pad(drivers, ((0, 0), (1, 0)), constant_values=1)
        gram += table.T.astype(float) @ table
        for lag in range(history + 1):
            sums[:, lag] += table.T @ fields[lag : lag + len(table)]
    gram, sums = gram / gram[0, 0], sums.reshape(count, -1) / gram[0, 0]
    usual = gram[1:, :1]
    slopes = driven_slopes(gram[1:, 1:] - usual @ usual.T, sums[1:] - usual @ sums[:1])
    means = np.concatenate([sums[:1] - usual.T @ slopes, slopes])
    return means.reshape(count, history + 1, *scaling.scale.shape).astype(np.float32)


def mean_at(means: Any, drivers: Any, xp: Any = np) -> Any:
    """Of (1 + driver, ...) and (step, driver), as (step, ...)."""
    return means[:1] + xp.tensordot(drivers, means[1:], 1)
