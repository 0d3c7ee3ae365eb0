"""The papers' experiments, by name."""

import math
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from eddycast.data.atomic import PathLike
from eddycast.errors import EddycastError, unknown_name

STUDIES = {"dmm": "eddycast.studies.dmm", "jets": "eddycast.studies.jets"}
"""Each has `run(out, scale, seed, overwrite)`, which returns its seed and scores as JSON values.

A scale of None is the paper's.
"""


def reproduce(
    study: str,
    *,
    out: PathLike | None = None,
    scale: float | str = 1.0,
    seed: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run a paper's experiment, write its figures and models, and return its scores.

    Args:
        out: The folder to write in. By default it is named after the study.
        scale: "paper" for the full size; or a factor on the default's data and training.
    """
    if study not in STUDIES:
        raise unknown_name("study", study, STUDIES)
    factor = None if str(scale).strip().lower() == "paper" else _factor(scale)
    folder = Path(study if out is None else out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise EddycastError(f"{folder} is a file; give --out the name of a folder")
    summary = import_module(STUDIES[study]).run(folder, factor, seed, overwrite)
    return {"study": study, "out": str(folder), "scale": factor or "paper"} | summary


def _factor(scale: float | str) -> float:
    with suppress(TypeError, ValueError):
        if 0 < float(scale) < math.inf:
            return float(scale)
    raise EddycastError(f"scale is {scale}; give paper, or a number above 0 such as 0.1")
