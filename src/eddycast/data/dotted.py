"""Months spelled 01.1980 or 1980.01, which a table's parser takes for decimals."""

import numpy as np
import pandas as pd

from eddycast.data.names import bare

_ROWS_JUDGED = 50


def dotted_months(cells: pd.Series, stated: bool = False) -> pd.Series | None:
    """Their first days. Unless `stated` or named as dates, they must step evenly over years."""
    if cells.dtype.kind not in "fO" or _counts(cells.iloc[:_ROWS_JUDGED]) is None:
        return None
    if (counts := _counts(cells)) is None:
        return None
    years, months = np.divmod(counts, 12)
    if not (stated or bare(cells.name) in ("date", "dates")):
        steps = np.diff(np.unique(counts))
        if not (np.ptp(years) and np.ptp(months) and (steps == steps.min()).mean() > 0.7):
            return None
    return pd.to_datetime(pd.DataFrame({"year": years, "month": months + 1, "day": 1}, cells.index))


def _counts(cells: pd.Series) -> np.ndarray | None:
    """Months since the year 0, if every cell can be read so."""
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (len(numbers) and np.isfinite(numbers).all()):
        return None
    whole, part = np.divmod(numbers, 1)
    years, months = (whole, 100 * part) if whole[0] > 12 else (10_000 * part, whole)
    for each, least, most in ((years, 1600, 2299), (months, 1, 12)):
        if (np.abs(each - np.round(each).clip(least, most)) > 1e-6).any():
            return None
    return np.round(12 * years + months - 1).astype(int)
