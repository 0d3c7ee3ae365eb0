import json

import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast import EddycastError, EddycastWarning
from eddycast.report.page import render_page
from eddycast.report.summary import summarise
from eddycast.verification import forecasts, long_runs

SMALL = {"leads": [1, 5, 20], "starts": 128, "seed": 1}


def statuses(result):
    return {finding["topic"]: finding["status"] for finding in summarise(result)["findings"]}


@pytest.fixture(scope="module")
def perfect(model, truth):
    return eddycast.verify(model(truth), truth, **SMALL)


def test_a_perfect_model_is_at_the_floor(perfect):
    np.testing.assert_allclose(perfect["hellinger_ratio"], 1, atol=0.03)
    assert (perfect["hellinger_full"] < 0.8 * perfect["hellinger"]).all()
    np.testing.assert_allclose(
        perfect["hellinger_full"], perfect["hellinger_between_repeats"], rtol=0.05
    )
    np.testing.assert_allclose(perfect["spectrum_distance"], perfect["spectrum_floor"], rtol=0.6)
    assert summarise(perfect)["verdict"] == "The emulator passes every check."
    (warning,) = summarise(perfect)["warnings"]
    assert "floor is above 0.2 at every parameter value" in warning


def test_long_run_statistics_match_the_closed_forms(perfect):
    for group, amplitude in (("amplitude = 1", 1), ("amplitude = 2", 2)):
        part, spread = perfect.sel(group=group, variable="x"), amplitude / 0.6
        np.testing.assert_allclose(part["value_spread"], spread, rtol=0.02)
        np.testing.assert_allclose(part["increment_spread"], spread * np.sqrt(0.4), rtol=0.02)
        np.testing.assert_allclose(part["spectrum"], spread**2 * 2 / 16, rtol=0.2)
        assert abs(part["time_correlation"] - 0.8 ** part["lag"]).max() < 0.04
        assert abs(part["space_correlation"] - (part["separation"] == 0)).max() < 0.04
        np.testing.assert_array_equal(part["example"][0, 0], part["example"][1, 0])


def test_forecast_scores_match_the_closed_forms(perfect):
    crps = perfect["pooled_crps"].sel(variable="x") / (1.5 / 0.6)
    memory = 0.8 ** perfect["lead"].to_numpy()
    best = np.sqrt((1 - memory**2) / np.pi)
    expected = [best, best, np.sqrt(4 * (1 - memory) / np.pi), np.full(3, np.pi**-0.5)]
    np.testing.assert_allclose(crps, expected, rtol=0.05)
    ensembles = perfect.drop_sel(forecaster="persistence")
    np.testing.assert_allclose(ensembles["pooled_spread_to_error"], 1, atol=0.05)
    np.testing.assert_allclose(ensembles["pooled_rank_histogram"], 1 / 9, atol=0.025)


def test_errors_match_the_scatter_between_independent_truths(runs, model):
    truths = [runs([1] * 8 + [2] * 8, seed=seed) for seed in range(1, 7)]
    results = xr.concat(
        [
            eddycast.verify(model(t), t, baseline=model(t), **SMALL | {"seed": seed})
            for seed, t in enumerate(truths)
        ],
        "trial",
    ).sel(forecaster="emulator")
    for name in ("value_spread_ratio", "increment_spread_ratio", "spread_to_error"):
        departures = (results[name] - 1) / results[f"{name}_error"]
        assert 0.55 < np.sqrt((departures**2).mean()) < 1.8


def test_too_little_noise_is_found_out(model, truth):
    result = eddycast.verify(model(truth, gain=0.7), truth, **SMALL)
    assert (result["hellinger_ratio"] - 2 * result["hellinger_ratio_error"] > 1.25).all()
    np.testing.assert_allclose(result["value_spread_ratio"], 0.7, atol=0.02)
    np.testing.assert_allclose(result["spectrum_distance"], -np.log10(0.49), atol=0.03)
    ranks = result["pooled_rank_histogram"].sel(forecaster="emulator", lead=1, variable="x")
    assert min(ranks[0], ranks[-1]) > 1.5 * ranks[4]
    found = statuses(result)
    assert {found[topic] for topic in ("calibration", "climate", "variability", "spectrum")} == {
        "poor"
    }


def test_the_right_spread_with_the_wrong_memory_is_found_out(model, truth):
    result = eddycast.verify(model(truth, decay=0.0, gain=1 / 0.6), truth, **SMALL)
    np.testing.assert_allclose(result["value_spread_ratio"], 1, atol=0.02)
    assert statuses(result)["climate"] == "poor"
    assert statuses(result)["skill"] == "poor"


def test_a_blow_up_gives_a_page_that_says_so_and_valid_json(model, truth, tmp_path):
    out = tmp_path / "scores.json"
    result = eddycast.verify(model(truth, decay=100.0), truth, out=out, **SMALL)
    scores = json.loads(out.read_text(), parse_constant=pytest.fail)
    assert scores["verdict"].startswith("The emulator blows up")
    first = scores["groups"][0]
    assert (first["blown_up"], first["emulator_runs"], first["first_blow_up"]) == (32, 32, 1)
    assert first["variables"]["x"]["value_spread_ratio"] is None
    assert first["variables"]["x"]["hellinger"] > 0.9
    page = render_page(result.isel(group=[0]))
    assert "32 of 32 long runs blew up" in page


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1, 1e4)])
def test_units_do_not_change_the_scores(model, truth, perfect, scale, offset):
    moved = truth.assign(x=(truth["x"] * scale + offset).assign_attrs(units="m"))
    result = eddycast.verify(model(moved, gain=scale, offset=offset), moved, **SMALL)
    for name in ("hellinger_ratio", "value_spread_ratio", "spectrum_distance", "crps_ratio"):
        np.testing.assert_allclose(result[name], perfect[name], atol=2e-3)


