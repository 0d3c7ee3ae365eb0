"""A stochastic autoregression, fitted in closed form: the baseline that a network must beat.

On a ring each wavenumber is its own block of variables. Otherwise the whole snapshot is one.
A separate regression is kept for each of many anchors among the parameters, and a member uses the
nearest, because a blend of stable regressions need not be stable.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.data.layout import Layout
from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.interface import Parameters
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.fitted import LONGEST_HISTORY, Blueprint, Fitted
from eddycast.emulators.regression import anchor_weights, choose_anchors, regress
from eddycast.emulators.scaling import Scaling, field_shape
from eddycast.emulators.symmetry import is_ring, mirror_signs
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training.settings import resolve_settings

_LARGEST_BLOCK, _LARGEST_RING = 2048, 2**16
_MOST_COEFFICIENTS = 2**21


class Linear(Fitted):
    architecture: ClassVar[str] = "linear"
    known_settings: ClassVar[Mapping[str, Setting]] = {
        "history": Setting(2, "Snapshots that a step sees", 1, LONGEST_HISTORY, whole=True),
        "anchors": Setting(33, "Most regressions across the parameters", 1, 1024, whole=True),
    }

    anchors: Float[Array, "anchor input"]
    coefficients: Float[Array, "anchor 2 block row column"]
    """Real and imaginary parts. The columns take the history, the noise, and a constant."""

    @classmethod
    def blank(cls, blueprint: Blueprint, random: np.random.Generator) -> Self:
        layout, anchors = blueprint.layout, blueprint.count("anchors")
        blocks, rows = _block_shape(blueprint)
        columns = (blueprint.count("history") + 1) * rows + 1
        return cls(
            blueprint,
            Scaling.identity(layout),
            np.zeros((anchors, len(blueprint.conditioning.inputs)), np.float32),  # type: ignore[arg-type]
            np.zeros((anchors, 1 + is_ring(layout), blocks, rows, columns), np.float32),  # type: ignore[arg-type]
        )

    @property
    def weight_count(self) -> int:
        return self.coefficients.size

    def step(self, state: Array, parameters: Parameters, time: Array, key: PRNGKeyArray) -> Array:
        features = self.blueprint.conditioning.features(parameters)
        nearest = jnp.square(self.anchors - features[None]).sum(axis=1).argmin()
        parts = jnp.asarray(self.coefficients)[nearest if len(self.anchors) > 1 else 0]
        noise = jax.random.normal(key, state[:1].shape, state.dtype)
        inputs = _regressors(_blocks(jnp.concatenate([state, noise]), self.layout, jnp), jnp)
        if is_ring(self.layout):
            spectrum = (jax.lax.complex(parts[0], parts[1]) * inputs[:, None]).sum(axis=-1)
            snapshot = jnp.fft.irfft(spectrum.T, state.shape[-1], norm="ortho")
        else:
            snapshot = (parts[0, 0] @ inputs[0]).reshape(state.shape[1:])
        return jnp.concatenate([state[1:], (snapshot * (self.scaling.scale > 0))[None]])


def fit_linear(trajectories: Trajectories, settings: Mapping[str, object] | None = None) -> Linear:
    """The stable autoregression that fits these runs best, for any parameters in their range."""
    chosen = resolve_settings(Linear.known_settings, settings or {})
    layout, history = trajectories.layout, int(chosen["history"])
    usable = tuple(each for each in trajectories.segments if len(each.values) > history)
    if not usable:
        raise EddycastError(
            f"no run has {history + 1} consecutive, complete snapshots; give longer runs"
        )
    data = replace(trajectories, segments=usable)
    blueprint = Blueprint(layout, Conditioning.of(data), chosen)
    blocks, rows = _block_shape(blueprint)
    scaling, features = Scaling.of(data), blueprint.conditioning.table(data)

    affordable = max(1, _MOST_COEFFICIENTS // (blocks * rows * rows * (history + 1)))
    anchors = choose_anchors(features, min(int(chosen["anchors"]), affordable))
    counts = np.array([len(each.values) - history for each in usable])
    weights = anchor_weights(anchors, features, counts, enough=max(200, 10 * history * rows))
    size = (history + 1) * rows + 1
    moments = np.zeros((len(anchors), blocks, size, size), complex if is_ring(layout) else float)
    for segment, column in zip(usable, weights.T, strict=True):
        moments += np.multiply.outer(
            column, _moments(scaling.normalise(segment.values, leading=1), layout, history)
        )
    fits = np.stack([regress(*each, rows) for each in zip(moments, weights @ counts, strict=True)])
    parts = np.stack([fits.real, fits.imag][: 1 + is_ring(layout)], axis=1)
    model = Linear(
        replace(blueprint, settings=chosen | {"anchors": len(anchors)}),
        scaling,
        *jax.device_put((anchors.astype(np.float32), parts.astype(np.float32))),
    )
    return model.with_record(None, {"snapshots": data.snapshots})


def _block_shape(blueprint: Blueprint) -> tuple[int, int]:
    variables, points = field_shape(blueprint.layout)
    ring = is_ring(blueprint.layout)
    blueprint.require_size("linear", _LARGEST_RING if ring else _LARGEST_BLOCK)
    return (points // 2 + 1, variables) if ring else (1, variables * points)


def _blocks(fields: Any, layout: Layout, xp: Any) -> Any:
    """(time, variable, point) as (block, time, row)."""
    if is_ring(layout):
        return xp.fft.rfft(fields, norm="ortho").transpose(2, 0, 1)
    return fields.reshape(1, len(fields), -1)


def _regressors(windows: Any, xp: Any) -> Any:
    """(block, ..., time, row) as (block, ..., column). Only the first block has a mean."""
    flat = windows.reshape(*windows.shape[:-2], -1)
    first = (np.arange(len(flat)) == 0).reshape(-1, *[1] * (flat.ndim - 1))
    return xp.concatenate([flat, xp.broadcast_to(first, (*flat.shape[:-1], 1))], axis=-1)


def _moments(fields: np.ndarray, layout: Layout, history: int) -> np.ndarray:
    """Sums over a run of the products of its history, its next snapshot and a constant."""
    signs = mirror_signs(layout)
    sums = []
    for view in [fields] if signs is None else [fields, signs * fields[..., ::-1]]:
        series = _blocks(view.astype(float), layout, np)
        windows = np.lib.stride_tricks.sliding_window_view(series, history + 1, axis=1)
        columns = _regressors(windows.swapaxes(-1, -2), np)
        sums.append(columns.conj().swapaxes(1, 2) @ columns)
    return np.mean(sums, axis=0)
