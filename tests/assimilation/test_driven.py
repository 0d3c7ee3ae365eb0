"""Emulators of real records in a filter: with a season, forcings, a mask and their own names."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import eddycast
from eddycast import EddycastError
from eddycast.assimilation.alignment import align, off_the_mask
from eddycast.assimilation.emission import Selection
from eddycast.assimilation.model_file import ModelFile
from eddycast.data.labels import label
from eddycast.data.observations import read_record

MODEL = {"emission": {"noise_variance": 1.0}}
# Of x' = x / 2 + noise of variance 0.01: a filter does about as well as the known drivers alone.
RMSE = 0.1 / 0.75**0.5


@pytest.fixture(scope="module")
def lake():
    random, months = np.random.default_rng(0), np.arange(1200)
    push, x = random.normal(size=1200), 0.1 * random.normal(size=(1200, 2))
    for month in months[1:]:
        x[month] += x[month - 1] / 2 + 2 * push[month] + 3 * np.cos(np.pi * month / 6)
    x[:, 1] = np.nan
    time = xr.date_range("1900-01-01", periods=1200, freq="MS")
    data = xr.Dataset(
        {"x": (("time", "site"), x + 50), "push": ("time", push)}, {"time": time, "site": [0, 1]}
    )
    model = eddycast.train(data, period=":1979", architecture="linear", forcings=["push"], seed=0)
    later = data.isel(time=slice(1004, 1084))
    return model, later, later.assign(x=later["x"] + random.normal(size=(80, 2)))


def errors(result, truth):
    return result["state_mean"].values[0, :, 0] - truth["x"].values[:, 0]


@pytest.mark.usefixtures("quick_compilation")
def test_a_filter_follows_the_season_and_the_forcings_and_goes_on(lake, tmp_path):
    model, truth, seen = lake
    seen = seen.rename(time="valid_time").expand_dims("realization")
    halves, path = [seen.isel(valid_time=part) for part in np.s_[:40, 40:]], tmp_path / "state.nc"
    first = eddycast.assimilate(halves[0], MODEL, system=model, seed=0, out=path)
    assert first["state_mean"].dims == ("realization", "valid_time", "site")
    assert first["state_mean"].sel(site=1).isnull().all()
    assert np.sqrt(np.mean(errors(first, truth.isel(time=slice(40)))[8:] ** 2)) < 1.4 * RMSE
    # The forcings before the first time are unknown, and the prior has to allow for that.
    spreads = np.sqrt(first["state_variance"].values[0, :8, 0])
    assert (np.abs(errors(first, truth.isel(time=slice(40)))[:8]) < 3.5 * spreads).all()
    assert spreads[0] > 0.5

    second = eddycast.assimilate(halves[1], MODEL, system=model, start=path, truth=truth, seed=0)
    assert np.sqrt(np.mean(errors(second, truth.isel(time=slice(40, None))) ** 2)) < 1.4 * RMSE
    future = truth.isel(time=slice(40, 52))
    ahead = eddycast.forecast(model, path, forcings=future, steps=12, seed=0)["x"]
    np.testing.assert_allclose(ahead.mean("realization")[:, 0], future["x"][:, 0], atol=4 * RMSE)


def test_a_prior_comes_from_data_with_a_mask_and_forcings(lake, tmp_path):
    model, truth, _ = lake
    truth.to_netcdf(path := tmp_path / "runs.nc")
    whole = ModelFile.read(MODEL | {"initial": {"data": str(path)}}).build(model)
    assert np.isfinite(whole.initial.mean).all() and whole.initial.anomalies.any()


@pytest.mark.parametrize("names", [("latitude", "longitude"), ("lat", "lon"), ("j", "i")])
def test_a_map_is_placed_by_its_coordinates_whatever_they_are_called(names):
    values = np.arange(24.0).reshape(2, 4, 3)
    points = {"latitude": [30.0, 20, 10, 0], "longitude": [0.0, 10, 20]}
    data = xr.Dataset({"a": (("time", *points), values)}, {"time": [0.0, 1], **points})
    layout, emission = label(data).layout, Selection(np.ones(()), 12)
    seen = data.rename(dict(zip(points, names, strict=True)))
    placed = align(read_record(seen), layout, emission).values
    np.testing.assert_array_equal(placed[0], values[:, ::-1].reshape(2, 12))
    with pytest.raises(EddycastError, match=r"row of .* descends"):
        other = data.rename(latitude="row").assign_coords(row=[3, 2, 1, 0])
        align(read_record(other), layout, emission)


def test_bare_values_are_refused_if_the_model_learned_from_descending_points(tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 3))
    data = xr.Dataset({"a": (("time", "lat"), values)}, {"time": range(200), "lat": [20, 10, 0]})
    eddycast.train(data, architecture="linear", out=(path := tmp_path / "m.safetensors"))
    with pytest.raises(EddycastError, match="no axis is flipped"):
        eddycast.forecast(path, values, steps=1)
    with pytest.raises(EddycastError, match="no axis is flipped"):
        eddycast.assimilate(data.drop_vars("lat"), MODEL | {"transition": {"system": str(path)}})


def test_values_between_a_point_and_a_mask_are_of_that_point(lake):
    whole = ModelFile.read(MODEL | {"initial": {"mean": 50, "variance": 1}}).build(lake[0])
    table = pd.DataFrame({"time": 0, "site": [0.25, 1], "value": [3.0, 4.0]})
    aligned = align(read_record(table), whole.transition.layout, whole.emission)
    rows, (note,) = off_the_mask(aligned, whole)
    assert rows.read(np.array([[[7.0, 0.0]]]))[0, 0, 0] == 7
    np.testing.assert_array_equal(rows.values.ravel(), [3, np.nan])
    assert note == "the model is masked at 1 of the values, which are left out"


def test_missing_drivers_are_named(lake):
    model, truth, seen = lake
    with pytest.raises(EddycastError, match=r"needs push at every step.*add --forcings"):
        eddycast.assimilate(seen[["x"]], MODEL, system=model)
    with pytest.raises(EddycastError, match="has none for 1983-10"):
        eddycast.assimilate(seen.isel(time=[0, 2, 3, 4]), MODEL, system=model)
    with pytest.raises(EddycastError, match="the data has no dates"):
        eddycast.assimilate(
            seen.assign_coords(time=np.arange(80) * model.interval), MODEL, system=model
        )
    with pytest.raises(EddycastError, match="has no forcings"):
        walk = {
            "transition": {"system": "linear", "size": 2},
            "initial": {"mean": 0, "variance": 1},
        }
        eddycast.assimilate(seen.assign_coords(time=np.arange(80)), walk | MODEL, forcings=truth)
