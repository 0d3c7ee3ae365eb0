"""Sums over a stretch of a run, from which every long-run statistic follows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.fft
from jaxtyping import Float, Int

from eddycast.data.layout import Layout
from eddycast.data.rings import ring_axes
from eddycast.verification.climate import Bins, Run, main_axis
from eddycast.verification.sample import Group, Sample, known_mean

Counter = Callable[[Run], Int[np.ndarray, " time"]]
"""The regime of each snapshot of an unbroken run, as a count."""

Sums = dict[str, np.ndarray]

MOST_COUNTED = 31
_LEAST_POINTS_FOR_A_SPECTRUM = 8
_LONGEST_WINDOW, _LONGEST_LAG = 128, 200
_BLOW_UP = 10  # times the truth's largest departure from its mean


@dataclass(frozen=True)
class Tally:
    """How the runs of one group are summed, the truth's and the model's alike."""

    layout: Layout
    bins: Bins
    centre: Float[np.ndarray, "variable *#grid"]
    """The truth's mean, taken along rings too."""
    scale: Float[np.ndarray, " variable"]
    """The truth's largest departure from `centre`. Sums are in this unit, to suit float32."""
    share: Float[np.ndarray, " variable"]
    """Of the truth's values that are known. The others are at `centre`, in the model's runs too."""
    level: Float[np.ndarray, " variable"]
    """The mean of `centre` over the known values."""
    lags: Int[np.ndarray, " lag"]
    window: int
    """The snapshots in one spectrum along time, for data with no grid to speak of."""

    @classmethod
    def for_group(cls, sample: Sample, group: Group) -> Self:
        layout = sample.truth.layout
        runs = [sample.truth.segments[index].values for index in group.blocks]
        mean = known_mean(runs)
        centre, flat = _along_rings(mean, layout), (len(mean), -1)
        known = np.sum([np.isfinite(run).sum(axis=0) for run in runs], axis=0) / sum(map(len, runs))
        share = np.maximum(known.reshape(flat).mean(axis=1), 1e-12)
        level = (known * centre).reshape(flat).mean(axis=1) / share
        ends = np.array([end.reduce(run) for run in runs for end in (np.fmin, np.fmax)])
        reach = np.nan_to_num(np.abs(ends - centre), posinf=0).max(axis=0).reshape(flat).max(axis=1)
        size = np.abs(centre).reshape(len(mean), -1).max(axis=1)
        scale = np.where(reach > 1e-12 * size, reach, np.where(size > 0, size, 1))
        length = min(
            max(len(sample.truth.segments[index].values) for index in each.blocks)
            for each in sample.groups
        )
        length -= sample.warm_up
        last = np.clip(length // 4, 1, _LONGEST_LAG)
        lags = np.round([*np.geomspace(1, last, 10), *np.linspace(1, last, 24)]).astype(int)
        window = int(np.clip(length // 8, 4, _LONGEST_WINDOW))
        bins = Bins.spanning(runs, layout)
        return cls(layout, bins, centre, scale, share, level, np.unique([0, *lags]), window)

    @property
    def along(self) -> int | None:
        """The grid axis of spectra and correlations in space, if any is long enough."""
        along = main_axis(self.layout)
        if along is None or self.layout.shape[1 + along] < _LEAST_POINTS_FOR_A_SPECTRUM:
            return None
        return along

    def anomalies(self, run: Run, known: np.ndarray | None) -> Run:
        scale = self.scale.reshape(-1, *[1] * len(self.layout.grid))
        departures = run - self.centre.astype(run.dtype)
        if known is not None:
            departures[~known] = 0
        return (departures / scale.astype(run.dtype)).astype(np.float32, copy=False)

    def blows_up_at(self, anomalies: Run) -> int | None:
        sound = np.abs(anomalies).reshape(len(anomalies), -1).max(axis=1) < _BLOW_UP
        return None if sound.all() else int(sound.argmin())

    def sums(
        self,
        run: Run,
        known: np.ndarray | None,
        anomalies: Run,
        times: slice,
        counts: np.ndarray | None,
    ) -> Sums:
        """The sums over `times`, in which increments end and lagged pairs begin."""
        first, stop = times.start, times.stop
        part = anomalies[times]
        increments = part - anomalies[first - 1 : stop - 1]
        if known is not None:
            known = known[first - 1 : stop]
            increments *= known[1:] & known[:-1]
        pairs = np.clip(len(run) - self.lags - first, 0, stop - first)
        lagged = [
            _products(part[:count], anomalies[first + lag : first + lag + count])
            for lag, count in zip(self.lags, pairs, strict=True)
        ]
        sums = {
            "snapshots": np.array(stop - first),
            "histogram": self.bins.count(run[first - 1 : stop], known),
            "total": _along_rings(part.sum(axis=0, dtype=float), self.layout),
            "increment_squares": _products(increments, increments),
            "lagged": np.stack(lagged, axis=1),
            "pairs": pairs,
        }
        sums |= self._in_time(anomalies, times) if self.along is None else self._in_space(part)
        if counts is not None:
            changes = np.diff(counts[first - 1 : stop])
            regimes = np.clip(counts[times], 0, MOST_COUNTED)
            sums["time_in_regime"] = np.bincount(regimes, minlength=MOST_COUNTED + 1)
            sums["changes"] = np.array([(changes > 0).sum(), (changes < 0).sum()])
        return sums

    def _in_space(self, part: Run) -> Sums:
        assert self.along is not None
        lines = np.moveaxis(part, 2 + self.along, -1)
        points = lines.shape[-1]
        lines = lines.reshape(*lines.shape[:2], -1, points)
        if self.layout.grid[self.along].period:
            power = _power(lines, points)
            products = scipy.fft.irfft(power, points)[:, : points // 2 + 1] / points
        else:
            power = _power(_tapered(lines), points)
            products = scipy.fft.irfft(_power(lines, 2 * points))[:, : points // 2 + 1]
            products /= points - np.arange(points // 2 + 1)
        return {
            "power": power[:, 1:] * 2 / points**2,
            "spectra": np.array(len(part)),
            "apart": products,
        }

    def _in_time(self, anomalies: Run, times: slice) -> Sums:
        series = anomalies.reshape(*anomalies.shape[:2], -1)
        firsts = np.arange(times.start, times.stop, self.window // 2)
        firsts = firsts[firsts + self.window <= len(series)]
        windows = np.moveaxis(series[firsts[:, None] + np.arange(self.window)], 1, -1)
        power = _power(_tapered(windows), self.window)[:, 1:] * 2 / self.window**2
        return {"power": power, "spectra": np.array(len(firsts))}


def _along_rings(field: np.ndarray, layout: Layout) -> np.ndarray:
    rings = tuple(1 + index for index in ring_axes(layout))
    return field.mean(axis=rings, keepdims=True)


def _products(first: Run, second: Run) -> Float[np.ndarray, " variable"]:
    """Summed over time and averaged over the grid."""
    points = int(np.prod(first.shape[2:]))
    flat = (*first.shape[:2], points)
    return np.vecdot(first.reshape(flat), second.reshape(flat)).sum(axis=0, dtype=float) / points


def _tapered(lines: np.ndarray) -> np.ndarray:
    taper = np.hanning(lines.shape[-1] + 2)[1:-1]
    return lines * (taper / np.sqrt(np.mean(taper**2))).astype(lines.dtype)


def _power(lines: Float[np.ndarray, "time variable line point"], size: int) -> np.ndarray:
    modes = scipy.fft.rfft(lines, size)
    return (modes.real**2 + modes.imag**2).sum(axis=(0, 2), dtype=float) / lines.shape[2]
