import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from eddycast import EddycastError
from eddycast.data.trajectories import read_trajectories
from eddycast.emulators.linear import fit_linear
from eddycast.emulators.regression import regress


def fit(data, **settings):
    return fit_linear(read_trajectories(data), settings)


@pytest.mark.parametrize(("points", "periodic"), [(12, True), (7, True), (7, False)])
def test_it_recovers_a_known_process_at_each_parameter(process, run, points, periodic):
    data = process(steps=4000, points=points, periodic=periodic)
    model, window = fit(data), data["u"].to_numpy()[0, :8, None]
    for kick in (0.5, 2.0):
        after = run(model, window, members=1024, kick=kick)[:, 0]
        assert np.abs(after.mean(axis=0) - 0.8 * np.roll(window[-1], 1)).max() < 0.2 * kick
        assert after.std(axis=0).mean() == pytest.approx(kick, rel=0.04)


def test_growing_data_gives_a_stable_model(run):
    values = 1.02 ** np.arange(200) + np.random.default_rng(0).normal(0, 0.01, 200)
    model = fit(xr.DataArray(values, {"time": np.arange(200)}, name="x"))
    path = run(model, values[-8:, None], members=1, steps=100_000)[0, :, 0]
    assert np.abs(path).max() < 1e5
    assert abs(path[-1] - path[-1000]) < 0.1 * np.abs(path).max()


def test_no_window_spans_two_runs_or_a_gap(run):
    values = np.random.default_rng(0).normal(0, 1, (2, 600)) + np.array([[100], [-100]])
    values[:, 300:] *= -1
    times = np.r_[0:300, 305:605]
    model = fit(xr.DataArray(values, {"time": times}, ("member", "time"), name="x"))
    after = run(model, np.full((8, 1), 100.0), members=1024)
    # One window across a jump of 200 would make the spread 6.
    assert after.mean() == pytest.approx(100, abs=0.3)
    assert after.std() < 1.4


def test_more_columns_than_snapshots_do_not_overfit(process, run):
    data = process(kicks=[1.0], steps=40, points=30, periodic=False, keep=0)
    after = run(fit(data), np.random.default_rng(5).normal(size=(8, 1, 30)), members=256)
    assert after.mean(axis=0).std() < 0.5
    assert after.std(axis=0).mean() == pytest.approx(1, rel=0.2)


def test_declared_reflection_removes_a_preferred_direction(process, run):
    data = process(kicks=[1.0], steps=4000)
    data["u"].attrs["reflection"] = "even"
    window = 50.0 * (np.arange(12) == 5)[None, None]
    mean = run(fit(data, history=1), window, members=256).mean(axis=(0, 1, 2))
    np.testing.assert_allclose(mean[[4, 6]], 20, atol=1)


@given(st.integers(0, 1000), st.integers(1, 3), st.integers(1, 3), st.integers(2, 30))
def test_every_regression_is_finite_and_stable(seed, rows, history, samples):
    random = np.random.default_rng(seed)
    columns = random.standard_normal((samples, (history + 1) * rows + 1)).cumsum(axis=1)
    columns[:, -1] = 1
    fitted = regress((columns.T @ columns)[None], samples, rows, history)[0]
    size = history * rows
    companion = np.vstack([np.eye(size - rows, size, rows), fitted[:, :size]])
    assert np.isfinite(fitted).all()
    assert np.abs(np.linalg.eigvals(companion)).max() < 1


def test_runs_that_are_too_short_are_refused(process):
    with pytest.raises(EddycastError, match="3 consecutive"):
        fit(process(steps=2))
