"""Sampling errors of statistics that are functions of sums over blocks."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float

from eddycast.verification.sample import Group

Statistic = Callable[[Float[np.ndarray, " block"]], np.ndarray]
"""A statistic of the data with these weights on the blocks, group after group."""

_MOST_SPLITS = 12


def estimate(statistic: Statistic, groups: Sequence[Group]) -> tuple[np.ndarray, np.ndarray]:
    """A statistic and its standard error, by the jackknife within each group.

    Blocks of one run are not independent, and a few runs give a noisy error. So the error is
    the larger of those from leaving out blocks and from leaving out whole runs.
    """
    sizes = [len(group.owners) for group in groups]
    with np.errstate(all="ignore"):
        value = statistic(np.ones(sum(sizes)))
        variance = np.zeros(np.shape(value))
        for group, first in zip(groups, np.cumsum([0, *sizes]), strict=False):
            partitions = [np.arange(len(group.owners))]
            if 1 < group.owners.max() + 1 < len(group.owners):
                partitions.append(group.owners)
            each = [_jackknife(statistic, units, first, sum(sizes)) for units in partitions]
            variance += np.fmax.reduce(each)
    return value, np.sqrt(variance)


def _jackknife(statistic: Statistic, units: np.ndarray, first: int, blocks: int) -> np.ndarray:
    count = units.max() + 1
    weights = np.ones((count, blocks))
    kept = units != np.arange(count)[:, None]
    weights[:, first : first + len(units)] = kept * count / (count - 1)
    return (count - 1) * np.var([statistic(row) for row in weights], axis=0)


def weigh(weights: Float[np.ndarray, "*batch block"], sums: np.ndarray) -> np.ndarray:
    """The weighted total of `sums`, which has the blocks along its first axis."""
    return np.tensordot(weights, sums, 1)


def splits(group: Group) -> Bool[np.ndarray, "split block"]:
    """Ways to take half of the runs, or of a lone run, and their complements."""
    owners = int(group.owners.max()) + 1
    if owners == 1:
        taken = group.halves[None] == 0
    else:
        ways = [way for way in combinations(range(owners), owners // 2) if owners % 2 or 0 in way]
        # The same splits for every model, so that their ratios compare.
        chosen = np.random.default_rng(0).permutation(len(ways))[:_MOST_SPLITS]
        taken = np.array([np.isin(group.owners, ways[index]) for index in chosen])
    return np.concatenate([taken, ~taken])
