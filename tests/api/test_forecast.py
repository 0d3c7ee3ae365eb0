import tracemalloc

import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast import EddycastError, EddycastWarning
from eddycast.data import stores


def runs(steps=600):
    """u' = 0.9 u + kick * noise, on a ring."""
    kicks = np.array([1.0, 1.5, 2.0])
    u = np.random.default_rng(0).standard_normal((3, steps, 16)) * kicks[:, None, None]
    for step in range(1, steps):
        u[:, step] += 0.9 * u[:, step - 1]
    time = ("time", np.arange(steps) * 0.5, {"units": "s"})
    return xr.Dataset(
        {"u": (("member", "time", "y"), u, {"units": "m/s"})},
        {"time": time, "y": ("y", np.arange(16.0), {"modulo": 16.0}), "kick": ("member", kicks)},
    )


DATA = runs()


@pytest.fixture(scope="module")
def model():
    return eddycast.train(DATA, architecture="linear", seed=0)


def test_each_start_goes_on_from_its_end_at_its_own_parameters(model):
    result = eddycast.forecast(model, DATA, members=200, steps=3, seed=0)
    assert result["time"].to_numpy().tolist() == [300, 300.5, 301]
    assert result["u"].attrs == {"units": "m/s"}
    np.testing.assert_array_equal(result["start_member"], np.repeat([0, 1, 2], 200))
    first = result["u"][:, 0].to_numpy().reshape(3, 200, 16)
    np.testing.assert_allclose(first.std(axis=1).mean(axis=1), [1, 1.5, 2], rtol=0.07)
    assert np.abs(first.mean(axis=1) - 0.9 * DATA["u"][:, -1].to_numpy()).mean() < 0.3


def test_a_member_has_the_same_noise_in_any_ensemble(model):
    eight, more, many = (
        eddycast.forecast(model, DATA, member=1, members=members, steps=5, seed=3)["u"]
        for members in (8, 64, 1001)
    )
    np.testing.assert_allclose(more[7], eight[7], atol=1e-4)
    np.testing.assert_allclose(many[7], eight[7], atol=1e-4)
    assert len(np.unique(many[:, -1].sum("y"))) == 1001


def test_keeping_every_kth_state_thins_the_same_forecast(model):
    options = {"members": 2, "steps": 300, "at": 20, "seed": 3}
    thinned = eddycast.forecast(model, DATA, keep_every=7, **options)
    xr.testing.assert_equal(thinned["u"], eddycast.forecast(model, DATA, **options)["u"][:, 6::7])


def test_data_far_from_zero_comes_back_with_its_digits(model):
    moved = DATA * 1e-6 + 1e4
    twin = eddycast.train(moved, architecture="linear", seed=0)
    ours = eddycast.forecast(twin, moved, members=2, steps=5, seed=3)["u"]
    theirs = eddycast.forecast(model, DATA, members=2, steps=5, seed=3)["u"]
    np.testing.assert_allclose((ours - 1e4) * 1e6, theirs, atol=1e-2)


def test_a_forecast_is_a_start_and_eight_states_suffice(model, cli):
    model.save("model.safetensors")
    DATA.isel(time=slice(8)).to_netcdf("start.nc")
    cli("forecast model.safetensors --start start.nc --members 2 --steps 8 --out one.nc")
    command = "forecast model.safetensors --start one.nc --member 5 --set kick=1,2 --members 3"
    assert cli(f"{command} --steps 2 --out two.nc --json").summary["kind"] == "forecast"
    result = xr.load_dataset("two.nc")
    assert result["kick"].to_numpy().tolist() == [1, 1, 1, 2, 2, 2]
    assert result["time"].to_numpy().tolist() == [8, 8.5]


def test_a_parameter_out_of_range_is_warned_of_and_recorded(model):
    with pytest.warns(EddycastWarning, match="kick = 5 is outside the trained range, 1 to 2"):
        result = eddycast.forecast(model, DATA, steps=1, settings={"kick": 5})
    assert "1 to 2" in result.attrs["warnings"]


