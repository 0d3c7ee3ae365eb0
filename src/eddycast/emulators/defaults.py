"""The settings of `local`, and those that suit some data's shape, length and smoothness."""

import math

import numpy as np

from eddycast.data.layout import Layout
from eddycast.data.rings import is_ring, ring_axes
from eddycast.data.trajectories import Trajectories
from eddycast.emulators.autoregression import PATTERNS, patterns_for
from eddycast.emulators.basis import Basis, has_cosines
from eddycast.emulators.calibration import consecutive_pairs, power
from eddycast.emulators.drivers import Drivers
from eddycast.emulators.geometry import dividing
from eddycast.emulators.network import Runs, shared_settings
from eddycast.emulators.scaling import field_shape
from eddycast.errors import EddycastError
from eddycast.systems.interface import Setting

LONGEST_PATCH = 256
_USUAL_PATCHES, _USUAL_PATCH = 16, 8
_PATCH_BY_DIMENSIONS = {2: 4, 3: 2}
_UNRESOLVED_CHANGE = 1e-3
_VALUES_IN_A_BATCH, _VALUES_FOR_SMOOTHNESS = 2**15, 2**20
_SHORT_RECORD, _STEPS_PER_LEAD, _LONGEST_ROLLOUT = 2**14, 16, 6
_PERSISTENT = 0.5
_SMOOTH, _BALANCING_STEPS, _PATTERNS_ON_A_GRID = 0.7, 1200, 16

LOCAL_SETTINGS = {
    "width": Setting(32, "Features of each patch", 4, 512, whole=True),
    "depth": Setting(3, "Blocks", 1, 16, whole=True),
    "patches": Setting(0, "Patches along the grid; 0 suits the data", 0, 2**13, whole=True),
    "patch": Setting(
        0, "Points along a side of a patch; 0 suits the data", 0, LONGEST_PATCH, whole=True
    ),
    "noise": Setting(4, "Random numbers for each patch", 1, 64, whole=True),
    "noisy_blocks": Setting(1, "How many of the last blocks see them", 1, 16, whole=True),
    "damping": Setting(0.5, "First pull on slow modes, against their increments", 0, 4),
    "gated": Setting(0, "1 for blocks that multiply their features", 0, 1, whole=True),
    "autoregression": Setting(0, "1 to correct a linear model's step", 0, 1, whole=True),
    "patterns": PATTERNS,
    "cosines": Setting(0, "1 to treat a grid with no rings scale by scale", 0, 1, whole=True),
    "balance": Setting(0, "Steps of the run that balances the scales", 0, 1e5, whole=True),
} | shared_settings(
    batch=128,
    replicas=2,
    epochs=100,
    learning_rate=6e-3,
    weight_decay=-1,
    clip=1,
    averaging=0.1,
)


def local_defaults(data: Trajectories, drivers: Drivers) -> dict[str, float]:
    layout, size = data.layout, math.prod(data.layout.shape)
    settings: dict[str, float] = {}
    # A regression on many patterns hides from the network what is local, but a few hold a season.
    patterns = patterns_for(data)
    if patterns and has_cosines(layout):
        settings |= {"cosines": 1, "balance": _BALANCING_STEPS}
    elif drivers.count or not (is_ring(layout) or (patterns and layout.grid)):
        fewer = min(patterns, _PATTERNS_ON_A_GRID) if layout.grid else patterns
        settings |= {"autoregression": 1, "patterns": fewer}
    if len(ring_axes(layout)) > 1:
        settings["balance"] = _BALANCING_STEPS
    if data.size < _SHORT_RECORD and not is_ring(layout):
        # A loss over several steps makes more of few samples, and holds a cycle to its shape.
        typical = np.median([len(segment) for segment in data.segments])
        rollout = int(np.clip(typical // _STEPS_PER_LEAD, 1, _LONGEST_ROLLOUT))
        settings |= {"rollout": rollout, "batch": 32, "depth": 2, "held_out": 0.15, "replicas": 1}
        if _persistence(data) < _PERSISTENT:  # later steps would add only noise to either score
            settings |= {"rollout": 1, "leads": 1}
    elif _smoothness(data) > _SMOOTH:
        # There is little noise to average over, so many small updates beat few large ones.
        # An autoregression would extrapolate the network's own errors.
        settings |= {"gated": 1, "batch": 32, "autoregression": 0, "patterns": 0}
    batch = np.clip(_VALUES_IN_A_BATCH // size, 4, settings.get("batch", 128))
    return settings | {"batch": int(batch)}


def _persistence(data: Trajectories) -> float:
    """The greatest correlation, among the values, of one snapshot with the next."""
    runs = [each.values.reshape(len(each.values), -1).astype(float) for each in data.segments]
    now, after = (
        np.ma.masked_invalid(np.concatenate([r[part] for r in runs])) for part in np.s_[:-1, 1:]
    )
    return float(np.ma.filled(1 - (after - now).var(axis=0) / (2 * now.var(axis=0)), 0).max())


def _smoothness(data: Trajectories) -> float:
    """The least correlation, among the variables, of one increment with the next."""
    products, squares = np.zeros((2, len(data.layout.variables)))
    for segment in data.thinned(_VALUES_FOR_SMOOTHNESS, overlap=2).segments:
        changes = np.diff(segment.values.astype(float), axis=0)
        others = (0, *range(2, changes.ndim))
        products += np.nansum(changes[1:] * changes[:-1], others)
        squares += np.nansum((changes[1:] ** 2 + changes[:-1] ** 2) / 2, others)
    moving = squares > 0
    return float((products[moving] / squares[moving]).min()) if moving.any() else 0.0


def patches_for(
    layout: Layout, runs: Runs, patches: int, patch: int, fine: bool
) -> tuple[int, int]:
    """The number of patches and their side, where either is 0. `fine` ones are half as long."""
    if len(layout.grid) > 1:
        if patches:
            raise EddycastError("patches is for grids of one dimension; give patch alone")
        return 0, patch or _PATCH_BY_DIMENSIONS[len(layout.grid)]
    points = field_shape(layout)[1]
    needed = _points_needed(runs) if is_ring(layout) else points
    if not patches and not patch and layout.grid and "labels" in layout.grid[0].attributes:
        patch = min(points, LONGEST_PATCH)  # places with names have no neighbours
    elif not patches and not patch:
        patch = min(-(-needed // (_USUAL_PATCHES << fine)), _USUAL_PATCH >> fine)
        if layout.grid and layout.grid[0].period and needed == points:
            # Whole patches on the grid itself need no resampling, and keep the Nyquist mode.
            patch = dividing(points, patch, least=(patch + 2) // 3)
    return patches or -(-needed // patch), patch or -(-needed // patches)


def _points_needed(runs: Runs) -> int:
    """The points of a ring that resolve nearly all of the increments."""
    now, after = consecutive_pairs(runs)
    points = now.shape[-1]
    change = power(Basis((points,), (0,)).analyse(after - now, np))[:, 0]
    beyond = change.sum(axis=1, keepdims=True) - change.cumsum(axis=1)
    highest = (beyond > _UNRESOLVED_CHANGE * change.sum(axis=1, keepdims=True)).sum(axis=1).max()
    enough = _USUAL_PATCHES * _USUAL_PATCH
    return int(min(points, enough * -(-(2 * highest + 1) // enough)))
