"""Find the table in a text file, as people and spreadsheets save it."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from eddycast.data.cells import MISSING, Table, decimal_mark, is_value, is_word
from eddycast.data.headers import CELLS_JUDGED, Row, find_header, lies_on_its_side
from eddycast.data.hints import Hints
from eddycast.data.limits import MOST_TABLE_BYTES, require_room
from eddycast.data.names import TIME, bare
from eddycast.errors import EddycastError

_DELIMITERS, _SPACES = "\t;|,", " "
_COMMENT = re.compile(r'^"?#(?!N/A\b|[A-Z/0]+[!?]|#{3,}[,;\t|]).*', re.MULTILINE)  # not #DIV/0!
_HEAD_LINES, _HEAD_CHARACTERS, _LONGEST_LINE = 200, 2**17, 2**26
_WIDE = 1000
_GAPS = sorted({spelling for word in MISSING for spelling in (word, word.upper())} | {"NaN"})


def read_table(path: Path, hints: Hints) -> Table:
    size = [path.stat().st_size]
    require_room(str(path), size, "save it as NetCDF or NPY", MOST_TABLE_BYTES, "bytes of text")
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _read(file, str(path), hints)
    except UnicodeError:
        raise EddycastError(f"{path} is not text in UTF-8; save it as CSV in UTF-8") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise EddycastError(f"{path} is not a whole table ({error}); save it as CSV") from error


def _read(file: TextIO, name: str, hints: Hints) -> Table:
    lines, comment = _head(file, name)
    delimiter = _delimiter([*lines.values()], hints)
    rows = [Row(number, _split(line, delimiter)) for number, line in lines.items()]
    if not (rows := [row for row in rows if row.filled]):
        raise EddycastError(f"{name} is empty; give a table of numbers")
    header, body = find_header(rows, hints)
    labelled = header is not None or any(is_word(row.cells[0]) for row in body)
    if (hints.transpose and labelled) or (
        hints.transpose is None and lies_on_its_side(header, body)
    ):
        turned = _transposed(_from_line(file, (header or body[0]).line), delimiter)
        return _read(turned, name, replace(hints, transpose=False))
    if not body:
        raise EddycastError(f"{name} has no rows of numbers; give a table of them")
    if header is None and comment.line < body[0].line:  # as NumPy writes a header
        named = Row(comment.line, _split(comment.cells[0], delimiter))
        if named.filled == max(row.filled for row in body) > 1 and all(map(is_word, named.cells)):
            header = named
    sample = (cell for row in body for cell in row.cells[:CELLS_JUDGED])
    decimal = hints.decimal or decimal_mark(sample, delimiter, name)
    frame = _body(file, name, header, body, delimiter, decimal, as_text=bool(hints.date_format))
    return Table(name, frame if header is None else _named(frame, header, name), hints, decimal)


def _head(file: TextIO, name: str) -> tuple[dict[int, str], Row]:
    """The first lines that say anything, by number, and the last comment among them."""
    lines: dict[int, str] = {}
    comment, size = Row(0, [""]), 0
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
        if "\0" in line or len(line) == _LONGEST_LINE:
            raise EddycastError(f"{name} is not a table in UTF-8; save it as CSV in UTF-8")
        if _COMMENT.match(line) and not re.match(r"#[,;\t|]\w", line):  # a column named #
            comment = Row(number, [line.lstrip("# ")])
        elif line.strip():
            lines[number], size = line, size + len(line)
        if len(lines) == _HEAD_LINES or (size > _HEAD_CHARACTERS and len(lines) > 4):
            break
    return lines, comment


def _split(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == _SPACES else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _delimiter(lines: list[str], hints: Hints) -> str:
    """The one that parts most lines, into the most numbers and dates."""
    lines, values = [line[:1000] for line in lines[len(lines) // 2 :][:20]], {}
    for delimiter in _DELIMITERS:
        rows = [_split(line, delimiter) for line in lines]
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            values[delimiter] = sum(is_value(cell) for row in rows for cell in row)
    if "," in values and (hints.decimal == "," or len(values) > 1):
        # Commas beside another delimiter are decimal marks, unless that one stands only in text.
        others = max((count for each, count in values.items() if each != ","), default=0)
        if others or (hints.decimal == "," and not any('"' in line for line in lines)):
            del values[","]
    if values:
        return max(values, key=values.__getitem__)
    return _SPACES if 2 * sum(len(line.split()) > 1 for line in lines) > len(lines) else "\t"


def _transposed(file: TextIO, delimiter: str) -> TextIO:
    rows = [_split(line, delimiter) for line in file if not _COMMENT.match(line)]
    turned = io.StringIO()
    columns = zip_longest(*filter(any, rows), fillvalue="")
    writer = csv.writer(turned, delimiter=delimiter.strip(_SPACES) or "\t", lineterminator="\n")
    writer.writerows(columns)
    turned.seek(0)
    return turned


class _Uncommented:
    """The rest of a file for pandas, with comments as empty lines."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.unended = file, ""

    def read(self, size: int = -1) -> str:
        text = self._file.read(size) + self._file.readline()
        text = _COMMENT.sub("", text) if "#" in text else text
        if text:
            self.unended = text.rpartition("\n")[2]
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")


