import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eddycast import EddycastError
from eddycast.data.clock import shown, year_of
from eddycast.data.labels import label, label_like
from eddycast.data.presentation import real_times


def series(times, **clock):
    return xr.Dataset(
        {"u": ("time", np.arange(len(times)) % 7.0)}, {"time": ("time", times, clock)}
    )


@given(
    st.sampled_from(["standard", "noleap", "360_day", "all_leap", "julian"]),
    st.sampled_from(["MS", "ME", "QS", "YS", "YE"]),
    st.integers(1700, 2400),
    st.sampled_from([0, 12]),
)
def test_later_steps_continue_the_calendar(calendar, frequency, year, hour):
    start = f"{year}-01-01 {hour:02}:00"
    dates = xr.date_range(start, periods=150, freq=frequency, calendar=calendar, use_cftime=True)
    file = label(series(dates[:9].delete(4)))
    assert file.consecutive.tolist() == [True] * 3 + [False] + [True] * 3
    later = real_times(file.times[-1] + file.layout.interval * np.arange(1, 142), file.layout)
    said = [shown(time, file.layout.time_attributes) for time in later[::10]]
    assert said == [str(date).removesuffix(" 00:00:00") for date in dates[9::10]]


def test_the_middles_of_months_go_on_for_a_thousand_years():
    firsts = np.arange("1990-01", "2992-01", dtype="M8[M]").astype("M8[D]").astype(float)
    middles = (firsts[1:] + firsts[:-1]) / 2
    file = label(series(middles[:12], units="days since 1970-01-01"))
    steps = file.times[0] + file.layout.interval * np.arange(len(middles))
    assert_array_equal(real_times(steps, file.layout), middles)


def test_thirty_days_are_no_month_and_a_stray_date_is_named():
    assert label(series(pd.date_range("2001-03-01", periods=5, freq="30D"))).layout.interval == 30
    stray = pd.DatetimeIndex(["2001-01-01", "2001-02-01", "2001-03-12", "2001-04-12"])
    with pytest.raises(EddycastError, match="uneven: 39 apart after 2001-02-01"):
        label(series(stray))


@pytest.mark.parametrize(
    ("data", "intervals"),
    [
        (series(pd.date_range("1956-01-01", periods=800, freq="MS")), 12),
        (series(np.arange(800) * 24, units="hours since 1-1-1", calendar="noleap"), 365),
        (series(np.arange(800), units="days since 2000-01-01", calendar="360_day"), 360),
        (series(np.arange(800), units="months since 1960-01-01"), 12),
    ],
)
def test_the_phase_of_the_year(data, intervals):
    file = label(data)
    year = year_of(file.layout.time_attributes)
    assert year.length / file.layout.interval == pytest.approx(intervals)
    turns = year.phase(file.times) - np.arange(800) / intervals
    assert_allclose((turns + 0.5) % 1, 0.5, atol=1e-9)
    assert year_of({"units": "days since launch"}) is None


def test_a_period_of_months_since_a_date():
    file = label(series(np.arange(36) + 0.5, units="months since 1960-01-01"), period="1961:1961")
    assert file.times.tolist() == [month + 0.5 for month in range(12, 24)]


def test_one_snapshot_takes_the_models_interval_in_its_own_unit():
    hourly = label(series(pd.date_range("2000-01-01", periods=9, freq="6h"))).layout
    assert label_like(series([3.0], units="days since 2000-01-01"), hourly).layout.interval == 0.25
    monthly = label(series(pd.date_range("2000-01-01", periods=9, freq="ME"))).layout
    file = label_like(series(pd.DatetimeIndex(["2024-01-31"])), monthly)
    (then,) = real_times(file.times + file.layout.interval, file.layout)
    assert shown(then, file.layout.time_attributes) == "2024-02-29"


def test_months_of_two_files_meet_wherever_each_stamps_them():
    starts = label(series(pd.date_range("2000-01-01", periods=9, freq="MS")))
    ends = label(series(pd.date_range("2000-03-31", periods=7, freq="ME")))
    assert_allclose(ends.times_on(starts.layout), starts.times[2:])
