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
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.dynamics.interface import Tiling, usable_cores
from eddycast.emulators.calibration import LARGEST_KEEP, Calibration, consecutive_pairs, power
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.geometry import Line, Ring, geometry_of
from eddycast.emulators.mixer import CODE, Mixer
from eddycast.emulators.network import Network, Runs, filled, random_matrix, shared_settings
from eddycast.emulators.scaling import Scaling, field_shape
from eddycast.emulators.symmetry import is_ring
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training.schedule import Schedule, warm_cosine
from eddycast.verification.scores import fair_crps

_LARGEST_SNAPSHOT = 2**13
_LARGEST_INPUT, _LARGEST_OUTPUT = 1e3, 30.0
_USUAL_PATCHES, _USUAL_PATCH = 16, 8
_UNRESOLVED_CHANGE = 1e-3


class Weights(eqx.Module):
    parameter_rows: Float[Array, "input code"]
    code_bias: Float[Array, " code"]
    mixer: Mixer
    place: Float[Array, "#patch width"]
    """Tells the patches of a bounded grid apart."""
    modes: Float[Array, "code 3*variable*mode"]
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
        batch=64, epochs=100, learning_rate=6e-3, weight_decay=0.05, clip=1, averaging=0.1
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
        values = variables * geometry.patch
        inputs, sizes = (count("history") + 1) * values, map(count, ("width", "depth", "noise"))
        weights = Weights(
            parameter_rows=random_matrix(random, len(blueprint.conditioning.inputs), CODE),
            code_bias=random_matrix(random, 1, CODE, gain=0.7)[0],
            mixer=Mixer.blank(inputs, 2 * values, *sizes, random=random),  # type: ignore[misc]
            place=filled(0, geometry.patches if isinstance(geometry, Line) else 1, count("width")),
            modes=filled(0, CODE, 3 * variables * geometry.modes),
        )
        calibration = Calibration.blank(variables, geometry.modes)
        return cls(blueprint, Scaling.identity(blueprint.layout), calibration, weights)

    def calibrated(self, runs: Runs) -> Self:
        damping = self.blueprint.settings["damping"]
        return replace(self, calibration=Calibration.of(runs, self.geometry, damping))

    def widened(self, runs: Runs) -> Self:
        return replace(self, calibration=self.calibration.enclosing(runs, self.geometry))

    def seeded_by(self, source: Self) -> Self:
        if not (is_ring(self.layout) and is_ring(source.layout)):
            raise EddycastError("only a periodic grid can change; use data on the model's grid")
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

    def advance(
        self, state: Array, features: Array, pose_key: PRNGKeyArray, noise_key: PRNGKeyArray
    ) -> Array:
        geometry, fixed, weights, now = self.geometry, self.calibration, self.weights, state[-1]
        code = jnp.tanh(features @ weights.parameter_rows + weights.code_bias)
        keep, output, noise = (code @ weights.modes).reshape(3, *fixed.keep.shape)
        patch_shape = geometry.patches, self.blueprint.count("noise")
        normal = jax.random.normal(noise_key, (now.size + np.prod(patch_shape),), now.dtype)

        pose = geometry.pose(pose_key)
        changes = (state[1:] - state[:-1]) * fixed.change_gain[None]
        channels = jnp.concatenate([now[None], (now * fixed.state_gain)[None], changes])
        written = weights.mixer(
            jnp.clip(geometry.to_patches(channels, pose), -_LARGEST_INPUT, _LARGEST_INPUT),
            weights.place,
            code,
            normal[now.size :].reshape(patch_shape),
            geometry,
            self.blueprint.count("noisy_blocks"),
        )
        patches = jnp.clip(self._overlapped(written), -_LARGEST_OUTPUT, _LARGEST_OUTPUT)
        push = fixed.trust(now) * geometry.from_patches(patches, pose)
        white = geometry.white_noise(normal[: now.size].reshape(now.shape))
        after = (
            LARGEST_KEEP * jnp.tanh(fixed.keep + keep) * now
            + fixed.output_spread * (1 + output) * push
            + fixed.noise_spread * jnp.exp(noise) * white
        )
        return jnp.concatenate([state[1:], after[None]])

    def _overlapped(self, written: Array) -> Float[Array, "patch variable point"]:
        """Each patch writes its own points, and the nearer half of each neighbour's."""
        geometry, half = self.geometry, self.geometry.patch // 2
        own, spill = jnp.unstack(written.reshape(geometry.patches, 2, -1, geometry.patch), axis=1)
        before = geometry.neighbours(spill[..., :half], 1)
        return own + jnp.concatenate([before, geometry.neighbours(spill[..., half:], -1)], axis=-1)

    def score(self, members: Array, truth: Array) -> Array:
        """Fair CRPS on the grid, and on coefficients that are whitened so that all scales count."""
        gain, errors = self.calibration.change_gain, members - truth[None]
        whitened = fair_crps(errors * gain[None], jnp.zeros(())).mean()
        on_grid = fair_crps(self.field_of(errors) * self.calibration.grid_gain[None], jnp.zeros(()))
        return on_grid.mean() + self.blueprint.settings["spectral_weight"] * whitened


def _points_needed(runs: Runs) -> int:
    """The points of a ring that resolve nearly all of the increments."""
    now, after = consecutive_pairs(runs)
    points = now.shape[-1]
    change = power(Ring(points, 1, 1, None).analyse(after - now, np))[:, 0]
    beyond = change.sum(axis=1, keepdims=True) - change.cumsum(axis=1)
    highest = (beyond > _UNRESOLVED_CHANGE * change.sum(axis=1, keepdims=True)).sum(axis=1).max()
    enough = _USUAL_PATCHES * _USUAL_PATCH
    return int(min(points, enough * -(-(2 * highest + 1) // enough)))