@pytest.mark.parametrize(
    ("start", "options", "cause"),
    [
        (DATA.drop_vars("kick"), {}, "needs kick"),
        (DATA, {"settings": {"kik": 1}}, "did you mean 'kick'"),
        (DATA.isel(y=slice(None, None, 2)), {}, "the grid of"),
        (DATA.isel(time=slice(None, None, 2)), {}, "the interval of"),
        (DATA.rename(u="v"), {}, "unknown variable"),
        (DATA.assign(u=DATA["u"].assign_attrs(units="km/h")), {}, "km/h"),
        (DATA.isel(time=[0]), {}, "consecutive snapshots"),
        (DATA.isel(time=[0, 1, 2, 4]), {}, "consecutive snapshots"),
        (DATA.where((DATA["kick"] < 2) | (DATA["time"] < 9)), {}, "member 2 .* missing values"),
        (DATA, {"keep_every": 3}, "keep_every is 3"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(model, start, options, cause):
    with pytest.raises(EddycastError, match=cause):
        eddycast.forecast(model, start, steps=2, **options)


def test_an_interrupted_forecast_resumes_to_the_identical_file(model, tmp_path, monkeypatch):
    options = {"members": 700, "steps": 200, "keep_every": 3, "seed": 4}
    calls, write = iter(range(5)), stores.DiskStore.write

    def failing(*arguments):
        if next(calls, None) is None:
            raise OSError("the disk is full")
        write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(stores, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(stores.DiskStore, "write", failing)
        eddycast.forecast(model, DATA, out=tmp_path / "f.nc", **options)
    assert (tmp_path / "f.nc.partial" / "cursor.safetensors").exists()
    resumed = eddycast.forecast(model, DATA, out=tmp_path / "f.nc", **options)
    xr.testing.assert_identical(resumed, eddycast.forecast(model, DATA, **options))


def test_memory_does_not_grow_with_members_or_steps(model, tmp_path):
    def peak(members, steps):
        options = {"out": tmp_path / "f.nc", "overwrite": True, "member": 0}
        tracemalloc.start()
        eddycast.forecast(model, DATA, members=members, steps=steps, **options).close()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1024, 1)
    small, output = peak(1024, 100), 1024 * 1000 * 16 * 8
    assert peak(10240, 100) - small < output / 20
    assert peak(1024, 1000) - small < output / 20


@pytest.mark.parametrize("earlier", [0, 1000])
def test_a_forecast_from_a_forecast_with_the_same_seed_continues_it(model, earlier):
    start = DATA.assign_coords(time=DATA["time"] - earlier)
    whole = eddycast.forecast(model, start, steps=20, seed=0)["u"]
    second = eddycast.forecast(model, whole[:, :10], steps=10, seed=0)["u"]
    xr.testing.assert_allclose(second, whole[:, 10:], atol=1e-4)


def test_a_start_is_picked_by_index_or_date_and_is_never_overwritten(cli):
    days = ("time", np.arange(600.0), {"units": "days since 2000-01-01"})
    DATA.assign_coords(time=days).to_netcdf("start.nc")
    cli("train start.nc --architecture linear --out model.safetensors")
    command = "forecast model.safetensors --start start.nc --steps 1 --overwrite"
    for at in ("31", "-569", "2000-02-01"):
        assert cli(f"{command} --at {at} --out f.nc").code == 0
        assert xr.load_dataset("f.nc")["time"] == np.datetime64("2000-02-02")
    assert "is an input too" in cli(f"{command} --out start.nc").refusal


def test_a_model_file_takes_from_the_start_the_parameters_that_it_leaves_out():
    run = eddycast.simulate("lorenz96", settings={"size": 8, "forcing": 12}, steps=6, seed=0)
    table = {"system": "lorenz96", "size": 8}
    ahead = eddycast.forecast({"transition": table}, run, at=2, steps=3)
    np.testing.assert_allclose(ahead["x"], run["x"][:, 3:], atol=1e-3)
    stated = eddycast.forecast({"transition": table | {"forcing": 5}}, run, steps=1)
    assert stated["forcing"] == 5
