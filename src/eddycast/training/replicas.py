"""Use several cores on one small model, which XLA alone would run on one.

Each replica takes a few updates on batches of its own, on a thread, and then all are averaged.
The result depends on the number of replicas, and not on the number of cores.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from itertools import pairwise

import jax
import numpy as np

from eddycast.training.optimiser import State

UPDATES_APART = 8

Take = Callable[[State, int, int, np.ndarray], tuple[State, float]]
"""(state, replica, first update, their rates) to the state after them and their mean loss."""


def take_together(
    take: Take, state: State, first: int, rates: np.ndarray, replicas: int, pool: Executor
) -> tuple[State, float]:
    """An update for each rate, averaged at each multiple of `UPDATES_APART` and at the end."""
    if replicas == 1:
        return take(state, 0, first, rates)
    meetings = range(UPDATES_APART - first % UPDATES_APART, len(rates), UPDATES_APART)
    losses: list[float] = []
    for begin, end in pairwise([0, *meetings, len(rates)]):
        jobs = [
            pool.submit(take, state, replica, first + begin, rates[begin:end])
            for replica in range(replicas)
        ]
        states, each_loss = zip(*(job.result() for job in jobs), strict=True)
        state = jax.tree.map(_mean, *states)
        losses += each_loss
    return state, float(np.mean(losses))


def _mean(*arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.mean(arrays, axis=0), arrays[0].dtype)
