"""Hyperparameters by name, checked against their bounds."""

from collections.abc import Mapping

from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.systems.settings import read_requests

Settings = Mapping[str, float]


def resolve_settings(known: Mapping[str, Setting], given: Mapping[str, object]) -> dict[str, float]:
    """A value for every known setting. Those `given` may be numbers or text."""
    chosen = {name: setting.default for name, setting in known.items()}
    for name, request in read_requests(given, known).items():  # type: ignore[arg-type]
        if len(request.values) > 1:
            raise EddycastError(f"{name} has several values; give one")
        chosen[name] = request.values[0]
    return {name: int(x) if known[name].whole else float(x) for name, x in chosen.items()}
