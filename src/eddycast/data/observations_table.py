"""A table of observations as a frame of numbers, with our names for its known columns."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from eddycast.data.cells import Table, as_text
from eddycast.data.clock import DAYS, converted, is_dated
from eddycast.data.dates import find_times
from eddycast.data.frames import member_column, require_distinct_columns, without_empty_rows
from eddycast.data.layout import Attributes
from eddycast.data.names import bare
from eddycast.errors import EddycastError, unknown_name

LABELS = ("member", "variable")
_SYNONYMS = dict.fromkeys(("std", "stdev", "uncertainty"), "error")
_KNOWN = ("value", "error", "position", "site", "variable")


def as_numbers(table: Table, keep: Sequence[str]) -> tuple[pd.DataFrame, Attributes]:
    """All but its labels are numbers, and dates are days. The second result is their clock.

    If `keep` names any columns of values, the others go.
    """
    table = without_empty_rows(table)
    require_distinct_columns(table)
    member, named = member_column(table), isinstance(table.frame.columns[0], str)
    rest = replace(table, frame=table.frame.drop(columns=[member] if member else []))
    if not named or rest.frame.empty or not (times := find_times(rest)) or not len(times.values):
        raise EddycastError(f"{table.name} has no header with 'time'; add one, or give --time")
    labels = None if member is None else table.frame[member]
    cells = rest.frame.drop(columns=["", *times.columns], errors="ignore")
    table = replace(table, frame=cells.rename(columns=known_name))
    require_distinct_columns(table)
    columns = [*table.frame.columns]
    for column in keep:
        if column not in columns:
            raise unknown_name(f"column of {table.name}", column, columns)
    if keep:
        beside = ["error", *(f"{column}_error" for column in keep)]
        columns = [*table.frame.columns.intersection(beside), *keep]
    clock = in_days(times.clock) if is_dated(times.clock) else {}
    read = {"time": converted(times.values, times.clock, clock) if clock else times.values}
    for column in columns:
        if column == "variable":
            read[column] = as_text(table.frame[column]).to_numpy()
        elif column in (*_KNOWN, *keep) or not table.is_text(column):
            read[column] = table.numbers(column)
    if labels is not None:
        read["member"] = as_text(labels).to_numpy()
    return pd.DataFrame(read, table.frame.index), clock


def in_days(clock: Attributes) -> Attributes:
    return DAYS | {key: clock[key] for key in {"calendar"} & clock.keys()}


def known_name(label: object) -> str:
    """Our name for a column such as "Position [m]", or else its own."""
    name = _SYNONYMS.get(bare(label), bare(label))
    return name if name in _KNOWN else str(label)
