"""The Stochastic Transformer of Shokar, Haynes and Kerswell (2024). A token is a whole snapshot."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.rings import is_ring
from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.interface import Tiling, usable_cores
from eddycast.emulators.attention import Affine, AttentionBlock, Norm
from eddycast.emulators.calibration import LARGEST_KEEP, consecutive_pairs
from eddycast.emulators.fitted import Blueprint, require_emulable
from eddycast.emulators.layers import dense, filled, normals_from, random_matrix, words_for
from eddycast.emulators.network import Network, Runs, mean_crps, shared_settings
from eddycast.emulators.phase import slice_factors
from eddycast.emulators.scaling import Scaling, field_shape
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training.schedule import Schedule, stepped_decay

_LARGEST_SNAPSHOT, _NARROWEST, _WIDEST = 2**13, 64, 1024


class Weights(eqx.Module):
    embed: Affine | None
    """Only where a snapshot is not itself as wide as a token."""
    frequencies: Float[Array, " width"]
    phases: Float[Array, " width"]
    parameter_rows: Float[Array, "input block 2 width"]
    """The rows of each block's key and value matrices that meet the parameters."""
    noise_key: Float[Array, "width width"]
    noise_value: Float[Array, "width width"]
    blocks: tuple[AttentionBlock, ...]
    norm: Norm
    read_out: Affine
    keep: Float[Array, "variable 1"]


