"""The default emulator: small, fast and bounded.

Each mode of the next snapshot is  keep * now + trust * network(history, noise) + noise,
where |keep| < 1, the network's output is clipped, and trust falls to 0 outside the training data.
For some data a stable autoregression takes the place of the first term, and shapes the last.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.trajectories import Trajectories
from eddycast.dynamics.interface import Tiling, usable_cores
from eddycast.emulators.autoregression import (
    Autoregression,
    fit_autoregressions,
    steps_of,
)
from eddycast.emulators.balance import Balance, idle_balance
from eddycast.emulators.calibration import LARGEST_KEEP, Calibration, power
from eddycast.emulators.centre import driven_means, mean_at
from eddycast.emulators.defaults import LOCAL_SETTINGS, local_defaults, patches_for
from eddycast.emulators.drivers import Drivers
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.geometry import Geometry, Pose, geometry_of
from eddycast.emulators.layers import dense, filled, normals_from, random_matrix, words_for
from eddycast.emulators.mixer import CODE, Block, Mixer
from eddycast.emulators.network import Network, Runs, mean_crps
from eddycast.emulators.scaling import Scaling
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training.schedule import Schedule, warm_cosine

_LARGEST_INPUT, _LARGEST_OUTPUT = 1e3, 30.0
# Of smooth data a network would rather extrapolate the increments, which magnifies its own errors.
_FAINT = 0.03


class Weights(eqx.Module):
    parameter_rows: Float[Array, "input code"]
    code_bias: Float[Array, " code"]
    mixer: Mixer
    modes: Float[Array, "3 code variable*mode"]
    """Adjusts each mode's keep, output and noise to the parameters."""
    places: Float[Array, "2 variable 1 mode"] | None = None
    """With cosines, adjusts the keep and the noise from place to place."""


