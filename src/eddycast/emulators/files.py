"""The architectures by name, and reading a model's file."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from eddycast.data.atomic import PathLike
from eddycast.data.layout import Layout
from eddycast.data.tensors import Tensors, loading
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.drivers import Drivers
from eddycast.emulators.fitted import FORMAT_VERSION, KIND, Blueprint, Fitted
from eddycast.emulators.linear import Linear
from eddycast.emulators.local import Local
from eddycast.emulators.scaling import Scaling
from eddycast.emulators.transformer import Transformer
from eddycast.errors import unknown_name
from eddycast.training.settings import resolve_settings

SHIPPED = Path(__file__).with_name("shipped")
_ARCHITECTURES: tuple[type[Fitted], ...] = (Local, Transformer, Linear)


def architecture_named(name: str) -> type[Fitted]:
    known = {each.architecture: each for each in _ARCHITECTURES}
    if name not in known:
        raise unknown_name("architecture", name, known)
    return known[name]


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}


def read_emulator(path: PathLike) -> Fitted:
    with loading(path, KIND, FORMAT_VERSION, "train") as stored:
        return _assemble(stored)


def _assemble(stored: Tensors) -> Fitted:
    header = stored.header
    architecture = architecture_named(header["architecture"])
    blueprint = Blueprint(
        Layout.from_json(header["layout"]),
        Conditioning.from_json(header["parameters"], Drivers.from_json(header.get("drivers", {}))),
        resolve_settings(architecture.known_settings, header["settings"]),
    )
    blank = architecture.blank(blueprint, np.random.default_rng(0))
    optional = (name in stored.arrays for name in ("scaling.masked", "scaling.gaps.keep"))
    scaling = Scaling.identity(blueprint.layout, *optional)
    blank = replace(blank, scaling=scaling, record=json.dumps(dict(header["record"])))
    leaves = []
    for name, wanted in blank.named_arrays().items():
        array = stored.arrays[name]
        if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"{name} is {array.dtype}{list(array.shape)}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        # The scaling stays on the host, where it keeps its double precision.
        leaves.append(array if name.startswith("scaling.") else jax.device_put(array))
    return jax.tree.unflatten(jax.tree.structure(blank), leaves)
