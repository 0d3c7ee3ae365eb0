"""How the local network sees a grid of any dimension: as patches, each with its neighbours."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float, UInt32

from eddycast.emulators.basis import Basis
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.layers import spread_over
from eddycast.emulators.symmetry import mirror_signs


class Side(NamedTuple):
    """One axis. A ring is resampled to whole patches, and any other axis is padded to them."""

    points: int
    patches: int
    patch: int
    wraps: bool

    @property
    def inner(self) -> int:
        return self.patches * self.patch

    @property
    def reached(self) -> int:
        """How many wavenumbers the network sees. A Nyquist mode cannot be resampled or turned."""
        if self.inner == self.points:
            return self.points // 2 + 1
        return (min(self.inner, self.points) + 1) // 2


class Pose(NamedTuple):
    phases: Complex[Array, "*wave"]
    flipped: Bool[Array, ""]


@dataclass(frozen=True)
class Geometry:
    basis: Basis
    sides: tuple[Side, ...]
    """In the basis's order."""
    signs: np.ndarray | None = None

    @property
    def patches(self) -> int:
        return math.prod(side.patches for side in self.sides)

    @property
    def patch(self) -> int:
        return math.prod(side.patch for side in self.sides)

    @property
    def rings(self) -> tuple[Side, ...]:
        return self.sides[len(self.sides) - len(self.basis.rings) :]

    @property
    def lines(self) -> tuple[Side, ...]:
        return self.sides[: len(self.sides) - len(self.basis.rings)]

    @property
    def places(self) -> int:
        """The patches that no symmetry makes alike."""
        return math.prod(side.patches for side in self.lines)

    @property
    def reached(self) -> Bool[np.ndarray, " mode"]:
        """The modes that the network sees and writes."""
        each = [
            np.abs(self._wavenumbers(axis, self.basis.shape[axis])) < self.sides[axis].reached
            for axis in self.basis.ring_axes
        ]
        together = reduce(np.logical_and.outer, each, np.True_)
        return np.broadcast_to(together, self.basis.shape).ravel()

    def pose(self, bits: UInt32[Array, ""]) -> Pose | None:
        """A random shift, as a phase for each wave, and a random direction.

        The shifts are every way in which the patches can lie on the rings. That makes a step
        exactly equivariant in distribution, and leaves no trace of the patches in the climate.
        """
        if not self.rings:
            return None
        rest, each = bits >> 1, []
        for axis, side in zip(self.basis.ring_axes, self.rings, strict=True):
            finest = math.lcm(side.points, side.patches)
            count = finest // side.patches
            numbers = self._wavenumbers(axis, self._seen_count(axis))
            angles = 2 * np.pi * np.outer(np.arange(count), numbers) / finest
            each.append(jnp.asarray(np.exp(1j * angles), jnp.complex64)[rest % count])
            rest = rest // count
        phases = reduce(lambda a, b: jnp.outer(a, b).reshape(*a.shape, len(b)), each)
        return Pose(phases, (bits & 1) == 1)

    def to_patches(
        self, channels: Float[Array, "channel variable part mode"], pose: Pose | None
    ) -> Float[Array, "patch feature"]:
        basis = self.basis
        fields = basis.as_numbers(channels) if self.rings else basis.synthesise(channels)
        fields = fields.reshape(*channels.shape[:2], *basis.shape)
        if pose is not None:
            for axis in basis.ring_axes:
                fields = self._resized(fields, axis, self._seen_count(axis))
            fields = self._mirrored(fields, pose) * spread_over(pose.phases, fields)
            inner = [side.inner for side in self.rings]
            fields = jnp.fft.irfftn(fields, inner, basis.ring_axes, norm="forward")
            fields = fields / math.sqrt(math.prod(side.points for side in self.rings))
        spare = [(0, side.inner - side.points) for side in self.lines]
        fields = jnp.pad(fields, [(0, 0), (0, 0), *spare, *[(0, 0)] * len(self.rings)])
        split = fields.reshape(-1, *(n for side in self.sides for n in (side.patches, side.patch)))
        order = *range(1, split.ndim, 2), 0, *range(2, split.ndim, 2)
        return split.transpose(order).reshape(self.patches, -1)

    def from_patches(
        self, patches: Float[Array, "patch variable point"], pose: Pose | None
    ) -> Float[Array, "variable part mode"]:
        basis, count = self.basis, len(self.sides)
        split = patches.reshape(*self._counts, -1, *(side.patch for side in self.sides))
        order = count, *(n for axis in range(count) for n in (axis, count + 1 + axis))
        fields = split.transpose(order).reshape(-1, *(side.inner for side in self.sides))
        fields = fields[(slice(None), *(slice(side.points) for side in self.lines))]
        if pose is None:
            return basis.analyse(fields.reshape(len(fields), -1))
        fields = jnp.fft.rfftn(fields, axes=basis.ring_axes, norm="ortho")
        fields = fields[..., : self._seen_count(-1)]
        fields = self._mirrored((fields * spread_over(pose.phases.conj(), fields))[None], pose)[0]
        parts = jnp.stack([fields.real, fields.imag], axis=1)
        for axis in basis.ring_axes:
            parts = self._resized(parts, axis, basis.shape[axis])
        return parts.reshape(*parts.shape[:2], -1)

    def neighbours(self, values: Float[Array, "patch ..."], axis: int, distance: int) -> Array:
        """What each patch finds `distance` patches before it along one axis."""
        side = self.sides[axis]
        moved = jnp.roll(values.reshape(*self._counts, *values.shape[1:]), distance, axis)
        if not side.wraps:
            index = np.arange(side.patches) - distance
            inside = (index >= 0) & (index < side.patches)
            shape = [-1 if each == axis else 1 for each in range(moved.ndim)]
            moved = jnp.where(inside.reshape(shape), moved, 0)
        return moved.reshape(values.shape)

    def overlapped(self, written: Float[Array, "patch *batch output"]) -> Array:
        """Each patch writes its own points, and the nearer half of each neighbour's."""
        count, leading = len(self.sides), written.shape[:-1]
        sizes = [side.patch for side in self.sides]
        total, *spills = jnp.unstack(written.reshape(*leading, count + 1, -1, *sizes), axis=3)
        for axis, spill in enumerate(spills):
            low, high = jnp.split(spill, [sizes[axis] // 2], axis - count)
            halves = [self.neighbours(low, axis, 1), self.neighbours(high, axis, -1)]
            total = total + jnp.concatenate(halves, axis - count)
        return total.reshape(*leading, -1, self.patch)

    @property
    def _counts(self) -> list[int]:
        return [side.patches for side in self.sides]

    def _seen_count(self, axis: int) -> int:
        """The length of a ring's spectrum as the network has it."""
        return self.sides[axis].reached if axis == -1 else self.sides[axis].inner

    def _wavenumbers(self, axis: int, count: int) -> np.ndarray:
        return np.arange(count) if axis == -1 else np.fft.ifftshift(np.arange(count) - count // 2)

    def _resized(self, spectrum: Array, axis: int, count: int) -> Array:
        """With `count` wavenumbers along a ring, of which those not reached are zero."""
        if spectrum.shape[axis] == count:
            return spectrum
        reached = self.sides[axis].reached
        if axis == -1:
            spare = [(0, 0)] * (spectrum.ndim - 1)
            return jnp.pad(spectrum[..., :reached], [*spare, (0, count - reached)])
        negative = reached - 1
        low, _, high = jnp.split(spectrum, [reached, spectrum.shape[axis] - negative], axis)
        between = list(spectrum.shape)
        between[axis] = count - reached - negative
        return jnp.concatenate([low, jnp.zeros(between, spectrum.dtype), high], axis)

    def _mirrored(self, spectrum: Array, pose: Pose) -> Array:
        if self.signs is None:
            return spectrum
        return jnp.where(pose.flipped, spectrum.conj() * self.signs[None], spectrum)


def geometry_of(blueprint: Blueprint) -> Geometry:
    layout, patch = blueprint.layout, blueprint.count("patch")
    basis = blueprint.basis
    wraps = [axis.period is not None for axis in layout.grid] or [False]
    if len(basis.grid) == 1:
        side = Side(basis.grid[0], blueprint.count("patches"), patch, wraps[0])
        return Geometry(basis, (side,), mirror_signs(layout))
    sides = []
    for axis in basis.order:
        points = basis.grid[axis]
        size = dividing(points, patch, least=-(-patch * 3 // 4)) if points > patch else points
        sides.append(Side(points, -(-points // size), size, wraps[axis]))
    return Geometry(basis, tuple(sides))


def dividing(points: int, patch: int, least: int) -> int:
    """The largest patch from `least` to `patch` of which a whole number fill the axis, if any."""
    return next((size for size in range(patch, least - 1, -1) if points % size == 0), patch)
