from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options


@options.reading("run")
def observe(
    run: Annotated[Path, typer.Argument(help="The true trajectories.")],
    out: options.Out,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="noise_variance, every, every_site, gaps, outliers."
        ),
    ] = None,
    variables: options.Variables = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Make noisy, thinned observations of a run, for a twin experiment."""
    from eddycast.api.info import info
    from eddycast.api.observe import observe

    named = options.assignments(settings)
    observe(run, settings=named, variables=variables or (), seed=seed, out=out, overwrite=overwrite)
    options.print_summary(info(out), as_json)
