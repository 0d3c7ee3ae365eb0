"""Tables of observations as people and spreadsheets save them, as frames of numbers."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from eddycast.errors import EddycastError, EddycastWarning, unknown_name

LABELS = ("member", "variable")
_SYNONYMS = (
    dict.fromkeys(("date", "datetime", "timestamp"), "time")
    | dict.fromkeys(("std", "stdev", "uncertainty"), "error")
    | {"sequence": "member"}
)
_COMPACT_DATE = r"(1[89]\d\d|2[01]\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_WORD = r"[A-Za-z]"
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # and not a spreadsheet's #DIV/0!
_GAP_MARKS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999)
_KNOWN = ("time", "value", "error", "position", "site", *LABELS)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_DELIMITERS = ",;\t|"


def read_table(path: Path) -> pd.DataFrame:
    """The rows under the first line that names a `time` column, as text, indexed by line."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise EddycastError(f"{path} is not text in UTF-8; save it as CSV in UTF-8") from None
    skipped = 0
    for line in io.StringIO(text):
        skipped += 1
        delimiter = max(_DELIMITERS, key=line.count)
        header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
        header = [cell.strip('"') for cell in header]
        if "time" in map(known_name, header) and sum(map(bool, header)) > 1:
            break
    else:
        raise EddycastError(f"{path} has no header with 'time' and another column; add one")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if reader.line_num <= skipped or not any(cells) or _COMMENT.match(cells[0]):
                continue
            if any(cells[len(header) :]):
                raise EddycastError(
                    f"line {reader.line_num} of {path} has more cells than its header; mend it"
                )
            rows[reader.line_num] = cells[: len(header)] + [""] * (len(header) - len(cells))
    except csv.Error as error:
        raise EddycastError(f"{path} is not a table ({error}); save it as CSV") from error
    frame = pd.DataFrame(list(rows.values()), list(rows), header, dtype=str)
    frame = frame.loc[:, [bool(name) for name in header]]  # as a spreadsheet's row numbers are
    if delimiter != "," and not frame.map(lambda cell: "." in cell).any(axis=None):
        frame = frame.replace(",", ".", regex=True)
    return frame


def as_numbers(frame: pd.DataFrame, name: str, keep: Sequence[str]) -> tuple[pd.DataFrame, bool]:
    """The frame with all but its labels as numbers, and whether its times were dates.

    If `keep` names any columns of values, the others go.
    """
    frame = frame.rename(columns=known_name)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise EddycastError(f"{name} has two columns named {twice}; rename one")
    if "time" not in frame or frame.empty:
        raise EddycastError(f"{name} has no rows with a 'time'; give some observations")
    for column in keep:
        if column not in frame:
            raise unknown_name(f"column of {name}", column, frame.columns)
    if keep:
        beside = ["time", "member", "error", *(f"{column}_error" for column in keep)]
        frame = frame[[*frame.columns.intersection(beside), *keep]]
    times = frame["time"]
    if times.astype(str).str.fullmatch(_COMPACT_DATE).all():
        times = frame["time"] = times.astype(str).str.replace(
            _COMPACT_DATE, r"\1-\2-\3", regex=True
        )
    dated = times.dtype.kind == "M" or (times.astype(str).str.match(r"\d{4}[-/]\d\d").any())
    for column in frame.columns.difference(LABELS):
        cells = frame[column]
        if column == "time" and dated:
            dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
            numbers = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        elif cells.dtype.kind in "fiu":
            numbers = cells.astype(float)
        else:
            numbers = pd.to_numeric(cells.astype(str).str.replace("−", "-"), errors="coerce")
        faults = ~np.isfinite(numbers)
        no_numbers = faults.all() and column not in (*_KNOWN, *keep)
        if column != "time" and faults.any():
            faults &= ~(cells.isna() | cells.astype(str).str.lower().isin(_MISSING))
        if no_numbers and ("value" in frame or cells[faults].astype(str).str.match(_WORD).any()):
            del frame[column]  # a station's name or a remark
            continue
        if faults.any():
            row = int(np.argmax(faults))
            wanted = "a number or a date as 2024-01-31" if column == "time" else "a number"
            raise EddycastError(
                f"{column} is {str(cells.iloc[row])!r} on line {frame.index[row]} of {name}; "
                f"give {wanted}" + ", or leave it empty" * (column != "time")
            )
        if column != "time" and (marked := _marked_as_gaps(numbers)).any():
            warnings.warn(
                f"{numbers[marked].iloc[0]:g} in {name} is read as a gap",
                EddycastWarning,
                stacklevel=2,
            )
            numbers = numbers.mask(marked)
        frame[column] = numbers.astype(float)
    return frame, bool(dated)


def _marked_as_gaps(numbers: pd.Series) -> pd.Series:
    """Where a mark such as -9999 stands far below all else in its column."""
    marked = numbers.isin(_GAP_MARKS)
    return marked & ~(numbers[~marked] < numbers[marked].max() / 2).any()


def known_name(label: object) -> str:
    """Our name for a column or dimension such as "Time (s)", or else its own."""
    bare = re.sub(r"\s*[(\[].*[)\]]$", "", str(label)).lower()
    bare = _SYNONYMS.get(bare, bare)
    return bare if bare in _KNOWN else str(label)
