import json

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import eddycast
from eddycast.data.netcdf import provenance
from eddycast.events import direct
from eddycast.events.intervals import binomial_interval
from eddycast.events.odds import conclude_odds

ASKED = {"above": "x=3", "steps": 40, "seed": 1}


def test_direct_odds_match_the_exact_ones_and_members_without_the_event_are_censored(ar1, exact):
    result = eddycast.events("linear", ar1, members=200_000, **ASKED)
    assert np.abs(result["cdf"] - exact(3, 40)).max() < 0.004
    assert result["interval"][0] < exact(3, 40)[-1] < result["interval"][1]
    censored = result["event_step"].isnull()
    assert 1 - censored.mean() == pytest.approx(float(result["probability"]))
    assert (result["last_step"].to_numpy()[censored] == 40).all()


@pytest.mark.parametrize("duration", [1, 3])
def test_each_members_event_is_the_one_in_its_stored_run(ar1, duration):
    runs = eddycast.simulate("linear", start=ar1, members=200, steps=40, seed=1)["x"][..., 0]
    held = (runs > 3).rolling(time=duration).sum().to_numpy() == duration
    result = eddycast.events("linear", ar1, members=200, duration=duration, **ASKED)
    expected = np.where(held.any(axis=1), held.argmax(axis=1) + 1, np.nan)
    np.testing.assert_array_equal(result["event_step"][:, 0], expected)


@pytest.mark.parametrize("method", ["direct", "splitting"])
def test_reaching_b_before_a_has_its_exact_odds(ar1, exact, method):
    floor = ar1["x"].item() - 1
    members = {"direct": 20_000, "splitting": 500}[method]
    result = eddycast.events(
        "linear", ar1, members=members, method=method, before_below={"x": floor}, **ASKED
    )
    assert float(result["probability"]) == pytest.approx(exact(3, 40, floor)[-1], rel=0.1)
    assert exact(3, 40, floor)[-1] < 0.7 * exact(3, 40)[-1]


def test_splitting_reaches_a_millionth_with_paths_that_show_the_event(ar1, exact):
    asked = ASKED | {"above": "x=9", "method": "splitting", "members": 2000, "repeats": 10}
    result, truth = eddycast.events("linear", ar1, **asked), exact(9, 40)[-1]
    assert 3e-7 < truth < 3e-6
    assert result["interval"][0] < truth < result["interval"][1] < 4 * result["interval"][0]
    for path in result["path_x"].squeeze().to_numpy():
        path = path[np.isfinite(path)]
        assert path[-1] > 9 >= path[:-1].max()
    assert len(eddycast.plot(result).axes[1].lines) == 8


def test_tied_scores_die_together_and_leave_the_estimate_unbiased(ar1, exact):
    asked = ASKED | {"above": "x=5", "method": "splitting", "members": 128, "repeats": 40}
    result = eddycast.events("linear", ar1, score=lambda x: x[0] // 1, **asked)
    assert result["interval"][0] < exact(5, 40)[-1] < result["interval"][1]


def test_extinction_is_reported_and_its_interval_stays_open_upwards(ar1):
    asked = ASKED | {"above": "x=20", "method": "splitting", "members": 128, "repeats": 2}
    with pytest.warns(eddycast.EddycastWarning, match="2 of 2 repeats all members died out"):
        result = eddycast.events("linear", ar1, score=lambda x: 0 * x[0], **asked)
    assert json.loads(result.attrs["summary"])["extinct"] == 2
    assert result["interval"].to_numpy().tolist() == [0, 1]


def test_a_process_too_forgetful_to_split_gets_a_warning_and_an_interval_that_still_holds(ar1):
    # Its last step alone is the rare one. Without memory the odds are those of 40 normal draws.
    asked = ASKED | {"above": "x=5.45", "method": "splitting", "settings": {"coefficient": 0}}
    with pytest.warns(eddycast.EddycastWarning, match="died out|copies of a few"):
        result = eddycast.events("linear", ar1, members=500, repeats=4, **asked)
    assert result["probability"] < 40 * stats.norm.sf(5.45) < result["interval"][1] < 0.1


def test_members_that_share_a_posteriors_draws_count_as_few():
    times = np.tile([1.0, np.nan], 2000)[:, None]  # 20 draws, each certain of its outcome
    raw = xr.Dataset(
        {
            name: (("member", "model"), values)
            for name, values in (
                ("event_step", times),
                ("last_step", times > -np.inf),
                ("rivalled", times < 0),
            )
        },
        {"case": [0]},
    )
    job = {
        "steps": 1,
        "method": "direct",
        "draws": 20,
        "event": "",
        "before": None,
        "events_in_training": [0],
    }
    result = conclude_odds(raw.assign_attrs(provenance("events", job, 0)))
    reach = stats.t.ppf(0.975, 19) * 0.5 / np.sqrt(19)
    np.testing.assert_allclose(result["interval"], [0.5 - reach, 0.5 + reach])


def test_the_solvers_jets_split_with_the_default_score_and_with_an_emulators():
    run = eddycast.simulate("beta-plane", settings={"n": 64}, spin_up=5, steps=75, seed=2)
    first = eddycast.events(run).isel(event=-1)
    asked = {"at": int(first["snapshot"]) - 1, "event": str(first["kind"].item()), "steps": 3}
    sampled = eddycast.events("beta-plane", run, members=4, seed=2, **asked)
    assert sampled["event_step"][0, 0] == 1  # with its seed, the first member is the run itself
    for score in (None, eddycast.train(run, architecture="linear")):
        result = eddycast.events(
            "beta-plane",
            run,
            members=8,
            method="splitting",
            repeats=2,
            score=score,
            seed=1,
            **asked,
        )
        assert result["probability"] > 0
        assert np.isfinite(result["path_u"].isel(step=0)).all()


def test_an_emulators_forecast_as_the_score_leaves_the_solvers_odds_even_if_it_is_wrong(ar1):
    solver = eddycast.simulate("linear", steps=8, start=ar1, seed=3)
    other = eddycast.simulate("linear", steps=2000, settings={"coefficient": 0.6}, seed=2)
    wrong = eddycast.train(other[["x"]].reset_coords(drop=True), architecture="linear")
    asked = {"above": "x=4.5", "steps": 8, "seed": 1}
    sampled = eddycast.events("linear", solver, members=100_000, **asked)
    steered = eddycast.events(
        "linear", solver, members=32, method="splitting", score=wrong, **asked
    )
    assert steered["interval"][0] < sampled["probability"] < steered["interval"][1]
    assert steered["rounds"].mean() > 2

    both = eddycast.events([wrong, "linear"], solver, members=20_000, **asked | {"above": "x=3"})
    summary, odds = json.loads(both.attrs["summary"]), both["case_probability"][:, 0].to_numpy()
    assert summary["interval"][0] < odds[0] < 0.5 * odds[1] < odds[1] < summary["interval"][1]
    assert summary["spread_between_models"] == pytest.approx(odds.std(ddof=1))


def test_a_blow_up_is_an_error_and_not_an_event_or_its_absence(ar1):
    with pytest.raises(eddycast.EddycastError, match="blew up"):
        eddycast.events(
            "linear",
            ar1,
            settings={"coefficient": 1e6},
            event=lambda x: 0 * x[0] - 1,
            steps=40,
            members=200,
        )


def test_the_same_command_resumes_from_finished_blocks(ar1, tmp_path, monkeypatch):
    asked, calls = ASKED | {"members": 2048 * 8, "seed": None, "out": tmp_path / "odds.nc"}, []

    def failing(course, members, tick):
        calls.append(members)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return direct.first_passages(course, members, tick)

    monkeypatch.setattr("eddycast.api.event_odds.first_passages", failing)
    with pytest.raises(KeyboardInterrupt):
        eddycast.events("linear", ar1, **asked)
    kept, before = len(list(tmp_path.glob("odds.nc.partial/*.safetensors"))), len(calls)
    result = eddycast.events("linear", ar1, **asked)
    assert kept >= 3 and len(calls) - before == 8 - kept
    whole = eddycast.events("linear", ar1, **asked | {"seed": result.attrs["seed"], "out": None})
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "odds.nc"), whole)


