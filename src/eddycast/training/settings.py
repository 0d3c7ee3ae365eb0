"""Hyperparameters by name, checked against their bounds."""

from collections.abc import Mapping

from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.systems.settings import read_requests

Settings = Mapping[str, float]


def read_settings(known: Mapping[str, Setting], given: Mapping[str, object]) -> dict[str, float]:
    """Under their own names, however they were spelled. Values may be numbers or text."""
    requests = read_requests(given, known)  # type: ignore[arg-type]
    for name, request in requests.items():
        if len(request.values) > 1:
            raise EddycastError(f"{name} has several values; give one")
    return {name: request.values[0] for name, request in requests.items()}


def resolve_settings(
    known: Mapping[str, Setting], *layers: Mapping[str, object]
) -> dict[str, float]:
    """A value for every known setting. Each layer overrides those before it."""
    chosen = {name: setting.default for name, setting in known.items()}
    for layer in layers:
        chosen |= read_settings(known, layer)
    return {name: int(x) if known[name].whole else float(x) for name, x in chosen.items()}
