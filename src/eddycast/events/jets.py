"""Count the jets in periodic profiles of zonal wind.

A jet is a peak of the smoothed profile. The count rises when a new peak's prominence passes 1.2
standard deviations of the profile, and falls when an old one's drops below 0.4. The gap between
the two keeps it from flickering.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from eddycast.data.layout import Layout
from eddycast.errors import EddycastError

RISE, FALL = 1.2, 0.4
_SMOOTHING_WAVENUMBER = 12
_LAST_WAVENUMBER = 24  # the filter passes 1e-7 here
_LEAST_POINTS = 256  # coarser grids are interpolated, so that they count alike
_MOST_PEAKS = 16
_PROFILES_AT_ONCE = 512  # stays in the processor's cache


def count_jets(profiles: Float[np.ndarray, "*member time y"]) -> Int[np.ndarray, "*member time"]:
    """The number of jets at each time. A flat or non-finite profile has none."""
    rows = np.asarray(profiles).reshape(-1, profiles.shape[-1])
    peaks = np.empty((3, len(rows)), np.int32)
    for first in range(0, len(rows), _PROFILES_AT_ONCE):
        part = rows[first : first + _PROFILES_AT_ONCE]
        padded = np.zeros((_PROFILES_AT_ONCE, rows.shape[1]), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            padded[: len(part)] = part - part[:, :1]
        peaks[:, first : first + len(part)] = np.asarray(count_bounds(padded))[:, : len(part)]
    least, first_guess, most = peaks.reshape(3, *profiles.shape[:-1])
    return carry_count(first_guess[..., :1].sum(axis=-1), least, most)


def carry_count(
    before: Int[np.ndarray, "*member"],
    least: Int[np.ndarray, "*member time"],
    most: Int[np.ndarray, "*member time"],
) -> Int[np.ndarray, "*member time"]:
    """A count that changes only when it has to, to stay within these bounds."""
    # Two clips in a row are one clip, so it takes log2(time) passes.
    least, most, reach = least.copy(), most.copy(), 1
    while reach < least.shape[-1]:
        later = least[..., reach:], most[..., reach:]
        joined = np.clip(least[..., :-reach], *later), np.clip(most[..., :-reach], *later)
        least[..., reach:], most[..., reach:] = joined
        reach *= 2
    return np.clip(np.asarray(before)[..., None], least, most)


def first_count(profiles: Float[Array, "*member y"]) -> Int[Array, "*member"]:
    """The count where there is no earlier one to carry. It can be traced."""
    return _peaks(profiles, ((RISE + FALL) / 2,))[0]


def next_count(
    count: Int[Array, "*member"], profiles: Float[Array, "*member y"]
) -> Int[Array, "*member"]:
    """The count one snapshot after `count`. It can be traced."""
    strong, visible = _peaks(profiles, (RISE, FALL))
    return jnp.clip(count, strong, visible)


def holds_profiles(layout: Layout) -> bool:
    return len(layout.variables) == 1 and len(layout.grid) == 1 and bool(layout.grid[0].period)


def require_profiles(layout: Layout, name: str, remedy: str = "leave out --count-jets") -> None:
    """Refuse data in which jets cannot be counted."""
    if not holds_profiles(layout):
        raise EddycastError(
            f"jets are counted in one variable on one periodic axis, which {name} does not hold; "
            f"{remedy}"
        )


@jax.jit
def count_bounds(profiles: Float[Array, "profile y"]) -> Int[Array, "3 profile"]:
    """The least, the likeliest and the greatest number of jets that each profile allows."""
    return _peaks(profiles, (RISE, (RISE + FALL) / 2, FALL))


class Peaks(NamedTuple):
    """Of smoothed profiles, in standard deviations, and with the most prominent first."""

    prominences: Float[Array, "profile peak"]
    """0 where a profile has fewer peaks."""
    heights: Float[Array, "profile peak"]
    places: Float[Array, "profile peak"]
    """As shares of the way round."""


def ranked_peaks(profiles: Float[Array, "profile y"], points: int) -> Peaks:
    """As seen on a grid of `points`. The work grows as their square."""
    smooth = _smoothed(profiles, points)
    laps = jnp.concatenate([smooth] * 3)

    def base(direction: int) -> Array:
        """The lowest value on the way from each point to a higher one."""

        def look(distance: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            lowest, blocked = carry
            other = jax.lax.dynamic_slice_in_dim(laps, points + direction * distance, points)
            blocked |= other > smooth
            return jnp.where(blocked, lowest, jnp.minimum(lowest, other)), blocked

        return jax.lax.fori_loop(1, points, look, (smooth, jnp.zeros(smooth.shape, bool)))[0]

    prominences = jnp.nan_to_num(smooth - jnp.maximum(base(1), base(-1)))
    prominences, at = jax.lax.top_k(prominences.T, _MOST_PEAKS)
    return Peaks(prominences, jnp.take_along_axis(smooth.T, at, axis=1), at / points)


def _smoothed(rows: Float[Array, "profile y"], points: int) -> Float[Array, "point profile"]:
    """Filtered, with mean 0 and variance 1, on a grid of `points`."""
    analysis, synthesis = (jnp.asarray(a, rows.dtype) for a in _smoothing(rows.shape[1], points))
    modes = jnp.matmul(rows - rows[:, :1], analysis, precision="highest")
    modes = modes / jnp.abs(modes).max(axis=1, keepdims=True)
    modes = modes / jnp.sqrt((modes**2).sum(axis=1, keepdims=True) / 2)
    return jnp.matmul(synthesis, modes.T, precision="highest")


def _peaks(
    profiles: Float[Array, "*member y"], prominences: tuple[float, ...]
) -> Int[Array, "prominence *member"]:
    """How many peaks exceed each prominence.

    Going round from the lowest point, each such peak is one rise by more than the prominence
    after a fall by as much. A marker on a slack lead of that length turns once for each.
    """
    rows = profiles.reshape(-1, profiles.shape[-1])
    smooth = _smoothed(rows, rows.shape[1] * -(-_LEAST_POINTS // rows.shape[1]))
    slack = jnp.asarray(prominences, rows.dtype)[:, None]

    def follow(carry: tuple[Array, Array], value: Array) -> tuple[tuple[Array, Array], None]:
        marker, turns = carry
        lowest, highest = value[None] - slack, value[None]
        turned = jnp.where(turns & 1, highest < marker, lowest > marker)
        return (jnp.clip(marker, lowest, highest), turns + turned.astype(turns.dtype)), None

    # One lap passes the lowest point, after which the marker's start no longer matters.
    marker = jnp.broadcast_to(smooth[:1], (len(prominences), len(rows)))
    start = marker, jnp.zeros(marker.shape, jnp.int32)
    lap, _ = jax.lax.scan(follow, start, smooth)
    (_, turns), _ = jax.lax.scan(follow, lap, smooth)
    return ((turns - lap[1]) // 2).reshape(len(prominences), *profiles.shape[:-1])


@cache
def _smoothing(points: int, fine: int) -> tuple[np.ndarray, np.ndarray]:
    """Matrices from a profile to its filtered Fourier modes, and from those to a fine grid."""
    wavenumbers = np.arange(1, min(_LAST_WAVENUMBER, (points - 1) // 2) + 1)

    def waves(size: int) -> np.ndarray:
        phase = np.outer(np.arange(size) * (2 * np.pi / size), wavenumbers)
        return np.hstack([np.cos(phase), np.sin(phase)])

    passed = np.tile(np.exp(-((wavenumbers / _SMOOTHING_WAVENUMBER) ** 4)), 2)
    return waves(points) * passed, waves(fine)
