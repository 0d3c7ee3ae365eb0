"""Draw what a file, a dataset or a model holds."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from eddycast.api.info import holds_tensors, is_model, path_of
from eddycast.data.atomic import PathLike, replacing, require_writable
from eddycast.data.labels import label
from eddycast.data.netcdf import Source, open_dataset, settings_of
from eddycast.data.tensors import read_tensors
from eddycast.data.times import rows_within
from eddycast.errors import EddycastError
from eddycast.report.assimilation import posterior_figure
from eddycast.report.curves import training_curves
from eddycast.report.overview import overview

if TYPE_CHECKING:  # a plot of a NetCDF file should not wait for JAX
    from eddycast.emulators.interface import Emulator

_FORMATS = ("png", "pdf", "svg", "jpg")
_OWN_FIGURES = {
    "verification": "eddycast.report.curves:verification_curves",
    "events": "eddycast.report.events:odds_figure",
    "regimes": "eddycast.report.regimes:regimes_figure",
}
"""By the kind of file. Every other kind is drawn as trajectories."""


def plot(
    source: "Source | Emulator",
    *,
    out: PathLike | None = None,
    members: int | Sequence[int] | None = None,
    variables: Sequence[str] = (),
    period: str | None = None,
    events: Source | None = None,
    overwrite: bool = False,
) -> Figure:
    """A figure of some runs, a forecast, a posterior, a verification or a model's training.

    Args:
        out: A .png, .pdf, .svg or .jpg file to save it in.
        members: The indices of the members to draw. By default a few, evenly spaced.
        variables: The variables to draw. By default the state, and the others beside it.
        period: "A:B", to draw only those times.
        events: What `events` listed for this source, to mark on it.
    """
    out = None if out is None else require_figure(out, overwrite)
    if events is not None:
        from eddycast.report.events import listing_figure

        chosen = None if members is None else np.atleast_1d(members).tolist()
        with open_dataset(events) as listing:
            names = variables or settings_of(listing).get("variables", ())
            file = label(source, names, period or settings_of(listing).get("period"))  # type: ignore[arg-type]
            figure = listing_figure(file, listing, chosen)
    elif is_model(source):
        figure = training_curves(source.describe())  # type: ignore[union-attr, arg-type]
    elif (path := path_of(source)) is None:
        figure = _of_data(source, members, variables, period)  # type: ignore[arg-type]
    elif holds_tensors(path):
        from eddycast.api.models import load_model

        learned = path.is_file() and (stored := read_tensors(path)).kind != "emulator"
        figure = training_curves(stored.header if learned else load_model(path).describe())
    else:
        if path.suffix == ".partial":  # `open_dataset` says that it is unfinished
            source = path.with_suffix("")
        with open_dataset(source) as dataset:
            figure = _of_data(dataset, members, variables, period)
    if out is not None:
        with replacing(out) as temporary:
            figure.savefig(temporary, dpi=130)
    return figure


def require_figure(out: PathLike, overwrite: bool) -> Path:
    if Path(out).suffix[1:].lower() not in _FORMATS:
        raise EddycastError(f"cannot tell the format of {out}; end it in .png, .pdf or .svg")
    return require_writable(out, overwrite)


def _of_data(
    data: Source,
    members: int | Sequence[int] | None,
    variables: Sequence[str],
    period: str | None,
) -> Figure:
    dataset = open_dataset(data)
    chosen = None if members is None else np.atleast_1d(members).tolist()
    if draw := _OWN_FIGURES.get(str(dataset.attrs.get("kind"))):
        return pkgutil.resolve_name(draw)(dataset)
    if dataset.attrs.get("kind") == "event list":
        raise EddycastError("a list of events is drawn over its run; plot the run with --events")
    if dataset.attrs.get("kind") == "assimilation" and not variables:
        if period is not None:
            spacing = float(dataset["time"].diff("time").mean().fillna(1))
            dataset = dataset.isel(time=rows_within(dataset["time"], period, spacing))
            if not dataset.sizes["time"]:
                raise EddycastError(
                    f"the result has nothing in the period {period}; choose another"
                )
        return posterior_figure(dataset, chosen[0] if chosen else 0)
    variables = [variables] if isinstance(variables, str) else variables
    return overview(label(dataset, variables, period, interval=1.0), chosen, extras=not variables)
