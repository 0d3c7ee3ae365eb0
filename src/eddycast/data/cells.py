"""A table's cells as numbers, however they were spelled, and the marks that stand for gaps."""

import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from eddycast.data.hints import NONE, Hints
from eddycast.errors import EddycastError, EddycastWarning

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "-", "--", "–", "?")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SURE_MARKS = (
    *(-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -99.99, -99.9),
    *(-9.99e8, 1e20, 1e30, -1e30, -1e34, 1e36),
)
# These may be a pressure or a count, so a variable that holds nothing else keeps them.
_GAP_MARKS = (*_SURE_MARKS, 999.9, 9999, 9999.9, -99, -32768)
_MONTH = f"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}"
_VALUE = re.compile(
    rf"(?:[-+−(]?[.,]?|{_MONTH}[ .,/-]+)\d"
    rf"(?:[\d\s.,:/'’+−)-]|[edtmq](?=[-+]?\d)|{_MONTH}|[ap]m|z|utc|gmt)*+|[-+]?inf",
    re.IGNORECASE,
)
_EITHER_MARK = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand or one
_DOTTED_MONTH = re.compile(r"(0?[1-9]|1[0-2])\.[12]\d{3}|[12]\d{3}\.(0[1-9]|1[0-2])")
_DECIMAL = re.compile(r"[-+−]?(?:\d{1,3}(?:([.,\s'’])\d{3})+|\d*)(?!\1)([.,])\d+(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame
    """Indexed by line. Its columns are integers if it has no header."""
    hints: Hints
    decimal: str | None = None
    """None where nothing shows it. A point is then taken, and a comma refused."""

    def fault(self, cells: pd.Series, wrong: np.ndarray, remedy: str) -> EddycastError:
        row = int(np.argmax(wrong))
        cell = "empty" if pd.isna(cells.iloc[row]) else repr(str(cells.iloc[row])[:40])
        column = cells.name if isinstance(cells.name, str) else f"column {cells.name + 1}"
        return EddycastError(
            f"{column or 'the first column'} is {cell} on line {cells.index[row]} of {self.name}; "
            f"{remedy}"
        )

    def parsed(self, cells: pd.Series) -> np.ndarray:
        """NaN for whatever is no number."""
        if cells.dtype.kind in "fiu":
            return cells.to_numpy(float, na_value=np.nan)
        codes, distinct = pd.factorize(cells)
        numbers = [self._number(cell) for cell in distinct.tolist()]
        return np.array([*numbers, np.nan])[codes]

    def is_text(self, column: Hashable) -> bool:
        """Whether it holds words, such as a station's name or a remark, and no number."""
        cells = self.frame[column]
        if cells.dtype.kind in "fiu" or np.isfinite(self.parsed(cells)).any():
            return False
        return any(str(cell).strip()[:1].isalpha() for cell in cells[~self.absent(cells)].unique())

    def absent(self, cells: pd.Series) -> np.ndarray:
        words = [*MISSING, *(mark.lower() for mark in self.hints.marks)]
        return (cells.isna() | cells.astype(str).str.strip().str.lower().isin(words)).to_numpy()

    def numbers(self, column: Hashable) -> np.ndarray:
        """With NaN for gaps. Any other cell that is no number is refused."""
        cells = self.frame[column]
        numbers = self.parsed(cells)
        unread = np.isinf(numbers) if cells.dtype.kind in "fiu" else ~np.isfinite(numbers)
        if unread.any() and (wrong := ~self.absent(odd := cells[unread])).any():
            remedy = "give a number, leave it empty, or name it with --missing"
            if re.fullmatch(r"[-+−\d]*[.,][\d.,]+", str(odd[wrong].iloc[0]).strip()):
                remedy = "use one decimal mark throughout, and give it with --decimal"
            raise self.fault(odd, wrong, remedy)
        if marks := numeric_marks(self.hints):
            numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
        return numbers if NONE in self.hints.marks else without_gap_marks(numbers, self.name)

    def _number(self, cell: object) -> float:
        if not isinstance(cell, str):
            return float(cell) if isinstance(cell, Real) and not isinstance(cell, bool) else np.nan
        text = cell.strip().replace("−", "-").lower().replace("d", "e")  # Fortran writes 1.0D+00
        groups = {None: "", ".": ",", ",": "."}[self.decimal]
        if grouped := re.match(rf"[-+]?[1-9]\d{{0,2}}([{groups}\s'’])\d{{3}}(\1\d{{3}})*\b", text):
            text = grouped[0].replace(grouped[1], "") + text[grouped.end() :]
        if "_" in text or (self.decimal == "," and "." in text):
            return np.nan
        try:
            return float(text.replace(",", ".") if self.decimal == "," else text)
        except ValueError:
            return np.nan


def as_text(cells: pd.Series) -> pd.Series:
    """As they were typed, though pandas took whole numbers beside a gap for fractions."""
    if cells.dtype.kind == "f" and (cells.dropna() % 1 == 0).all() and cells.abs().max() < 2**63:
        cells = cells.astype("Int64")
    return cells.astype(str).where(cells.notna(), "").str.strip()


def is_value(cell: str) -> bool:
    """Whether it looks like a number or a date."""
    return bool(_VALUE.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_value(cell)


def decimal_mark(cells: Iterable[str], delimiter: str, name: str) -> str | None:
    """The mark that these cells show, or None if none of them has one."""
    marks, doubtful, months = [], [], False
    for cell in cells:
        if _EITHER_MARK.fullmatch(cell):
            doubtful.append(cell)
        elif _DOTTED_MONTH.fullmatch(cell):  # no evidence against decimal commas beside it
            months = True
        elif match := _DECIMAL.fullmatch(cell):
            marks.append(match[2])
        elif match := re.fullmatch(r"[-+−]?\d{1,3}([.,])\d{3}(\1\d{3})+", cell):
            marks.append("," if match[1] == "." else ".")
    if marks or (months and not (doubtful and delimiter == ";")):
        return max(".,", key=marks.count)
    usual = "," if delimiter == ";" else "."
    for cell in doubtful:
        if usual not in cell:
            raise EddycastError(
                f"{cell!r} in {name} may have a decimal mark or a separator of thousands; give the "
                "decimal mark with --decimal"
            )
    return usual if doubtful and usual == "," else None


def numeric_marks(hints: Hints) -> list[float]:
    numbers = pd.to_numeric(pd.Series(hints.marks), errors="coerce") if hints.marks else ()
    return [float(number) for number in numbers if np.isfinite(number)]


def without_gap_marks(
    values: np.ndarray,
    name: str,
    wider: Callable[[], np.ndarray] = lambda: np.empty(0),
    marks: Sequence[float] = _GAP_MARKS,
) -> np.ndarray:
    """With NaN where a mark such as -9999 stands far beyond all else.

    `wider` gives more of the variable, as a few values cannot show what is far.
    """
    if not values.size:
        return values
    known = _in_both_precisions(marks)
    for extreme in (np.fmin, np.fmax):
        while (mark := extreme.reduce(values, axis=None)) in known:
            pool = np.append(values, wider())
            others = pool[np.isfinite(pool) & ~np.isin(pool, known)]
            if (others / mark > 0.5).any() or not (
                others.size or mark in _in_both_precisions(_SURE_MARKS)
            ):
                break
            warnings.warn(
                f"{mark:g} in {name} is read as a gap; keep it with --missing none",
                EddycastWarning,
                stacklevel=2,
            )
            values = np.where(values == mark, np.nan, values)
    return values


def _in_both_precisions(marks: Sequence[float]) -> np.ndarray:
    return np.append(np.array(marks, float), np.array(marks, np.float32))
