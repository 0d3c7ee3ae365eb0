"""Hold Ctrl-C and SIGTERM back until a job can save its work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def saving_on_signals(save: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Yield a function to call wherever `save` is safe. A signal takes its usual effect there.

    A second signal does not wait.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    usual = {number: handler for number, handler in usual.items() if handler is not None}
    held: list[int] = []

    def release() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        held.append(number)
        release()

    def hold() -> None:
        for number in usual:
            signal.signal(number, note)

    def safe_point() -> None:
        if held:
            save()
            signal.raise_signal(held.pop())
            hold()  # the program's own handler chose to go on

    hold()
    try:
        yield safe_point
        safe_point()
    finally:
        release()
