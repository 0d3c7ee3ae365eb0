"""A verification as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import xarray as xr

from eddycast.data.atomic import PathLike, replacing, require_writable
from eddycast.data.netcdf import settings_of
from eddycast.report import panels, verdict
from eddycast.report.panels import Labels, Picture

__all__ = ["Picture", "Section", "render_page", "write_page"]

_DOTS_PER_INCH = 150
_MOST_SETS_OF_FIGURES = 24  # groups times variables; the table and the JSON hold them all


class Section(NamedTuple):
    """A part of the page. Its words are shown as they are; a blank line starts a paragraph."""

    title: str
    text: str = ""
    pictures: Iterable[Picture] = ()


class _Cell(NamedTuple):
    value: str
    error: str = ""
    status: str = ""


def write_page(
    result: xr.Dataset,
    path: PathLike,
    *,
    title: str | None = None,
    introduction: str = "",
    sections: Sequence[Section] = (),
    overwrite: bool = False,
) -> Path:
    """Write the page for a result of `verify`. Further `sections` follow its table."""
    path = require_writable(path, overwrite)
    page = render_page(result, title=title, introduction=introduction, sections=sections)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return path


def render_page(
    result: xr.Dataset,
    *,
    title: str | None = None,
    introduction: str = "",
    sections: Sequence[Section] = (),
) -> str:
    """The HTML of `write_page`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eddycast.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["embedded"] = _embedded
    settings, found = settings_of(result), verdict.findings(result)
    warnings = verdict.cautions(result)
    result = verdict.varying(result)
    names = result["variable"].to_numpy().tolist()
    drawn = names[: max(_MOST_SETS_OF_FIGURES // result.sizes["group"] // 2, 1)]
    if drawn != names:
        warnings.append(f"figures show the first {len(drawn)} of {len(names)} variables")
    return environment.get_template("page.html").render(
        title=title or f"Verification of {Path(settings['model']).name}",
        introduction=introduction,
        headline=verdict.headline(found),
        findings=found,
        warnings=warnings,
        rows=list(_rows(result)),
        baselines=verdict.baselines(result),
        lead=verdict.headline_lead(result),
        sections=[*sections, *_sections(result, drawn)],
        settings=settings,
        truth=[Path(name).name for name in settings["truth"]],
        starts=int(result["pooled_starts"]),
        about=result.attrs,
    )


def _embedded(picture: Picture) -> dict[str, object]:
    file = io.BytesIO()
    picture.figure.savefig(file, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    width, height = picture.figure.get_size_inches()
    return {
        "data": base64.b64encode(file.getvalue()).decode(),
        "width": round(width * _DOTS_PER_INCH),
        "height": round(height * _DOTS_PER_INCH),
        "size": "small" if width < 4 else "half" if width < 7 else "full",
    }


def _sections(result: xr.Dataset, names: list[str]) -> Iterator[Section]:
    """Figures are made as the page asks for them, so that few are in memory at once."""
    labels = [Labels.of(result, name) for name in names]
    regime, pool = labels[0].regime, verdict.pooled(result)

    def pooled() -> Iterator[Picture]:
        for each in labels:
            yield from panels.forecast_curves(pool.sel(variable=each.name), each)

    def of_group(group: xr.Dataset) -> Iterator[Picture]:
        for each in labels:
            part = group.sel(variable=each.name)
            draws = (
                panels.examples,
                panels.joint_pdfs,
                panels.climate_curves,
                panels.forecast_curves,
            )
            yield from chain.from_iterable(draw(part, each) for draw in draws)

    groups = [result.isel(group=index) for index in range(result.sizes["group"])]
    if len(groups) > 1:
        yield Section("Pooled", "Forecasts from all starts together.", pooled())
    for group in groups:
        yield Section(group["group"].item(), _describe(group), of_group(group))
    if regime:
        shares = (panels.regime_shares(group, regime) for group in groups)
        pictures = chain(shares, [panels.change_rates(result, regime)])
        yield Section(f"Number of {regime}", _describe_changes(pool, regime), pictures)


def _describe(group: xr.Dataset) -> str:
    runs = int(group["runs"])
    words = (
        f"The truth has {runs} run{'s' * (runs > 1)} and {int(group['snapshots']):,} scored "
        f"snapshots, from which {int(group['starts'])} forecasts start."
    )
    if failed := int(group["blown_up"]):
        words += f" {failed} of the emulator's {int(group['emulator_runs'])} long runs blew up."
    if group.sizes["variable"] == 1:
        words += (
            f" The Hellinger distance is {group['hellinger'].item():.3f} between halves, over a "
            f"floor of {group['hellinger_floor'].item():.3f}, and "
            f"{group['hellinger_full'].item():.3f} on the full sample."
        )
    return words


def _describe_changes(pool: xr.Dataset, regime: str) -> str:
    rates = pool["change_rate"].to_numpy(), *pool["change_rate_interval"].to_numpy()
    truth, model = map("{:.1f} ({:.1f} to {:.1f})".format, *rates)
    return (
        f"In 1,000 steps the number of {regime} changes {truth} times in the truth, and {model} "
        "times in the emulator. Brackets and lines are 95% intervals."
    )


def _rows(result: xr.Dataset) -> Iterator[tuple[str, list[_Cell]]]:
    result = result.sel(lead=verdict.headline_lead(result))
    parts = [(str(name), result.sel(group=name)) for name in result["group"].to_numpy()]
    if len(parts) > 1:
        parts.append(("Pooled", verdict.pooled(result)))
    for label, part in parts:
        for name in result["variable"].to_numpy():
            prefix = f"{name}, " * (result.sizes["variable"] > 1)
            yield prefix + label, _cells(part.sel(variable=name))


def _cells(part: xr.Dataset) -> list[_Cell]:
    graded = verdict.grades(part)

    def cell(name: str, forecaster: str | None = None, digits: int = 2, floor: str = "") -> _Cell:
        value, error, grade = (
            each.sel(forecaster=forecaster) if forecaster and "forecaster" in each.dims else each
            for each in (part[name], part[floor or f"{name}_error"], graded[name])
        )
        if not abs(float(value)) < 1e3:
            return _Cell("–", status="poor")
        size = f"{float(error):.{digits}f}"
        beside = (f"({size})" if floor else f"±{size}") if np.isfinite(error) else ""
        return _Cell(f"{float(value):.{digits}f}", beside, verdict.status_of(grade))

    return [
        cell("hellinger_ratio"),
        cell("value_spread_ratio", digits=3),
        cell("increment_spread_ratio", digits=3),
        cell("spectrum_distance", digits=3, floor="spectrum_floor"),
        *(cell("crps_ratio", name) for name in verdict.baselines(part)),
        cell("spread_to_error", "emulator"),
    ]
