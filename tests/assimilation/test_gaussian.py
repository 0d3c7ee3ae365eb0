import warnings
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from eddycast import assimilate
from eddycast.assimilation.gaussian import GaussianFilter
from eddycast.assimilation.model_file import ModelFile
from eddycast.assimilation.observations import Observations

BASE = np.array([[1.0, 2], [2, 3], [3, 4]])


def assert_exact(result, expected, member=0):
    mean, variance, log_likelihood = expected
    assert_allclose(result.state_mean[member], mean, rtol=1e-7, atol=1e-9)
    assert_allclose(result.state_variance[member], variance, rtol=1e-7, atol=1e-9)
    assert_allclose(result.log_likelihood[member], log_likelihood, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("method", [None, "extended-smoother", "unscented-smoother"])
def test_smoothers_on_the_random_walk(method, walk, array, exact, summary):
    result = assimilate(array(), walk(), method=method)
    assert_allclose(result.state_mean[0, :, 0], [0.92308, 1.76923, 2.38462], atol=1e-5)
    assert_exact(result, exact(BASE))
    assert summary(result)["method"] == (method or "kalman-smoother")


@pytest.mark.parametrize("method", ["kalman", "ekf", "unscented-filter"])
def test_filters_use_only_the_past(method, walk, array, exact):
    result = assimilate(array(), walk(), method=method)
    assert_allclose(result.state_mean[0], [exact(BASE[:rows])[0][-1] for rows in (1, 2, 3)])


@given(st.integers(0, 2**32 - 1))
def test_any_linear_model_with_gaps_matches_the_joint_law(walk, array, exact, seed):
    random = np.random.default_rng(seed)
    A, H, mean = random.normal(size=(3, 3)) / 2, random.normal(size=(2, 3)), random.normal(size=3)
    Q, P, R = (root @ root.T for root in map(random.standard_normal, [(3, 2), (3, 3), (2, 4)]))
    values = np.where(random.random((5, 2)) < 0.3, np.nan, random.normal(size=(5, 2)))
    model = walk(Q, R, mean, P, {"matrix": H}, matrix=A, size=3)
    result = assimilate(array(values), model, outlier_threshold=0)
    assert_exact(result, exact(values, A, H, Q, R, mean, P))
    assert_allclose(result.signal_mean[0], result.state_mean[0].values @ H.T, atol=1e-9)


@pytest.mark.parametrize("changes", [{"R": 0.0}, {"variance": 0.0}, {"variance": 1e6, "R": 1e-4}])
def test_zero_and_huge_variances(changes, walk, array, exact):
    mean, variance, _ = exact(BASE, **changes)
    result = assimilate(array(), walk(**changes))
    assert_allclose(result.state_mean[0], mean, atol=1e-8)
    assert_allclose(result.state_variance[0], variance, atol=1e-8)


def test_an_exact_observation_of_a_known_state(walk, array):
    result = assimilate(array(), walk(R=0.0, mean=[1, 2], variance=0.0))
    assert_allclose(result.state_mean[0], BASE)
    assert_allclose(result.state_variance, 0, atol=1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e7)])
def test_the_answer_follows_the_units(scale, shift, walk, array, exact):
    result = assimilate(array(BASE * scale + shift), walk(scale**2, scale**2, shift, scale**2))
    assert_allclose((result.state_mean[0] - shift) / scale, exact(BASE)[0], rtol=1e-7)
    assert_allclose(result.state_variance[0] / scale**2, exact(BASE)[1], rtol=1e-7)


@pytest.mark.parametrize("R", [2, [2, 2], [[2, 0], [0, 2]]])
def test_noise_as_a_number_a_vector_or_a_matrix(R, walk, array, exact):
    assert_exact(assimilate(array(), walk(R=R)), exact(BASE, R=2))


def test_noise_grows_with_the_gap_between_times(walk, array, exact):
    A, filled = [[0.9, 0.3], [0, 0.8]], np.full((7, 2), np.nan)
    filled[[0, 2, 6]] = BASE
    mean, variance, log_likelihood = exact(filled, A)
    result = assimilate(array(times=[10, 12, 16]), walk(matrix=A))
    assert list(result.time) == [10, 12, 14, 16]
    assert_exact(result, (mean[::2], variance[::2], log_likelihood))


def test_sequences_of_unequal_length_run_as_they_would_alone(walk, array, exact):
    values = np.random.default_rng(0).normal(size=(3, 25, 2))
    values[0, 0], values[0, 1:], values[1, 3:] = (1, 2), np.nan, np.nan
    result = assimilate(array(values), walk())
    assert_allclose(result.state_mean[0, 0], [0.5, 1])
    for member, length in enumerate((1, 3, 25)):
        assert_exact(result.isel(time=slice(length)), exact(values[member, :length]), member)


def test_going_on_from_a_result_equals_one_run(walk, array, exact):
    first = assimilate(array(BASE[:1]), walk())
    assert_allclose(first.state_mean, [[[0.5, 1]]])
    rest = assimilate(array(), walk(), start=first, period="1:")
    mean, variance, log_likelihood = exact(BASE)
    assert_exact(rest, (mean[1:], variance[1:], log_likelihood - first.log_likelihood[0]))


