from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options


def reproduce(
    study: Annotated[str, typer.Argument(help="The experiment: jets or dmm.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write in; by default the study's name.")
    ] = None,
    scale: Annotated[str, typer.Option(help="paper, or a factor on the default size.")] = "1",
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a paper's experiment and draw its figures."""
    from eddycast.studies.reproduce import reproduce

    summary = reproduce(study, out=out, scale=scale, seed=seed, overwrite=overwrite)
    options.print_summary(summary, as_json)