class Local(Network):
    architecture: ClassVar[str] = "local"
    known_settings: ClassVar[Mapping[str, Setting]] = LOCAL_SETTINGS
    shape_settings: ClassVar[tuple[str, ...]] = (
        "history",
        "width",
        "depth",
        "patches",
        "patch",
        "noise",
        "noisy_blocks",
        "gated",
        "autoregression",
        "patterns",
        "cosines",
    )
    fine_tuning_rate: ClassVar[float] = 2e-3

    calibration: Calibration
    weights: Weights
    base: Autoregression | None
    balance: Balance | None
    centre: Float[Array, "1+driver history+1 variable 1 mode"] | None
    """With cosines and drivers, all else acts on departures from these `driven_means`."""

    @classmethod
    def suited_to(cls, data: Trajectories, drivers: Drivers) -> dict[str, float]:
        return local_defaults(data, drivers)

    @classmethod
    def settled(cls, blueprint: Blueprint, runs: Runs) -> Blueprint:
        given = blueprint.count("patches"), blueprint.count("patch")
        patches, patch = patches_for(blueprint.layout, runs, *given, bool(blueprint.count("gated")))
        return replace(
            blueprint, settings={**blueprint.settings, "patches": patches, "patch": patch}
        )

    @classmethod
    def blank(cls, blueprint: Blueprint, random: np.random.Generator) -> Self:
        geometry, count = geometry_of(blueprint), blueprint.count
        variables, modes = len(blueprint.layout.variables), geometry.basis.modes
        for side in geometry.lines:
            if side.inner < side.points:
                raise EddycastError(
                    f"{side.patches} patches of {side.patch} do not cover the {side.points} "
                    "points of a bounded grid; raise patches or patch"
                )
        values, width = variables * geometry.patch, count("width")
        regressed, dimensions = bool(count("autoregression")), len(geometry.sides)
        block = partial(Block.blank, width, dimensions, bool(count("gated")), random)
        mixer = Mixer(
            embed=random_matrix(random, (count("history") + 1) * values, width, gain=0.7),
            place=filled(0, geometry.places, width),
            blocks=tuple(block() for _ in range(count("depth"))),
            noise=random_matrix(random, count("noise"), width, gain=0.1 if count("gated") else 1),
            head=random_matrix(
                random, width, (dimensions + 1) * values, gain=0.02 if regressed else 0.2
            ),
        )
        weights = Weights(
            parameter_rows=random_matrix(random, blueprint.conditioning.count, CODE),
            code_bias=random_matrix(random, 1, CODE, gain=0.7)[0],
            mixer=mixer,
            modes=filled(0, 3, CODE, variables * modes),
            places=filled(0, 2, variables, 1, modes) if count("cosines") else None,
        )
        drivers = count("cosines") and blueprint.conditioning.drivers.count
        window = count("history") + 1, variables, 1, modes
        return cls(
            blueprint,
            Scaling.identity(blueprint.layout),
            calibration=Calibration.blank(variables, modes, regressed),
            weights=weights,
            base=Autoregression.blank(blueprint) if regressed else None,
            balance=idle_balance(blueprint),
            centre=filled(0, 1 + drivers, *window) if drivers else None,
        )

    def centred(self, data: Trajectories) -> Self:
        if self.centre is None:
            return self
        means = driven_means(data, self.blueprint, self.scaling)
        return replace(self, centre=self.geometry.basis.analyse(means, np))

    def departures(self, latest: Any, features: Any, xp: Any = jnp) -> Any:
        """Of the last snapshots that steps with these features see, from their driven mean."""
        if self.centre is None:
            return latest
        drivers = features[:, -self.drivers.count :]
        return latest - mean_at(xp.asarray(self.centre)[:, -2], drivers, xp)

    def _departing(self, sample: Trajectories, runs: Runs) -> Runs:
        if self.centre is None:
            return runs
        means = self.geometry.basis.synthesise(np.asarray(self.centre)[:, -1], np)
        drivers = map(self.blueprint.conditioning.driving, sample.segments)
        return [run[1:] - mean_at(means, each) for run, each in zip(runs, drivers, strict=True)]

    def calibrated(self, sample: Trajectories, runs: Runs) -> Self:
        blueprint, geometry = self.blueprint, self.geometry
        runs = self._departing(sample, runs)
        calibration = Calibration.of(runs, geometry, blueprint.settings["damping"])
        if self.base is None:
            return replace(self, calibration=calibration)
        evenly = np.ones((1, len(sample.segments)))
        (base,) = fit_autoregressions(sample, blueprint, self.scaling, evenly)
        powers = [
            (power(after - base.mean(geometry.basis, past, drivers, np)), len(after))
            for segment in sample.segments
            for past, drivers, after in steps_of(segment, blueprint, self.scaling)
        ]
        errors = np.average([each for each, _ in powers], 0, [count for _, count in powers])
        calibration = calibration.around(errors, geometry)
        return replace(self, calibration=calibration, base=jax.device_put(base))

    def widened(self, sample: Trajectories, runs: Runs) -> Self:
        calibration = self.calibration.enclosing(self._departing(sample, runs), self.geometry)
        return replace(self, calibration=calibration, balance=idle_balance(self.blueprint))

    def seeded_by(self, source: Self) -> Self:
        return self.with_weights(replace(source.weights, modes=self.weights.modes))

    @property
    def geometry(self) -> Geometry:
        return geometry_of(self.blueprint)

    @property
    def tiling(self) -> Tiling:
        if jax.default_backend() == "cpu":
            return self._fitting(Tiling(members=64, steps=128, workers=usable_cores()))
        members = max(2**22 // self.scaling.scale.size // 2, 256)
        return self._fitting(Tiling.on_accelerator(members, steps=16))

    def schedule(self) -> Schedule:
        return warm_cosine(self.blueprint.settings["learning_rate"])

    def state_of(self, window: Array) -> Float[Array, "history variable part mode"]:
        return self.geometry.basis.analyse(window)

    def field_of(self, snapshot: Array) -> Array:
        return self.geometry.basis.synthesise(snapshot)

    def glimpse(self, state: Array, points: int) -> Array:
        basis = self.geometry.basis
        if len(basis.grid) > 1 or not basis.rings or basis.grid[0] <= points:
            return self.observe(state)
        coarse = replace(basis, grid=(points,))
        scale = jnp.asarray(
            self.scaling.scale[:, :1] * (points / basis.grid[0]) ** 0.5, state.dtype
        )
        return coarse.synthesise(state[-1, ..., : coarse.modes]) * scale

    @property
    def words(self) -> int:
        return 1 + words_for(sum(self._noise_sizes))

    @property
    def _noise_sizes(self) -> tuple[int, int]:
        """The normal numbers that enter the network, and those added to the modes."""
        inner = self.geometry.patches * self.blueprint.count("noise")
        return inner, self.geometry.basis.parts * self.calibration.keep.size

    def predict(self, states: Array, features: Array, words: Array) -> Array:
        geometry, fixed, weights = self.geometry, self.calibration, self.weights
        starts, members, _ = words.shape
        inner, outer = self._noise_sizes
        noise, white = jnp.split(normals_from(words[..., 1:], inner + outer), [inner], axis=-1)
        code = jnp.tanh(features @ weights.parameter_rows + weights.code_bias[None])[:, None]

        whole, drivers = states, features[:, len(self.blueprint.conditioning.inputs) :]
        if self.centre is not None:
            centres, centre = jnp.split(mean_at(self.centre, drivers, jnp), [self.history], axis=1)
            states = states - centres

        poses = jax.vmap(geometry.pose)(words[:, 0, 0])
        patches = jax.vmap(self._seen, out_axes=1)(states, poses)
        noise = noise.reshape(starts, members, geometry.patches, -1)
        noisy_blocks = self.blueprint.count("noisy_blocks")
        written = weights.mixer(
            patches[:, :, None], code, noise.transpose(2, 0, 1, 3), geometry, noisy_blocks
        )
        each_member = jax.vmap(geometry.from_patches, in_axes=(1, None))
        written = jnp.clip(geometry.overlapped(written), -_LARGEST_OUTPUT, _LARGEST_OUTPUT)
        push = jax.vmap(each_member, in_axes=(1, 0))(written, poses)

        now, basis = states[:, -1:], geometry.basis
        keep, output, spread = (
            dense(code, matrix).reshape(starts, 1, *fixed.keep.shape) for matrix in weights.modes
        )
        trust = jax.vmap(fixed.trust)(now[:, 0]).reshape(-1, 1, 1, 1, 1)
        unit, white = fixed.output_spread[None, None], white.reshape(push.shape)
        if self.base is None:
            kept = LARGEST_KEEP * jnp.tanh(fixed.keep[None, None] + keep) * now
            shock = (fixed.noise_spread * basis.white_spread)[None, None] * white
        else:
            kept = self.base.mean(basis, whole, drivers)[:, None]
            kept = kept if self.centre is None else kept - centre
            kept += unit * trust * keep * fixed.state_gain[None, None] * now
            white = white.reshape(-1, *push.shape[2:]) * basis.white_spread[None]
            shock = self.base.shock(basis, self.history, white).reshape(push.shape)
            spread *= trust  # far from the data, only the autoregression is left
        shock = jnp.exp(spread) * shock
        if weights.places is not None:
            shock = self._placed(weights.places, now, shock, trust[..., 0])
        after = kept + unit * (1 + output) * trust * push + shock
        if self.balance is not None:
            # Beyond the data it only damps, and so the model stays bounded.
            change = self.balance.change(basis, now[:, 0], features)[:, None]
            after *= 1 + jnp.minimum(change, trust * change)
            if self.balance.lift is not None:
                after += self.balance.lift[None, None]
        if self.centre is not None:
            after += centre
        if basis.cosines:  # masked and constant points stay at zero
            after = basis.analyse(basis.synthesise(after) * (self.scaling.scale > 0)[None, None])
        return basis.made_real(after)

    def _placed(self, places: Array, now: Array, shock: Array, trust: Array) -> Array:
        """The noise at each place's own strength, plus what that place keeps beyond its scales."""
        basis = self.geometry.basis
        assert basis.cosines is not None
        # A rough map would turn large scales into small ones, so its fine detail learns slowly.
        gains = basis.modes**0.5 / (4 + basis.cosines.radii**2)
        keep, spread = basis.synthesise(places * gains.astype(np.float32)[None, None, None])
        kept = trust * jnp.tanh(keep)[None, None] * basis.synthesise(now)
        return basis.analyse(kept + jnp.exp(spread)[None, None] * basis.synthesise(shock))

    def _seen(self, state: Array, pose: Pose | None) -> Float[Array, "patch feature"]:
        """The last snapshot, plain and whitened, and the whitened increments before it."""
        changes = (state[1:] - state[:-1]) * self.calibration.change_gain[None]
        if self.blueprint.count("gated"):
            changes *= _FAINT
        whitened = state[-1:] * self.calibration.state_gain[None]
        patches = self.geometry.to_patches(jnp.concatenate([state[-1:], whitened, changes]), pose)
        return jnp.clip(patches, -_LARGEST_INPUT, _LARGEST_INPUT)

    def score(self, members: Array, truth: Array) -> Array:
        """Fair CRPS on the grid, and on coefficients that are whitened so that all scales count."""
        errors, fixed = members - truth[:, None], self.calibration
        on_grid = mean_crps(self.field_of(errors) * fixed.grid_gain[None, None])
        gain = fixed.change_gain if fixed.error_gain is None else fixed.error_gain
        whitened = mean_crps(errors * gain[None, None])
        return on_grid + self.blueprint.settings["spectral_weight"] * whitened
