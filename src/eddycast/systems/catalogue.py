"""The built-in systems, by name."""

from importlib import import_module

from eddycast.errors import unknown_name
from eddycast.systems.interface import System

# Imported on demand: only the beta-plane needs Numba, which is slow to load.
_SYSTEMS = {"beta-plane": ("beta_plane.system", "BetaPlane")}


def find_system(name: str) -> type[System]:
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in _SYSTEMS:
        raise unknown_name("system", name, _SYSTEMS)
    module, attribute = _SYSTEMS[spelled]
    return getattr(import_module(f"eddycast.systems.{module}"), attribute)
