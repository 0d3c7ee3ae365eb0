"""The hyperparameters that `tune` searches, and how Optuna draws them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from eddycast.emulators.fitted import Fitted
from eddycast.errors import EddycastError
from eddycast.systems.settings import Given, Request, read_requests

if TYPE_CHECKING:
    from optuna import Trial

_USUAL: dict[str, dict[str, Given]] = {
    "local": {
        "learning_rate": "1e-3:2e-2",
        "batch": "64,128,256",
        "history": "1:4",
        "width": "24,32,48,64",
        "depth": "2:5",
        "rollout": "1:4",
    },
    "transformer": {
        "learning_rate": "5e-5:2e-3",
        "decay": "0.97:1",
        "batch": "64,128,256,512",
        "members": "2:4",
        "history": "1:4",
        "depth": "2:6",
        "heads": "4,8,16",
    },
}
_PART_OF_THE_SCORE = ("held_out", "climate_steps", "climate_weight")


def search_space(
    architecture: type[Fitted], given: Mapping[str, Given], fine_tuning: bool
) -> dict[str, Request]:
    """Given lists and ranges, or else the usual ones. A single value holds its setting still."""
    if architecture.architecture not in _USUAL:
        raise EddycastError(f"a {architecture.architecture} model has nothing to tune; use train")
    known = architecture.known_settings
    requests = read_requests(given, known)
    for name in _PART_OF_THE_SCORE:
        if name in requests and len(requests[name].values) > 1:
            raise EddycastError(f"{name} decides how trials are scored; give it one value")
    if any(len(request.values) > 1 for request in requests.values()):
        return requests
    fixed = getattr(architecture, "shape_settings", ()) if fine_tuning else ()
    usual = {k: v for k, v in _USUAL[architecture.architecture].items() if k not in fixed}
    return read_requests(usual, known) | requests


def suggest(trial: "Trial", name: str, request: Request, whole: bool) -> float:
    """A range that spans a factor of ten or more is searched on a log scale."""
    if not request.drawn:
        return float(trial.suggest_categorical(name, request.values))
    least, most = request.values
    log = 0 < 10 * least <= most
    if whole:
        return trial.suggest_int(name, int(least), int(most), log=log)
    return trial.suggest_float(name, least, most, log=log)
