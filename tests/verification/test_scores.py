import jax
import numpy as np
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st

from eddycast.verification.scores import fair_crps


@pytest.mark.parametrize("size", [2, 100])
def test_crps_of_a_normal_does_not_depend_on_the_ensemble_size(size):
    random = np.random.default_rng(0)
    score = fair_crps(random.normal(size=(size, 100_000)), random.normal(size=100_000))
    assert score.mean() == pytest.approx(0.564, abs=0.005)


@given(size=st.integers(2, 30), axis=st.integers(-3, 2), seed=st.integers(0, 99))
def test_crps_matches_scoringrules(size, axis, seed):
    random = np.random.default_rng(seed)
    members = random.normal(size=(3, 4, size)).round(1)  # with ties
    truth = random.normal(size=(3, 4))
    expected = scoringrules.crps_ensemble(truth, members, estimator="fair", backend="numpy")
    score = fair_crps(np.moveaxis(members, -1, axis), truth, axis)
    np.testing.assert_allclose(score, expected, atol=1e-12)


def test_one_member_scores_its_absolute_error():
    assert fair_crps(np.array([[1.0, -2.0]]), np.array([0.5, 1.0])).tolist() == [0.5, 3.0]


def test_crps_keeps_its_digits_far_from_zero():
    members = (np.random.default_rng(0).integers(-64, 64, (200, 50)) / 64).astype(np.float32)
    truth = np.zeros(50, np.float32)
    np.testing.assert_allclose(fair_crps(members + 1e4, truth + 1e4), fair_crps(members, truth))


@pytest.mark.parametrize("size", [2, 12])
def test_the_gradient_vanishes_at_the_true_spread(size):
    random = np.random.default_rng(0)
    noise, truth = random.normal(size=(size, 20_000)), random.normal(size=20_000)
    slope = jax.jit(jax.grad(lambda spread: fair_crps(spread * noise, truth).mean()))
    assert slope(0.7) < -0.05 < 0.05 < slope(1.3)
    assert slope(1.0) == pytest.approx(0, abs=0.01)
