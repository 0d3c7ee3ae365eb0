from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eddycast
from eddycast import assimilate
from eddycast.assimilation.analysis import Whitened, local_update, transform_update
from eddycast.assimilation.ensemble import TransformFilter
from eddycast.assimilation.linalg import inverse_root
from eddycast.assimilation.localisation import Localisation
from eddycast.assimilation.model_file import ModelFile
from eddycast.assimilation.observations import Observations
from eddycast.data.layout import Axis

BASE = np.array([[1.0, 2], [2, np.nan], [3, 4]])
compiled_root = jax.jit(inverse_root)


def late_error(result):
    return float(np.sqrt(((result.state_mean - result.truth)[:, 150:] ** 2).mean()))


@given(st.integers(0, 2**32 - 1), st.floats(-8, 4))
def test_inverse_roots_at_any_conditioning(seed, exponent):
    rows = np.random.default_rng(seed).normal(size=(2, 6, 4)) * 10**exponent
    matrices = np.eye(6) + rows @ rows.mT
    with jax.enable_x64():
        root = np.asarray(compiled_root(matrices))
    assert_allclose(root, [np.linalg.inv(scipy.linalg.sqrtm(each)) for each in matrices], atol=1e-6)


@pytest.mark.parametrize("slots", [2, 9])
def test_the_transform_has_the_kalman_moments(slots):
    random = np.random.default_rng(slots)
    states, H, misfit = map(random.standard_normal, [(6, 3), (slots, 3), slots])
    spread, prior = (states - states.mean(0)) @ H.T / np.sqrt(5), np.cov(states.T)
    with jax.enable_x64():
        after, fit = jax.device_get(
            jax.jit(transform_update)(states, Whitened(spread, misfit, 0.0))
        )
    total = H @ prior @ H.T + np.eye(slots)
    gain = np.linalg.solve(total, H @ prior).T
    assert_allclose(after.mean(0), states.mean(0) + gain @ misfit)
    assert_allclose(np.cov(after.T), prior - gain @ H @ prior, atol=1e-8)
    assert_allclose(
        -2 * fit, misfit @ np.linalg.solve(total, misfit) + np.log(np.linalg.det(total))
    )


def test_each_site_of_the_letkf_is_a_kalman_update_with_tapered_errors():
    grid = [Axis("y", tuple(range(7))), Axis("x", tuple(range(11)), {"modulo": 11})]
    random, near = np.random.default_rng(0), Localisation.build(grid, radius=1 / 1.82 * 2)
    states, misfit, places = (
        random.normal(size=(5, 77)),
        random.normal(size=3),
        np.array([0, 0, 43]),
    )
    anomalies = (states - states.mean(0)) / 2
    with jax.enable_x64():
        row = Whitened(anomalies[:, places], misfit, 0.0)
        after = np.asarray(jax.jit(local_update, static_argnums=4)(states, row, places, near, 77))
    # Gaspari and Cohn's function is 5/24 at one half-width, here 2 points, and 0 from two on.
    for site, taper in [(9, [5 / 24, 5 / 24, 0]), (65, [0, 0, 5 / 24]), (71, [0, 0, 0])]:
        taper[2] += {9: near.taper[0, 9, list(near.neighbours[0]).index(43)]}.get(site, 0)
        spread, own = row.spread * np.sqrt(taper), anomalies[:, site]
        gain = np.linalg.solve(spread.T @ spread + np.eye(3), own @ spread)
        shift = after[:, site].mean() - states[:, site].mean()
        assert shift == pytest.approx(gain @ (np.sqrt(taper) * misfit), abs=1e-8)
        assert after[:, site].var(ddof=1) == pytest.approx(own @ own - gain @ (own @ spread))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("enkf", {"members": 1000}),
        ("particle", {"members": 20_000}),
        ("iterative-smoother", {"members": 400, "lag": 2}),
    ],
)
def test_large_ensembles_approach_the_exact_answer(method, options, walk, array, exact):
    R = [[1.0, 0.5], [0.5, 1.0]]
    result = assimilate(array(BASE), walk(R=R), method=method, seed=0, **options)
    mean, variance, log_likelihood = exact(BASE, R=R)
    rows = slice(None) if "smoother" in method else slice(2, None)
    assert_allclose(result.state_mean[0, rows], mean[rows], atol=0.25)
    assert_allclose(result.state_variance[0, rows], variance[rows], rtol=0.25)
    assert_allclose(result.log_likelihood, log_likelihood, atol=0.6)


def test_the_gradient_through_an_etkf_with_repeated_eigenvalues(walk):
    model = ModelFile.read(walk(emission={"sites": [0, 1, 0]})).build()
    sequence = Observations(np.array([[1.0, np.nan, np.nan], [2, np.nan, np.nan]]), np.arange(2.0))

    def fit(noise):
        changed = replace(model, emission=replace(model.emission, noise_variance=noise))
        return TransformFilter(members=4)(changed, sequence, jax.random.key(0)).log_likelihood

    both = jax.jit(jax.value_and_grad(fit))
    (below, _), (_, gradient), (above, _) = (both(jnp.float32(R)) for R in (0.99, 1, 1.01))
    assert_allclose(gradient, (above - below) / 0.02, rtol=0.02)


