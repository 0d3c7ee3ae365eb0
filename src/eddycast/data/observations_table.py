"""Tables of observations as people and spreadsheets save them, as frames of numbers."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from eddycast.errors import EddycastError, unknown_name

LABELS = ("member", "variable")
DATE_UNITS = "days since 1970-01-01"
_SYNONYMS = {"date": "time", "sequence": "member"}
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
        if "time" in map(_column_name, header) and sum(map(bool, header)) > 1:
            break
    else:
        raise EddycastError(f"{path} has no header with 'time' and another column; add one")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if reader.line_num <= skipped or not any(cells) or cells[0].startswith("#"):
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
    frame = frame.rename(columns=lambda column: _column_name(str(column)))
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise EddycastError(f"{name} has two columns named {twice}; rename one")
    if "time" not in frame or frame.empty:
        raise EddycastError(f"{name} has no rows with a 'time'; give some observations")
    for column in keep:
        if column not in frame:
            raise unknown_name(f"column of {name}", column, frame.columns)
    if keep:
        frame = frame[[*frame.columns.intersection(["time", "member", "error"]), *keep]]
    times = frame["time"]
    dated = times.dtype.kind == "M" or (times.astype(str).str.match(r"\d{4}-\d\d").any())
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
        if "value" in frame and column not in _KNOWN and faults.all():
            del frame[column]  # a station's name or a remark
            continue
        if column != "time" and faults.any():
            faults &= ~(cells.isna() | cells.astype(str).str.lower().isin(_MISSING))
        if faults.any():
            row = int(np.argmax(faults))
            wanted = "a number or a date as 2024-01-31" if column == "time" else "a number"
            raise EddycastError(
                f"{column} is {str(cells.iloc[row])!r} on line {frame.index[row]} of {name}; "
                f"give {wanted}" + ", or leave it empty" * (column != "time")
            )
        frame[column] = numbers.astype(float)
    return frame, bool(dated)


def _column_name(text: str) -> str:
    lower = _SYNONYMS.get(text.lower(), text.lower())
    return lower if lower in _KNOWN else text