class Transformer(Network):
    architecture: ClassVar[str] = "transformer"
    known_settings: ClassVar[Mapping[str, Setting]] = {
        "width": Setting(0, "Features of a token; 0 is a snapshot's size", 0, _WIDEST, whole=True),
        "depth": Setting(4, "Blocks", 1, 16, whole=True),
        "heads": Setting(16, "Attention heads", 1, 256, whole=True),
        "decay": Setting(0.99, "Factor on the learning rate after each of `epochs` stages", 0.1, 1),
        "phase_slice": Setting(1, "1 to remove the phase on a periodic grid", 0, 1, whole=True),
    } | shared_settings(climate_steps=250)
    shape_settings: ClassVar[tuple[str, ...]] = (
        "history",
        "width",
        "depth",
        "heads",
        "phase_slice",
    )
    fine_tuning_rate: ClassVar[float] = 1e-5

    change: Float[Array, "variable 1"]
    """The spread of the increments, which is the unit of the read-out."""
    weights: Weights

    @classmethod
    def settled(cls, blueprint: Blueprint, runs: Runs) -> Blueprint:
        heads = blueprint.count("heads")
        size = int(np.clip(runs[0][0].size, _NARROWEST, _WIDEST))
        width = blueprint.count("width") or min(-(-size // heads), _WIDEST // heads) * heads
        return replace(blueprint, settings={**blueprint.settings, "width": width})

    @classmethod
    def blank(cls, blueprint: Blueprint, random: np.random.Generator) -> Self:
        require_emulable(blueprint.layout, "transformer", _LARGEST_SNAPSHOT)
        width, depth, heads = map(blueprint.count, ("width", "depth", "heads"))
        if width % heads:
            raise EddycastError(f"width is {width}; give a multiple of heads, which is {heads}")
        variables, points = field_shape(blueprint.layout)
        size, inputs = variables * points, blueprint.conditioning.count
        rows = random_matrix(random, inputs, depth * 2 * width, gain=0.1)
        weights = Weights(
            embed=None if size == width else Affine.blank(size, width, random),
            frequencies=random_matrix(random, 1, width, gain=0.3)[0],
            phases=random_matrix(random, 1, width, gain=0.3)[0],
            parameter_rows=rows.reshape(inputs, depth, 2, width),
            noise_key=random_matrix(random, width, width, gain=0.5),
            noise_value=random_matrix(random, width, width),
            blocks=tuple(AttentionBlock.blank(width, random) for _ in range(depth)),
            norm=Norm.blank(width),
            read_out=Affine.blank(width, size, random, gain=0.3),
            keep=filled(0, variables, 1),
        )
        return cls(
            blueprint,
            Scaling.identity(blueprint.layout),
            change=filled(1, variables, 1),
            weights=weights,
        )

    def calibrated(self, sample: Trajectories, runs: Runs) -> Self:
        now, after = consecutive_pairs(runs)
        change = np.sqrt(np.square(after - now).mean(axis=(0, 2), dtype=float))[:, None]
        keep = np.arctanh(np.clip(1 - change**2 / 2, -0.999, 0.999) / LARGEST_KEEP)
        weights = replace(self.weights, keep=keep.astype(np.float32))
        return replace(self, change=change.astype(np.float32), weights=weights)

    @property
    def tiling(self) -> Tiling:
        if jax.default_backend() == "cpu":
            return Tiling(members=256, steps=16, workers=usable_cores())
        return super().tiling

    def schedule(self) -> Schedule:
        settings = self.blueprint.settings
        return stepped_decay(settings["learning_rate"], settings["decay"], int(settings["epochs"]))

    @property
    def words(self) -> int:
        return 1 + words_for(self.blueprint.count("width"))

    def predict(self, states: Array, features: Array, words: Array) -> Array:
        weights, points = self.weights, states.shape[-1]
        noise = normals_from(words[..., 1:], self.blueprint.count("width"))
        sliced = is_ring(self.layout) and self.blueprint.count("phase_slice")
        aligned = states
        if sliced:
            spectra = jnp.fft.rfft(states)
            spare_angles = words[:, 0, 0].astype(jnp.float32) * (2 * np.pi / 2**32)
            factors = jax.vmap(slice_factors, (0, None, 0))(spectra, points, spare_angles)
            aligned = jnp.fft.irfft(spectra * factors[:, None, None], points)

        last = self.tokens(aligned, features, noise, last_only=True)[-1]
        push = weights.read_out(weights.norm(last)).reshape(*words.shape[:2], *states.shape[2:])
        if sliced:
            push = jnp.fft.irfft(jnp.fft.rfft(push) * factors.conj()[:, None, None], points)
        # The norm bounds the push, so a step that keeps less than the whole state cannot blow up.
        keep = LARGEST_KEEP * jnp.tanh(weights.keep)
        after = keep[None, None] * states[:, -1:] + self.change[None, None] * push
        return after * (self.scaling.scale > 0)[None, None]

    def tokens(
        self,
        windows: Float[Array, "start history variable point"],
        features: Float[Array, "start input"],
        noise: Float[Array, "start member width"],
        last_only: bool = False,
    ) -> Float[Array, "position start member width"]:
        """What leaves the last block, which need only work on the last position."""
        weights, heads = self.weights, self.blueprint.count("heads")
        tokens = windows.reshape(*windows.shape[:2], 1, -1).swapaxes(0, 1)
        if weights.embed is not None:
            tokens = weights.embed(tokens)
        # Time2Vec: one feature that is linear in time, and the rest periodic.
        times = np.arange(self.history, dtype=np.float32)[:, None]
        angles = times * weights.frequencies[None] + weights.phases[None]
        encoding = jnp.concatenate([angles[:, :1], jnp.sin(angles[:, 1:])], axis=1)
        tokens = tokens + encoding[:, None, None]

        physics = jnp.einsum("si,ibkw->bksw", features, weights.parameter_rows)[:, :, :, None]
        forcing = jnp.stack([dense(noise, weights.noise_key), dense(noise, weights.noise_value)])
        for index, block in enumerate(weights.blocks):
            final = last_only and index == len(weights.blocks) - 1
            tokens = block(tokens, physics[index], None if index else forcing, heads, final)
        return tokens

    def score(self, members: Array, truth: Array) -> Array:
        """Fair CRPS, plus the absolute error of each Fourier mode's amplitude."""
        crps = mean_crps(members - truth[:, None])
        if not is_ring(self.layout):
            return crps
        spectral = jnp.abs(_amplitudes(members) - _amplitudes(truth[:, None])).mean()
        return crps + self.blueprint.settings["spectral_weight"] * spectral


def _amplitudes(fields: Array) -> Array:
    return jnp.abs(jnp.fft.rfft(fields, norm="forward"))
