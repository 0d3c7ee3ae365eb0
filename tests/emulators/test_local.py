import jax
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import eddycast
from eddycast.data.trajectories import read_trajectories
from eddycast.emulators.basis import Basis
from eddycast.emulators.geometry import Geometry, Side
from eddycast.emulators.layers import dense, normals_from, random_words
from eddycast.emulators.local import Local


@pytest.mark.parametrize("kick", [0.5, 1.0, 2.0])
def test_it_learns_the_mean_and_spread_of_a_known_process(local, run, window, kick):
    after = run(local, kick * window, members=1024, kick=kick)[:, 0]
    expected = 0.8 * kick * np.roll(window[-1], 1)
    assert np.sqrt(np.square(after.mean(axis=0) - expected).mean()) < 0.25 * kick
    assert after.std(axis=0).mean() == pytest.approx(kick, rel=0.1)


def test_100_000_steps_from_ten_deviations_out_keep_the_climate(local, run, window):
    path = run(local, 10 * window + 17, members=1, steps=100_000, kick=1.0)[0, :, 0]
    assert np.isfinite(path).all()
    first, last = path[100:10_000], path[-10_000:]
    levels = [0.01, 0.25, 0.5, 0.75, 0.99]
    np.testing.assert_allclose(np.quantile(first, levels), np.quantile(last, levels), atol=0.2)
    spectra = [np.square(np.abs(np.fft.rfft(part))).mean(axis=0) for part in (first, last)]
    np.testing.assert_allclose(*spectra, rtol=0.15)
    assert last.std() == pytest.approx(1 / 0.6, rel=0.1)


def test_it_stays_bounded_with_wild_weights_starts_and_parameters(local, run, window):
    wild = local.with_weights(jax.tree.map(lambda array: 3 * array, local.weights))
    with pytest.warns(eddycast.EddycastWarning, match="outside the trained range, 0.5 to 2"):
        path = run(wild, 1e12 * window, steps=200, kick=1e30)
    assert np.abs(path).max() <= 1e12 * np.abs(window).sum()


@pytest.mark.parametrize(("points", "patches", "patch"), [(12, 3, 4), (13, 4, 3), (20, 4, 2)])
def test_shifting_the_start_shifts_the_set_of_outcomes(process, untrained, points, patches, patch):
    data = process(points=points)
    data["u"].attrs["reflection"] = "odd"
    model = untrained(Local, data, patches=patches, patch=patch)
    # Silence the noise, and take every pose.
    model = jax.tree_util.tree_map_with_path(
        lambda path, leaf: leaf * ("noise" not in jax.tree_util.keystr(path)), model
    )
    poses = 2 * np.lcm(points, patches) // patches
    words = np.zeros((3 * poses, 1, model.words), np.uint32)
    words[:, 0, 0] = np.tile(np.arange(poses), 3)
    window = data["u"].to_numpy()[0, :2, None].astype(np.float32)
    starts = np.repeat([window, np.roll(window, 1, -1), -window[..., ::-1]], poses, axis=0)

    @jax.jit
    def outcomes(starts):
        states = jax.vmap(model.state_of)(starts)
        return model.field_of(model.predict(states, np.zeros((len(starts), 1), "f4"), words))

    plain, shifted, mirrored = np.asarray(outcomes(starts)).reshape(3, poses, points)
    assert plain.std(axis=0).mean() > 1e-2
    for moved in (np.roll(shifted, -1, -1), -mirrored[:, ::-1]):
        gaps = np.abs(plain[:, None] - moved[None]).max(axis=-1)
        assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-4


def test_a_member_has_the_same_noise_in_any_batch(local, run, window):
    few, many = (run(local, window, members=count, kick=1.0) for count in (1, 32))
    np.testing.assert_allclose(few[0], many[0], atol=1e-5)
    state = local.states_from(window[None])
    keys = jax.random.split(jax.random.key(0), 1)
    one = jax.jit(lambda: local.step(state[0], {"kick": 1.0}, 0.0, keys[0]))()
    batch = jax.jit(lambda: local.step_batch(state, {"kick": np.ones(1)}, np.zeros(1), keys))()
    np.testing.assert_allclose(one, batch[0], atol=1e-5)


def test_variables_on_a_bounded_grid_with_constant_columns(process, run, small):
    data = process(kicks=[1.0, 1.0], steps=800, points=19, periodic=False)
    data["u"][..., 3] = 7.25
    data["u"][..., 4] = 1 + 1e-12 * data["u"][..., 4]
    data["v"] = (
        1e5 + 30 * process(kicks=[1.0, 1.0], steps=800, points=19, keep=0, seed=3)["u"].variable
    )
    model = eddycast.train(
        data, updates=400, settings=small | {"rollout": 2, "replicas": 2, "depth": 1}, seed=1
    )
    path = run(model, read_trajectories(data).segments[0].values[:8], steps=100)
    assert (path[:, :, 0, 3] == 7.25).all()
    np.testing.assert_allclose(path[:, :, 0, 4], 1, atol=1e-10, rtol=0)
    assert path[:, :, 1].mean() == pytest.approx(1e5, abs=3)
    assert path[:, :, 1].std() == pytest.approx(30, rel=0.1)
    assert np.corrcoef(path[:, 1:, 0, 10].ravel(), path[:, :-1, 0, 9].ravel())[0, 1] > 0.7


def test_with_no_grid_it_learns_a_nonlinear_map(run, small):
    values = np.full(3000, 0.3)
    for step in range(1, len(values)):
        values[step] = 3.9 * values[step - 1] * (1 - values[step - 1])
    data = xr.Dataset({"x": ("time", values), "c": ("time", np.full(3000, -2.0))})
    model = eddycast.train(data, updates=2000, settings=small, seed=1)
    window = np.stack([values[100:108], np.full(8, -2.0)], axis=1)
    after = run(model, window, steps=2)
    np.testing.assert_allclose(after[..., 0].mean(axis=0), values[108:110], atol=0.02)
    assert (after[..., 1] == -2).all()


@given(st.integers(2, 300), st.integers(1, 20), st.integers(1, 9))
def test_white_noise_has_unit_variance_on_any_ring(points, patches, patch):
    basis = Basis((points,), (0,))
    impulses = basis.analyse(np.eye(points), np)
    np.testing.assert_allclose(np.square(impulses).sum(0), basis.white_spread[0] ** 2, atol=1e-6)
    reached = Geometry(basis, (Side(points, patches, patch, True),)).reached.sum()
    assert 1 <= reached <= min(basis.modes, patches * patch // 2 + 1)


def test_the_fast_normals_are_normal_and_independent():
    draws = np.asarray(normals_from(random_words(jax.random.key(0), 50_000), 100_000))
    assert stats.kstest(draws, "norm").pvalue > 0.01
    assert abs(np.corrcoef(draws[:50_000], draws[50_000:])[0, 1]) < 0.015
    assert abs(np.corrcoef(draws[::2], draws[1::2])[0, 1]) < 0.015


def test_the_fast_product_has_the_plain_gradient():
    rows, matrix = np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32)
    gradients = jax.jit(jax.grad(lambda *both: dense(*both)[0, 1], (0, 1)))(rows, matrix)
    np.testing.assert_allclose(gradients[0], np.outer([1, 0, 0], matrix[:, 1]))
    np.testing.assert_allclose(gradients[1], np.outer(rows[0], [0, 1, 0]))