def test_single_precision_keeps_variances_and_gradients(walk):
    model = ModelFile.read(walk(R=1e-4, variance=1e6)).build()
    sequence = Observations(np.where(BASE == 4, np.nan, BASE), np.arange(3.0))

    def fit(noise):
        changed = replace(model, transition=replace(model.transition, noise_variance=noise))
        posterior = GaussianFilter(smooth=True)(changed, sequence, jax.random.key(0))
        return posterior.log_likelihood, posterior.estimate.variance

    gradient, variance = jax.jit(jax.grad(fit, has_aux=True))(jnp.float32(2))
    assert variance.dtype == np.float32
    assert_allclose(variance[:2], 1e-4, rtol=1e-3)
    # Three steps of length 1 are seen almost exactly: each adds (1 / Q² - 1 / Q) / 2.
    assert_allclose(gradient, 3 * (1 / 4 - 1 / 2) / 2, rtol=1e-3)


def swirl(x):
    return np.array([x[0] + np.sin(x[1]), 0.7 * x[1] + 0.2 * x[0] ** 2])


def brightness(x):
    return np.array([x[0] * x[1], np.exp(x[0] / 2)])


def textbook_unscented_smoother(values):
    def transform(function, mean, covariance):
        offsets = np.linalg.cholesky(2 * covariance).T
        points = np.array([mean, *(mean + offsets), *(mean - offsets)])
        images = np.array([function(point) for point in points])
        centre = images[1:].mean(0)
        weighted = np.array([2, 0.25, 0.25, 0.25, 0.25])[:, None] * (images - centre)
        return centre, (images - centre).T @ weighted, (points - mean).T @ weighted

    mean, covariance, steps = np.zeros(2), np.eye(2), []
    for value in values:
        expected, spread, cross = transform(brightness, mean, covariance)
        gain = cross @ np.linalg.inv(spread + np.eye(2))
        filtered = mean + gain @ (value - expected), covariance - gain @ cross.T
        mean, covariance, cross = transform(swirl, *filtered)
        covariance += np.eye(2)
        steps.append((*filtered, mean, covariance, cross @ np.linalg.inv(covariance)))
    smoothed = [steps[-1][:2]]
    for mean, covariance, ahead, spread, gain in steps[-2::-1]:
        later, wider = smoothed[0]
        smoothed.insert(
            0, (mean + gain @ (later - ahead), covariance + gain @ (wider - spread) @ gain.T)
        )
    return [mean for mean, _ in smoothed], [np.diag(covariance) for _, covariance in smoothed]


def test_the_unscented_smoother_on_numpy_functions_matches_a_textbook(walk, array, summary):
    result = assimilate(array(), walk(), system=swirl, emission=brightness)
    assert summary(result)["method"] == "unscented-smoother"
    mean, variance = textbook_unscented_smoother(BASE)
    assert_allclose(result.state_mean[0], mean, rtol=1e-9)
    assert_allclose(result.state_variance[0], variance, rtol=1e-9)


def test_the_extended_smoother_finds_an_offset_exactly(walk, array, exact):
    model = walk() | {"estimate": {"offset": {"mean": 0, "variance": 4}}}
    result = assimilate(array(), model, method="extended-smoother")
    A = [[1, 0, 1], [0, 1, 1], [0, 0, 1]]
    mean, variance, _ = exact(BASE, A, np.eye(2, 3), np.diag([1, 1, 0]), 1, 0, np.diag([1, 1, 4]))
    assert_allclose(result.state_mean[0], mean[:, :2])
    assert_allclose(result.parameter_mean[0], mean[:, 2:])
    assert_allclose(result.parameter_variance[0], variance[:, 2:])


def test_noise_levels_are_recovered_and_withheld_values_are_covered(walk, array, summary):
    random = np.random.default_rng(0)
    truth = random.normal(0, 0.5, (2000, 2)).cumsum(0)
    values = array(truth + random.normal(0, 2, truth.shape))
    found = summary(assimilate(values, walk(), estimate="Q,R", withhold=0.2, truth=array(truth)))
    assert found["noise"]["Q"]["mean_variance"] == pytest.approx(0.25, rel=0.2)
    assert found["noise"]["R"]["mean_variance"] == pytest.approx(4, rel=0.1)
    assert found["withheld"]["values"] == pytest.approx(800, rel=0.15)
    assert found["withheld"]["rmse"] == pytest.approx(np.sqrt(4.6), rel=0.1)
    for scores in (found["withheld"], found["truth"]):
        assert scores["coverage_90"] == pytest.approx(0.9, abs=0.04)
        assert scores["crps"] == pytest.approx(scores["spread"] / np.sqrt(np.pi), rel=0.1)
    with pytest.warns(UserWarning, match="add --estimate R"):
        assimilate(values, walk(R=20), method="kalman-smoother")


@pytest.mark.parametrize("row", [[1.0, 0, 0], [0.3, -2, 1]])
def test_sigma_points_survive_exact_observations(row, walk, array):
    values = np.random.default_rng(0).normal(size=(300, 1)).cumsum(0) / 10
    model = walk(R=0, emission={"matrix": [row]}, system="lorenz63", size=3, interval=0.01)
    with warnings.catch_warnings(action="ignore"):  # these values are no run of the model
        result = assimilate(array(values), model, method="unscented-smoother", outlier_threshold=0)
    assert_allclose(result.signal_mean[0], values, atol=1e-8)
