"""The `eddycast` command."""

import gc
import os
import pkgutil
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Annotated, Any

import platformdirs
import typer

from eddycast.cli import commands
from eddycast.data.atomic import NO_ROOM
from eddycast.errors import EddycastError
from eddycast.interruption import leaving_on_signals
from eddycast.progress import show_progress
from eddycast.version import __version__

_USER_MISTAKE, _INTERRUPTED = 2, 128 + signal.SIGINT
_MAY_NEED_DASK = re.compile(r"^--scheduler|:[^\W\d][\w.]*$")  # or a user's module:function


class _WithoutDask(PathFinder):
    """As if Dask were not installed. xarray would spend 0.8 s of every run on importing it."""

    @classmethod
    def find_spec(cls, fullname: str, *where: Any, **named: Any) -> ModuleSpec | None:
        return None if fullname == "dask" else super().find_spec(fullname, *where, **named)


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Fast probabilistic emulators of chaotic and stochastic systems."""
    if version or context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    try:
        with show_progress(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            return build_app()(list(arguments), prog_name="eddycast", standalone_mode=False) or 0
    except EddycastError as error:
        _complain("error", error)
    except OSError as error:
        remedy = "; make room, and repeat the command" if error.errno in NO_ROOM else ""
        _complain("error", f"{error.strerror}{remedy}" if remedy else error)
    except MemoryError:
        _complain("error", "out of memory; use fewer members, or less data with --period")
    except typer.TyperException as error:
        _complain("error", f"{error.format_message()} See --help.")
    except typer.Abort:
        return _INTERRUPTED
    return _USER_MISTAKE


def _complain(level: str, message: object) -> None:
    print(f"{level}: {' '.join(str(message).split())}", file=sys.stderr)


def main() -> None:
    # Set here and not on import: a library leaves its host's JAX settings alone.
    cache = platformdirs.user_cache_path("eddycast") / "jax"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    if "xarray" not in sys.modules and not any(map(_MAY_NEED_DASK.search, sys.argv[1:])):
        sys.meta_path[:] = [_WithoutDask if each is PathFinder else each for each in sys.meta_path]
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # full searches took a tenth of the start-up
    with leaving_on_signals("interrupted; the same command goes on from any saved work"):
        if (code := run(sys.argv[1:])) == _INTERRUPTED:
            raise KeyboardInterrupt
    gc.freeze()  # or Python would search all of JAX for garbage as it exits
    sys.exit(code)