def test_working_in_batches_changes_nothing(model, truth, perfect, monkeypatch):
    monkeypatch.setattr(long_runs, "VALUES_AT_ONCE", 2**18)
    monkeypatch.setattr(forecasts, "VALUES_AT_ONCE", 2**18)
    result = eddycast.verify(model(truth), truth, **SMALL).drop_sel(forecaster="climatology")
    for name in ("hellinger", "spectrum", "crps"):
        expected = perfect.drop_sel(forecaster="climatology")[name]
        np.testing.assert_allclose(result[name], expected, rtol=1e-4)


@pytest.mark.parametrize("points", [0, 12])
def test_one_run_with_gaps_and_no_ring(runs, model, points):
    truth = runs([1], 4000, points, periodic=False)
    truth["x"][0, 3000:3003] = np.nan
    result = eddycast.verify(model(truth), truth, **SMALL)
    assert result["snapshots"].item() == 4000 - 3 - 2 * 8
    assert result["hellinger_ratio"].item() == pytest.approx(1, abs=0.12)
    assert ("space_correlation" in result) == bool(points)
    variance = result["spectrum"].sel(source="truth").sum().item()
    assert variance == pytest.approx(1 / 0.36, rel=0.15)
    page = render_page(result)
    assert "one run only" in page
    assert "3 snapshots of the truth have missing values" in page


def test_a_given_baseline_is_used_and_named(model, truth, perfect):
    result = eddycast.verify(model(truth), truth, baseline=model(truth, decay=0.0), **SMALL)
    assert (result["crps_ratio"].sel(forecaster="linear", lead=1) < 0.6).all()
    assert summarise(result)["settings"]["baseline"] is not None
    assert summarise(perfect)["settings"]["baseline"] is None


def test_a_grid_too_large_for_the_linear_baseline_leaves_the_rest(model, truth, monkeypatch):
    monkeypatch.setattr("eddycast.emulators.fitted.require_emulable.__defaults__", ("it", 8))
    summary = summarise(eddycast.verify(model(truth), truth, **SMALL))
    assert "no linear baseline" in summary["warnings"][0]
    assert [*summary["pooled"]["variables"]["x"]["crps"]] == [
        "emulator",
        "persistence",
        "climatology",
    ]


def test_the_floor_holds_for_runs_that_never_forget_their_start(runs, model):
    """Halves of such runs agree far better than two runs do, and so would a shared start."""
    truth = runs([1] * 8 + [2] * 8, decay=0.9999)
    perfect = model(truth, decay=0.9999)
    result = eddycast.verify(perfect, truth, baseline=perfect, **SMALL)
    np.testing.assert_allclose(result["hellinger_ratio"], 1, atol=0.05)
    assert (result["hellinger_full"] < 0.7 * result["hellinger"]).all()
    assert "short beside its memory" in summarise(result)["warnings"][-1]


def test_extrapolation_is_recorded(runs, model):
    truth = runs([1] * 8 + [3] * 8)
    with pytest.warns(EddycastWarning, match="amplitude = 3 is outside"):
        result = eddycast.verify(model(truth), truth, baseline=model(truth), **SMALL)
    assert "amplitude = 3 is outside" in summarise(result)["warnings"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leads": 400}, "leads up to 392"),
        ({"leads": [0, 1]}, "a lead is 0"),
        ({"leads": []}, "a lead is None"),
        ({"members": 1}, "members is 1"),
        ({"period": "0:3"}, "no 12 consecutive"),
        ({"out": "report.txt"}, "end it in .html"),
    ],
)
def test_mistakes_are_named(model, truth, options, message):
    with pytest.raises(EddycastError, match=message):
        eddycast.verify(model(truth), truth, **options)


def test_a_truth_that_does_not_fit_is_refused(runs, model, truth):
    with pytest.raises(EddycastError, match="8 points"):
        eddycast.verify(model(truth), runs([1], points=8))
    with pytest.raises(EddycastError, match="never changes"):
        eddycast.verify(model(truth), runs([0]))
    bounded = runs([1], periodic=False)
    with pytest.raises(EddycastError, match="one periodic axis"):
        eddycast.verify(model(bounded), bounded, count_jets=True)


def test_the_command_line(cli, truth, tmp_path):
    truth.to_netcdf("truth.nc")
    eddycast.train("truth.nc", architecture="linear", out="model.safetensors", seed=0)
    line = "verify model.safetensors truth.nc --leads 1,5,20 --starts 128 --seed 1 --out all.nc"
    scores = cli(f"{line} --count-jets --json").summary
    assert scores["pooled"]["variables"]["x"]["crps"]["emulator"]["1"] == pytest.approx(0.85, 0.05)
    assert scores["groups"][1]["parameters"] == {"amplitude": [2, 2]}
    assert sum(scores["groups"][0]["regimes"]["regime_share"]["truth"].values()) == pytest.approx(1)
    assert "the model was trained on this data" in scores["warnings"][0]
    stored = xr.load_dataset("all.nc")
    assert summarise(stored) | {"file": "all.nc"} == scores
    assert "In 1,000 steps the number of jets changes" in render_page(stored.isel(group=[0]))
    assert cli("info all.nc --json").summary["kind"] == "verification"
    assert len(eddycast.plot("all.nc").axes) == 2
    assert "exists already" in cli(line).refusal
    assert "not whole numbers" in cli("verify model.safetensors truth.nc --leads a").refusal
