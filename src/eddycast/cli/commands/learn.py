from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options

_UNKNOWN = "Of transition, emission, Q and R; or none. By default, what the model leaves unsaid."


@options.reading("observations", "validation", spelled_alike=["truth"])
def learn(
    observations: Annotated[
        Path, typer.Argument(help="A file of observations: an array or a table.")
    ],
    model: Annotated[Path, typer.Option(help="A model file in TOML.")],
    out: options.Out,
    unknown: Annotated[str | None, typer.Option(metavar="PARTS", help=_UNKNOWN)] = None,
    method: Annotated[
        str, typer.Option(help="filter, by likelihood; or dmm, with an inference network.")
    ] = "filter",
    system: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own step, which is run.")
    ] = None,
    emission: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own emission, which is run.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Time to take, on the clock.")] = None,
    updates: Annotated[int | None, typer.Option(help="Updates to make; repeats exactly.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A hyperparameter, such as plain=1."),
    ] = None,
    validation: Annotated[
        Path | None, typer.Option(help="Observations to choose by, in place of a held-out tenth.")
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(help="True states behind --validation, only to record scores.")
    ] = None,
    variables: options.Variables = None,
    period: options.Period = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn a model's unknown parts from noisy observations. The same command resumes."""
    from eddycast.api.learn import learn

    learned = learn(
        observations,
        model,
        unknown=unknown,
        method=method,
        system=system,
        emission=emission,
        minutes=minutes,
        updates=updates,
        settings=options.assignments(settings),
        validation=validation,
        truth=truth,
        variables=variables or (),
        period=period,
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    summary = {"out": str(out), **learned.describe()}
    if not as_json:
        del summary["settings"], summary["model"], summary["training"]["checks"]
    options.print_summary(summary, as_json)
