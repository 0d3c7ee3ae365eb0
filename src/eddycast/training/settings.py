"""Hyperparameters by name, checked against their bounds."""

from collections.abc import Mapping

from eddycast.errors import EddycastError, unknown_name
from eddycast.systems.interface import Setting

Settings = Mapping[str, float]


def resolve_settings(known: Mapping[str, Setting], given: Mapping[str, object]) -> dict[str, float]:
    """A value for every known setting. Those `given` may be numbers or text."""
    for name in given:
        if name not in known:
            raise unknown_name("setting", name, known)
    return {
        name: _checked(name, given.get(name, each.default), each) for name, each in known.items()
    }


def _checked(name: str, value: object, setting: Setting) -> float:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = float("nan")
    if not setting.least <= number <= setting.most or (setting.whole and number % 1):
        kind = "whole number" if setting.whole else "number"
        raise EddycastError(
            f"{name} is {value}; give one {kind} from {setting.least:g} to {setting.most:g}"
        )
    return int(number) if setting.whole else number
