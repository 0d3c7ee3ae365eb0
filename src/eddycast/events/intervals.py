"""95% intervals for shares, rates and means. Each has its two ends along a new last axis."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_TAIL = 0.025


def binomial_interval(successes: ArrayLike, trials: int) -> np.ndarray:
    """Clopper and Pearson's, which holds for no successes too."""
    k, inverse = np.unique(successes, return_inverse=True)
    low = np.where(k > 0, special.betaincinv(k, trials - k + 1, _TAIL), 0)
    high = np.where(k < trials, special.betaincinv(k + 1, trials - k, 1 - _TAIL), 1)
    return np.stack([low, high], axis=-1)[inverse].reshape(*np.shape(successes), 2)


def poisson_interval(events: ArrayLike, exposure: ArrayLike) -> np.ndarray:
    events = np.asarray(events)
    low = np.nan_to_num(special.gammaincinv(events, _TAIL))
    high = special.gammaincinv(events + 1, 1 - _TAIL)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.stack([low, high], axis=-1) / np.asarray(exposure)[..., None]


def student(samples: int) -> float:
    """The standard errors that an interval reaches each way."""
    return float(special.stdtrit(samples - 1, 1 - _TAIL))


def half_width(samples: np.ndarray) -> np.ndarray:
    """Student's, for the mean of independent samples along the first axis. One gives NaN."""
    if (count := len(samples)) < 2:
        return np.full(samples.shape[1:], np.nan)
    return student(count) * samples.std(axis=0, ddof=1) / np.sqrt(count)


def widened(interval: np.ndarray, shares: np.ndarray, errors: np.ndarray, count: int) -> np.ndarray:
    """`interval`, or Student's for `count` samples where that is wider."""
    reach = student(count) * errors
    ends = (
        np.minimum(interval[..., 0], shares - reach),
        np.maximum(interval[..., 1], shares + reach),
    )
    return np.clip(np.stack(ends, axis=-1), 0, 1)


def ratio_interval(counts: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """For a rate from independent runs along the first axis, and never narrower than Poisson's."""
    poisson = poisson_interval(counts.sum(axis=0), exposures.sum(axis=0))
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = counts.sum(axis=0) / exposures.sum(axis=0)
        reach = half_width(counts - rate * exposures) / exposures.mean(axis=0)
        low = rate * np.exp(-reach / rate)  # a rate whose events were seen is not 0
    return np.stack([np.fmin(poisson[..., 0], low), np.fmax(poisson[..., 1], rate + reach)], -1)


def skewed_interval(estimates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For the mean of repeats of splitting, each with its own estimate of its variance.

    It is Student's on a log scale. Repeats lean to the right, and a set that lacks the rare large
    one is too low and too narrow at once. So the upper end allows for the variance between the
    repeats and that within them together, or is Cox's for a log-normal law if that is higher.
    """
    mean, count = estimates.mean(axis=0), len(estimates)
    between = half_width(estimates)
    both = np.hypot(between, student(count) * np.sqrt(variances.sum(axis=0)) / count)
    low, high = (mean * np.exp(each / np.where(mean > 0, mean, 1)) for each in (-between, both))
    logs = np.log(np.where(estimates > 0, estimates, np.nan))
    variance = logs.var(axis=0, ddof=1)
    reach = student(count) * np.sqrt(variance / count + variance**2 / (2 * count - 2))
    cox = np.exp(np.minimum(logs.mean(axis=0) + variance / 2 + reach, 0))
    return np.stack([low, np.minimum(np.fmax(high, cox), 1)], axis=-1)
