from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import clusters, options


def simulate(
    system: Annotated[
        str,
        typer.Argument(
            help="beta-plane, lorenz96, lorenz63, kuramoto-sivashinsky, linear, or "
            "MODULE:FUNCTION, which runs your own step."
        ),
    ],
    steps: options.Steps,
    out: options.Out,
    members: options.Members = 1,
    settings: options.Set = None,
    spin_up: Annotated[
        int | None,
        typer.Option(help="Intervals to run and drop first. By default, enough to settle."),
    ] = None,
    start: Annotated[
        Path | None, typer.Option(help="A run to continue (with its seed) or to branch from.")
    ] = None,
    member: options.Member = None,
    at: options.At = None,
    period: options.Period = None,
    save_field: Annotated[
        bool, typer.Option("--save-field", help="Also save the full field at every snapshot.")
    ] = False,
    restart_every: Annotated[int, typer.Option(help="Snapshots between kept states.")] = 200,
    observations: Annotated[
        Path | None, typer.Option(help="Also write noisy observations of the run to this file.")
    ] = None,
    observing: Annotated[
        list[str] | None,
        typer.Option(
            "--observe",
            metavar="NAME=VALUE",
            help="For --observations: noise_variance, every, every_site, gaps, outliers.",
        ),
    ] = None,
    shard: clusters.Shard = None,
    scheduler: clusters.Scheduler = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a system's equations. The same command resumes after a kill."""
    from eddycast.api.info import info
    from eddycast.api.simulate import simulate

    simulate(
        system,
        steps=steps,
        members=members,
        settings=options.assignments(settings),
        spin_up=spin_up,
        start=start,
        member=member,
        at=at,
        period=period,
        save_field=save_field,
        restart_every=restart_every,
        observations=observations,
        observing=options.assignments(observing),
        shard=shard,
        scheduler=scheduler,
        seed=seed,
        out=out,
        overwrite=overwrite,
    ).close()
    options.print_summary(info(out), as_json)
