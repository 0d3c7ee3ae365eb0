import numpy as np
import pandas as pd
import pytest
import xarray as xr

from eddycast import EddycastError
from eddycast.data.labels import label
from eddycast.data.starts import Start
from eddycast.data.trajectories import read_trajectories


def series(times):
    """Each value is its own index."""
    return xr.Dataset({"u": ("time", np.arange(len(times), dtype=float))}, {"time": times})


def rows(data, period):
    return label(data, period=period).values().ravel().tolist()


DAILY = series(pd.date_range("1999-12-30", periods=3000))
HOURLY = series(pd.date_range("2000-01-01", periods=72, freq="h"))


def test_hours_are_not_taken_for_days():
    with pytest.raises(EddycastError, match=r"is 1 hour but .* is 1 day"):
        read_trajectories([DAILY, HOURLY])


def test_one_interval_in_two_units_fits(tmp_path):
    DAILY.to_netcdf(tmp_path / "a.nc", encoding={"time": {"units": "hours since 1990-01-01"}})
    assert read_trajectories([DAILY, tmp_path / "a.nc"]).snapshots == 6000


@pytest.mark.parametrize(("first", "interval", "count"), [(0, 0.1, 400_000), (1e6, 0.3, 1000)])
def test_single_precision_times_are_even_and_keep_their_gaps(first, interval, count):
    times = np.delete(first + interval * np.arange(count), count - 20).astype(np.float32)
    read = read_trajectories(series(times))
    assert read.layout.interval == pytest.approx(interval, rel=1e-3)
    assert [len(segment.values) for segment in read.segments] == [count - 20, 19]
    assert label(series(times[-3:]), interval=interval).layout.interval == interval
    assert label(series(times[-9::2]), interval=interval).layout.interval > 1.8 * interval


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_period_includes_ends_that_rounding_moved(dtype):
    data = series((np.arange(10) * 0.1).astype(dtype))
    assert rows(data, "0.1:0.3") == [1, 2, 3]
    assert rows(data, "0.7:") == [7, 8, 9]


def test_a_period_of_dated_data_is_in_dates():
    assert rows(DAILY, ":1999") == [0, 1]
    assert rows(DAILY, "2000:2001") == list(range(2, 2 + 366 + 365))
    assert rows(HOURLY, "2000-01-01T22:00:2000-01-02T01:00") == [22, 23, 24, 25]
    thirties = series(xr.date_range("2000", periods=400, calendar="360_day", use_cftime=True))
    assert rows(thirties, "2000-02-29:2000-03-01") == [58, 59, 60]
    for period in ("0:100", "2000", "2000-13-45:", (0, 9)):
        with pytest.raises(EddycastError, match="not two dates"):
            rows(DAILY, period)


def test_a_start_is_an_index_or_a_date():
    file = label(HOURLY)
    chosen = [Start.choose(file, None, at).index for at in ("-2", "2000-01-02", "2000-01-02T03:00")]
    assert chosen == [70, 47, 27]
    for data, at in [(HOURLY, "2001-01-01"), (HOURLY, "last"), (series([0, 1.5]), "1.5")]:
        with pytest.raises(EddycastError, match="no snapshot at"):
            Start.choose(label(data), None, at)


def test_a_missing_date_is_refused():
    with pytest.raises(EddycastError, match="NaT"):
        label(series(pd.DatetimeIndex(["2000-01-01", None, "2000-01-03", "2000-01-04"])))
