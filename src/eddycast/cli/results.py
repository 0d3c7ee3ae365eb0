"""How a command shows a result that carries its own summary and figure."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eddycast.cli.options import print_summary
from eddycast.errors import EddycastError

if TYPE_CHECKING:
    import xarray as xr

_SHOWN = (("seed", int), ("shard", str))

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
    about: dict[str, object] = {"file": str(out)} if out else {}
    about |= {name: as_type(result.attrs[name]) for name, as_type in _SHOWN if name in result.attrs}
    print_summary(about | json.loads(result.attrs.get("summary", "{}")), as_json)
