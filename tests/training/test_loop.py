import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddycast import EddycastError
from eddycast.systems.interface import Setting
from eddycast.training import loop, pacing
from eddycast.training.checkpoint import Log
from eddycast.training.loop import CHECKPOINT, Problem, Turns, optimise
from eddycast.training.optimiser import Optimiser
from eddycast.training.pacing import ByCount
from eddycast.training.schedule import Budget, stepped_decay, warm_cosine
from eddycast.training.settings import resolve_settings

SLOPES = np.array([[2.0, -1.0], [0.5, 3.0]], np.float32)


def regression(weights, context, key):
    inputs = jax.random.normal(key, (16, 2))
    errors = inputs @ (weights["slopes"] - context["slopes"]) + (weights["bias"] - 1)[None]
    poisoned = jax.random.uniform(key) < context["poison"]
    return jnp.square(errors).mean() * jnp.where(poisoned, jnp.nan, 1)


def distance(weights):
    return {"score": float(np.abs(weights["slopes"] - SLOPES).max())}


def problem(validate=distance, poison=0.0, checks=4, replicas=1):
    return Problem(
        weights={"slopes": np.zeros((2, 2), np.float32), "bias": np.zeros(2, np.float32)},
        loss=regression,
        context={"slopes": SLOPES, "poison": np.float32(poison)},
        validate=validate,
        schedule=warm_cosine(0.1),
        optimiser=Optimiser(weight_decay=1e-3, clip=10, averaging=0.05),
        checks=checks,
        replicas=replicas,
    )


def interrupted(folder, budget, replicas=1):
    calls = iter(range(100))

    def validate(weights):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return distance(weights)

    with pytest.raises(KeyboardInterrupt):
        optimise(problem(validate, replicas=replicas), budget, 1, folder)


def test_it_finds_the_minimum():
    result = optimise(problem(), Budget(updates=400), seed=1)
    np.testing.assert_allclose(result.weights["slopes"], SLOPES, atol=0.02)
    np.testing.assert_allclose(result.weights["bias"], 1, atol=0.02)
    assert [check["updates"] for check in result.log.checks] == [100, 200, 300, 400]


def test_twenty_updates_equal_ten_and_ten_more(tmp_path):
    whole = optimise(problem(), Budget(updates=20), seed=1)
    interrupted(tmp_path, Budget(updates=20))
    seen = []
    resumed = optimise(problem(lambda w: seen.append(w) or distance(w)), Budget(20), 1, tmp_path)
    assert len(seen) == 2
    assert resumed.log.checks == whole.log.checks
    jax.tree.map(np.testing.assert_array_equal, resumed.weights, whole.weights)
    other = optimise(problem(), Budget(updates=20), seed=2)
    assert not np.array_equal(other.weights["slopes"], whole.weights["slopes"])


def test_replicas_converge_and_resume_on_any_number_of_cores(tmp_path, monkeypatch):
    budget = Budget(updates=402)
    whole = optimise(problem(replicas=2), budget, seed=1)
    np.testing.assert_allclose(whole.weights["slopes"], SLOPES, atol=0.02)
    assert whole.log.checks != optimise(problem(), budget, seed=1).log.checks
    monkeypatch.setattr(loop, "usable_cores", lambda: 1)
    monkeypatch.setattr(pacing, "_SECONDS_PER_CALL", 0)
    interrupted(tmp_path, budget, replicas=2)
    resumed = optimise(problem(replicas=2), budget, 1, tmp_path)
    assert resumed.log.checks == whole.log.checks
    jax.tree.map(np.testing.assert_array_equal, resumed.weights, whole.weights)


def test_contexts_take_turns_by_the_count_of_updates_across_a_resume(tmp_path):
    def in_turns(validate, turns):
        def context(turn):
            turns.append(turn)
            return {"slopes": SLOPES + np.float32(turn % 2), "poison": np.float32(0)}

        return replace(problem(validate), context=None, turns=Turns(14, context))

    def stop_at_the_third(weights, calls=iter(range(9))):  # noqa: B008
        if next(calls) == 2:
            raise KeyboardInterrupt
        return distance(weights)

    whole, parts = [], []
    expected = optimise(in_turns(distance, whole), Budget(60), 1)
    with pytest.raises(KeyboardInterrupt):
        optimise(in_turns(stop_at_the_third, parts), Budget(60), 1, tmp_path)
    assert (
        optimise(in_turns(distance, parts), Budget(60), 1, tmp_path).log.checks
        == expected.log.checks
    )
    assert (whole, parts) == ([0, 1, 2, 3], [0, 1, 2, 1, 2, 3])


