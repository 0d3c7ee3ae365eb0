from pathlib import Path
from typing import Annotated, Any

import typer

from eddycast.cli import options


@options.reading("data")
def train(
    data: Annotated[
        list[Path], typer.Argument(help="NetCDF, Zarr, CSV, NPY or NPZ files, or a glob.")
    ],
    out: options.Out,
    architecture: options.Architecture = None,
    from_model: options.From = None,
    minutes: Annotated[float | None, typer.Option(help="Time to take, on the clock.")] = None,
    updates: Annotated[int | None, typer.Option(help="Updates to make; repeats exactly.")] = None,
    variables: options.Variables = None,
    forcings: options.Forcing = None,
    period: options.Period = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A hyperparameter, such as width=48."),
    ] = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn an emulator from trajectories. The same command resumes after an interruption."""
    from eddycast.api.train import train

    model = train(
        data,
        architecture=architecture,
        from_model=from_model,
        minutes=minutes,
        updates=updates,
        variables=variables or (),
        forcings=forcings or (),
        period=period,
        settings=options.assignments(settings),
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    summary: dict[str, Any] = {"out": str(out), **model.describe()}
    if not as_json:
        del summary["settings"]
        for detail in ("checks", "from", "stretch_fingerprints", "census", "baselines"):
            summary["training"].pop(detail, None)
        summary["comparison"] = summary["training"].pop("comparison", None)
    options.print_summary(summary, as_json)
