"""A stable linear step with correlated noise: all of `linear`, and a part of some networks.

Each wave is its own block, whose rows are the variables at every place off the rings. Where
those are many, only their leading patterns interact, and the rest is red noise.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.data.layout import Layout
from eddycast.data.trajectories import Segment, Trajectories
from eddycast.emulators.basis import Basis, has_cosines
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.layers import filled
from eddycast.emulators.patterns import Patterns
from eddycast.emulators.regression import regress
from eddycast.emulators.scaling import Scaling
from eddycast.emulators.symmetry import mirror_signs
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting

PATTERNS = Setting(0, "Leading patterns in the regression; 0 for every value", 0, 2048, whole=True)

_MOST_ROWS, _MOST_PATTERNS, _MOST_ENTRIES = 512, 256, 2**19
# With fewer snapshots for each, a regression's own errors inflate the variance of its long runs.
_SNAPSHOTS_PER_PATTERN, _SNAPSHOTS_PER_ROW, _FEW_ROWS = 16, 4, 32
_VALUES_FOR_PATTERNS = 2**23
_REFITS_FOR_GAPS = 2


def block_shape(layout: Layout) -> tuple[int, int]:
    """Blocks, and rows in each."""
    basis = Basis.of(layout)
    return basis.waves, len(layout.variables) * basis.modes // basis.waves


def patterns_for(data: Trajectories) -> int:
    """As many as are quick to fit and the data can tell, or 0 where all rows can interact."""
    blocks, rows = block_shape(data.layout)
    affordable = math.isqrt(_MOST_ENTRIES // blocks)
    told = max(data.snapshots // _SNAPSHOTS_PER_ROW, _FEW_ROWS)
    if rows <= min(_MOST_ROWS, told, max(affordable, len(data.layout.variables))):
        return 0
    sample = min(data.snapshots, _VALUES_FOR_PATTERNS // math.prod(data.layout.shape)) * blocks
    return max(min(affordable, rows, _MOST_PATTERNS, sample // _SNAPSHOTS_PER_PATTERN), 1)


class Autoregression(eqx.Module):
    coefficients: Float[Array, "part block row column"]
    """Real and imaginary. The columns take the history, the noise, the drivers and a constant."""
    patterns: Patterns | None

    @classmethod
    def blank(cls, blueprint: Blueprint) -> Self:
        (blocks, rows), patterns = block_shape(blueprint.layout), None
        count = blueprint.count("patterns")
        if count > rows or (count or rows) > PATTERNS.most:
            raise EddycastError(
                f"patterns is {count}, and a regression here has {rows:,} values; give from 1 to "
                f"{min(rows, PATTERNS.most):,.0f}"
            )
        if count:
            rest = filled(0, blocks, rows)
            patterns = Patterns(filled(0, rows, count), rest, rest)
            if has_cosines(blueprint.layout) and not blueprint.basis.cosines:
                scales = Basis.of(blueprint.layout, cosines=True)
                colour = filled(0, rows // scales.modes, 1, scales.modes)
                patterns = replace(patterns, colour=colour, scales=scales)
        rows = count or rows
        columns = (blueprint.count("history") + 1) * rows + blueprint.conditioning.drivers.count + 1
        return cls(filled(0, blueprint.basis.parts, blocks, rows, columns), patterns)

    def mean(
        self,
        basis: Basis,
        past: Float[Array | np.ndarray, "start history variable part mode"],
        drivers: Float[Array | np.ndarray, "start driver"],
        xp: Any = jnp,
    ) -> Float[Array, "start variable part mode"]:
        blocks, rows = _blocks(basis, past, xp), self.coefficients.shape[2]
        inputs = _columns(self._reduced(blocks), drivers, xp)
        size = past.shape[1] * rows
        matrix = xp.concatenate(
            [self.coefficients[..., :size], self.coefficients[..., size + rows :]], axis=-1
        )
        after = _product(basis, matrix, inputs, xp)
        if (patterns := self.patterns) is not None:
            rest = patterns.keep[None] * patterns.beside(blocks[:, -1])
            after = rest + (after - rest @ patterns.vectors) @ patterns.vectors.T
        return _unblocked(basis, after, xp)

    def shock(
        self, basis: Basis, history: int, white: Float[Array, "start variable part mode"]
    ) -> Float[Array, "start variable part mode"]:
        """The noise of a step, from the coefficients of white noise."""
        blocks, rows = _blocks(basis, white, jnp), self.coefficients.shape[2]
        root = self.coefficients[..., history * rows : (history + 1) * rows]
        noise = _product(basis, root, self._reduced(blocks), jnp)
        if (patterns := self.patterns) is not None:
            rest = patterns.noise(blocks)
            noise = rest + (noise - rest @ patterns.vectors) @ patterns.vectors.T
        return _unblocked(basis, noise, jnp)

    def _reduced(self, blocks: Any) -> Any:
        return blocks if self.patterns is None else blocks @ self.patterns.vectors


class Steps(NamedTuple):
    """Consecutive steps of a run, normalised, as coefficients."""

    past: Float[np.ndarray, "step history variable part mode"]
    drivers: Float[np.ndarray, "step driver"]
    after: Float[np.ndarray, "step variable part mode"]


def steps_of(
    segment: Segment, blueprint: Blueprint, scaling: Scaling, guess: Autoregression | None = None
) -> Iterator[Steps]:
    """With a `guess`, each missing outcome is what that expects, given the known ones."""
    basis, history = blueprint.basis, blueprint.count("history")
    signs = mirror_signs(blueprint.layout)
    for block in segment.blocks(overlap=history):
        raw = scaling.normalise(block.values, leading=1)
        drivers, fields = blueprint.conditioning.driving(block)[history - 1 :], scaling.filled(raw)
        views = [(raw, fields)]
        if signs is not None:
            views.append((signs * raw[..., ::-1], signs * fields[..., ::-1]))
        for raw, fields in views:
            series = basis.analyse(fields.astype(float), np)
            windows = np.lib.stride_tricks.sliding_window_view(series[:-1], history, axis=0)
            past, after = np.moveaxis(windows, -1, 1), series[history:]
            if guess is not None and scaling.gaps is not None and np.isfinite(raw[history:]).any():
                expected = basis.synthesise(guess.mean(basis, past, drivers, np), np)
                known = raw[history:] - expected
                errors = np.array([scaling.gaps.completed(each) for each in known])
                after = basis.analyse(expected + errors * _inflation(known, errors)[None], np)
            yield Steps(past, drivers, after)


def _inflation(known: np.ndarray, errors: np.ndarray) -> Float[np.ndarray, "variable point"]:
    """Estimates vary less than values do. This is 1 where all or none of the steps are known."""
    counts, power = np.isfinite(known).sum(axis=0), np.mean(errors**2, axis=0)
    wanted = np.nansum(known**2, axis=0) / np.maximum(counts, 1)
    return np.where(counts > 0, np.sqrt(wanted / np.maximum(power, 1e-30)), 1)


def fit_autoregressions(
    data: Trajectories,
    blueprint: Blueprint,
    scaling: Scaling,
    weights: Float[np.ndarray, "anchor segment"],
) -> list[Autoregression]:
    """One for each row of weights. They share their patterns."""
    basis, history = blueprint.basis, blueprint.count("history")
    blank = Autoregression.blank(blueprint)
    patterns = blank.patterns and _fit_patterns(blank.patterns, data, basis, scaling)
    blank = replace(blank, patterns=patterns)
    _, blocks, rows, size = blank.coefficients.shape
    views = 1 if mirror_signs(blueprint.layout) is None else 2
    samples = weights @ np.array([max(len(each) - history, 0) for each in data.segments])
    fits: list[Autoregression] = []
    for _ in range(1 if scaling.gaps is None else 1 + _REFITS_FOR_GAPS):
        moments = np.zeros((len(weights), blocks, size, size), complex if basis.rings else float)
        for segment, column in zip(data.segments, weights.T, strict=True):
            guess = fits[column.argmax()] if fits else None
            for past, drivers, after in steps_of(segment, blueprint, scaling, guess):
                inputs = _columns(blank._reduced(_blocks(basis, past, np)), drivers, np)
                outputs = blank._reduced(_blocks(basis, after, np))
                table = np.concatenate([outputs, inputs], axis=-1).swapaxes(0, 1)
                moments += np.multiply.outer(column / views, table.conj().swapaxes(1, 2) @ table)
        fitted = [regress(*each, rows, history) for each in zip(moments, samples, strict=True)]
        parts = [np.stack([each.real, each.imag][: basis.parts]) for each in fitted]
        fits = [Autoregression(each.astype(np.float32), patterns) for each in parts]  # type: ignore[arg-type]
    return fits


def _fit_patterns(blank: Patterns, data: Trajectories, basis: Basis, scaling: Scaling) -> Patterns:
    sample = data.thinned(_VALUES_FOR_PATTERNS, overlap=1)
    runs = [scaling.filled(scaling.normalise(each.values, leading=1)) for each in sample.segments]
    return blank.fitted([_blocks(basis, basis.analyse(run, np), np) for run in runs])


def _blocks(basis: Basis, coefficients: Any, xp: Any) -> Any:
    """(..., variable, part, mode) as (..., block, row)."""
    numbers = basis.as_numbers(coefficients, xp)
    return numbers.reshape(*numbers.shape[:-2], -1, basis.waves).swapaxes(-1, -2)


def _unblocked(basis: Basis, blocks: Any, xp: Any) -> Any:
    return basis.as_parts(blocks.swapaxes(1, 2).reshape(len(blocks), -1, basis.modes), xp)


def _columns(past: Any, drivers: Any, xp: Any) -> Any:
    """(start, history, block, row) as (start, block, column). Only the first block is driven."""
    starts, _, blocks, _ = past.shape
    outside = xp.concatenate([drivers, xp.ones((starts, 1), drivers.dtype)], axis=1)
    first = (np.arange(blocks) == 0)[None, :, None]
    flat = past.swapaxes(1, 2).reshape(starts, blocks, -1)
    return xp.concatenate([flat, first * outside[:, None]], axis=-1)


def _product(basis: Basis, parts: Any, inputs: Any, xp: Any) -> Any:
    """Of (part, block, row, column) and (start, block, column)."""
    matrix = parts[0] + 1j * parts[1] if basis.rings else parts[0]
    if matrix.shape[1] > 4:
        return xp.einsum("brc,sbc->sbr", matrix, inputs, optimize=True)
    # Many tiny products are faster written out.
    return sum(matrix[None, ..., c] * inputs[..., c, None] for c in range(matrix.shape[-1]))
