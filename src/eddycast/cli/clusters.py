"""Options of the commands that can run on a cluster."""

from typing import Annotated

import typer

Shard = Annotated[
    str | None,
    typer.Option(metavar="I/N", help="Run only share I (from 0) of N, for `merge`. Needs --seed."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
