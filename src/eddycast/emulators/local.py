"""The default emulator: small, fast and bounded.

Each mode of the next snapshot is  keep * now + trust * network(history, noise) + noise,
where |keep| < 1, the network's output is clipped, and trust falls to 0 outside the training data.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.dynamics.interface import Tiling, usable_cores
from eddycast.emulators.calibration import LARGEST_KEEP, Calibration, consecutive_pairs, power
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.geometry import Line, Ring, geometry_of
from eddycast.emulators.layers import dense, filled, normals_from, random_matrix, words_for
from eddycast.emulators.mixer import CODE, Block, Mixer
from eddycast.emulators.network import Network, Runs, mean_crps, shared_settings
from eddycast.emulators.scaling import Scaling, field_shape
from eddycast.emulators.symmetry import is_ring
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training.schedule import Schedule, warm_cosine

_LARGEST_SNAPSHOT = 2**13
_LARGEST_INPUT, _LARGEST_OUTPUT = 1e3, 30.0
_USUAL_PATCHES, _USUAL_PATCH = 16, 8
_UNRESOLVED_CHANGE = 1e-3


class Weights(eqx.Module):
    parameter_rows: Float[Array, "input code"]
    code_bias: Float[Array, " code"]
    mixer: Mixer
    modes: Float[Array, "3 code variable*mode"]
    """Adjusts each mode's keep, output and noise to the parameters."""


