"""Gaps, cycles and forcings mean the same however the files are laid out."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import eddycast
from eddycast import EddycastError


def train(data, **options):
    return eddycast.train(data, architecture="linear", seed=0, **options)


@pytest.mark.parametrize("as_sites", [False, True])
def test_a_late_series_leaves_every_spread_right(as_sites):
    x = np.random.default_rng(0).normal(size=(1200, 2))
    for t in range(1, len(x)):
        x[t] += 0.8 * x[t - 1]
    x[:900, 0] = np.nan
    data = xr.Dataset({"u": (("time", "site"), x)}) if as_sites else pd.DataFrame(x, None, [*"uw"])
    result = eddycast.forecast(train(data), data, steps=1, members=1024, seed=0)
    spreads = result[["u"] if as_sites else [*"uw"]].std("member").to_dataarray()
    np.testing.assert_allclose(spreads.values.ravel(), 1, atol=0.15)


def test_a_cycle_keeps_its_phase_whatever_the_clock_counts_from(tmp_path):
    hours = pd.date_range("2020-01-01", periods=600, freq="h")
    u = 10 * np.sin(np.arange(600) * np.pi / 12) + 3 * np.random.default_rng(0).normal(size=600)
    data = xr.Dataset({"u": ("time", u)}, {"time": hours})
    train(data, settings={"season": 24}, out=(path := tmp_path / "m.safetensors"))
    for start in (data, data.isel(time=slice(252, None))):
        mean = eddycast.forecast(path, start, steps=12, members=64, seed=0).u.mean("member")
        np.testing.assert_allclose(mean, 10 * np.sin(np.arange(12) * np.pi / 12), atol=2)


def test_forcings_are_found_by_their_header_and_checked(tmp_path):
    f, noise = np.random.default_rng(0).uniform(-1, 1, (2, 310))
    days = pd.date_range("1990", periods=310)
    data = pd.DataFrame({"date": days, "u": f + 0.01 * noise, "f (mm)": f})
    train(data[:300], forcings=["f (mm)"], out=(path := tmp_path / "m.safetensors"))

    def run(start, forcings):
        return eddycast.forecast(path, start, forcings=forcings, steps=4, seed=0).u.values.ravel()

    undated = data.drop(columns="date")
    np.testing.assert_allclose(run(data[:300], data[300:]), f[300:304], atol=0.1)
    np.testing.assert_allclose(run(undated[:300], undated), f[300:304], atol=0.1)
    hourly = pd.DataFrame({"date": pd.date_range(days[300], periods=240, freq="h"), "f": 1.0})
    for start, forcings, cause in (
        (data, hourly, "interval of the table is 1 hour"),
        (data, data.rename(columns={"f (mm)": "f (inch)"}), "f is in inch"),
        (undated, pd.DataFrame({"f": np.ones(400)}), "has no times.*first step is 300"),
    ):
        with pytest.raises(EddycastError, match=cause):
            run(start[:300], forcings)


def test_a_setting_overrides_the_datas_default_however_it_is_spelled():
    values = np.random.default_rng(0).normal(size=(60, 200))
    model = train(xr.Dataset({"u": (("time", "x"), values)}), settings={"Patterns": 3})
    assert model.describe()["settings"]["patterns"] == 3
