"""The mean that the season and the forcings give each point, and the departures from it."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float

from eddycast.data.trajectories import Trajectories
from eddycast.emulators.basis import has_cosines
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.regression import driven_slopes
from eddycast.emulators.scaling import Scaling
from eddycast.emulators.symmetry import mirror_signs

_LEAST_SHARE = 1e-3


def scaling_for(data: Trajectories, blueprint: Blueprint) -> Scaling:
    """On a driven map the departures have a variance of 1, which makes its places more alike."""
    scaling, settings = Scaling.of(data), blueprint.settings
    large = settings.get("cosines") or settings.get("patterns")
    if not (large and blueprint.conditioning.drivers.count and has_cosines(data.layout)):
        return scaling
    shares = np.maximum(_regression(data, blueprint, scaling)[1], _LEAST_SHARE)
    if mirror_signs(data.layout) is not None:
        shares = (shares + shares[:, ::-1]) / 2
    return replace(scaling, scale=scaling.scale * np.sqrt(shares), gaps=None).ready_for(data)


def driven_means(
    data: Trajectories, blueprint: Blueprint, scaling: Scaling
) -> Float[np.ndarray, "1+driver history+1 variable point"]:
    """The regression on a step's drivers of each snapshot that it sees, and of the one it makes."""
    return _regression(data, blueprint, scaling)[0]


def mean_at(means: Any, drivers: Any, xp: Any = np) -> Any:
    """Of (1 + driver, ...) and (step, driver), as (step, ...)."""
    return means[:1] + xp.tensordot(drivers, means[1:], 1)


def _regression(
    data: Trajectories, blueprint: Blueprint, scaling: Scaling
) -> tuple[np.ndarray, Float[np.ndarray, "variable point"]]:
    """The means, and the variance that they leave."""
    history, count = blueprint.count("history"), 1 + blueprint.conditioning.drivers.count
    gram, sums = np.zeros((count, count)), np.zeros((count, history + 1, scaling.scale.size))
    squares = np.zeros(scaling.scale.size)
    for block in data.blocks(overlap=history):
        fields = scaling.filled(scaling.normalise(block.values, leading=1)).reshape(len(block), -1)
        drivers = blueprint.conditioning.driving(block)[history - 1 :]
        table = np.pad(drivers, ((0, 0), (1, 0)), constant_values=1)
        gram += table.T.astype(float) @ table
        squares += np.square(fields[history:]).sum(axis=0, dtype=float)
        for lag in range(history + 1):
            sums[:, lag] += table.T @ fields[lag : lag + len(table)]
    steps, shape = gram[0, 0], (count, history + 1, *scaling.scale.shape)
    gram, sums = gram / steps, sums.reshape(count, -1) / steps
    usual = gram[1:, :1]
    slopes = driven_slopes(gram[1:, 1:] - usual @ usual.T, sums[1:] - usual @ sums[:1])
    means = np.concatenate([sums[:1] - usual.T @ slopes, slopes])
    explained = (means * sums).reshape(shape).sum(axis=0)[-1]
    return means.reshape(shape).astype(np.float32), squares.reshape(shape[2:]) / steps - explained
