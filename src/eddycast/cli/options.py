"""Options that several commands share, and how a command prints its summary."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from eddycast.data.hints import Described, Hints
from eddycast.errors import EddycastError

Out = Annotated[Path, typer.Option(help="The file to write.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a finished or a different unfinished output.")
]
Seed = Annotated[int | None, typer.Option(help="With none, a fresh one is drawn and recorded.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A value; A,B,... to run the members for each; or A:B to draw one per member.",
    ),
]
Steps = Annotated[int, typer.Option(help="How many intervals to advance.")]
Members = Annotated[int, typer.Option(help="How many to run for each start and listed value.")]
Member = Annotated[int | None, typer.Option(help="Start from this member alone, counted from 0.")]
At = Annotated[
    str | None,
    typer.Option(metavar="INDEX", help="Start from this snapshot (from 0) or date, not the last."),
]
Period = Annotated[str | None, typer.Option(metavar="A:B", help="Use only times from A to B.")]
Variables = Annotated[
    list[str] | None, typer.Option("--variable", metavar="NAME", help="A variable to use.")
]
Forcing = Annotated[
    list[str] | None,
    typer.Option("--forcing", metavar="NAME", help="A known series that drives the state."),
]
Forcings = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The forcings' future values, if the start lacks them."),
]
System = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own step, for a model file.")
]
Architecture = Annotated[
    str | None, typer.Option(help="local (the default), transformer or linear.")
]
From = Annotated[str | None, typer.Option("--from", metavar="MODEL", help="A model to fine-tune.")]

Command = Callable[..., None]


def _flag(kind: Any, name: str, metavar: str | None, meaning: str) -> Any:
    return Annotated[kind | None, typer.Option(name, metavar=metavar, help=f"Reading: {meaning}.")]


_READING = {
    "time": _flag(str, "--time", "NAME", "the dimension or column of time, or none"),
    "member_dimension": _flag(
        str, "--member-dimension", "NAME", "the dimension or column of separate runs, or none"
    ),
    "periodic": _flag(list[str], "--periodic", "NAME[=PERIOD]", "an axis that wraps, or none"),
    "parameters": _flag(
        list[str], "--parameter", "NAME[=VALUE]", "a number that is fixed in each run, or none"
    ),
    "interval": _flag(float, "--interval", "STEP", "take the snapshots as this far apart"),
    "dimensions": _flag(str, "--dimensions", "A,B,...", "an array's axes, as member,time,y"),
    "transpose": _flag(bool, "--transpose/--no-transpose", None, "whether time runs along rows"),
    "decimal": _flag(str, "--decimal", "MARK", "a table's decimal mark, . or ,"),
    "date_format": _flag(str, "--date-format", "FORMAT", "a table's dates, as %d/%m/%Y"),
    "calendar": _flag(str, "--calendar", "NAME", "such as noleap or 360_day"),
    "missing": _flag(list[str], "--missing", "MARK", "what stands for a missing value, or none"),
}


_SPELLING = ("decimal", "date_format", "calendar", "missing")


def reading(*arguments: str, spelled_alike: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Give a command the flags that say how to read data, and apply them to these arguments.

    Those in `spelled_alike` hold other things, and take only the flags for numbers and dates.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            said = {name: flag for name in _READING if (flag := given.pop(name, None)) is not None}
            spelling = {name: flag for name, flag in said.items() if name in _SPELLING}
            for names, hints in ((arguments, said), (spelled_alike, spelling)):
                given |= {name: _described(given[name], Hints(**hints)) for name in names if hints}
            command(**given)

        flags = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in _READING.items()
        ]
        own = inspect.signature(command)
        with_flags.__signature__ = own.replace(parameters=[*own.parameters.values(), *flags])  # type: ignore[attr-defined]
        with_flags.__annotations__ = command.__annotations__ | _READING
        return with_flags

    return decorate


def _described(files: object, hints: Hints) -> object:
    if isinstance(files, list):
        return [Described(each, hints) for each in files]
    return files and Described(files, hints)


def assignments(pairs: list[str] | None) -> dict[str, str]:
    """NAME=VALUE options as a mapping. The values stay text."""
    named: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and value):
            raise EddycastError(f"{pair!r} is not a setting; write it as NAME=VALUE")
        if name in named:
            raise EddycastError(f"{name} is set twice; set it once")
        named[name] = value
    return named


def print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(summary, allow_nan=False) if as_json else "\n".join(_lines(summary)))


def _lines(summary: Mapping[str, Any], indent: str = "") -> list[str]:
    lines = []
    for name, value in summary.items():
        label = f"{indent}{name}:"
        if isinstance(value, Mapping) and value:
            lines += [label, *_lines(value, indent + "  ")]
        elif value not in (None, [], {}):
            lines.append(f"{label} {_text(value)}")
    return lines


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
