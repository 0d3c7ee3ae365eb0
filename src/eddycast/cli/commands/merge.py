from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options


def merge(
    shards: Annotated[list[Path], typer.Argument(help="What each --shard I/N wrote.")],
    out: options.Out,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Join the shards of one command. A missing one is named."""
    from eddycast.api.info import info
    from eddycast.api.merge import merge

    merge(shards, out=out, overwrite=overwrite).close()
    options.print_summary(info(out), as_json)
