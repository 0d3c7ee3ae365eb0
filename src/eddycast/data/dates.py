"""Find a table's times, in one column or several, and read dates however they were spelled."""

import re
import warnings
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import cftime
import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from eddycast.data.cells import MONTHS, Table, as_text, is_value
from eddycast.data.clock import DAYS, calendar_of, dates_of, is_dated, times_of
from eddycast.data.dotted import dotted_months
from eddycast.data.hints import NONE
from eddycast.data.layout import Attributes
from eddycast.data.names import PERHAPS_TIME, TIME, bare, find, split_units
from eddycast.errors import EddycastError

_PARTS = {
    "year": ("year", "yr", "yyyy", "jahr", "année", "año"),
    "month": ("month", "mon", "mo", "mm", "monat", "mois", "mes"),
    "day": ("day", "dy", "dd", "date", "tag", "jour", "día"),
    "hour": ("hour", "hr", "hh"),
    "minute": ("minute",),
}
_DAY_OF_YEAR = ("doy", "day_of_year", "dayofyear")
_TIME_OF_DAY = r"\d{1,3}:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?"
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_ROWS_JUDGED = 50
_SPREADSHEET_1970 = 25569
_REMEDY = "give a number or a date as 2024-01-31, or use --date-format or --calendar"
_OTHER_FORMATS = ("%m/%Y", "%m.%Y", "%m-%Y", "%b-%Y", "%b %Y", "%B %Y", "%Y-%b", "%Y %b", "%YM%m")


class Times(NamedTuple):
    values: np.ndarray
    clock: Attributes
    columns: list[Hashable]
    """Those that they came from, and the others that say when."""
    name: str = ""


def find_times(table: Table) -> Times | None:
    frame, asked = table.frame, table.hints.time
    spelled = {bare(column): column for column in reversed(frame.columns)}
    named = [column for column in frame if bare(column) in TIME]
    parts = {p: spelled[n] for p, names in _PARTS.items() for n in names[::-1] if n in spelled}
    if asked == NONE:
        return Times(np.empty(0), {}, named) if named else None
    clocks = [each for each in named or frame.columns[:3] if _all_match(frame[each], _TIME_OF_DAY)]
    dated = [each for each in named if each not in clocks and _holds_dates(frame[each])]
    if asked is not None:
        chosen = [find(asked, frame.columns, f"column of {table.name}")]
    elif not dated and "year" in parts and ("month" in parts or spelled.keys() & _DAY_OF_YEAR):
        dates = _from_parts(table, parts, spelled)
        called = "+".join(map(str, parts.values()))
        times, clock = _counted(table, dates, clocks)
        columns = [*parts.values(), *clocks, *_restating(table, times, clock)]
        return Times(times, clock, columns, called)
    else:
        chosen = [each for each in named if each not in clocks]
        chosen = chosen or (clocks if named else _unnamed(table) or clocks[:1])
        if (
            len(chosen) == 1
            and not clocks
            and "hour" in parts
            and frame[chosen[0]].duplicated().any()
        ):
            clocks = [parts["hour"]] if dated else []
    if len(chosen) > 1:
        raise EddycastError(
            f"{' and '.join(map(str, chosen))} of {table.name} may each be the time; choose with "
            "--time"
        )
    if not chosen:
        return None
    times, clock = _read(table, frame[chosen[0]], [each for each in clocks if each != chosen[0]])
    columns = [
        *chosen,
        *named,
        *clocks,
        *(_restating(table, times, clock) if "year" in parts else ()),
    ]
    return Times(times, clock, columns, str(chosen[0] or "the first column"))


def _restating(table: Table, times: np.ndarray, clock: Attributes) -> list[Hashable]:
    """The columns that only repeat a part of the times. Another `mm` may be rain."""
    rows = np.linspace(0, len(times) - 1, min(len(times), 1000)).astype(int)
    dates = dates_of(times[rows], clock) if is_dated(clock) else None
    meanings = {name: part for part, names in _PARTS.items() for name in names}
    meanings |= dict.fromkeys(_DAY_OF_YEAR, "dayofyr")
    found = []
    for column in table.frame:
        decimal = bare(column).startswith("decimal_")
        if not (part := "year" if decimal else meanings.get(bare(column))):
            continue
        numbers = table.parsed(table.frame[column].iloc[rows])
        if dates is None:
            differs = (numbers < 1000) | (part != "year")
        else:
            apart = numbers - [getattr(date, part) for date in dates]
            differs = np.abs(apart % 100 if part == "year" and not decimal else apart) > decimal
        if not differs.any():
            found.append(column)
    return found


