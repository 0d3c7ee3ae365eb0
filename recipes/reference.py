"""Write docs/reference.md from the commands and functions themselves."""

import inspect
from pathlib import Path

import typer

import eddycast
from eddycast.cli.main import build_app

PAGE = Path(__file__).parents[1] / "docs/reference.md"
INTRODUCTION = """# Reference

Each command calls the Python function of the same name in `eddycast`. `recipes/reference.py` writes
this page from them. Commands that read data also take the [flags for reading](files.md).
"""


def flags(command, skipped):
    rows = ["| Argument | Default | Meaning |", "|---|---|---|"]
    for each in command.params:
        if each.name not in skipped:
            name = each.opts[0] if each.opts[0].startswith("-") else each.name.upper()
            default = "required" if each.required else each.default or ""
            rows.append(f"| `{name}` | {default} | {each.help or ''} |")
    return "\n".join(rows)


def call(name):
    function = inspect.unwrap(getattr(eddycast, name))
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    signature = signature.replace(parameters=bare, return_annotation=signature.empty)
    return f"```text\neddycast.{name}{signature}\n\n{inspect.getdoc(function)}\n```"


def page():
    commands = typer.main.get_command(build_app()).commands
    reading = set(inspect.signature(eddycast.read).parameters) - {"variables", "period"}
    parts = [INTRODUCTION.strip()]
    for name in sorted(name for name in eddycast.__all__ if name.islower() and name[0] != "_"):
        parts.append(f"## `{name}`")
        if name in commands:
            own = inspect.unwrap(commands[name].callback).__code__.co_varnames
            parts += [commands[name].help, flags(commands[name], reading - set(own))]
        parts.append(call(name))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
