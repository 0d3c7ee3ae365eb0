"""Tell a table's names and units from the titles above them and the data below."""

import re
from itertools import zip_longest
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pandas as pd

from eddycast.data.cells import is_value, is_word
from eddycast.data.hints import Hints
from eddycast.data.names import TIME, bare

CELLS_JUDGED = 40
_UNIT = re.compile(
    r"[(\[].*|\S+/\S+|.*\w\^?-\d|[kcm]?[mgsWV]|[hk]?Pa|°\w?|deg\w*|[K%1-]|pp[mb]v?|days?|hours?"
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def find_header(rows: list[Row], hints: Hints) -> tuple[Row | None, list[Row]]:
    """The row of names, with the units from a row under it, and the rows of data."""
    later = rows[len(rows) // 2 :]
    width = median_high(row.filled for row in later)
    columns = zip_longest(*(row.cells[:CELLS_JUDGED] for row in later), fillvalue="")
    numeric = [
        position
        for position, cells in enumerate(columns)
        if sum(map(is_value, cells)) >= max(sum(map(is_word, cells)), 1)
    ]
    names: list[Row] = []
    for position, row in enumerate(rows):
        cells = [row.cells[each] for each in numeric if each < len(row.cells)]
        words, values = sum(map(is_word, cells)), sum(map(is_value, cells))
        full, timed = row.filled >= max(width - 1, min(width, 2)), _names_time(row, hints)
        if names and _names_time(names[-1], hints) and not values and words and not timed:
            return _with_units(names[-1], row), rows[position + 1 :]
        if full and (words > values or (timed and width > 2) or _counts(row, rows[position + 1 :])):
            if names and not timed and (_names_time(names[-1], hints) or not words):
                return names[-1], rows[position:]
            names.append(row)
        elif values and (names or (2 * values > len(numeric) and not words)):
            break
    else:
        return (names[-1] if names else None), []
    if len(names) > 1 and _are_units(names[-1]) and not _names_time(names[-1], hints):
        return _with_units(*names[-2:]), rows[position:]
    if (
        not names
        and position
        and _split_by_decimal_commas(rows[position - 1], rows[position:], hints)
    ):
        return rows[position - 1], rows[position:]  # which is refused for its extra cells
    if not names:  # a first row with a fault is no title
        position = next(at for at, row in enumerate(rows) if at == position or row.filled >= width)
    return (names[-1] if names else None), rows[position:]


def _split_by_decimal_commas(above: Row, body: list[Row], hints: Hints) -> bool:
    """Whether a line of words may name the columns, though the rows have up to twice as many."""
    whole = all(cell.lstrip("-").isdigit() for row in body for cell in row.cells[1:CELLS_JUDGED])
    narrow = all(row.filled <= 2 * above.filled for row in body) and all(map(is_word, above.cells))
    return whole and narrow and hints.decimal is None


def _names_time(row: Row, hints: Hints) -> bool:
    return any(bare(cell) in (*TIME, bare(hints.time or "time")) for cell in row.cells[:500])


def _counts(row: Row, later: list[Row]) -> bool:
    """Whether it holds the positions of the columns: 0, 1, 2, or a word and ordered numbers."""
    if not later or len(row.cells) < 2:
        return False
    counting = [str(number) for number in range(len(row.cells) + 1)]
    if row.cells in (counting[:-1], counting[1:]):
        return len(row.cells) > 2 and not all(cell.isdigit() for cell in later[0].cells)
    if is_value(row.cells[0]) or not all(is_value(each.cells[0]) for each in later[:20]):
        return False
    steps = np.diff(pd.to_numeric(row.cells[1:], errors="coerce"))
    ordered = len(steps) > 1 and ((steps > 0).all() or (steps < 0).all())
    return bool(ordered) or row.cells == ["", *counting[:-2]]


def _are_units(row: Row) -> bool:
    cells = [cell for cell in row.cells if cell]
    known = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
    return len(set(cells)) < len(cells) or 2 * known > len(cells)


def _with_units(names: Row, units: Row) -> Row:
    if names.filled > 1 and units.filled == 1 and units.cells[0]:  # a remark
        return Row(units.line, names.cells)
    pairs = zip_longest(names.cells, (cell.strip("()[]") for cell in units.cells), fillvalue="")
    return Row(units.line, [f"{name} [{unit}]" if name and unit else name for name, unit in pairs])


def lies_on_its_side(header: Row | None, body: list[Row]) -> bool:
    return (
        header is not None
        and bare(header.cells[0]) in TIME
        and len(header.cells) > 2
        and all(map(is_value, header.cells[1:CELLS_JUDGED]))
        and all(is_word(row.cells[0]) for row in body)
    )