def counts_on(numbers: np.ndarray, least: int = 4) -> bool:
    """Whether they step evenly one way, but for some gaps, repeats or fresh starts."""
    steps = np.diff(numbers)
    if len(moves := steps[steps != 0]) < least - 1 or not np.isfinite(numbers).all():
        return False
    return bool(np.isclose(moves, np.median(moves), rtol=0.02, atol=0).mean() > 0.7)


def _unnamed(table: Table) -> list[Hashable]:
    """A column of dates; or else one that counts on, and stands first or has a likely name."""
    frame = table.frame
    for column in frame.columns[:20]:
        if _holds_dates(frame[column]):
            return [column]
    likely = [column for column in frame if bare(column) in PERHAPS_TIME]
    for column in likely:
        numbers = table.parsed(frame[column])
        rising = len(numbers) > 1 and (np.diff(numbers) > 0).all()
        if rising or counts_on(numbers, 2 + (column != frame.columns[0])):
            return [column]
    first, *second = (table.parsed(frame[column]) for column in frame.columns[:2])
    if second and counts_on(first) and not (counts_on(second[0]) and frame.columns[0] == 0):
        return [frame.columns[0]]
    return []


def _all_match(cells: pd.Series, pattern: str) -> bool:
    stages = (cells.iloc[:rows].dropna() for rows in (_ROWS_JUDGED, None))
    return all(len(some) and as_text(some).str.fullmatch(pattern).all() for some in stages)


def _holds_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind in "Mm" or isinstance(cells.dtype, pd.PeriodDtype):
        return True
    if dotted_months(cells) is not None:
        return True
    year, month = r"(1[6-9]\d\d|2[0-2]\d\d)", r"(0[1-9]|1[0-2])"
    dated_name = bare(cells.name) in TIME | PERHAPS_TIME
    if _all_match(cells, rf"{year}{month}(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?([0-5]\d){{0,2}}"):
        return dated_name or (cells.is_monotonic_increasing and cells.nunique() > 1)
    if _all_match(cells, year + month):  # unless they merely count on, as 200001, 200002 may
        return dated_name and (bare(cells.name) != "time" or np.ptp(pd.to_numeric(cells)) > 88)
    spelled = r"\d+[-/]\d|\d+\.\d+\.\d{4}|\d\d?\.\d\d?\.\d\d$|.*([A-Za-z]{3}|\d-?[QM]\d)"
    first = [] if cells.dtype.kind in "fiu" else as_text(cells.iloc[:_ROWS_JUDGED].dropna()[:5])
    return any(is_value(cell) and re.match(spelled, cell) and cell != "inf" for cell in first)


