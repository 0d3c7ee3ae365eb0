from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli.options import AsJson, Overwrite, Period, Variables, print_summary, reading


@reading("file")
def plot(
    file: Annotated[str, typer.Argument(help="A run, a forecast, a model or other data.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A .png, .pdf or .svg file. By default, FILE's name as .png."),
    ] = None,
    member: Annotated[
        list[int] | None, typer.Option(help="A member to draw, counted from 0.")
    ] = None,
    variable: Variables = None,
    period: Period = None,
    events: Annotated[
        Path | None, typer.Option(help="What `events FILE` listed, to mark on the runs.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Draw what a file holds."""
    from eddycast.api.plot import plot

    out = out or Path(f"{Path(file).stem}.png")
    plot(
        file,
        out=out,
        members=member,
        variables=variable or (),
        period=period,
        events=events,
        overwrite=overwrite,
    )
    print_summary({"file": str(out)}, as_json)
