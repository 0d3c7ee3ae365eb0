"""Times that count from a date, in the units of the CF conventions."""

from collections.abc import Sequence

import netCDF4
import numpy as np

from eddycast.data.layout import Attributes

DAYS: Attributes = {"units": "days since 1970-01-01"}
_SAME_CALENDARS = {
    "standard": "proleptic_gregorian",
    "gregorian": "proleptic_gregorian",
    "365_day": "noleap",
    "366_day": "all_leap",
}


def is_dated(clock: Attributes) -> bool:
    return " since " in str(clock.get("units"))


def converted(times: np.ndarray, clock: Attributes, other: Attributes) -> np.ndarray:
    """The same moments on the `other` clock. A ValueError if the two cannot be compared."""
    if _calendar(clock) != _calendar(other):
        raise ValueError("their calendars differ")
    if clock["units"] == other["units"]:
        return times
    return netCDF4.date2num(_dates(times, clock), str(other["units"]), _calendar(other)) * 1.0


def days_per_unit(clock: Attributes) -> float:
    """NaN for a clock without dates."""
    try:
        zero, one = _dates([0, 1], clock)
    except ValueError:
        return np.nan
    return (one - zero).total_seconds() / 86400


def shown(time: float, clock: Attributes) -> str:
    """As the user would have written it."""
    if np.isnan(days_per_unit(clock)):
        return f"{time:.10g}"
    return str(_dates([time], clock)[0]).removesuffix(" 00:00:00")


def _dates(times: Sequence[float] | np.ndarray, clock: Attributes) -> np.ndarray:
    return np.asarray(netCDF4.num2date(times, str(clock.get("units")), _calendar(clock)))


def _calendar(clock: Attributes) -> str:
    name = str(clock.get("calendar", "standard")).lower()
    return _SAME_CALENDARS.get(name, name)
