import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import eddycast
from eddycast.data.labels import label
from eddycast.dynamics.stepping import Outputs
from eddycast.events.census import census
from eddycast.events.definitions import Definition, Scene


def series(values, times=None):
    times = np.arange(len(values)) if times is None else times
    return xr.Dataset({"x": ("time", np.array(values, float))}, {"time": times})


def snapshots(data, **event):
    return eddycast.events(data, **event)["snapshot"].to_numpy().tolist()


def test_a_birth_a_merger_and_a_fading_are_told_apart_and_placed(staged):
    found = eddycast.events(staged)
    assert found["kind"].to_numpy().tolist() == ["nucleation", "coalescence"] * 2
    assert found["jets"].to_numpy().tolist() == [3, 2, 3, 2]
    assert found["merged"][1::2].to_numpy().tolist() == [1, 0]
    np.testing.assert_allclose(found["y"], [3, 4.1, 2.5, 2.5], atol=0.35)
    assert found["rate"].to_numpy().tolist() == [2 / 199] * 2
    file = label(staged)
    assert census(file.layout, file.values())["nucleation"] == 2


@pytest.mark.parametrize("shift", [37, 67])
def test_events_move_with_a_shift_and_a_reflection_of_the_run(staged, shift):
    moved = staged.assign(u=staged["u"].copy(data=np.roll(staged["u"][:, ::-1], shift + 1, axis=1)))
    plain, found = eddycast.events(staged), eddycast.events(moved)
    assert found["snapshot"].equals(plain["snapshot"])
    expected = shift * 2 * np.pi / 128 - plain["y"]
    assert np.abs(np.angle(np.exp(1j * (found["y"] - expected)))).max() < 0.06


@given(st.lists(st.sampled_from([0, 2]), min_size=2, max_size=30), st.integers(1, 3))
def test_an_episode_counts_once_when_it_has_lasted_and_not_if_it_began_unseen(values, duration):
    onsets = [t for t in range(1, len(values)) if values[t] > 1 > values[t - 1]]
    expected = [t + duration - 1 for t in onsets if values[t : t + duration] == [2] * duration]
    assert snapshots(series(values), above="x=1", duration=duration) == expected


def test_no_event_is_made_of_a_gap_or_a_missing_value():
    assert snapshots(series([0, np.nan, 2, 0, 2]), above="x=1") == [4]
    assert snapshots(series([0, 0, 2, 0, 2], [0, 1, 5, 6, 7]), above="x=1") == [4]


def test_a_rival_leaves_only_the_passages_from_a_to_b():
    data = series([-2, 0, 2, 0, 2, -2, 0, -2, 2])
    assert snapshots(data, above="x=1") == [2, 4, 8]
    assert snapshots(data, above="x=1", before_below="x=-1") == [2, 8]


def test_a_threshold_far_from_zero_keeps_its_digits():
    assert snapshots(series(1e9 + np.array([0, 0.1, 0.3, 0])), above={"x": 1e9 + 0.2}) == [2]


def test_a_threshold_is_at_a_site_or_of_the_mean_or_anywhere_that_is_not_masked():
    values = np.array([[0, 0, 0, np.nan], [3, -9, 0, np.nan], [0, 0, 0, np.nan], [2, 2, 2, np.nan]])
    data = xr.Dataset({"t": (("time", "x"), values)}, {"time": np.arange(4), "x": [0, 10, 20, 30]})
    assert snapshots(data, above="t=1") == [1, 3]
    assert eddycast.events(data, below="t=-1")["x"].to_numpy().tolist() == [10]
    assert snapshots(data, above="t=1", where="mean") == [3]
    assert snapshots(data, above="t=1", where="x=19") == [3]
    assert snapshots(data, event=lambda t: t[0] > t[1]) == [1]
    for where, cause in (("x=30", "masked"), ("x=99", "off the grid"), ("z=1", "unknown axis")):
        with pytest.raises(eddycast.EddycastError, match=cause):
            eddycast.events(data, above="t=1", where=where)


def test_jets_are_counted_with_the_mean_profile_of_a_model_that_has_one(staged):
    layout, u = label(staged).layout, staged["u"].to_numpy()
    event = Definition("nucleation").bind(Scene("it", layout, u[:1], {}))
    assert event.measure(Outputs(u[[0, 45], None] - u[:1], {}))[:, 1].tolist() == [2, 3]


def test_the_command_lists_and_draws_them(cli, staged, tmp_path):
    staged.to_netcdf(tmp_path / "run.nc")
    summary = cli("events run.nc --out list.nc --json").summary
    assert (summary["coalescence"]["events"], summary["coalescence"]["return_steps"]) == (2, 99.5)
    axes = eddycast.plot("run.nc", events="list.nc").axes[0]
    assert {line.get_label() for line in axes.lines} == {"nucleation", "coalescence", "fading"}
    assert "plot the run with --events" in cli("plot list.nc").refusal
