"""Fast probabilistic emulators of chaotic and stochastic systems.

Each command of the CLI is a function of the same name here. They are imported on first use, so
that `eddycast --help` does not wait for JAX.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from eddycast.errors import EddycastError, EddycastWarning
from eddycast.progress import show_progress
from eddycast.version import __version__

if TYPE_CHECKING:
    from eddycast.api.assimilate import assimilate as assimilate
    from eddycast.api.events import events as events
    from eddycast.api.forecast import forecast as forecast
    from eddycast.api.info import info as info
    from eddycast.api.learn import learn as learn
    from eddycast.api.merge import merge as merge
    from eddycast.api.models import load_model as load_model
    from eddycast.api.observe import observe as observe
    from eddycast.api.plot import plot as plot
    from eddycast.api.read import read as read
    from eddycast.api.regimes import regimes as regimes
    from eddycast.api.simulate import simulate as simulate
    from eddycast.api.train import train as train
    from eddycast.api.tune import tune as tune
    from eddycast.api.verify import verify as verify
    from eddycast.studies.demo import demo as demo
    from eddycast.studies.reproduce import reproduce as reproduce

_HOMES = {
    "assimilate": "api.assimilate",
    "demo": "studies.demo",
    "events": "api.events",
    "forecast": "api.forecast",
    "info": "api.info",
    "learn": "api.learn",
    "load_model": "api.models",
    "merge": "api.merge",
    "observe": "api.observe",
    "plot": "api.plot",
    "read": "api.read",
    "regimes": "api.regimes",
    "reproduce": "studies.reproduce",
    "simulate": "api.simulate",
    "train": "api.train",
    "tune": "api.tune",
    "verify": "api.verify",
}

__all__ = ["EddycastError", "EddycastWarning", "__version__", "show_progress", *_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'eddycast' has no attribute {name!r}")
    return getattr(import_module(f"eddycast.{_HOMES[name]}"), name)


class _Events(ModuleType):
    """`eddycast.events` names a package and a command, so the package can be called."""

    @property
    def __wrapped__(self) -> Any:  # gives `inspect` and notebooks the signature
        return __getattr__("events")

    def __call__(self, *arguments: object, **options: object) -> object:
        return self.__wrapped__(*arguments, **options)


import_module("eddycast.events").__class__ = _Events


def __dir__() -> list[str]:
    return list(__all__)
