"""The algebra of the linear emulator: local, ridged, stable regression from sums of products."""

import numpy as np
from jaxtyping import Float, Inexact, Int

_RIDGES = np.logspace(-9, 1, 21)
_LARGEST_ROOT = 1 - 1e-4
_POWER_ROUNDS = 3
_LEAST_VARIANCE = 1e-4


def choose_anchors(
    features: Float[np.ndarray, "run input"], most: int
) -> Float[np.ndarray, "anchor input"]:
    """An even line through one parameter, or else the runs that lie farthest apart."""
    if features.shape[1] == 1 and most > 1:
        return np.linspace(features.min(axis=0), features.max(axis=0), most)
    anchors = [features.mean(axis=0)]
    distances = np.square(features - anchors[0]).sum(axis=1)
    while len(anchors) < most and distances.max() > 0:
        anchors.append(features[distances.argmax()])
        distances = np.minimum(distances, np.square(features - anchors[-1]).sum(axis=1))
    return np.array(anchors)


def anchor_weights(
    anchors: np.ndarray, features: np.ndarray, counts: Int[np.ndarray, " run"], enough: int
) -> Float[np.ndarray, "anchor run"]:
    """A Gaussian weight for each run, wide enough to span the nearest `enough` samples."""
    distances = np.sqrt(np.square(anchors[:, None] - features[None]).sum(axis=-1, dtype=float))
    if len(anchors) == 1:
        return np.ones_like(distances)
    order = distances.argsort(axis=1)
    last = (counts[order].cumsum(axis=1) < min(enough, counts.sum())).sum(axis=1, keepdims=True)
    reach = np.take_along_axis(distances, np.take_along_axis(order, last, 1), 1)
    weights = np.exp(-0.5 * np.square(distances / np.maximum(reach, 0.05)))
    return weights / weights.max(axis=1, keepdims=True)


def leading_patterns(
    samples: Float[np.ndarray, "sample row"], count: int
) -> Float[np.ndarray, "row pattern"]:
    """Orthonormal vectors that span most of the variance, by a few rounds of power iteration."""
    vectors = np.random.default_rng(0).standard_normal((samples.shape[1], count), np.float32)
    for _ in range(_POWER_ROUNDS):
        vectors, _ = np.linalg.qr(samples.T @ np.linalg.qr(samples @ vectors)[0])
    return np.pad(vectors, ((0, 0), (0, count - vectors.shape[1])))


def regress(
    moments: Inexact[np.ndarray, "block column column"], samples: float, rows: int, history: int
) -> Inexact[np.ndarray, "block row column"]:
    """Coefficients of (history, noise, drivers, constant).

    The moments are those of (next, history, drivers, constant).
    """
    mean = moments[:, -1:, :-1] / samples
    covariance = moments[:, :-1, :-1] / samples - _adjoint(mean) @ mean
    size = history * rows
    # No ridge holds the drivers back. If one did, the model would take a season for a free
    # oscillation of its own, which long runs lose or magnify.
    own, given = np.s_[: rows + size], np.s_[rows + size :]
    driven = driven_slopes(covariance[:, given, given], covariance[:, given, own])
    covariance = covariance[:, own, own] - covariance[:, own, given] @ driven
    past, cross = covariance[:, rows:, rows:], covariance[:, rows:, :rows]
    future, left = covariance[:, :rows, :rows], max(samples - driven.shape[1], 1)

    slopes, freedom = _ridge(past, cross, future, left)
    slopes = _stabilised(slopes, rows)
    explained = _adjoint(cross) @ slopes
    residual = future - explained - _adjoint(explained) + _adjoint(slopes) @ past @ slopes
    variances, directions = np.linalg.eigh(residual)
    variances = np.maximum(variances, 0) * (samples / np.maximum(left - freedom, 1))[:, None]
    root = (directions * np.sqrt(variances)[:, None]) @ _adjoint(directions)
    slopes = np.concatenate([slopes, driven[..., :rows] - driven[..., rows:] @ slopes], axis=1)
    constant = mean[..., :rows] - mean[..., rows:] @ slopes
    return np.concatenate([slopes[:, :size], root, slopes[:, size:], constant], 1).swapaxes(1, 2)


def driven_slopes(
    covariance: Inexact[np.ndarray, "*block driver driver"],
    cross: Inexact[np.ndarray, "*block driver outcome"],
) -> Inexact[np.ndarray, "*block driver outcome"]:
    """A slow forcing is nearly the same at both ends of a step, and that difference is no guide."""
    variances = np.diagonal(covariance, axis1=-2, axis2=-1).real
    gains = ((variances > 1e-12) / np.sqrt(np.maximum(variances, 1e-12)))[..., None]
    correlation = gains * covariance * _adjoint(gains)
    return gains * (np.linalg.pinv(correlation, _LEAST_VARIANCE) @ (gains * cross))


def _ridge(
    past: np.ndarray, cross: np.ndarray, future: np.ndarray, samples: float
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and degrees of freedom, with each block's ridge by generalised cross-validation."""
    variances, directions = np.linalg.eigh(past)
    variances = np.maximum(variances, 0)
    projected = _adjoint(directions) @ cross
    typical = np.maximum(variances.mean(axis=1, keepdims=True), 1e-30)
    inverses = 1 / (variances + _RIDGES[:, None, None] * typical)
    gained = (2 * inverses - variances * inverses**2) * np.square(np.abs(projected)).sum(axis=-1)
    error = np.maximum(np.trace(future, axis1=1, axis2=2).real - gained.sum(axis=-1), 0)
    freedom = (variances * inverses).sum(axis=-1) + 1
    score = np.where(freedom < 0.9 * samples, error / (samples - freedom + 1e-9) ** 2, np.inf)
    best = len(_RIDGES) - 1 - score[::-1].argmin(axis=0), np.arange(len(past))
    return directions @ (inverses[best][..., None] * projected), freedom[best]


def _stabilised(slopes: np.ndarray, rows: int) -> np.ndarray:
    """Shrink the roots of each block that would grow, all by one factor."""
    blocks, size, _ = slopes.shape
    shift = np.broadcast_to(np.eye(size, size - rows, -rows), (blocks, size, size - rows))
    radius = np.abs(np.linalg.eigvals(np.concatenate([shift, slopes], axis=2))).max(axis=1)
    factor = _LARGEST_ROOT / np.maximum(radius, _LARGEST_ROOT)
    lags = np.repeat(np.arange(size // rows, 0, -1), rows)
    return slopes * (factor[:, None] ** lags)[..., None]


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)
