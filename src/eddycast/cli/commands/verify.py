from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli.options import AsJson, Overwrite, Period, Seed, print_summary, reading
from eddycast.errors import EddycastError


@reading("truth")
def verify(
    model: Annotated[str, typer.Argument(help="A model file, or the name of a shipped model.")],
    truth: Annotated[list[Path], typer.Argument(help="Runs that the model was not trained on.")],
    out: Annotated[
        Path | None, typer.Option(help="A page (.html), the scores (.json) or every curve (.nc).")
    ] = None,
    members: Annotated[int, typer.Option(help="The size of each forecast ensemble.")] = 8,
    leads: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Leads in intervals, or just the longest.")
    ] = None,
    starts: Annotated[int | None, typer.Option(help="How many forecasts to make in all.")] = None,
    repeats: Annotated[
        int | None, typer.Option(help="Long runs of the model for each run of the truth.")
    ] = None,
    period: Period = None,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Group the runs by this parameter alone.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Score this as `linear`, not one fitted on the truth."),
    ] = None,
    wavenumbers: Annotated[
        int | None, typer.Option(help="The last wavenumber in the spectrum's error.")
    ] = None,
    count_jets: Annotated[
        bool, typer.Option("--count-jets", help="Compare the number of jets and its changes too.")
    ] = False,
    max_snapshots: Annotated[
        int | None, typer.Option(help="The most snapshots of the truth to read.")
    ] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Compare a model's forecasts and long runs with the truth."""
    from eddycast.api.verify import verify
    from eddycast.report.summary import summarise

    result = verify(
        model,
        truth,
        out=out,
        members=members,
        leads=_leads(leads),
        starts=starts,
        repeats=repeats,
        period=period,
        by=by,
        baseline=baseline,
        wavenumbers=wavenumbers,
        count_jets=count_jets,
        max_snapshots=max_snapshots,
        seed=seed,
        overwrite=overwrite,
    )
    summary = summarise(result)
    summary["file"] = None if out is None else str(out)
    if not as_json:
        findings = {each["topic"]: each["text"] for each in summary["findings"]}
        rest = {name: summary[name] for name in ("seed", "file")}
        notes = {f"note {number}": note for number, note in enumerate(summary["warnings"], 1)}
        summary = {"verdict": summary["verdict"]} | findings | notes | rest
    print_summary(summary, as_json)


def _leads(text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    try:
        return [int(lead) for lead in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise EddycastError(f"the leads {text!r} are not whole numbers; write 1,5,20") from None
