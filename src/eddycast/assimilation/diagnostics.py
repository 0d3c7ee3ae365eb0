"""How good a posterior is: by its innovations, by withheld observations, and against a truth."""

import math

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import uniform_filter1d
from scipy.special import erf

from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Innovations, Posterior
from eddycast.errors import EddycastError

_NINETY = 1.6448536
_WINDOW_VALUES, _WINDOW_ROWS = 60, 5
_ENOUGH_FOR_A_RATIO = 200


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
    crps = spread * (z * erf(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi))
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


def standardised(innovations: Innovations, present: np.ndarray) -> np.ndarray:
    """The innovations in standard deviations, and NaN where there are none."""
    variance = np.where(present & (innovations.variance > 0), innovations.variance, np.nan)
    return np.divide(innovations.values, np.sqrt(variance, out=variance), out=variance)


def lost_track(z: Float[np.ndarray, "sequence time slot"]) -> Bool[np.ndarray, "sequence time"]:
    """Where, over a short window, a third of the innovations lie beyond two standard deviations."""
    counts, far = np.isfinite(z).sum(-1, dtype=float), (np.abs(z) > 2).sum(-1, dtype=float)
    rows = max(_WINDOW_ROWS, math.ceil(_WINDOW_VALUES / max(counts.mean(), 1e-3)))
    counts, far = (rows * uniform_filter1d(x, rows, mode="constant") for x in (counts, far))
    return (3 * far > counts) & (counts > _WINDOW_VALUES / 2)


def judge_innovations(
    z: np.ndarray, used: np.ndarray, lost: np.ndarray, times: np.ndarray
) -> tuple[dict[str, float], list[str]]:
    """A summary, and what the user should be told."""
    kept = z[used & np.isfinite(z)]
    ratio = _root_mean(kept**2) ** 2
    notes = []
    if lost.any():
        member, row = np.argwhere(lost)[0]
        notes.append(
            f"the filter diverged: at {lost.mean():.1%} of the times, first at {times[row]:g} in "
            f"member {member}, its errors far exceed its spread; use more --members, more "
            "--inflation or letkf, or add --estimate Q,R"
        )
    elif len(kept) >= _ENOUGH_FOR_A_RATIO and not 0.5 < ratio < 2:
        notes.append(
            f"the innovations have {ratio:.2g} times the expected variance, so the stated noise "
            "or prior is off and so are the variances; add --estimate R, or --estimate Q,R"
        )
    return {"mean": kept.mean() if len(kept) else math.nan, "variance_ratio": ratio}, notes


def _root_mean(squares: np.ndarray) -> float:
    return math.sqrt(squares.mean()) if squares.size else math.nan
