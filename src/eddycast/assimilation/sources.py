"""Find the state-space model that a user means: a model file, or what `learn` made."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from eddycast.assimilation.model import StateSpaceModel
from eddycast.assimilation.model_file import ModelFile
from eddycast.assimilation.posterior import Method
from eddycast.data.atomic import PathLike
from eddycast.data.tensors import read_tensors
from eddycast.errors import EddycastError


@runtime_checkable
class Learned(Protocol):
    @property
    def model(self) -> StateSpaceModel: ...

    @property
    def network(self) -> Method | None:
        """Its own inference network, if it has one."""


ModelSource = PathLike | Mapping[str, Any] | StateSpaceModel | Learned


def open_model(source: ModelSource, **functions: Any) -> ModelFile | StateSpaceModel | Learned:
    """`functions` are the user's `system` and `emission`, which a learned file may need again."""
    if isinstance(source, StateSpaceModel | Learned):
        return source
    if isinstance(source, Mapping) or Path(source).suffix != ".safetensors":
        return ModelFile.read(source)
    if read_tensors(source).kind == "emulator":
        raise EddycastError(
            f'{source} is an emulator; name it as system = "{source}" in a model file, which also '
            "gives the observations' noise"
        )
    files = import_module("eddycast.assimilation.learning.files")
    return files.load_learned(source, **{key: f for key, f in functions.items() if f is not None})
