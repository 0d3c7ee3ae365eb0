from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options


@options.reading("data")
def tune(
    data: Annotated[
        list[Path], typer.Argument(help="NetCDF, Zarr, CSV, NPY or NPZ files, or a glob.")
    ],
    out: options.Out,
    trials: Annotated[int, typer.Option(help="How many models to train.")] = 20,
    architecture: options.Architecture = None,
    from_model: options.From = None,
    minutes: Annotated[float | None, typer.Option(help="For each trial; by default 1.")] = None,
    updates: Annotated[int | None, typer.Option(help="For each trial; repeats exactly.")] = None,
    variables: options.Variables = None,
    forcings: options.Forcing = None,
    period: options.Period = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A,B or A:B to search; a value to hold."),
    ] = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Search for an emulator's hyperparameters, and save the best model. It resumes."""
    from eddycast.api.tune import tune

    described = tune(
        data,
        out=out,
        trials=trials,
        architecture=architecture,
        from_model=from_model,
        minutes=minutes,
        updates=updates,
        variables=variables or (),
        forcings=forcings or (),
        period=period,
        settings=options.assignments(settings),
        seed=seed,
        overwrite=overwrite,
    ).describe()
    records = described["training"]["trials"]
    summary = {
        "out": str(out),
        "seed": described["seed"],
        "best": records[described["training"]["best_trial"]],
        "score_of_defaults": records[0]["score"],
    }
    options.print_summary(summary | ({"trials": records} if as_json else {}), as_json)
