"""Progress of long jobs, on standard error. Silent outside `show_progress()`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

_SECONDS_BETWEEN_LOG_LINES = 10.0
_shown: ContextVar[bool] = ContextVar("progress_shown", default=False)


class Report(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """Show the progress of every job that runs inside this block."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def say(message: str) -> None:
    """Tell the user one line about the job in hand."""
    if _shown.get():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def task(description: str, total: float) -> Iterator[Report]:
    """A job of `total` units. Jobs started inside it are silent."""
    if not _shown.get():
        yield lambda done, note="": None
        return
    from rich.console import Console  # slow to import, and `--help` passes through this module

    console = Console(stderr=True)
    with show_progress(False):
        if not (console.is_terminal or console.is_jupyter):
            yield _log_lines(description, total)
            return
        from rich.progress import Progress, TextColumn

        columns = (*Progress.get_default_columns(), TextColumn("{task.fields[note]}", markup=False))
        with Progress(*columns, console=console, refresh_per_second=2) as bars:
            bar = bars.add_task(description, total=total, note="")
            yield lambda done, note="": bars.update(bar, completed=done, note=note)


def _log_lines(description: str, total: float) -> Report:
    last_line = time.monotonic()

    def report(done: float, note: str = "") -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LOG_LINES:
            last_line = time.monotonic()
            print(f"{description}: {done / total:.0%} {note}".rstrip(), file=sys.stderr, flush=True)

    return report