def test_the_checkpoint_that_verifies_best_is_kept():
    seen, scores = [], iter([3.0, 1.0, float("nan"), 2.0])
    result = optimise(problem(lambda w: seen.append(w) or {"score": next(scores)}), Budget(20), 1)
    assert result.log.best["updates"] == 10
    np.testing.assert_array_equal(result.weights["slopes"], seen[1]["slopes"])
    json.dumps(result.log.checks, allow_nan=False)


def test_a_truncated_checkpoint_is_refused_and_kept(tmp_path):
    interrupted(tmp_path, Budget(updates=20))
    path = tmp_path / CHECKPOINT
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(EddycastError, match=r"truncated.*delete it"):
        optimise(problem(), Budget(updates=20), 1, tmp_path)
    assert path.exists()


def test_updates_that_are_not_finite_are_skipped_and_counted():
    result = optimise(problem(poison=0.25), Budget(updates=600), seed=1)
    assert 110 < result.skipped < 190
    np.testing.assert_allclose(result.weights["slopes"], SLOPES, atol=0.02)
    with pytest.raises(EddycastError, match="never gave finite"):
        optimise(problem(poison=1), Budget(updates=5), seed=1)


def test_minutes_follow_the_clock_across_a_resume(tmp_path, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            self.now += 0.05
            return self.now

    monkeypatch.setattr(loop, "time", clock := Clock())
    interrupted(tmp_path, Budget(minutes=1, started=0.0))
    clock.now = 1000.0
    result = optimise(problem(), Budget(minutes=1, started=1000.0), 1, tmp_path)
    # The third check came after 45 s, and the last save at most 8 s before it.
    assert 14 < clock.now - 1000 < 24
    assert result.log.seconds == pytest.approx(60, abs=1)
    assert len(result.log.checks) == 4
    np.testing.assert_allclose(result.weights["slopes"], SLOPES, atol=0.02)


def test_a_budget_that_is_spent_already_still_gives_a_model():
    result = optimise(problem(), Budget(minutes=1e-9), seed=1)
    assert (result.log.updates, len(result.log.checks)) == (1, 1)


@given(st.integers(1, 3000), st.integers(1, 40), st.floats(1e-5, 1))
def test_calls_cover_every_update_once_and_end_on_a_check(total, checks, pace):
    log, due = Log(), 0
    plan = ByCount(total, checks, log)
    plan.seconds_per_update = pace
    while log.progress < 1:
        call = plan.plan()
        assert call.shares[0] == log.updates / total
        log.updates, log.progress = log.updates + len(call.shares), call.reached
        due += call.check_due
    assert (log.updates, due, call.check_due) == (total, min(total, checks), True)


def test_schedules():
    shares = np.array([0, 0.003, 0.005, 0.999])
    np.testing.assert_allclose(stepped_decay(2, 0.99, 250)(shares), 2 * 0.99 ** np.r_[0, 0, 1, 249])
    np.testing.assert_allclose(warm_cosine(2)(np.array([0, 0.5, 1])), [0.1, 1.02, 0.04])


@pytest.mark.parametrize(
    "budget", [{"updates": 0}, {"minutes": 0}, {"minutes": np.nan}, {"updates": 1, "minutes": 1}]
)
def test_a_wrong_budget_is_refused(budget):
    with pytest.raises(EddycastError, match=next(iter(budget))):
        Budget(**budget)


def test_settings_are_checked_by_name_and_bounds():
    known = {"width": Setting(8, "", 1, 64, whole=True), "rate": Setting(0.1, "", 0, 1)}
    assert resolve_settings(known, {"width": "16"}) == {"width": 16, "rate": 0.1}
    with pytest.raises(EddycastError, match="did you mean 'width'"):
        resolve_settings(known, {"widht": 3})
    for value in (0, 65, 2.5, "wide", "nan", None, "4,8"):
        with pytest.raises(EddycastError, match=r"^width .*; give"):
            resolve_settings(known, {"width": value})
