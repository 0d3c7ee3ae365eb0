"""Say what a file, a dataset or a model holds, without reading its values."""

import glob
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from eddycast.data.atomic import partial_folder
from eddycast.data.clock import is_dated, shown
from eddycast.data.hints import unwrapped
from eddycast.data.labels import label
from eddycast.data.netcdf import Source, open_dataset, settings_of
from eddycast.data.tensors import file_format, read_tensors
from eddycast.data.tidy import parameter_names
from eddycast.errors import EddycastError
from eddycast.progress import show_progress
from eddycast.report.plain import plain

if TYPE_CHECKING:  # a summary of a NetCDF file should not wait for JAX
    from eddycast.emulators.interface import Emulator

_MOST_VALUES_LISTED = 12


def info(source: "Source | Emulator") -> dict[str, Any]:
    """The seed, version, settings, sizes, variables, times and parameters, as JSON values.

    `source` is data of any kind, an unfinished output, a model or the name of a shipped model.
    """
    if is_model(source):
        return plain(_of_model(source))  # type: ignore[arg-type]
    if (path := path_of(source)) is None:
        return plain(_of_dataset(open_dataset(source)))
    for folder in (path, partial_folder(path) if path.name else path):
        if folder.suffix == ".partial" and folder.is_dir() and not path.is_file():
            return plain(_of_unfinished(folder))
    if holds_tensors(path):
        return plain(_of_tensors(path))
    with open_dataset(source) as dataset:
        size = {"bytes": path.stat().st_size} if path.is_file() else {}
        return plain({"file": str(path)} | size | _of_dataset(dataset))


def path_of(source: object) -> Path | None:
    """None for data in memory, and for a list."""
    data, _ = unwrapped(source)
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def is_model(source: object) -> bool:
    return hasattr(source, "describe") and not hasattr(source, "__array__")


def holds_tensors(path: Path) -> bool:
    """Whether `path` names a model or another safetensors file, and not data."""
    if not path.is_file():  # the name of a shipped model
        return (
            not (path.suffix or path.is_dir() or glob.has_magic(path.name)) and len(path.parts) == 1
        )
    return path.suffix == ".safetensors" or file_format(path) == "safetensors"


def _understood(dataset: xr.Dataset) -> dict[str, str]:
    try:
        with show_progress(False):
            return label(dataset).understood()
    except EddycastError as error:
        return {"not as trajectories": str(error)}


def _of_dataset(dataset: xr.Dataset) -> dict[str, Any]:
    ours = "eddycast_format" in dataset.attrs
    recorded = dataset.attrs if ours else {}
    numbers = [name for name in parameter_names(dataset) if dataset[name].size]
    parameters = {name: _values(dataset[name].to_numpy()) for name in numbers}
    return {
        "kind": recorded.get("kind", "data"),
        "version": recorded.get("eddycast_version"),
        "seed": recorded.get("seed"),
        "sizes": dict(dataset.sizes),
        "variables": {name: _variable(field) for name, field in dataset.data_vars.items()},
        "times": _times(dataset["time"]) if "time" in dataset.coords else None,
        "parameters": parameters,
        "settings": settings_of(dataset),
        **({"summary": json.loads(recorded["summary"])} if "summary" in recorded else {}),
        "warnings": [
            line for key in ("warnings", "cautions") for line in recorded.get(key, "").splitlines()
        ],
    } | ({} if ours else {"attributes": dict(dataset.attrs), "understood": _understood(dataset)})


def _variable(field: xr.DataArray) -> str:
    words = f"({', '.join(map(str, field.dims))}) {field.attrs.get('long_name', '')}".strip()
    return words + (f" [{field.attrs['units']}]" if "units" in field.attrs else "")


def _values(values: np.ndarray) -> object:
    distinct = np.unique(values)
    if len(distinct) > _MOST_VALUES_LISTED:
        return {"least": np.nanmin(distinct), "most": np.nanmax(distinct), "values": len(distinct)}
    return distinct


def _times(time: xr.DataArray) -> dict[str, Any] | None:
    times = np.sort(time.to_numpy(), axis=None)
    if not times.size or times.dtype.kind not in "fiu":
        return None
    dated = is_dated(time.attrs) and np.isfinite(times).all()
    return {
        "first": times[0],
        "last": times[-1],
        "interval": np.median(np.diff(times)) if len(times) > 1 else None,
        "units": time.attrs.get("units"),
    } | ({"dates": [shown(times[at], time.attrs) for at in (0, -1)]} if dated else {})


def _of_unfinished(folder: Path) -> dict[str, Any]:
    try:
        job = dict(json.loads((folder / "job.json").read_text()))
    except (OSError, ValueError):
        job = {}
    job.pop("format", None)
    return {
        "file": str(folder.with_suffix("")),
        "kind": "unfinished",
        "note": f"{folder} holds the work so far; repeat the command that began it to finish",
        "seed": job.pop("seed", None),
        "settings": job,
    }


def _of_tensors(path: Path) -> dict[str, Any]:
    from eddycast.api.models import load_model

    if not path.is_file():
        return _of_model(load_model(str(path)))
    stored = read_tensors(path)
    about = {"file": str(path), "bytes": path.stat().st_size, "kind": stored.kind}
    about["version"] = stored.version
    if stored.kind == "emulator":
        return about | _of_model(load_model(path))
    arrays = {name: list(array.shape) for name, array in stored.arrays.items()}
    return about | {"settings": _brief(stored.header), "arrays": arrays}


def _of_model(model: "Emulator") -> dict[str, Any]:
    described = _brief(model.describe())
    described.pop("ranges", None)
    for detail in ("checks", "census", "baselines"):  # `plot` draws the checks
        described.get("training", {}).pop(detail, None)
    known = getattr(model, "ranges", {})
    ranges = {name: {"least": least, "most": most} for name, (least, most) in known.items()}
    return {"kind": "emulator"} | described | {"parameters": ranges}


def _brief(record: Mapping[str, Any]) -> dict[str, Any]:
    """`record` with its curves and tables counted, not listed."""

    def shorten(value: object) -> object:
        if isinstance(value, Mapping):
            return _brief(value)
        if isinstance(value, list | tuple) and (
            len(value) > _MOST_VALUES_LISTED or any(isinstance(each, Mapping) for each in value)
        ):
            return f"{len(value)} entries"
        return value

    return {name: shorten(value) for name, value in record.items()}