def test_inflation_does_not_compound(walk, array):
    values = np.full((101, 2), np.nan)
    values[0] = 0
    run = lambda: assimilate(array(values), walk(Q=0), method="etkf", inflation=1.1, seed=0)  # noqa: E731
    variance = run().state_variance[0].values
    assert_allclose(variance[1:], np.tile(1.21 * variance[0], (100, 1)))
    values[:, 0] = 0  # the second site is never seen
    assert run().state_variance[0, -1, 1] < 2


def test_exact_observations_in_an_ensemble(walk, array):
    values = np.tile([1.0, 2.0], (101, 1))
    result = assimilate(array(values), walk(Q=0, R=0), method="etkf", inflation=1.1, seed=0)
    assert_allclose(result.state_mean[0], values, atol=1e-6)


def test_the_default_tracks_chaos_through_gaps_outliers_and_misstated_noise(chaos, summary):
    truth, clean, model = chaos(gaps=0.3)
    best = assimilate(clean, model, truth=truth, seed=0)
    assert summary(best)["method"] == "letkf"
    assert late_error(best) < 0.33
    assert summary(best)["truth"]["coverage_90"] == pytest.approx(0.9, abs=0.07)

    _, dirty, model = chaos(R=0.25, gaps=0.3, outliers=0.01)
    with pytest.warns(eddycast.EddycastWarning, match="multiplies R by"):
        result = assimilate(dirty, model, truth=truth, seed=0)
    gross = abs(dirty.x - truth.x).values > 9
    assert (result.rejected.values != gross)[:, 10:].sum() <= 1 < gross.sum()
    assert summary(result)["rejected"] == result.rejected.sum()
    assert summary(result)["noise"]["R"]["mean_variance"] == pytest.approx(1, rel=0.1)
    assert late_error(result) < 1.15 * late_error(best)


@pytest.mark.parametrize("inflation", [1, None])
def test_divergence_is_said_and_not_blamed_on_the_noise(inflation, chaos, summary):
    truth, observations, model = chaos()
    options = {"method": "etkf", "members": 4, "inflation": inflation, "seed": 0}
    with pytest.warns(eddycast.EddycastWarning, match="diverged"):
        result = assimilate(observations, model, truth=truth, **options)
    assert late_error(result) > 3
    assert summary(result)["diverged"] and "noise" not in summary(result)
    if inflation:  # an adaptive spread owns up to the error at some of the times
        assert result.diverged[0, 150:].mean() > 0.9


def test_the_forcing_is_estimated_and_carried_into_a_forecast(chaos, summary):
    truth, observations, model = chaos()
    model["estimate"] = {"forcing": {"least": 4, "most": 10}}
    result = assimilate(observations.isel(time=slice(390)), model, method="etkf", seed=0)
    forcing = summary(result)["parameters"]["forcing"]
    assert abs(forcing["mean"] - 8) < 3 * forcing["standard_deviation"] < 0.5
    ahead = eddycast.forecast(model, result, steps=10, seed=0)
    assert ahead.sizes["member"] == 40
    assert_allclose(np.sort(ahead.forcing), np.sort(result.final_ensemble[0, :, -1]))
    assert_allclose(ahead.time, truth.time[390:])
    assert np.sqrt(((ahead.x.values.mean(0) - truth.x.values[0, 390:]) ** 2).mean()) < 0.6


@pytest.mark.usefixtures("quick_compilation")
def test_an_emulator_as_the_transition_with_its_parameter_unknown(summary, tmp_path):
    def runs(coefficient, **options):
        settings = {"size": 4, "coefficient": coefficient}
        return eddycast.simulate("linear", steps=400, settings=settings, **options)

    training = runs(np.linspace(0.1, 0.9, 9), members=4, seed=0, out=tmp_path / "runs.nc")
    emulator = eddycast.train(training, architecture="linear", out=tmp_path / "ar.safetensors")
    (tmp_path / "model.toml").write_text(
        '[transition]\nsystem = "ar.safetensors"\n[emission]\nnoise_variance = 1\n'
        '[initial]\ndata = "runs.nc"\n[estimate]\ncoefficient = { least = 0.1, most = 0.9 }\n'
    )
    truth = runs(0.75, seed=1)
    seen = truth.x + np.random.default_rng(0).normal(size=truth.x.shape)
    local = assimilate(seen, tmp_path / "model.toml", radius=1, truth=truth, seed=0)
    assert summary(local)["truth"]["rmse"] == pytest.approx(0.755, rel=0.1)
    result = assimilate(seen, tmp_path / "model.toml", members=100, truth=truth, seed=0)
    assert summary(result)["parameters"]["coefficient"]["mean"] == pytest.approx(0.75, abs=0.12)
    assert summary(result)["truth"]["rmse"] == pytest.approx(0.755, rel=0.07)  # Kalman's
    ahead = eddycast.forecast(emulator, result, steps=1, members=1000, seed=0)
    expected = ahead.coefficient.values.mean() * result.state_mean[0, -1]
    assert_allclose(ahead.x.mean("member")[0], expected, atol=0.25)
