"""How a command shows a result that carries its own summary and figure."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eddycast.cli.options import print_summary
from eddycast.errors import EddycastError

if TYPE_CHECKING:
    import xarray as xr

Plot = Annotated[Path | None, typer.Option(help="Also draw the result in this .png, .pdf or .svg.")]


def require_plot(plot: Path | None, overwrite: bool, shard: str | None = None) -> None:
    """Refuse, before the work, a figure that could not be made after it."""
    if plot is not None:
        from eddycast.api.plot import require_figure

        if shard is not None:
            raise EddycastError("one shard cannot be drawn; plot the result of `merge`")
        require_figure(plot, overwrite)


def report(
    result: "xr.Dataset", out: Path | None, plot: Path | None, overwrite: bool, as_json: bool
) -> None:
    if plot is not None:
        from eddycast.api.plot import plot as draw

        draw(result, out=plot, overwrite=overwrite)
    about = {
        "file": out and str(out),
        "seed": result.attrs.get("seed"),
        "shard": result.attrs.get("shard"),
    }
    about = {
        name: value.item() if hasattr(value, "item") else value for name, value in about.items()
    }  # type: ignore[union-attr]
    summary = json.loads(result.attrs.get("summary", "{}"))
    print_summary(
        {name: value for name, value in about.items() if value is not None} | summary, as_json
    )
