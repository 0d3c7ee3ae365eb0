"""The systems, by name."""

from importlib import import_module

from eddycast.errors import unknown_name
from eddycast.systems.interface import System
from eddycast.systems.user import Function, user_system

# Imported on demand: only the beta-plane needs Numba, which is slow to load.
_SYSTEMS = {
    "beta-plane": ("beta_plane.system", "BetaPlane"),
    "kuramoto-sivashinsky": ("kuramoto_sivashinsky", "KuramotoSivashinsky"),
    "linear": ("linear", "Linear"),
    "lorenz63": ("lorenz", "Lorenz63"),
    "lorenz96": ("lorenz", "Lorenz96"),
}


def find_system(system: Function) -> type[System]:
    """A built-in system or a user's function. It may run code: never pass it text from a file."""
    if callable(system) or ":" in system:
        return user_system(system)
    return built_in_system(system)


def names_a_system(name: str) -> bool:
    return ":" in name or _spelled(name) in _SYSTEMS


def _spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-").replace("lorenz-", "lorenz")


def built_in_system(name: str) -> type[System]:
    if (spelled := _spelled(name)) not in _SYSTEMS:
        raise unknown_name("system", name, _SYSTEMS)
    module, attribute = _SYSTEMS[spelled]
    return getattr(import_module(f"eddycast.systems.{module}"), attribute)
