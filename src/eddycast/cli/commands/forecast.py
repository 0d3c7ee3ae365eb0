from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options


def forecast(
    model: Annotated[str, typer.Argument(help="An emulator's file.")],
    start: Annotated[Path, typer.Option(help="The trajectories to continue.")],
    steps: options.Steps,
    out: options.Out,
    members: options.Members = 1,
    settings: options.Set = None,
    member: options.Member = None,
    at: options.At = None,
    period: options.Period = None,
    keep_every: Annotated[int, typer.Option(metavar="K", help="Save only every Kth state.")] = 1,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Run an ensemble of an emulator. The same command resumes after a kill."""
    from eddycast.api.forecast import forecast
    from eddycast.api.info import info

    forecast(
        model,
        start,
        steps=steps,
        members=members,
        settings=options.assignments(settings),
        member=member,
        at=at,
        period=period,
        keep_every=keep_every,
        seed=seed,
        out=out,
        overwrite=overwrite,
    ).close()
    options.print_summary(info(out), as_json)
