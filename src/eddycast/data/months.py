"""Calendar months and years as even steps, and even steps as calendar months again.

A monthly clock has two more attributes: each time lies `month_offset` days after the point
`month_anchor` of its month, which is 0 for the start, 0.5 for the middle and 1 for the end.
"""

import numpy as np

from eddycast.data.clock import (
    Clock,
    Year,
    dates_of,
    days_per_unit,
    month_numbers,
    month_starts,
    year_of,
)

RULE = ("month_anchor", "month_offset")
_SHORTEST_MONTH, _MOST_SCATTER, _EXACT = 25, 3.01, 1e-3  # in days


def month_rule(times: np.ndarray, clock: Clock) -> dict[str, float]:
    """The two attributes, if these ascending times fall at one point of their months."""
    days, gaps = days_per_unit(clock), np.diff(times)
    if not days < _SHORTEST_MONTH or (gaps * days < _SHORTEST_MONTH).any():
        return {}
    if is_monthly(clock) and np.abs(_real(_months(times, clock), clock) - times).max() < _EXACT:
        return {key: float(clock[key]) for key in RULE}
    months = month_numbers(dates_of(times, clock))
    first, following = (month_starts(months + later, clock) for later in (0, 1))
    offsets = {a: (times - first - a * (following - first)) * days for a in (0.0, 0.5, 1.0)}
    at_ends = (offsets[1.0] >= -1).all()
    anchor = 1.0 if at_ends else min(offsets, key=lambda a: round(np.ptp(offsets[a]), 3))
    scatter = np.ptp(offsets[anchor])
    even = len(gaps) and not (gaps % gaps.min()).any()  # such as every 30 days
    if scatter > _MOST_SCATTER or (even and scatter > _EXACT) or not np.diff(months).all():
        return {}
    usual = np.quantile(offsets[anchor], 0.5, method="lower")
    return dict(zip(RULE, (anchor, float(usual)), strict=True))


def is_monthly(clock: Clock) -> bool:
    return all(key in clock for key in RULE)


def without_rule(clock: Clock) -> dict[str, str | float]:
    return {key: value for key, value in clock.items() if key not in RULE}


def whole_months(interval: float, clock: Clock) -> int:
    """How many months make this interval; 0 unless a whole number do, on a monthly clock."""
    if not is_monthly(clock):
        return 0
    months = 12 * interval / _year(clock).length
    return round(months) if abs(months - round(months)) < 0.02 * round(months) else 0


def evened(times: np.ndarray, clock: Clock) -> np.ndarray:
    """A mean month apart, on a monthly clock."""
    return _year(clock).times(_months(times, clock) + _shift(clock)) if is_monthly(clock) else times


def of_same_months(times: np.ndarray, clock: Clock) -> np.ndarray:
    """The even times of the months in which these fall, on a monthly clock."""
    if not is_monthly(clock):
        return times
    return _year(clock).times(month_numbers(dates_of(times, clock)) + _shift(clock))


def exact(interval: float, clock: Clock) -> float:
    """The nearest whole number of mean months."""
    return whole_months(interval, clock) * _year(clock).length / 12


def on_calendar(times: np.ndarray, clock: Clock, interval: float) -> np.ndarray:
    """The inverse of `evened`, for times that are whole intervals apart."""
    if not (step := whole_months(interval, clock)) or not len(times):
        return times
    return _real(_months(times[:1], clock) + step * np.round((times - times[0]) / interval), clock)


def _year(clock: Clock) -> Year:
    year = year_of(clock)
    assert year is not None
    return year


def _shift(clock: Clock) -> float:
    anchor, offset = (float(clock[key]) for key in RULE)
    return anchor + 12 * offset / days_per_unit(clock) / _year(clock).length


def _months(times: np.ndarray, clock: Clock) -> np.ndarray:
    return np.round(_year(clock).months(times) - _shift(clock))


def _real(months: np.ndarray, clock: Clock) -> np.ndarray:
    (anchor, offset), days = (float(clock[key]) for key in RULE), days_per_unit(clock)
    first, following = (month_starts(months + later, clock) for later in (0, 1))
    length = (following - first) * days
    within = anchor * length + offset
    within = np.where(within < length, within, length - 1 + offset % 1)  # no 30 February
    return np.round(first + within / days, 6)
