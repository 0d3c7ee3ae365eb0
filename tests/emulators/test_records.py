"""Records as they come: with holes, seasons and forcings, short, or too large for memory."""

import jax
import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast import EddycastError, EddycastWarning
from eddycast.data import trajectories
from eddycast.data.marks import marks_of, share_found
from eddycast.data.trajectories import OnDisk, read_trajectories
from eddycast.emulators import examples
from eddycast.emulators.drivers import Drivers
from eddycast.emulators.examples import Examples, Pools, batch_loss
from eddycast.emulators.gaps import Gaps
from eddycast.emulators.linear import fit_linear
from eddycast.emulators.local import Local
from eddycast.emulators.standing import Standing
from eddycast.emulators.validation import Scores


def with_holes(data, share):
    return data.where(np.random.default_rng(1).random(data["u"].shape) > share)


def test_holes_do_not_weaken_the_linear_model(process, run):
    data = process(kicks=[1.0], steps=4000, points=7, periodic=False)
    window = data["u"].to_numpy()[0, :8, None]
    model = fit_linear(read_trajectories(with_holes(data, 0.2), partial=True))
    after = run(model, 10 * window, members=1024)[:, 0, 0].mean(axis=0)
    # Zeros in place of the missing outcomes would give 0.64.
    assert np.polyfit(10 * np.roll(window[-1, 0], 1), after, 1)[0] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("points", [20, 600])
def test_a_hole_is_filled_from_its_past_and_its_neighbours(points):
    random = np.random.default_rng(0)
    run = np.sin(np.arange(points) / 4 + random.normal(0, 0.2, (300, 1, 1)).cumsum(axis=0))
    holed = np.where(random.random(run.shape) < 0.1, np.nan, run)
    gaps = Gaps.of([holed], (1, points))
    filled = gaps.fill(holed)
    assert np.std((filled - run)[np.isnan(holed)]) < 0.08  # the last value alone would give 0.14
    np.testing.assert_array_equal(filled[np.isfinite(holed)], run[np.isfinite(holed)])
    np.testing.assert_array_equal(gaps.fill(holed[:100]), filled[:100])


def test_the_loss_ignores_what_stands_in_for_a_missing_outcome(process, untrained):
    data = with_holes(process(kicks=[1.0], steps=3), 0.3)
    model = untrained(Local, data, width=4, depth=1, batch=2, replicas=1)
    ours = Examples.of(read_trajectories(data, partial=True), model, 3)
    loss = jax.jit(
        lambda snapshots: batch_loss(
            model.weights,
            (model, Examples(snapshots, ours.known, ours.features, ours.starts, 3)),
            jax.random.key(0),
        )
    )
    last, known = np.arange(3)[:, None, None] == 2, np.asarray(ours.known)
    plain = float(loss(ours.snapshots))
    assert loss(ours.snapshots + 5 * (last & ~known)) == pytest.approx(plain, rel=1e-4)
    assert loss(ours.snapshots + 5 * (last & known)) > 2 * plain


@pytest.fixture(scope="module")
def driven():
    """x' = x / 2 + 2 push + 3 cos(season) + noise, monthly, with a point that is masked."""
    random, months = np.random.default_rng(0), np.arange(1200)
    push, x = random.normal(size=1200), 0.1 * random.normal(size=(1200, 2))
    for month in months[1:]:
        x[month] += x[month - 1] / 2 + 2 * push[month - 1] + 3 * np.cos(np.pi * month / 6)
    x[:, 1] = np.nan
    time = xr.date_range("1900-01-01", periods=1200, freq="MS")
    data = xr.Dataset({"x": (("time", "site"), x), "push": ("time", push)}, {"time": time})
    early = data.sel(time=slice("1979"))
    return data, eddycast.train(early, architecture="linear", forcings=["push"], seed=0)


def test_a_forecast_follows_the_season_and_the_forcing(driven, tmp_path):
    data, model = driven
    model.save(path := tmp_path / "model.safetensors")
    start, future = data.isel(time=slice(997, 1005)), data[["push"]].isel(time=slice(1005, None))
    future["time"].encoding["units"] = "hours since 1800-01-01"
    result = eddycast.forecast(path, start, forcings=future, steps=24, seed=0)
    np.testing.assert_array_equal(result["time"], data["time"][1005:1029])
    np.testing.assert_allclose(result["x"][0], data["x"][1005:1029], atol=0.6)
    from_one_file = eddycast.forecast(model, data, at=1004, steps=24, seed=0)
    np.testing.assert_allclose(from_one_file["x"], result["x"], atol=0.6)
    with pytest.warns(EddycastWarning, match="forcing push = .* is outside"):
        eddycast.forecast(model, start, forcings=10 * future, steps=24)
    with pytest.raises(EddycastError, match="none for 2000-01"):
        eddycast.forecast(model, start, forcings=future, steps=200)
    with pytest.raises(EddycastError, match="give a file that holds it with --forcings"):
        eddycast.forecast(model, start, steps=1)