class Local(Network):
    architecture: ClassVar[str] = "local"
    known_settings: ClassVar[Mapping[str, Setting]] = {
        "width": Setting(32, "Features of each patch", 4, 512, whole=True),
        "depth": Setting(3, "Blocks", 1, 16, whole=True),
        "patches": Setting(0, "Patches along the grid; 0 suits the data", 0, 2**13, whole=True),
        "patch": Setting(0, "Points in a patch; 0 suits the data", 0, 256, whole=True),
        "noise": Setting(4, "Random numbers for each patch", 1, 64, whole=True),
        "noisy_blocks": Setting(1, "How many of the last blocks see them", 1, 16, whole=True),
        "damping": Setting(0.5, "First pull on slow modes, against their increments", 0, 4),
    } | shared_settings(
        batch=128,
        replicas=2,
        epochs=100,
        learning_rate=6e-3,
        weight_decay=-1,
        clip=1,
        averaging=0.1,
    )
    shape_settings: ClassVar[tuple[str, ...]] = (
        "history",
        "width",
        "depth",
        "patches",
        "patch",
        "noise",
        "noisy_blocks",
    )
    fine_tuning_rate: ClassVar[float] = 2e-3

    calibration: Calibration
    weights: Weights

    @classmethod
    def settled(cls, blueprint: Blueprint, runs: Runs) -> Blueprint:
        blueprint.require_size("local", _LARGEST_SNAPSHOT)
        points = needed = field_shape(blueprint.layout)[1]
        patches, patch = blueprint.count("patches"), blueprint.count("patch")
        if is_ring(blueprint.layout):
            needed = _points_needed(runs)
        if not patches and not patch:
            patch = min(-(-needed // _USUAL_PATCHES), _USUAL_PATCH)
            if is_ring(blueprint.layout) and needed == points:
                # Whole patches on the grid itself need no resampling, and keep the Nyquist mode.
                patch = next(
                    (p for p in range(patch, (patch - 1) // 3, -1) if points % p == 0), patch
                )
        patches, patch = patches or -(-needed // patch), patch or -(-needed // patches)
        return replace(
            blueprint, settings={**blueprint.settings, "patches": patches, "patch": patch}
        )

    @classmethod
    def blank(cls, blueprint: Blueprint, random: np.random.Generator) -> Self:
        blueprint.require_size("local", _LARGEST_SNAPSHOT)
        geometry, count = geometry_of(blueprint), blueprint.count
        variables, points = field_shape(blueprint.layout)
        if isinstance(geometry, Line) and geometry.patches * geometry.patch < points:
            raise EddycastError(
                f"{geometry.patches} patches of {geometry.patch} do not cover the {points} points "
                "of a bounded grid; raise patches or patch"
            )
        values, width = variables * geometry.patch, count("width")
        mixer = Mixer(
            embed=random_matrix(random, (count("history") + 1) * values, width, gain=0.7),
            place=filled(0, geometry.patches if isinstance(geometry, Line) else 1, width),
            blocks=tuple(Block.blank(width, random) for _ in range(count("depth"))),
            noise=random_matrix(random, count("noise"), width),
            head=random_matrix(random, width, 2 * values, gain=0.2),
        )
        weights = Weights(
            parameter_rows=random_matrix(random, len(blueprint.conditioning.inputs), CODE),
            code_bias=random_matrix(random, 1, CODE, gain=0.7)[0],
            mixer=mixer,
            modes=filled(0, 3, CODE, variables * geometry.modes),
        )
        calibration = Calibration.blank(variables, geometry.modes)
        return cls(
            blueprint, Scaling.identity(blueprint.layout), calibration=calibration, weights=weights
        )

    def calibrated(self, runs: Runs) -> Self:
        damping = self.blueprint.settings["damping"]
        return replace(self, calibration=Calibration.of(runs, self.geometry, damping))

    def widened(self, runs: Runs) -> Self:
        return replace(self, calibration=self.calibration.enclosing(runs, self.geometry))

    def seeded_by(self, source: Self) -> Self:
        return self.with_weights(replace(source.weights, modes=self.weights.modes))

    @property
    def geometry(self) -> Ring | Line:
        return geometry_of(self.blueprint)

    @property
    def tiling(self) -> Tiling:
        if jax.default_backend() == "cpu":
            return Tiling(members=64, steps=128, workers=usable_cores())
        return Tiling(members=max(2**22 // self.scaling.scale.size // 2, 256), steps=16, workers=1)

    def schedule(self) -> Schedule:
        return warm_cosine(self.blueprint.settings["learning_rate"])

    def state_of(self, window: Array) -> Float[Array, "history variable part mode"]:
        return self.geometry.analyse(window)

    def field_of(self, snapshot: Array) -> Array:
        return self.geometry.synthesise(snapshot)

    @property
    def words(self) -> int:
        return 1 + words_for(sum(self._noise_sizes))

    @property
    def _noise_sizes(self) -> tuple[int, int]:
        """The normal numbers that enter the network, and those added to the modes."""
        inner = self.geometry.patches * self.blueprint.count("noise")
        return inner, self.geometry.parts * self.calibration.keep.size

    def predict(self, states: Array, features: Array, words: Array) -> Array:
        geometry, fixed, weights = self.geometry, self.calibration, self.weights
        starts, members, _ = words.shape
        inner, outer = self._noise_sizes
        noise, white = jnp.split(normals_from(words[..., 1:], inner + outer), [inner], axis=-1)
        code = jnp.tanh(features @ weights.parameter_rows + weights.code_bias[None])[:, None]

        poses = jax.vmap(geometry.pose)(words[:, 0, 0])
        patches = jax.vmap(self._seen, out_axes=1)(states, poses)
        noise = noise.reshape(starts, members, geometry.patches, -1)
        noisy_blocks = self.blueprint.count("noisy_blocks")
        written = weights.mixer(
            patches[:, :, None], code, noise.transpose(2, 0, 1, 3), geometry, noisy_blocks
        )
        each_member = jax.vmap(geometry.from_patches, in_axes=(1, None))
        push = jax.vmap(each_member, in_axes=(1, 0))(self._overlapped(written), poses)

        now = states[:, -1:]
        keep, output, spread = (
            dense(code, matrix).reshape(starts, 1, *fixed.keep.shape) for matrix in weights.modes
        )
        trust = jax.vmap(fixed.trust)(now[:, 0]).reshape(-1, 1, 1, 1, 1)
        white = white.reshape(push.shape)
        return (
            LARGEST_KEEP * jnp.tanh(fixed.keep[None, None] + keep) * now
            + fixed.output_spread[None, None] * (1 + output) * trust * push
            + (fixed.noise_spread * geometry.white_spread)[None, None] * jnp.exp(spread) * white
        )

    def _seen(self, state: Array, pose: tuple[Array, Array]) -> Float[Array, "patch feature"]:
        """The last snapshot, plain and whitened, and the whitened increments before it."""
        changes = (state[1:] - state[:-1]) * self.calibration.change_gain[None]
        whitened = state[-1:] * self.calibration.state_gain[None]
        patches = self.geometry.to_patches(jnp.concatenate([state[-1:], whitened, changes]), pose)
        return jnp.clip(patches, -_LARGEST_INPUT, _LARGEST_INPUT)

    def _overlapped(self, written: Array) -> Float[Array, "patch start member variable point"]:
        """Each patch writes its own points, and the nearer half of each neighbour's."""
        geometry, half = self.geometry, self.geometry.patch // 2
        own, spill = jnp.unstack(written.reshape(*written.shape[:3], 2, -1, geometry.patch), axis=3)
        before = geometry.neighbours(spill[..., :half], 1)
        total = own + jnp.concatenate([before, geometry.neighbours(spill[..., half:], -1)], axis=-1)
        return jnp.clip(total, -_LARGEST_OUTPUT, _LARGEST_OUTPUT)

    def score(self, members: Array, truth: Array) -> Array:
        """Fair CRPS on the grid, and on coefficients that are whitened so that all scales count."""
        errors, fixed = members - truth[:, None], self.calibration
        on_grid = mean_crps(self.field_of(errors) * fixed.grid_gain[None, None])
        whitened = mean_crps(errors * fixed.change_gain[None, None])
        return on_grid + self.blueprint.settings["spectral_weight"] * whitened


def _points_needed(runs: Runs) -> int:
    """The points of a ring that resolve nearly all of the increments."""
    now, after = consecutive_pairs(runs)
    points = now.shape[-1]
    change = power(Ring(points, 1, 1, None).analyse(after - now, np))[:, 0]
    beyond = change.sum(axis=1, keepdims=True) - change.cumsum(axis=1)
    highest = (beyond > _UNRESOLVED_CHANGE * change.sum(axis=1, keepdims=True)).sum(axis=1).max()
    enough = _USUAL_PATCHES * _USUAL_PATCH
    return int(min(points, enough * -(-(2 * highest + 1) // enough)))