def _read(table: Table, cells: pd.Series, clocks: list[Hashable]) -> tuple[np.ndarray, Attributes]:
    if cells.isna().any():
        raise table.fault(cells, cells.isna().to_numpy(), "give each row a time")
    if cells.dtype.kind == "m" or _all_match(cells, _TIME_OF_DAY):
        return _seconds(table, cells), {"units": "seconds"}
    if isinstance(cells.iloc[0], cftime.datetime):
        clock = DAYS | {"calendar": cells.iloc[0].calendar}
        return times_of(cells.to_numpy(), clock), clock
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M":
        return _counted(table, cells, clocks)
    dotted = table.hints.date_format in (None, "%m.%Y", "%Y.%m")
    if dotted and (firsts := dotted_months(cells, bool(table.hints.date_format))) is not None:
        return _counted(table, firsts, clocks)
    if table.hints.date_format or _holds_dates(cells):
        if calendar_of({"calendar": table.hints.calendar}) == "360_day":
            return _in_calendar(table, cells)
        return _counted(table, _dates(table, cells), clocks)
    numbers, (name, units) = table.parsed(cells), split_units(cells.name)
    if (wrong := ~np.isfinite(numbers)).any():
        raise table.fault(cells, wrong, _REMEDY)
    if bare(name) in ("date", "dates") and 10_000 < numbers.min() <= numbers.max() < 80_000:
        seconds = np.round((numbers - _SPREADSHEET_1970) * 86400)  # as a spreadsheet counts days
        return _counted(table, pd.Series(pd.to_datetime(seconds, unit="s")), clocks)
    if re.search("year|decimal", bare(name)) and (numbers % 1).any() and numbers.min() > 1000:
        for shift, day in ((0.0, 1), (0.5, 15)):  # months, as years with a few decimals
            months = np.round(12 * numbers - shift)
            if np.abs(12 * numbers - shift - months).max() < 0.12:
                parts = {"year": months // 12, "month": months % 12 + 1, "day": day}
                return _counted(table, pd.to_datetime(pd.DataFrame(parts)), [])
    return numbers, {"units": units} if units else {}


def _seconds(table: Table, cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy()
    if cells.isna().any():
        raise table.fault(cells, cells.isna().to_numpy(), "give each row a time")
    if cells.dtype.kind in "fiu":  # hours
        return 3600.0 * cells.to_numpy()
    fields = as_text(cells).str.lower().str.extract(r"(\d+):(\d+):?([\d.]+)? ?([ap])?")
    hours, minutes, seconds = fields[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    hours = np.where(fields[3].isna(), hours, hours % 12 + 12 * fields[3].isin(["p"]))
    return 3600 * hours + 60 * minutes + seconds


def _counted(
    table: Table, dates: pd.Series, clocks: list[Hashable]
) -> tuple[np.ndarray, Attributes]:
    """In the longest unit that parts them wholly, so that forecasts fall on exact dates."""
    moments = pd.DatetimeIndex(pd.to_datetime(dates, utc=True)).tz_localize(None).to_numpy()
    seconds = (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    seconds = seconds + sum(_seconds(table, table.frame[each]) for each in clocks[:1])
    unit = next((unit for unit, size in _SECONDS.items() if not (seconds % size).any()), "seconds")
    clock: Attributes = {"units": f"{unit} since 1970-01-01"}
    if seconds.min() < -1.2e10:  # before 1590, when the standard calendar was Julian
        clock["calendar"] = "proleptic_gregorian"
    if (calendar := table.hints.calendar) is None:
        return seconds / _SECONDS[unit], clock
    real = cftime.num2date(seconds, "seconds since 1970-01-01", "proleptic_gregorian")
    clock["calendar"] = calendar_of({"calendar": calendar})
    try:
        return times_of(real, clock), clock
    except ValueError as error:
        raise EddycastError(f"{table.name} has an {error}; give its own with --calendar") from error


def _in_calendar(table: Table, cells: pd.Series) -> tuple[np.ndarray, Attributes]:
    """Dates such as 30 February, which pandas cannot hold."""
    clock, dates = DAYS | {"calendar": "360_day"}, []
    for text in as_text(cells):
        try:
            whole = f"{text}-01" if re.fullmatch(r"\d{4}-\d\d?", text) else text
            dates.append(cftime.num2date(0, f"days since {whole.replace('/', '-')}", "360_day"))
        except (TypeError, ValueError):
            wrong = np.arange(len(cells)) == len(dates)
            raise table.fault(cells, wrong, "give a date as 2024-02-30") from None
    return times_of(np.array(dates), clock), clock


def _from_parts(
    table: Table, parts: dict[str, Hashable], spelled: dict[str, Hashable]
) -> pd.Series:
    frame = table.frame
    fields = pd.DataFrame({"month": 1, "day": 1}, frame.index)
    for part, column in parts.items():
        fields[part] = table.parsed(frame[column])
        if part == "month" and fields[part].isna().all():
            numbers = {month: number for number, month in enumerate(MONTHS, 1)}
            fields[part] = as_text(frame[column]).str.lower().str[:3].map(numbers).astype(float)
        if (wrong := (fields[part] % 1 != 0).to_numpy()).any():
            raise table.fault(frame[column], wrong, "give a whole number, or choose with --time")
    if (short := (fields["year"] < 1000).to_numpy()).any():
        raise table.fault(frame[parts["year"]], short, "give four digits, or one column of dates")
    dates = pd.to_datetime(fields, errors="coerce")
    if "month" not in parts:
        days = table.parsed(frame[next(spelled[n] for n in _DAY_OF_YEAR if n in spelled)])
        dates = dates + pd.to_timedelta(days - 1, "D")
    if dates.isna().any():
        line = dates.index[dates.isna()][0]
        raise EddycastError(f"line {line} of {table.name} is no date of the calendar; mend it")
    return dates


def _dates(table: Table, cells: pd.Series) -> pd.Series:
    if not (stated := table.hints.date_format) and re.match(r"\d{4}-\d", str(cells.iloc[0])):
        with suppress(TypeError, ValueError):  # the usual case, in one pass
            if (dates := pd.to_datetime(cells, format="ISO8601", utc=True)).notna().all():
                return dates
    texts = as_text(cells)
    if stated:
        try:
            readings = [pd.to_datetime(texts, format=stated, utc=True, errors="coerce")]
        except (re.error, ValueError) as error:
            raise EddycastError(f"{stated!r} is no format of dates; write as %d/%m/%Y") from error
        if "%y" in stated and (back := readings[0].diff().dt.days < -36000).any():
            readings[0][back.cumsum() == 0] -= pd.DateOffset(years=100)  # 68 was read as 2068
    elif re.fullmatch(r"(\d\d?[-/. ]+)?\w+[-/. ]+\d\d(\s.*)?", first := texts.iloc[0]) and (
        not re.search(r"\d{4}", first)
    ):
        remedy = "write the year in four digits, or give --date-format, such as %d/%m/%y"
        raise table.fault(cells, np.ones(1), remedy)
    elif re.match(r"\d\d?[-/]\d\d?[-/]", first):
        readings = [_in_order(texts, day_first) for day_first in (True, False)]
    else:
        readings = [_in_order(texts, day_first=bool(re.match(r"\d\d?\.", first)))]
    whole = [each for each in readings if each.notna().all()]
    if not whole:
        best = max(readings, key=lambda each: each.notna().cumprod().sum())
        raise table.fault(cells, best.isna().to_numpy(), _REMEDY)
    if len(whole) == 2 and not whole[0].equals(whole[1]):
        # Over a year of months is even one way, and twelve days a year the other way.
        days = [
            np.diff(each.drop_duplicates().sort_values()) / pd.Timedelta(days=1) for each in whole
        ]
        even = [len(each) > 12 and each.max() < 8 * each.min() for each in days]
        whole = [each for each, regular in zip(whole, even, strict=True) if regular]
        if len(whole) != 1:
            remedy = (
                "it may be day/month or month/day, so give --date-format %d/%m/%Y or %m/%d/%Y, or "
                "a date as 2024-01-31"
            )
            raise table.fault(cells, (readings[0] != readings[1]).to_numpy(), remedy)
    return whole[0]


def _in_order(texts: pd.Series, day_first: bool) -> pd.Series:
    """NaT where unread. A column may mix a few formats, as when midnight has no time of day."""
    first = texts.iloc[0]
    if re.fullmatch(r"\d{4}-?Q\d", first):
        with suppress(ValueError):
            return pd.Series(pd.PeriodIndex(texts, freq="Q").to_timestamp(), texts.index)
    spelling = "%Y%m%d%H%M%S"[: len(first) - 2] if first.isdigit() else "ISO8601"
    dates = pd.to_datetime(texts, format=spelling, utc=True, errors="coerce")
    for _ in range(4):
        if not len(rest := texts[dates.isna()]):
            break
        guess = _format_of(rest.iloc[0], day_first)
        if guess and guess.startswith("%m" if day_first else "%d") and {"d", "m"} <= set(guess):
            break
        for spelling in filter(None, (guess, *_OTHER_FORMATS)):
            if "%Y" in spelling and pd.notna(
                pd.to_datetime(rest.iloc[0], format=spelling, errors="coerce")
            ):
                read = pd.to_datetime(rest, format=spelling, utc=True, errors="coerce")
                dates = read.reindex(texts.index).where(dates.isna(), dates)
                break
    return pd.to_datetime(dates, utc=True)


def _format_of(text: str, day_first: bool) -> str | None:
    clock = ""
    if twelve_hours := re.search(
        r" \d\d?:\d\d(:\d\d)?( ?)[AaPp][Mm]$", text
    ):  # pandas misses these
        clock = f" %I:%M{':%S' * bool(twelve_hours[1])}{twelve_hours[2]}%p"
        text = text[: twelve_hours.start()]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guess = guess_datetime_format(text, day_first and not text[:4].isdigit())
    return guess and guess + clock
