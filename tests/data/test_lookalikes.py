"""Data that looks like a mark, a calendar or an id, and the other way round."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from eddycast import EddycastWarning
from eddycast.data.labels import label
from eddycast.data.starts import Start
from eddycast.data.trajectories import read_trajectories

MONTHS = pd.date_range("1980", periods=60, freq="MS")
NOISE = np.random.default_rng(0).normal(size=60).round(2)


def marked(mark, dtype=float):
    return "time", np.where(np.arange(60) == 5, mark, NOISE).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "mark", [1e20, -999.9, -9999, 999.9, 9999, 9999.9, -99, -32768, 1e30, -1e34, 1e36, -9.99e8]
)
def test_marks_are_gaps_in_states_and_forcings(mark, dtype):
    data = xr.Dataset({"u": marked(mark, dtype), "w": ("time", NOISE)})
    with pytest.warns(EddycastWarning, match="read as a gap"):
        assert np.isnan(label(data).values(times=slice(5, 6))[0, 0]).tolist() == [True, False]
    with pytest.warns(EddycastWarning, match="read as a gap"):
        assert read_trajectories(data, forcings=["u"]).incomplete == 1


@pytest.mark.parametrize("real", [[990, 999.9, 995], [999.9] * 3, [9998, 9999, 0], [-80, -99, 3]])
def test_real_values_at_a_mark_stay_even_when_read_alone(real):
    file = label(xr.Dataset({"u": ("time", real)}))
    assert file.values(times=slice(1, 2)).item() == real[1]


def test_packed_values_never_written_are_gaps_but_packed_zeros_are_not(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 60)
        u, rain = (file.createVariable(name, "i2", "time") for name in ("u", "rain"))
        u.scale_factor, rain.scale_factor, rain.add_offset = 0.01, 0.01, 327.67
        u[:50], rain[:] = NOISE[:50], NOISE.clip(0)
    with pytest.warns(EddycastWarning, match="read as a gap"):
        assert np.isnan(label(tmp_path / "a.nc").values()[0]).sum(axis=0).tolist() == [10, 0]


def test_an_index_that_is_also_a_year_is_taken_with_a_warning():
    file = label(pd.DataFrame({"date": pd.date_range("1990", periods=4000), "u": 0.5}))
    with pytest.warns(EddycastWarning, match="1995-06-23.*--at 1999-12-31"):
        assert Start.choose(file, None, "1999").index == 1999
    assert [Start.choose(file, None, at).index for at in ("1500", "-1", "7")] == [1500, 3999, 7]


@pytest.mark.parametrize(
    ("columns", "state"),
    [
        ({"date": MONTHS, "year": MONTHS.year, "mm": NOISE}, ("mm", "u")),
        (
            {"date": MONTHS, "yr": MONTHS.year, "mm": MONTHS.month, "doy": MONTHS.day_of_year},
            ("u",),
        ),
        ({"year": MONTHS.year, "month": MONTHS.month, "mm": NOISE}, ("mm", "u")),
        ({"date": MONTHS, "NO": NOISE}, ("NO", "u")),
        ({"date": MONTHS, "NO": np.round(9 * NOISE)}, ("NO", "u")),
        ({"date": MONTHS, "No.": np.arange(60)}, ("u",)),
    ],
)
def test_a_column_is_left_out_for_its_values_and_not_its_name_alone(columns, state):
    assert label(pd.DataFrame(columns | {"u": NOISE})).layout.names == state


@pytest.mark.parametrize("spelling", ["%m.%Y", "%Y.%m"])
@pytest.mark.parametrize(("name", "marks"), [("date", ",."), ("time", ",."), ("Datum", ";,")])
def test_dotted_months_are_months(tmp_path, spelling, name, marks):
    table = pd.DataFrame({name: MONTHS.strftime(spelling), "u": NOISE})
    table.to_csv(tmp_path / "a.csv", index=False, sep=marks[0], decimal=marks[1])
    file = label(tmp_path / "a.csv")
    assert "from 1980-01-01 to 1984-12-01, 1 month apart" in file.understood()["time"]
    np.testing.assert_allclose(file.values().ravel(), NOISE)
    table.to_csv(tmp_path / "bare.csv", index=False, sep=marks[0], decimal=marks[1], header=False)
    for bare in (label(tmp_path / "bare.csv"), label(table.to_numpy(float))):
        assert "from 1980-01-01 to 1984-12-01, 1 month apart" in bare.understood()["time"]
        np.testing.assert_allclose(bare.values().ravel(), NOISE)