def test_verify_knows_seasons_forcings_and_masks_and_sees_an_overlap(driven):
    data, model = driven
    result = eddycast.verify(model, data, period="1960:", leads=[1, 6], starts=400, seed=0)
    crps = result["pooled_crps"].squeeze("variable").sel(lead=1)
    assert crps.sel(forecaster="emulator") == pytest.approx(0.1 * 0.564, rel=0.2)
    assert crps.sel(forecaster="linear") == pytest.approx(0.1 * 0.564, rel=0.25)
    # Without its season the climate's spread would be 3.9, and not 2.3.
    assert crps.sel(forecaster="climatology") == pytest.approx(2.3 * 0.564, rel=0.15)
    spread = result["value_spread"].sel(source="truth").item()
    assert spread == pytest.approx(data["x"].sel(time=slice("1960", None)).std().item(), rel=0.02)
    assert result["blown_up"] == 0
    assert "holds about 24% of the training data" in result.attrs["warnings"]


@pytest.mark.parametrize(
    ("times", "members", "step", "year"),
    [(24, 1, "MS", 12), (20, 1, "MS", None), (30, 40, "D", None), (30, 1, "YS", None)],
)
def test_only_data_that_covers_the_year_twice_gets_a_season(times, members, step, year):
    time = xr.date_range("2000-01-01", periods=times, freq=step)
    data = xr.Dataset({"x": (("member", "time"), np.ones((members, times)))}, {"time": time})
    assert Drivers.of(read_trajectories(data)).year == pytest.approx(year)


def test_marks_find_any_part_and_nothing_in_rounded_or_dry_data():
    values = np.random.default_rng(0).normal(size=(2, 20_000)).round(1).clip(0)
    ours, other = (read_trajectories(xr.Dataset({"x": ("time", each)})) for each in values)
    part = read_trajectories(xr.Dataset({"x": ("time", values[0, 7000:9000].astype("f4"))}))
    assert share_found(marks_of(ours), part) == pytest.approx(0.1, abs=0.03)
    assert share_found(marks_of(ours), other) == 0


def test_the_words_say_who_won():
    class Held:
        leads = 10

        def climatology(self):
            return np.full(16, 2.0)

    def words(errors, hellinger=0.1, drifts=(1.1, 1.2), one_lead=False):
        linear, network = (
            Scores(np.full(16, 0.5), 1, 0.3),
            Scores(np.resize(errors, 16), 1, hellinger),
        )
        standing = Standing(Held(), 300, linear, network, drifts, one_lead)
        return standing.record(standing.network_wins)["comparison"]

    assert "0.25 of persistence's and 0.12 of climatology's" in words([0.25])
    assert "0.50 ± 0.00 of the linear model's: the network is better" in words([0.25])
    assert "no clear difference" in words([0.2, 0.2, 0.75, 0.75])
    assert "did not clearly beat it: its error was 1.20" in words([0.6])
    assert "This is the linear model" in words([0.495])
    assert "This is the linear model" in words([0.2, 0.2, 0.75, 0.75], one_lead=True)
    assert "the network is better" in words([0.25], drifts=(2.0, 1.9))
    assert "linear model, because a network strayed" in words([0.25], drifts=(2.0, 1.2))
    assert "linear model, because a network strayed" in words([0.25], hellinger=0.5)


def test_by_default_a_network_that_loses_gives_way_to_the_linear_model(process, small, monkeypatch):
    monkeypatch.setattr(Local, "suited_to", lambda *_: small)  # to share a compilation
    assert eddycast.train(process(), updates=2, seed=1).architecture == "linear"
    assert (
        eddycast.train(process(), architecture="local", updates=2, seed=1).architecture == "local"
    )


@pytest.fixture
def little_memory(monkeypatch):
    for module in (trajectories, examples):
        monkeypatch.setattr(module, "VALUES_IN_MEMORY", 4096)


def test_pools_hold_every_window_once_and_the_disk_gives_the_same_fit(
    process, local, little_memory, tmp_path
):
    process().to_netcdf(tmp_path / "runs.nc")
    lazy, whole = (read_trajectories(tmp_path / "runs.nc", lazy=each) for each in (True, False))
    assert isinstance(lazy.segments[0].stored, OnDisk)
    np.testing.assert_array_equal(fit_linear(lazy).coefficients, fit_linear(whole).coefficients)
    pools, seen = Pools(lazy, local, 3, seed=0), []
    for turn in range(len(pools.pools)):
        each = pools.examples(turn)
        assert each.snapshots.size < 1.25 * 4096
        seen += [np.asarray(each.snapshots)[s : s + 3].tobytes() for s in np.unique(each.starts)]
    runs = [local.scaling.normalise(segment.values, 1) for segment in whole.segments]
    assert sorted(seen) == sorted(run[s : s + 3].tobytes() for run in runs for s in range(398))
