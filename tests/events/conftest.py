import numpy as np
import pytest
import xarray as xr
from scipy import stats

import eddycast


@pytest.fixture(scope="session")
def ar1():
    """One state of x' = 0.8 x + N(0, 1)."""
    return eddycast.simulate("linear", steps=1, settings={"coefficient": 0.8}, seed=0)


@pytest.fixture(scope="session")
def exact(ar1):
    """Its chance of passing `level` by each step, before it falls below `floor`, by quadrature."""

    def cdf(level, steps, floor=-15):
        nodes, weights = np.polynomial.legendre.leggauss(200)
        nodes, weights = (
            (level + floor + (level - floor) * nodes) / 2,
            weights * (level - floor) / 2,
        )
        mean = 0.8 * ar1["x"].item()
        density, odds = stats.norm.pdf(nodes - mean), [stats.norm.sf(level - mean)]
        for _ in range(steps - 1):
            odds.append((density * weights) @ stats.norm.sf(level - 0.8 * nodes))
            density = stats.norm.pdf(nodes[:, None] - 0.8 * nodes) @ (density * weights)
        return np.cumsum(odds)

    return cdf


@pytest.fixture(scope="session")
def staged():
    """Two jets. A third is born at y = 3, and merges. Another is born at y = 2.5, and fades."""
    y, time = np.arange(128) * 2 * np.pi / 128, np.arange(200)

    def jet(place, height=1):
        distance = np.angle(np.exp(1j * (y - np.reshape(place, (-1, 1)))))
        return np.reshape(height, (-1, 1)) * np.exp(-((distance / 0.25) ** 2))

    first = jet(
        np.interp(time, [50, 90], [3, 4.4]), np.interp(time, [10, 40, 85, 95], [0, 1, 1, 0])
    )
    second = jet(2.5, np.interp(time, [110, 130, 150, 190], [0, 0.8, 0.8, 0]))
    u = jet(0.8) + jet(4.4) + first + second
    return xr.Dataset(
        {"u": (("time", "y"), u)}, {"time": time, "y": ("y", y, {"modulo": 2 * np.pi})}
    )
