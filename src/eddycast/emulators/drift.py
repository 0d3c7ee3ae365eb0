"""How far a model's long runs stray from the data, in the variance of each scale and region."""

import numpy as np
from jaxtyping import Float

from eddycast.data.trajectories import VALUES_IN_MEMORY, Trajectories
from eddycast.emulators.centre import driven_means, mean_at
from eddycast.emulators.cosines import Cosines
from eddycast.emulators.fitted import Fitted
from eddycast.emulators.validation import Validation

_VALUES_IN_A_RUN, _FEWEST_STEPS = 2**24, 100
_REGIONS_ON_AN_AXIS, _NEGLIGIBLE = 8, 1e-3


class Drift:
    """Variance is about the data's own mean for the place and season, so a bias counts too."""

    def __init__(self, validation: Validation, data: Trajectories, steps: int) -> None:
        model = validation.model
        scaling, self.validation = model.scaling, validation
        self.steps = min(steps, max(_VALUES_IN_A_RUN // scaling.scale.size, _FEWEST_STEPS))
        self.cosines = Cosines.of(model.layout)
        self.octaves = np.log2(np.maximum(self.cosines.radii, 1)).astype(int)
        places = np.indices(self.cosines.grid).reshape(len(self.cosines.grid), -1)
        self.regions = np.zeros(places.shape[1], int)
        for axis, _ in self.cosines.axes:
            own = places[axis] * _REGIONS_ON_AN_AXIS // self.cosines.grid[axis]
            self.regions = self.regions * _REGIONS_ON_AN_AXIS + own
        driven = model.drivers.count
        self.means = driven_means(data, model.blueprint, scaling)[:, -1] if driven else None
        sums, count = 0.0, 0
        for block in data.thinned(VALUES_IN_MEMORY // 2, overlap=1).blocks(overlap=1):
            fields = scaling.filled(scaling.normalise(block.values, leading=1))[1:]
            sums += self._sums(fields, model.blueprint.conditioning.driving(block))
            count += len(fields)
        self.usual = np.asarray(sums) / count

    def __call__(self, model: Fitted) -> float:
        """The greatest factor, up or down, between the later half of its runs and the data."""
        sums, count, first = 0.0, 0, 0
        for fields, drivers in self.validation.long_runs(model, self.steps):
            late = slice(max(self.steps // 2 - first, 0), None)
            first += fields.shape[1]
            for run, driving in zip(fields[:, late], drivers[:, late], strict=True):
                sums, count = sums + self._sums(run, driving), count + len(run)
        floor = _NEGLIGIBLE * self.usual.sum(axis=1, keepdims=True) / 2 + 1e-12
        ratios = (sums / count + floor) / (self.usual + floor)
        return float(np.nan_to_num(np.maximum(ratios, 1 / ratios).max(), nan=1e9, posinf=1e9))

    def _sums(
        self, fields: Float[np.ndarray, "step variable point"], drivers: np.ndarray
    ) -> Float[np.ndarray, "variable octave+region"]:
        if self.means is not None:
            fields = fields - mean_at(self.means, drivers)
        parts = (self.octaves, self.cosines.analyse(fields, np)), (self.regions, fields)
        sums = [
            [np.bincount(labels, each) for each in np.square(values).sum(axis=0, dtype=float)]
            for labels, values in parts
        ]
        return np.concatenate(sums, axis=1)
