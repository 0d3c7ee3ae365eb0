from typing import Annotated

import typer

from eddycast.cli.options import AsJson, print_summary, reading


@reading("file")
def info(
    file: Annotated[str, typer.Argument(help="A run, a forecast, a model or other data.")],
    as_json: AsJson = False,
) -> None:
    """Say what a file holds and what made it."""
    from eddycast.api.info import info

    print_summary(info(file), as_json)
