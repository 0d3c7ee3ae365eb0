from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import clusters, options


@options.reading("start", spelled_alike=["forcings"])
def forecast(
    model: Annotated[
        str, typer.Argument(help="`jets`, an emulator, a model in TOML, or what `learn` wrote.")
    ],
    steps: options.Steps,
    out: options.Out,
    start: Annotated[
        Path | None,
        typer.Option(help="Trajectories, or a result of `assimilate`. `jets` brings its own."),
    ] = None,
    members: Annotated[
        int | None,
        typer.Option(help="For each start: by default 1, or all of a posterior's ensemble."),
    ] = None,
    system: options.System = None,
    settings: options.Set = None,
    forcings: options.Forcings = None,
    member: options.Member = None,
    at: options.At = None,
    period: options.Period = None,
    keep_every: Annotated[int, typer.Option(metavar="K", help="Save only every Kth state.")] = 1,
    shard: clusters.Shard = None,
    scheduler: clusters.Scheduler = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Run an ensemble of a model. The same command resumes after a kill."""
    from eddycast.api.forecast import forecast
    from eddycast.api.info import info

    forecast(
        model,
        start,
        steps=steps,
        members=members,
        system=system,
        settings=options.assignments(settings),
        forcings=forcings,
        member=member,
        at=at,
        period=period,
        keep_every=keep_every,
        shard=shard,
        scheduler=scheduler,
        seed=seed,
        out=out,
        overwrite=overwrite,
    ).close()
    options.print_summary(info(out), as_json)