def _from_line(file: TextIO, line: int) -> TextIO:
    file.seek(0)
    for _ in range(line - 1):
        file.readline()
    return file


def _body(
    file: TextIO,
    name: str,
    header: Row | None,
    body: list[Row],
    delimiter: str,
    decimal: str | None,
    as_text: bool,
) -> pd.DataFrame:
    first, width = body[0].line, max(len(row.cells) for row in (header or body[0], *body))
    spaced = delimiter == _SPACES
    if header is None and width > _WIDE and decimal != ",":
        with suppress(ValueError):  # pandas is slow on so many columns, but names any fault
            plain = np.loadtxt(
                _from_line(file, first), delimiter=None if spaced else delimiter, ndmin=2
            )
            return pd.DataFrame(plain, range(first, first + len(plain)), copy=False)
    rest = _Uncommented(_from_line(file, first))
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                rest,
                sep=r"\s+" if spaced else delimiter,
                names=range(width),
                index_col=False,
                dtype=str if as_text else None,
                decimal=decimal or ".",
                na_values=[""] if spaced else _GAPS,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(first - 1 + int(line[1]), name) from error
        raise
    frame.index += first
    last = _split(rest.unended, delimiter)
    if last and not is_word(last[0]) and len(last) < min(len(row.cells) for row in body[:2]):
        raise EddycastError(f"{name} is truncated, in line {frame.index[-1]}; give a whole copy")
    present = frame.notna().to_numpy()
    rows = np.flatnonzero(present.any(axis=1))
    while len(rows) and _is_remark(frame.iloc[rows[-1]], width):
        rows = rows[:-1]
    if spaced and (short := ~present[rows, -1]).any():
        raise EddycastError(
            f"line {frame.index[rows[short.argmax()]]} of {name} has fewer cells than the others; "
            "write nan for a missing one, or save the table as CSV"
        )
    skips = len(rows) and rows[-1] >= len(rows)
    if skips and not (header and any(bare(cell) in TIME for cell in header.cells)):
        # With no times to show a gap, a row of empty cells is a missing snapshot.
        lines = enumerate(islice(_from_line(file, first), rows[-1]))
        blank = (at for at, line in lines if (width == 1 or line.strip(" \n")) and "#" not in line)
        rows = np.union1d(rows, np.fromiter(blank, int))
    columns = len(header.cells) if header else np.flatnonzero(present.any(axis=0))[-1] + 1
    if (beyond := present[rows, columns:].any(axis=1)).any():
        raise _too_many_cells(frame.index[rows[beyond.argmax()]], name)
    frame = frame.iloc[:, :columns]
    return frame if len(rows) == len(frame) else frame.iloc[rows]


def _is_remark(row: pd.Series, width: int) -> bool:
    """Such as "Source: our survey", under the table."""
    cells = [str(cell).strip() for cell in row.dropna()]
    return width > 1 and all(map(is_word, cells)) and (len(cells) < width or " " in cells[0])


def _too_many_cells(line: int, name: str) -> EddycastError:
    return EddycastError(
        f"line {line} of {name} has more cells than its header or its first rows; mend it, or "
        "give --decimal , if commas are decimal marks"
    )


def _named(frame: pd.DataFrame, header: Row, name: str) -> pd.DataFrame:
    """Only the first column may stay without a name, as pandas and R write their index."""
    kept = [at for at, cell in enumerate(header.cells) if cell or frame[at].notna().any()]
    names = [header.cells[at] or (f"column_{at + 1}" if at else "") for at in kept]
    frame = frame[kept].set_axis(names, axis=1)
    if names and frame.iloc[:, 0].dtype.kind not in "fiu":  # files joined, each with its header
        repeated = (frame.iloc[:, 0] == names[0]).to_numpy(bool, na_value=False)
        frame = frame[~repeated] if repeated.any() else frame
    return frame
