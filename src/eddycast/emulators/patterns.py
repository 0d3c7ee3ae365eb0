"""The leading patterns of a large snapshot, and the red noise that stands for the rest."""

from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from eddycast.emulators.balance import band_energies, bands_of
from eddycast.emulators.basis import Basis
from eddycast.emulators.regression import leading_patterns

_COLOURING_ROUNDS, _VALUES_IN_A_ROUND = 4, 2**20


class Patterns(eqx.Module):
    vectors: Float[Array, "row pattern"]
    keep: Float[Array, "block row"]
    """The share of what the patterns leave that lasts a step."""
    spread: Float[Array, "block row"]
    colour: Float[Array, "variable 1 mode"] | None = None
    """On a map, the strength of each scale in that noise."""
    scales: Basis | None = eqx.field(static=True, default=None)

    def noise(self, white: Any, xp: Any = jnp) -> Any:
        """From (start, block, row)."""
        if self.scales is not None and self.colour is not None:
            modes = white.reshape(-1, *self.colour.shape) * self.colour[None]
            white = self.scales.synthesise(modes, xp).reshape(white.shape)
        return self.spread[None] * white

    def beside(self, blocks: Any) -> Any:
        """What the patterns leave."""
        return blocks - blocks @ self.vectors @ self.vectors.T

    def fitted(self, runs: list[Inexact[np.ndarray, "time block row"]]) -> Self:
        rows = np.concatenate(runs).reshape(-1, runs[0].shape[-1])
        rows = np.concatenate([rows.real, rows.imag]) if np.iscomplexobj(rows) else rows
        vectors: Any = leading_patterns(rows, self.vectors.shape[1]).astype(np.float32)
        bare, snapshots = replace(self, vectors=vectors), sum(map(len, runs))
        runs = [bare.beside(run) for run in runs]
        power = sum(np.square(np.abs(run)).sum(axis=0) for run in runs) / snapshots
        pairs = max(snapshots - len(runs), 1)
        lagged = sum((run[1:] * run[:-1].conj()).real.sum(axis=0) for run in runs) / pairs
        keep = np.clip(lagged / np.maximum(power, 1e-30), -0.999, 0.999).astype(np.float32)
        bare = replace(bare, keep=keep, spread=np.sqrt(power).astype(np.float32))
        if self.scales is not None:
            bare = bare._coloured(self.scales, np.concatenate(runs))
        return replace(bare, spread=np.sqrt(power * (1 - keep**2)).astype(np.float32))

    def _coloured(self, scales: Basis, rest: Float[np.ndarray, "time 1 row"]) -> Self:
        """A coast or a pattern moves variance between scales, so the colour is found by trial."""

        def modes(rows: np.ndarray) -> np.ndarray:
            return scales.analyse(rows.reshape(len(rows), -1, scales.modes), np)

        power = np.square(modes(rest)).mean(axis=0)
        wanted = band_energies(scales, np.sqrt(power)[None], np)[0]
        colour = np.sqrt(power / np.maximum(power.mean(axis=-1, keepdims=True), 1e-30))
        shape = max(_VALUES_IN_A_ROUND // power.size, 8), 1, power.size
        white = np.random.default_rng(0).standard_normal(shape, np.float32)
        for _ in range(_COLOURING_ROUNDS):
            noise = self.beside(replace(self, colour=colour).noise(white, np))
            ratios = wanted / band_energies(scales, modes(noise), np).mean(axis=0)
            colour *= np.sqrt(ratios.clip(0.25, 4))[:, None, bands_of(scales)]
        return replace(self, colour=colour.astype(np.float32))
