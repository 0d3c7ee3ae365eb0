"""Times that count from a date. A clock is the attributes `units` and `calendar` of CF."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import cftime
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

Clock = Mapping[Any, Any]

DAYS: dict[str, str | float] = {"units": "days since 1970-01-01"}
_SAME_CALENDARS = {
    "gregorian": "standard",
    "365_day": "noleap",
    "365": "noleap",
    "366_day": "all_leap",
    "360": "360_day",
}
_DAYS_IN_YEAR = {"noleap": 365.0, "all_leap": 366.0, "360_day": 360.0, "julian": 365.25}
_MONTHS_IN_UNIT = {"month": 1, "months": 1, "year": 12, "years": 12}
_REFERENCE_YEAR = 2002  # midway between leap days, where the mean year is nearest to the calendar


class Year(NamedTuple):
    """The mean year of a calendar, in the unit of its clock."""

    length: float
    start: float
    """The time of one New Year."""

    def phase(self, times: ArrayLike) -> np.ndarray:
        """From 0 at New Year to 1."""
        return (np.asarray(times, float) - self.start) / self.length % 1

    def months(self, times: ArrayLike) -> np.ndarray:
        """Mean months since January of the year 0."""
        return 12 * ((np.asarray(times, float) - self.start) / self.length + _REFERENCE_YEAR)

    def times(self, months: ArrayLike) -> np.ndarray:
        return self.start + (np.asarray(months) / 12 - _REFERENCE_YEAR) * self.length


def year_of(clock: Clock) -> Year | None:
    """None for a clock without dates."""
    if not is_dated(clock):
        return None
    days, start = days_in_year(clock), month_starts([12 * _REFERENCE_YEAR], clock)[0]
    return Year(days / days_per_unit(clock), float(start))


def is_dated(clock: Clock) -> bool:
    return not np.isnan(days_per_unit(clock))


def days_in_year(clock: Clock) -> float:
    return _DAYS_IN_YEAR.get(calendar_of(clock), 365.2425)


def days_per_unit(clock: Clock) -> float:
    """NaN for a clock without dates, such as "days since launch"."""
    try:
        zero, one = dates_of([0, 1], clock)
    except (TypeError, ValueError):
        return np.nan
    if months := _months_in_unit(clock):
        return days_in_year(clock) * months / 12
    return (one - zero).total_seconds() / 86400


def calendar_of(clock: Clock) -> str:
    name = str(clock.get("calendar", "standard")).lower()
    return _SAME_CALENDARS.get(name, name)


def dates_of(times: ArrayLike, clock: Clock) -> np.ndarray:
    times = np.asarray(times)
    if per_unit := _months_in_unit(clock):  # cftime reads these only in a 360-day calendar
        clock, origin = _in_days(clock)
        whole, part = np.divmod(origin + times * per_unit + 1e-9, 1)
        first, following = (month_starts(whole + later, clock) for later in (0, 1))
        times = np.round(first + part * (following - first), 5) - month_starts([origin], clock)
    with warnings.catch_warnings(action="ignore", category=cftime.CFWarning):
        return np.asarray(cftime.num2date(times, str(clock.get("units")), calendar_of(clock)))


def times_of(dates: ArrayLike, clock: Clock) -> np.ndarray:
    dates = np.asarray(dates)
    if not (per_unit := _months_in_unit(clock)):
        return np.asarray(cftime.date2num(dates, str(clock["units"]), calendar_of(clock)), float)
    clock, origin = _in_days(clock)
    months = month_numbers(dates)
    first, following = (month_starts(months + later, clock) for later in (0, 1))
    days = times_of(dates, clock) + month_starts([origin], clock)
    return (months - origin + (days - first) / (following - first)) / per_unit


def month_numbers(dates: np.ndarray) -> np.ndarray:
    """Counted from January of the year 0."""
    return np.array([12 * date.year + date.month - 1 for date in dates])


def month_starts(months: ArrayLike, clock: Clock) -> np.ndarray:
    years, within = np.divmod(np.asarray(months, int), 12)
    calendar = calendar_of(clock)
    with warnings.catch_warnings(action="ignore", category=cftime.CFWarning):
        firsts = [
            cftime.datetime(year, month + 1, 1, calendar=calendar)
            for year, month in zip(years.tolist(), within.tolist(), strict=True)
        ]
        return times_of(np.array(firsts), clock)


def converted(times: np.ndarray, clock: Clock, other: Clock) -> np.ndarray:
    """The same moments on the `other` clock. A ValueError if the two cannot be compared."""
    if days_in_year(clock) != days_in_year(other):
        raise ValueError("their calendars differ")
    if clock["units"] == other["units"]:
        return times
    if _months_in_unit(clock) or _months_in_unit(other):
        return times_of(dates_of(times, clock), other)
    ours, theirs = (round(86400 * days_per_unit(each), 9) for each in (clock, other))
    return times * ours / theirs + times_of(dates_of([0], clock), other)


def shown(time: float, clock: Clock) -> str:
    """As the user would have written it."""
    if not is_dated(clock):
        return f"{time:.10g}"
    return str(dates_of([time], clock)[0]).removesuffix(" 00:00:00")


def with_dates(dataset: xr.Dataset) -> xr.Dataset:
    """With dates for coordinates that count from one, where xarray can hold them."""
    for name, coordinate in dataset.coords.items():
        if is_dated(coordinate.attrs) and not _months_in_unit(coordinate.attrs):
            times = coordinate.variable.to_base_variable()
            if "calendar" in times.attrs:
                times.attrs = times.attrs | {"calendar": calendar_of(times.attrs)}
            with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
                dates = xr.coders.CFDatetimeCoder().decode(times).load()
            dataset = dataset.assign_coords({name: dates})
    return dataset


def _months_in_unit(clock: Clock) -> int:
    unit, since, _ = str(clock.get("units")).lower().partition(" since ")
    return _MONTHS_IN_UNIT.get(unit.strip(), 0) if since else 0


def _in_days(clock: Clock) -> tuple[Clock, int]:
    """The clock that counts days from the same date, and the month of that date."""
    days = {**clock, "units": f"days since {str(clock['units']).lower().partition(' since ')[2]}"}
    return days, int(month_numbers(dates_of([0], days))[0])
