"""Read a numeric time axis: its interval, and the part of it that a period names."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from eddycast.data.clock import dates_of, is_dated, shown, with_dates
from eddycast.errors import EddycastError

SPACING_TOLERANCE = 0.01

# The colon between two dates, and not one within a time of day.
_BETWEEN_DATES = re.compile(r"^:|:\s*(?=\d{4}|$)")
_DATE = re.compile(r"\d{4}(-\d\d.*)?")


def interval_of(time: xr.DataArray, name: str, assumed: float | None) -> float:
    """Of two or more ascending times. `assumed` stands if they are too rounded to deny it."""
    times = time.to_numpy().astype(float)
    gaps = np.diff(times)
    single = gaps[gaps < 1.5 * gaps.min()]
    interval, rounding = float(single.mean()), _rounding(time, single.mean())
    multiples = np.round(gaps / interval)
    uneven = np.abs(gaps - multiples * interval) > (
        SPACING_TOLERANCE * multiples * interval + rounding
    )
    if uneven.any():
        odd = np.argmax(np.where(uneven, gaps, 0))
        raise EddycastError(
            f"the times of {name} are uneven: {gaps[odd]:g} apart after "
            f"{shown(times[odd], time.attrs)}, against {gaps.min():g} elsewhere; resample them, or "
            "take them as even with --interval"
        )
    if assumed and abs(interval - assumed) * len(single) <= rounding:
        return float(assumed)
    return interval


def rows_within(time: xr.DataArray, period: str, interval: float) -> slice:
    """The ascending times from A to B, both included. They are dates on an axis of dates."""
    if not is_dated(time.attrs):
        ends, times = read_period(period), time.to_numpy().astype(float)
        margin = 1e-6 * interval + _rounding(time, interval)  # 3 × 0.1 is above 0.3
        return slice(
            None if ends.start is None else int(np.searchsorted(times, ends.start - margin)),
            None if ends.stop is None else int(np.searchsorted(times, ends.stop + margin)),
        )
    refusal = EddycastError(
        f"the times are dates, and the period {period!r} is not two dates; "
        "write it as 1990:2004 or 1990-01-31:2004-06-30"
    )
    texts = [end.strip() for end in _BETWEEN_DATES.split(str(period))]
    if len(texts) != 2 or not all(_DATE.fullmatch(end) for end in texts if end):
        raise refusal
    try:
        return _dates(time).slice_indexer(texts[0] or None, texts[1] or None)
    except (KeyError, TypeError, ValueError):
        raise refusal from None


def read_period(text: str) -> slice:
    try:
        first, last = (float(end) if end.strip() else None for end in str(text).split(":"))
    except ValueError:
        raise EddycastError(f"the period {text!r} is not two times; write it as A:B") from None
    return slice(first, last)


def _dates(time: xr.DataArray) -> pd.Index:
    dates = with_dates(xr.Dataset(coords={"time": time.variable})).indexes["time"]
    return xr.CFTimeIndex(dates_of(time, time.attrs)) if dates.dtype.kind in "fiu" else dates


def _rounding(time: xr.DataArray, interval: float) -> float:
    """How far the axis's precision can move a gap. Single precision drifts within a long run."""
    largest = np.abs(time.to_numpy()).max()
    return min(float(np.spacing(largest)), interval / 4) if time.dtype.kind == "f" else 0.0
