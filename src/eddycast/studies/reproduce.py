"""The papers' experiments, by name."""

import math
from importlib import import_module
from pathlib import Path
from typing import Any

from eddycast.data.atomic import PathLike
from eddycast.dynamics.keys import resolve_seed
from eddycast.errors import EddycastError, unknown_name

STUDIES = {"dmm": "eddycast.studies.dmm"}
"""Each module has `run(out, scale, seed, overwrite)`, which returns a summary as JSON values."""


def reproduce(
    study: str,
    *,
    out: PathLike | None = None,
    scale: float = 1.0,
    seed: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run a paper's experiment, write its figures and models, and return its scores.

    Args:
        out: The folder to write in. By default it is named after the study.
        scale: The share of the paper's data and of the training to use, for a quick look.
    """
    if study not in STUDIES:
        raise unknown_name("study", study, STUDIES)
    if not 0 < scale < math.inf:
        raise EddycastError(f"scale is {scale}; give a number above 0, such as 0.1")
    folder = Path(study if out is None else out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise EddycastError(f"{folder} is a file; give --out the name of a folder")
    seed = resolve_seed(seed)
    summary = import_module(STUDIES[study]).run(folder, scale, seed, overwrite)
    return {"study": study, "out": str(folder), "scale": scale, "seed": seed} | summary
