from types import SimpleNamespace

import numpy as np
import pytest

from eddycast.verification.regimes import compare_regimes
from eddycast.verification.sample import Group

RUNS, STEPS = 8, 2000


def switching(random, rises, falls, repeats=4):
    """Tallies of a chain on two counts. Its rates are given for the truth and for the model."""
    rises, falls = (np.repeat(rates, [1, repeats]) for rates in (rises, falls))
    state = random.random((RUNS, 1 + repeats)) < rises / (rises + falls)
    states = [state]
    for draw in random.random((STEPS, *state.shape)):
        states.append(states[-1] ^ (draw < np.where(states[-1], falls, rises)))
    high, changes = np.sum(states[1:], axis=0), np.diff(np.array(states, int), axis=0)
    sums = {
        "time_in_regime": np.stack([0 * high, 0 * high, STEPS - high, high], -1),
        "changes": np.stack([(changes > 0).sum(axis=0), (changes < 0).sum(axis=0)], -1),
        "snapshots": np.full(high.shape, STEPS),
    }
    return SimpleNamespace(group=Group("", {}, RUNS, {}, np.arange(RUNS)), sums=sums)


def test_the_intervals_cover_the_true_shares_and_rate_as_often_as_they_claim():
    random, shares, rates = np.random.default_rng(0), [], []
    for _ in range(40):
        result = compare_regimes([switching(random, [0.01] * 2, [0.03] * 2) for _ in range(2)])
        low, high = result["regime_share_interval"].sel(regime=3).T
        shares.append(((low < 0.25) & (high > 0.25)).all())
        assert (high - low < 0.35).all()
        low, high = result["pooled_change_rate_interval"].sel(source="truth")
        rates.append(low < 15 < high)
    assert np.mean(shares) >= 0.85
    assert np.mean(rates) >= 0.85


def test_a_model_that_switches_too_often_and_stays_too_high_is_outside():
    result = compare_regimes([switching(np.random.default_rng(0), [0.01, 0.03], [0.03, 0.03])])
    assert result["regime"].to_numpy().tolist() == [2, 3]
    np.testing.assert_allclose(result["regime_share"].sel(regime=3), [[0.25, 0.5]], atol=0.06)
    assert result["regime_share_outside"].item() > 0.1
    assert result["pooled_regime_share_p_value"].item() < 0.005
    assert result["pooled_change_rate_ratio"].item() == pytest.approx(2, rel=0.2)


def test_a_perfect_model_is_seldom_rejected_even_where_changes_are_rare():
    random = np.random.default_rng(0)
    results = [compare_regimes([switching(random, [4e-5] * 2, [4e-4] * 2)]) for _ in range(40)]
    assert np.mean([result["regime_share_outside"] > 0 for result in results]) > 0.1
    assert np.mean([result["pooled_regime_share_p_value"] < 0.05 for result in results]) <= 0.1


def test_no_changes_leave_an_upper_bound():
    result = compare_regimes([switching(np.random.default_rng(0), [0.0, 0.0], [0.1, 0.1])])
    interval = result["pooled_change_rate_interval"].sel(source="truth")
    np.testing.assert_allclose(interval, [0, -np.log(0.025) / (RUNS * STEPS / 1000)])
