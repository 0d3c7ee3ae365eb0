from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options, results

_METHODS = (
    "kalman-, extended- or unscented- with filter or smoother; enkf, etkf, letkf, "
    "iterative-smoother, particle-filter or network. By default, one that suits the model."
)


@options.reading("observations", spelled_alike=["truth", "forcings"])
def assimilate(
    observations: Annotated[
        Path, typer.Argument(help="A file of observations: an array or a table.")
    ],
    model: Annotated[Path, typer.Option(help="A model file in TOML, or what `learn` wrote.")],
    out: options.Out,
    method: Annotated[str | None, typer.Option(metavar="NAME", help=_METHODS)] = None,
    system: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own step, which is run.")
    ] = None,
    emission: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own emission, which is run.")
    ] = None,
    members: Annotated[int | None, typer.Option(help="The size of the ensemble.")] = None,
    inflation: Annotated[
        float | None, typer.Option(help="A fixed factor on anomalies. By default it adapts.")
    ] = None,
    radius: Annotated[float | None, typer.Option(help="Of letkf's taper, in grid points.")] = None,
    lag: Annotated[int | None, typer.Option(help="The iterative smoother's window.")] = None,
    rotate: Annotated[bool | None, typer.Option(help="Mix the members after each update.")] = None,
    outlier_threshold: Annotated[
        float, typer.Option(help="Reject values this many standard deviations off; 0 keeps all.")
    ] = 5.0,
    estimate: Annotated[
        str | None,
        typer.Option(
            metavar="Q,R|none",
            help="Scale the model's or the observations' noise to fit. By default, only if the "
            "observations contradict it and the method is chosen for you or adapts its inflation.",
        ),
    ] = None,
    withhold: Annotated[
        float, typer.Option(metavar="SHARE", help="Also run without this share, and score it.")
    ] = 0.0,
    truth: Annotated[Path | None, typer.Option(help="True states to score against.")] = None,
    start: Annotated[Path | None, typer.Option(help="An earlier result to go on from.")] = None,
    forcings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An emulator's forcings, if the observations lack them."),
    ] = None,
    plot: results.Plot = None,
    variables: options.Variables = None,
    period: options.Period = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Estimate the state, and its uncertainty, from noisy and gappy observations."""
    from eddycast.api.assimilate import assimilate

    results.require_plot(plot, overwrite)
    result = assimilate(
        observations,
        model,
        method=method,
        system=system,
        emission=emission,
        members=members,
        inflation=inflation,
        radius=radius,
        lag=lag,
        rotate=rotate,
        outlier_threshold=outlier_threshold,
        estimate=estimate,
        withhold=withhold,
        truth=truth,
        start=start,
        forcings=forcings,
        variables=variables or (),
        period=period,
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    results.report(result, out, plot, overwrite, as_json)
