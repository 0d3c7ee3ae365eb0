import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddycast import EddycastError
from eddycast.data.labels import label
from eddycast.data.trajectories import read_trajectories
from eddycast.verification.forecasts import choose_leads, choose_starts
from eddycast.verification.reading import read_truth
from eddycast.verification.resampling import estimate, splits
from eddycast.verification.sample import sort_truth


def groups(data, by=None):
    return {group.label: group.runs for group in sort_truth(read_trajectories(data), by=by).groups}


def test_runs_are_grouped_by_the_parameters_that_vary(runs):
    data = runs([1, 2, 1, 2], 20).assign_coords(drag=("member", [3, 3, 4, 3]), fixed=5)
    assert groups(data) == {
        "amplitude = 1, drag = 3": 1,
        "amplitude = 1, drag = 4": 1,
        "amplitude = 2, drag = 3": 2,
    }
    assert groups(data, by="drag") == {"drag = 3": 3, "drag = 4": 1}
    assert groups(data.drop_vars(["amplitude", "drag", "fixed"])) == {"all runs": 4}
    with pytest.raises(EddycastError, match="did you mean 'drag'"):
        groups(data, by="drags")


def test_values_drawn_for_each_member_are_binned(runs):
    assert groups(runs(np.arange(12, 0, -1), 20)) == {
        "amplitude = 1 to 4": 4,
        "amplitude = 5 to 8": 4,
        "amplitude = 9 to 12": 4,
    }


def test_close_values_get_labels_of_their_own(runs):
    assert list(groups(runs([1.0001, 1.0002], 20))) == ["amplitude = 1.0001", "amplitude = 1.0002"]


@given(count=st.integers(1, 20), steps=st.integers(14, 90), gap=st.booleans())
def test_no_forecast_touches_the_half_that_its_baseline_is_fitted_on(runs, count, steps, gap):
    data = runs([1] * count, steps + 20 * gap, 0)
    data["x"][:] = np.arange(data["x"].size).reshape(data["x"].shape)  # each snapshot's own number
    if gap:
        data["x"][0, 15] = np.nan
    sample = sort_truth(read_trajectories(data))
    lead = choose_leads(sample, None)[-1]
    starts = choose_starts(sample, lead, 50)
    halves = [{*np.concatenate([s.values[:, 0] for s in sample.half(h).segments])} for h in (0, 1)]
    assert len(halves[0]) + len(halves[1]) == len(halves[0] | halves[1]) == sample.truth.snapshots
    assert len(starts.time)
    for segment, time, half in zip(starts.segment, starts.time, starts.half, strict=True):
        assert {*sample.truth.segments[segment].values[[time, time + lead], 0]} <= halves[half]


@pytest.mark.parametrize("count", [2, 3, 8, 40])
def test_splits_keep_runs_whole(runs, count):
    (group,) = sort_truth(read_trajectories(runs([1] * count, 40, 0))).groups
    for taken in splits(group):
        assert 0 < taken.sum() < len(taken)
        assert all(len({*taken[blocks]}) == 1 for blocks in group.blocks.values())


def test_the_error_of_a_mean_is_the_textbook_one(runs):
    (group,) = sort_truth(read_trajectories(runs([1] * 10, 20, 0))).groups
    values = np.random.default_rng(0).normal(size=10)
    _, error = estimate(lambda weights: weights @ values / weights.sum(), [group])
    assert error == pytest.approx(values.std(ddof=1) / np.sqrt(10))


def test_runs_that_differ_are_not_taken_for_many_blocks(runs):
    (group,) = sort_truth(read_trajectories(runs([1, 1], 40, 0))).groups
    _, error = estimate(lambda weights: weights @ group.owners / weights.sum(), [group])
    assert error == pytest.approx(0.5)


def test_a_run_given_twice_counts_once(runs):
    data = runs([1, 1, 2], 20, 0)
    truth, (note,) = read_truth([data, data.isel(member=[1])], label(data).layout, None, None)
    assert truth.snapshots == 60
    assert "repeat others" in note


def test_a_large_truth_is_read_in_part_and_says_so(runs):
    data = runs([1] * 40 + [2] * 40, 100, 0)
    truth, (note,) = read_truth([data], label(data).layout, None, 1600)
    assert truth.snapshots == 1600
    assert [s.parameters["amplitude"] for s in truth.segments] == [1] * 8 + [2] * 8
    assert "1,600 of the truth's 8,000" in note
