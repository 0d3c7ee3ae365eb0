"""How good a posterior is: by its innovations, by withheld observations, and against a truth."""

import math
from typing import NamedTuple, Self

import numpy as np
import scipy
from jaxtyping import Bool

from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Posterior
from eddycast.data.clock import Clock, shown
from eddycast.errors import EddycastError

_NINETY = 1.6448536
_WINDOW_VALUES, _WINDOW_ROWS = 60, 5
_ENOUGH, _MOST_RATIO, _MOST_CORRELATION = 400, 1.4, 0.25


def gaussian_scores(
    mean: np.ndarray, variance: np.ndarray | None, truth: np.ndarray
) -> dict[str, float]:
    """Over every value that `truth` has."""
    known = np.isfinite(truth)
    errors = (mean - truth)[known]
    scores = {"values": len(errors), "rmse": _root_mean(errors**2)}
    if variance is None or not len(errors):
        return scores
    spread = np.sqrt(np.maximum(variance[known], 1e-100))
    z = errors / spread
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    crps = spread * (z * scipy.special.erf(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi))
    return scores | {
        "spread": _root_mean(variance[known]),
        "coverage_90": np.mean(np.abs(z) <= _NINETY),
        "crps": crps.mean(),
        "negative_log_likelihood": np.mean(z**2 / 2 + np.log(spread * math.sqrt(2 * math.pi))),
    }


def require_finite(posterior: Posterior, observations: Observations) -> None:
    mean = posterior.estimate.mean if posterior.filtered_mean is None else posterior.filtered_mean
    faults = ~np.isfinite(mean).all(-1)
    if not faults.any():
        faults = ~np.isfinite(posterior.estimate.mean + posterior.estimate.variance).all(-1)
    if faults.any():
        member, row = np.argwhere(faults)[0]
        raise EddycastError(
            f"the estimate of member {member} blew up at time {observations.times[member, row]:g}; "
            "check the units and the prior, or give the model a shorter time_step"
        )


class Fit(NamedTuple):
    """Of the innovations in standard deviations, which for a right model are white and N(0, 1)."""

    values: int
    mean: float
    variance_ratio: float
    autocorrelation: float
    """From one row to the next, and NaN if the slots do not stay in place."""
    lost: Bool[np.ndarray, "sequence time"]

    @classmethod
    def of(cls, posterior: Posterior, observations: Observations) -> Self:
        assert posterior.innovations is not None
        values, variance, used, _ = map(np.asarray, posterior.innovations)
        counted = np.isfinite(observations.values) & (variance > 0)
        z = values / np.sqrt(np.where(counted, variance, np.inf))
        lost = _lost_track(counted.sum(-1, dtype=float), (np.abs(z) > 2).sum(-1, dtype=float))
        used = used & counted
        z, count, pairs = z * used, int(used.sum()), int((used[:, 1:] & used[:, :-1]).sum())
        if not (squares := float(np.vdot(z, z))):
            return cls(count, 0.0, 0.0 if count else math.nan, math.nan, lost)
        channels, autocorrelation = observations.channels, math.nan
        if pairs >= _ENOUGH / 2 and (channels is None or (channels == channels[:, :1])[used].all()):
            autocorrelation = np.einsum("mts,mts", z[:, 1:], z[:, :-1]) / pairs * count / squares
        return cls(count, z.sum() / count, squares / count, autocorrelation, lost)

    @property
    def contradicts_noise(self) -> bool:
        return self.values >= _ENOUGH and not 1 / _MOST_RATIO < self.variance_ratio < _MOST_RATIO

    @property
    def sound(self) -> bool:
        """Whether the innovations are shown to be as they should."""
        white = abs(self.autocorrelation) < _MOST_CORRELATION
        return white and not self.contradicts_noise and not self.lost.any()

    def warnings(self, times: np.ndarray, clock: Clock) -> list[str]:
        remedy = "check the model, or try more --members, --inflation, letkf or --estimate R"
        if self.lost.any():
            member, row = np.argwhere(self.lost)[0]
            return [
                f"the filter diverged: at {self.lost.mean():.1%} of the times, first at "
                f"{shown(times[row], clock)} in member {member}, its errors far exceed its "
                f"spread; {remedy}"
            ]
        if self.contradicts_noise:
            return [
                f"the innovations have {self.variance_ratio:.2g} times the expected variance, so "
                "the stated noise is off and so are the variances; add --estimate R, or Q,R"
            ]
        if self.autocorrelation > _MOST_CORRELATION:
            return [
                f"each innovation has a correlation of {self.autocorrelation:.2f} with the last, "
                f"so the filter trails the observations or has diverged; {remedy}"
            ]
        return []


def _lost_track(counts: np.ndarray, far: np.ndarray) -> Bool[np.ndarray, "sequence time"]:
    """Where, over a short window, a third of the innovations lie beyond two standard deviations."""
    rows = max(_WINDOW_ROWS, math.ceil(_WINDOW_VALUES / max(counts.mean(), 1e-3)))
    totals = np.pad([counts, far], [(0, 0), (0, 0), (rows // 2 + 1, (rows - 1) // 2)]).cumsum(-1)
    counts, far = totals[..., rows:] - totals[..., :-rows]
    return (3 * far > counts) & (counts > _WINDOW_VALUES / 2)


def _root_mean(squares: np.ndarray) -> float:
    return math.sqrt(squares.mean()) if squares.size else math.nan
