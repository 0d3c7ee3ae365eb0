"""Hold Ctrl-C and SIGTERM back until a job can save its work, and then leave cleanly."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def leaving_on_signals(farewell: str) -> Iterator[None]:
    """For a whole program: either signal unwinds the block and ends it, with no traceback."""
    caught: list[int] = []

    def interrupt(number: int, _: object) -> None:
        caught.append(number)
        raise KeyboardInterrupt

    def unraisable(event: "sys.UnraisableHookArgs") -> None:
        if not caught:
            sys.__unraisablehook__(event)
        elif event.exc_type is KeyboardInterrupt:  # it was lost in a garbage collector's callback
            threading.Timer(0.01, os.kill, (os.getpid(), caught[0])).start()

    sys.unraisablehook = unraisable
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        yield
    except BaseException as error:  # an interrupted import may raise anything
        if not (caught or isinstance(error, KeyboardInterrupt)):
            raise
        print(farewell, file=sys.stderr, flush=True)
        # XLA may still be compiling on a thread, and crashes if Python shuts down around it.
        os._exit(128 + (caught[0] if caught else signal.SIGINT))
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def saving_on_signals(save: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Yield a function to call wherever `save` is safe. A signal takes its usual effect there.

    A second signal does not wait.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    usual = {number: signal.getsignal(number) for number in _SIGNALS}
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
