from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import eddycast


@pytest.fixture(scope="module")
def field():
    """Each point stays near a level of its own, so a point out of place shows."""
    levels = 100.0 * np.arange(12).reshape(4, 3)
    values = levels + np.random.default_rng(0).standard_normal((2, 60, 4, 3))
    coordinates = {
        "valid_time": xr.date_range("2000-01", periods=60, freq="MS", calendar="noleap"),
        "lon": ("lon", [180, 270, 0, 90], {"units": "degrees_east"}),
        "lat": ("lat", [10, 0, -10], {"units": "degrees_north"}),
        "area": (("lon", "lat"), levels),
    }
    dimensions = ("realization", "valid_time", "lon", "lat")
    return xr.Dataset({"sst": (dimensions, values, {"units": "K"})}, coordinates)


def test_a_forecast_keeps_the_users_labels_and_is_a_start_again(field, tmp_path):
    model = eddycast.train(field, architecture="linear", seed=0)
    with eddycast.forecast(model, field, steps=3, seed=0, out=tmp_path / "one.nc") as first:
        second = eddycast.forecast(model, tmp_path / "one.nc", steps=3, seed=0)
        for result, month in ((first, "2005-01"), (second, "2005-04")):
            assert (result["sst"].dims, result["sst"].attrs) == (field["sst"].dims, {"units": "K"})
            xr.testing.assert_equal(result["area"], field["area"])
            assert_allclose(result["sst"][1, -1], field["area"], atol=8)
            expected = xr.date_range(month, periods=3, freq="MS", calendar="noleap")
            assert_array_equal(result["valid_time"], expected)


def test_observations_keep_the_users_labels(field):
    seen = eddycast.observe(field, settings={"noise_variance": 0}, seed=0)
    xr.testing.assert_allclose(xr.decode_cf(seen)["sst"], field["sst"])


def test_a_table_with_any_names_goes_through_every_command(cli):
    names = ["<script>", "=1+1", "speed m/s", "$x_$"]
    values = np.random.default_rng(0).standard_normal((80, 4)).round(2)
    days = pd.Index(pd.date_range("2024-01-01", periods=80).strftime("%d/%m/%y"), name="Tag")
    pd.DataFrame(values, days, names).to_csv("days.csv", sep=";", decimal=",")
    assert "--date-format" in cli("train days.csv --out model.safetensors").refusal
    flags = "--date-format %d/%m/%y --json"
    trained = cli(f"train days.csv --architecture linear --out model.safetensors {flags}")
    assert "80 snapshots along Tag from 2024-01-01 to 2024-03-20, 1 day apart" in trained.err
    ahead = cli(f"forecast model.safetensors --start days.csv --steps 2 --out ahead.nc {flags}")
    assert ahead.summary["times"]["dates"] == ["2024-03-21", "2024-03-22"]
    assert set(names) < set(eddycast.read("ahead.nc"))
    assert cli(f"info days.csv {flags}").summary["understood"]["state"] == ", ".join(names)
    assert cli(f"plot days.csv --out days.svg {flags}").code == 0
    drawn = Path("days.svg").read_text()
    assert "<script>" not in drawn and "2024-02" in drawn
    assert "is an input too" in cli(f"train days.csv --out days.csv --overwrite {flags}").refusal


def test_a_masked_field_is_drawn_as_a_map(field):
    figure = eddycast.plot(field.where(field["area"] != 400), members=0)
    (image,) = figure.axes[-1].images
    assert (figure.axes[-1].get_xlabel(), image.get_array().mask.sum()) == ("lon [degrees_east]", 1)
    assert "2004-12-01" in figure.axes[-1].get_title("left")
