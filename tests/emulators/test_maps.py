"""Large grids with no rings: smooth, masked and seasonal, as maps of the Earth are."""

import equinox as eqx
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.ndimage import gaussian_filter

import eddycast
from eddycast.data.trajectories import read_trajectories
from eddycast.emulators.cosines import Cosines
from eddycast.emulators.drift import Drift
from eddycast.emulators.validation import Validation

LAT, LON, MONTHS = np.linspace(55, -55, 12), np.arange(16) * 22.5, 480
LAND = (abs(LAT[:, None]) < 20) & (abs(LON - 100) < 40)
SEASON = 290 + np.cos(np.arange(MONTHS) * np.pi / 6)[:, None, None] * LAT[:, None] / 10


@pytest.fixture(scope="module")
def sea():
    noise = np.random.default_rng(0).normal(size=(MONTHS, *LAND.shape))
    anomaly = gaussian_filter(noise, (0, 1, 1), mode="wrap")
    for month in range(1, MONTHS):
        anomaly[month] += 0.8 * anomaly[month - 1]
    return xr.Dataset(
        {"sst": (("time", "lat", "lon"), np.where(LAND, np.nan, SEASON + anomaly))},
        {"time": xr.date_range("1980", periods=MONTHS, freq="MS"), "lat": LAT, "lon": LON},
    )


@pytest.fixture(scope="module")
def linear(sea):
    return eddycast.train(sea, architecture="linear", seed=0)


def require_the_climate(model, sea, start):
    runs = eddycast.forecast(model, start, members=2, steps=MONTHS, seed=0)["sst"].to_numpy()
    assert (np.isnan(runs) == LAND).all()
    ours, theirs = (runs - SEASON)[:, 60:], sea["sst"].to_numpy() - SEASON
    assert np.nanstd(ours) == pytest.approx(np.nanstd(theirs), rel=0.1)
    # Noise that is white in space would more than double the curvature.
    curvatures = [np.nanstd(np.diff(each, 2, axis=-1)) for each in (ours, theirs)]
    assert curvatures[0] == pytest.approx(curvatures[1], rel=0.25)


@given(st.integers(8, 13), st.integers(8, 13))
def test_cosines_are_orthonormal_and_know_their_wavenumbers(rows, columns):
    cosines = Cosines((rows, 2, columns), ((0, False), (2, True)))
    matrix = cosines.analyse(identity := np.eye(rows * 2 * columns), np)
    np.testing.assert_allclose(cosines.synthesise(matrix, np), identity, atol=1e-6)
    np.testing.assert_allclose(matrix @ matrix.T, identity, atol=1e-6)
    wave = np.sin(6 * np.pi * np.arange(columns) / columns + 1)
    field = np.einsum("y,z,x->yzx", dct(np.eye(rows))[:, 4], np.ones(2), wave)
    found = np.abs(cosines.analyse(field.ravel(), np)) > 1e-4
    assert np.unique(cosines.wavenumbers[:, found], axis=1).T.tolist() == [[2, 0, 3]]


def test_linear_keeps_the_season_and_the_smoothness(sea, linear):
    require_the_climate(linear, sea, sea)


def test_a_barely_trained_network_keeps_them_too_even_from_far_out(sea, tmp_path):
    settings = {"width": 4, "depth": 1, "batch": 4, "replicas": 1, "checks": 1, "balance": 400}
    path = tmp_path / "sea.safetensors"
    model = eddycast.train(
        sea, updates=20, settings=settings | {"climate_steps": 100}, seed=0, out=path
    )
    assert model.blueprint.count("cosines") == 1
    require_the_climate(path, sea, sea + 10 * sea.std("time"))


def test_drift_sees_too_much_variance_at_small_scales(sea, linear):
    data = read_trajectories(sea, partial=True)
    drift = Drift(Validation(linear, data, data, 0, 200), data, 200)
    white = eqx.tree_at(lambda m: m.patterns.colour, linear, 1 + 0 * linear.patterns.colour)
    assert drift(linear) < 1.3
    assert drift(white) > 2