def test_a_job_is_not_resumed_after_the_users_function_was_edited(ar1, tmp_path, monkeypatch):
    code, calls = tmp_path / "mine.py", []

    def failing(course, members, tick):
        calls.append(members)
        if len(calls) > 2:
            raise KeyboardInterrupt
        return direct.first_passages(course, members, tick)

    monkeypatch.setattr("eddycast.api.event_odds.first_passages", failing)
    asked = {"event": f"{code}:high", "steps": 40, "members": 8192, "out": tmp_path / "odds.nc"}
    code.write_text("def high(x):\n    return x[0] > 3\n")
    with pytest.raises(KeyboardInterrupt):
        eddycast.events("linear", ar1, **asked)
    code.write_text("def high(x):\n    return x[0] > 3.5\n")
    with pytest.raises(eddycast.EddycastError, match="differs in code"):
        eddycast.events("linear", ar1, **asked)


def test_each_repeat_estimates_the_variance_that_is_seen_between_them(ar1):
    asked = ASKED | {"above": "x=5", "method": "splitting", "members": 128, "repeats": 40}
    result = eddycast.events("linear", ar1, **asked)
    odds = result["repeat_cdf"].isel(step=-1)
    within = (odds**2 * result["relative_variance"]).mean()
    assert 0.5 < within / odds.var(ddof=1) < 2


def test_the_binomial_interval_has_its_textbook_values():
    ends = binomial_interval(np.array([0, 5, 10]), 10)
    np.testing.assert_allclose(ends, [[0, 0.3085], [0.1871, 0.8129], [0.6915, 1]], atol=1e-4)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run.nc --steps 5 --above x=1", "drop --steps"),
        ("linear --start run.nc --above x=1", "give --steps"),
        ("linear --start run.nc --steps 5", "no event is given"),
        ("linear --steps 5 --above x=1", "--start"),
        ("linear --start run.nc --steps 5 --above x=1 --below x=0", "more than one event"),
        ("linear --start run.nc --steps 5 --above x=1,5", "NAME=VALUE"),
        ("linear --start run.nc --steps 5 --above z=1", "unknown variable"),
        ("linear --start run.nc --steps 5 --event merger", "unknown event"),
        ("linear --start run.nc --steps 5 --event nucleation", "periodic axis"),
        ("linear --start run.nc --steps 5 --above x=1 --repeats 4", "--method splitting"),
        ("linear --start run.nc --steps 5 --above x=1 --plot odds.txt", "format of odds.txt"),
        ("linear --start run.nc --steps 99999999 --above x=1 --set offset=0,1", "would hold over"),
    ],
)
def test_a_mistake_is_named(cli, ar1, tmp_path, line, cause):
    ar1.to_netcdf(tmp_path / "run.nc")
    assert cause in cli(f"events {line} --out odds.nc").refusal
    assert [path.name for path in tmp_path.iterdir()] == ["run.nc"]
