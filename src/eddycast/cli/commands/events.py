import os
from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import clusters, options
from eddycast.cli.results import Plot, report, require_plot
from eddycast.progress import show_progress

Event = Annotated[
    str | None, typer.Option(help="nucleation, coalescence, or your own MODULE:FUNCTION.")
]


def _level(words: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="NAME=VALUE", help=words)


@options.reading("source", "start", spelled_alike=["forcings"])
def events(
    source: Annotated[
        list[str], typer.Argument(help="Models or a system; or data, to list its events.")
    ],
    out: Annotated[Path | None, typer.Option(help="The NetCDF file to write.")] = None,
    start: Annotated[
        Path | None,
        typer.Option(help="Trajectories, or a result of `assimilate`. `jets` brings its own."),
    ] = None,
    event: Event = None,
    above: Annotated[str | None, _level("The event is a variable above this.")] = None,
    below: Annotated[str | None, _level("The event is a variable below this.")] = None,
    where: Annotated[
        str | None,
        typer.Option(help="max, min, mean, or a site such as y=3.1. By default, anywhere."),
    ] = None,
    duration: Annotated[int, typer.Option(help="Snapshots in a row that it has to last.")] = 1,
    before: Annotated[str | None, typer.Option(help="A rival event, named as for --event.")] = None,
    before_above: Annotated[str | None, _level("The rival is a variable above this.")] = None,
    before_below: Annotated[str | None, _level("The rival is a variable below this.")] = None,
    steps: Annotated[int | None, typer.Option(help="How many intervals to look ahead.")] = None,
    members: Annotated[
        int | None, typer.Option(help="For each start, and each repeat; 1,000 by default.")
    ] = None,
    method: Annotated[str, typer.Option(help="direct, or splitting for small odds.")] = "direct",
    score: Annotated[
        str | None, typer.Option(help="For splitting: an emulator, or MODULE:FUNCTION.")
    ] = None,
    repeats: Annotated[int | None, typer.Option(help="Of splitting; 10 by default.")] = None,
    system: options.System = None,
    forcings: options.Forcings = None,
    settings: options.Set = None,
    member: options.Member = None,
    at: options.At = None,
    period: options.Period = None,
    plot: Plot = None,
    shard: clusters.Shard = None,
    scheduler: clusters.Scheduler = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Give the odds of an event, or list a run's. The same command resumes after a kill."""
    from eddycast.api.events import events

    require_plot(plot, overwrite, shard)
    result = events(
        source if steps is None else [os.fspath(each) for each in source],
        start,
        event=event,
        above=above,
        below=below,
        where=where,
        duration=duration,
        before=before,
        before_above=before_above,
        before_below=before_below,
        steps=steps,
        members=members,
        method=method,
        score=score,
        repeats=repeats,
        system=system,
        forcings=forcings,
        settings=options.assignments(settings) or None,
        member=member,
        at=at,
        period=period,
        shard=shard,
        scheduler=scheduler,
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    if plot is not None and steps is None:
        from eddycast.api.plot import plot as draw

        with show_progress(False):  # what the file holds has been said
            draw(source[0], events=result, period=period, out=plot, overwrite=overwrite)
        plot = None
    report(result, out, plot, overwrite, as_json)
