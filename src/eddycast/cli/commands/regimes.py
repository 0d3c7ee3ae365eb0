from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import clusters, options
from eddycast.cli.results import Plot, report, require_plot


@options.reading("start", "truth")
def regimes(
    model: Annotated[str, typer.Argument(help="`jets`, an emulator, or a system.")],
    out: options.Out,
    start: Annotated[
        Path | None, typer.Option(help="Runs to set out from. `jets` brings its own.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A:B or A,B,... to map; or one value."),
    ] = None,
    points: Annotated[int, typer.Option(help="Values to take from a range.")] = 25,
    members: Annotated[int, typer.Option(help="Runs at each value.")] = 16,
    steps: options.Steps = 4000,
    spin_up: Annotated[
        int | None, typer.Option(help="Intervals to drop first; a quarter of --steps by default.")
    ] = None,
    truth: Annotated[
        list[Path] | None, typer.Option(help="Runs of the solver, to draw on top.")
    ] = None,
    plot: Plot = None,
    shard: clusters.Shard = None,
    scheduler: clusters.Scheduler = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Map the number of jets against a parameter. The same command resumes after a kill."""
    from eddycast.api.regimes import regimes

    require_plot(plot, overwrite, shard)
    result = regimes(
        model,
        start,
        settings=options.assignments(settings),
        points=points,
        members=members,
        steps=steps,
        spin_up=spin_up,
        truth=truth or (),
        shard=shard,
        scheduler=scheduler,
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    report(result, out, plot, overwrite, as_json)
