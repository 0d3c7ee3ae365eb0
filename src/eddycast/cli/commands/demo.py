from pathlib import Path
from typing import Annotated

import typer

from eddycast.cli import options


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write in.")] = Path("eddycast-demo"),
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Simulate jets, train an emulator, forecast and verify, in under 3 minutes."""
    from eddycast.report.summary import summarise
    from eddycast.studies.demo import PAGE, demo

    result = demo(out, seed=seed, overwrite=overwrite)
    scores = summarise(result) if as_json else {}
    options.print_summary({**scores, "page": str(out.expanduser().resolve() / PAGE)}, as_json)
