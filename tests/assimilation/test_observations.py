import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eddycast import EddycastError, assimilate
from eddycast.assimilation.alignment import align
from eddycast.assimilation.emission import Selection
from eddycast.data.layout import Axis, Layout, Variable
from eddycast.data.observations import read_record
from eddycast.errors import EddycastWarning
from eddycast.systems.maps import site_layout

TIDY = np.array([[[1.5, 2], [np.nan, 3], [3, -4]]])


def aligned(source, layout=None, **options):
    layout = layout or site_layout(2, 1.0)
    emission = Selection(np.ones(()), int(np.prod(layout.shape)))
    return align(read_record(source, **options), layout, emission)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "seen.csv").write_bytes(text.encode())
        return tmp_path / "seen.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "time,a,b\n0,1.5,2\n1,,3\n2,3,-4\n",
        "\ufeffWinds, as read\r\n\r\nTime;a;b;\r\n0;1,5;2;\r\n;;;\r\n2;3;−4;\r\n1;NA;3;\r\n",
        "x10,time,x9\n2,0,1.5\n3,1,\n-4,2,3\n",
        ",time,a,b\n0,0,1.5,2\n1,1,nan,3\n2,2,3,-4\n",
        'date\ta\tb\n2024-02-28\t"1.5"\t2\n2024-02-29\t\t3\n2024-03-01\t3\t-4\n',
        "time, position, value\n2,1,-4\n0,0,1.5\n0,1,2\n1,1,3\n2,0,3\n",
        "time,station,site,value\n0,A,0,1.5\n0,B,1,2\n1,B,1,3\n2,A,0,3\n2,B,1,-4\n",
        "member,time,site,value\nA,0,0,1.5\nA,0,1,2\nA,1,0,\nA,1,1,3\nA,2,0,3\nA,2,1,-4\n",
    ],
)
def test_tables_as_people_save_them(text, saved):
    assert_array_equal(aligned(saved(text)).values, TIDY)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n1,2,3\n", "no header with 'time'"),
        ("time,a,b\n", "no rows"),
        ("time,a,b\n0,1,2\n#DIV/0!,2,3\n", "'#DIV/0!' on line 3"),
        ("time,a,b\n0,1,2\n1,two,3\n", "'two' on line 3"),
        ("time,a,b\n0,1,2\n1,inf,3\n", "'inf' on line 3"),
        ("time,a,b\n0,1,5,2\n", "line 2 .* more cells"),
        ("time,a,b\n01/02/2024,1,2\n", "date as 2024-01-31"),
        ("time,a,b\n0,1,2\n0,2,3\n", "line 3 .* repeats a time"),
        ("time,a,b\n0,1,2\n1.4,2,3\n", "time 1.4 .* not a whole number"),
        ("time,a,b\n0,1,2\n1,1,2\n1e12,2,3\n", "the most is"),
        ("time,a,b,c\n0,1,2,3\n", "3 values a time and the model emits 2"),
        ("time,position,value\n0,2,1\n", "site = 2"),
        ("time,position,value\n0,,1\n", "site = nan"),
        ("time,position,value,error\n0,0,1,-1\n", "negative"),
        ("member,time,a,b\n0,0,1,2\n1,5,1,2\n", "begin at different times"),
    ],
)
def test_faults_in_tables_are_named(text, cause, saved):
    with pytest.raises(EddycastError, match=cause):
        aligned(saved(text))


def test_a_period_of_dates(saved):
    table = saved("date,a,b\n2023-12-31,1.5,2\n2024-01-01,,3\n2024-01-02,3,-4\n")
    assert_array_equal(aligned(table, period="2024:").values, TIDY[:, 1:])


def test_arrays_in_any_order_with_marked_gaps(tmp_path):
    data = xr.DataArray(TIDY[0], {"time": [0, 1, 2], "site": [0, 1]}, name="x")
    untidy = data.T[::-1, ::-1].fillna(-9999).assign_attrs(missing_value=-9999.0)
    untidy.to_netcdf(tmp_path / "seen.nc")
    assert_array_equal(aligned(tmp_path / "seen.nc").values, TIDY)
    assert_array_equal(aligned(data.isel(site=[1])).values, TIDY * [np.nan, 1])
    assert_array_equal(aligned(data.isel(site=1)).values, TIDY * [np.nan, 1])
    assert_array_equal(aligned(data.to_pandas()).values, TIDY)
    table = xr.Dataset.from_dataframe(data.to_dataframe("value").reset_index())
    assert_array_equal(aligned(table).values, TIDY)


@given(st.floats(0, 4), st.floats(-20, 20), st.sampled_from(["u", "v"]))
def test_a_value_off_the_grid_reads_the_field_between_its_neighbours(y, x, variable):
    grid = (Axis("y", (0.0, 1.0, 4.0)), Axis("x", (0.0, 2.0, 4.0, 6.0), {"modulo": 8.0}))
    layout, along_x = Layout((Variable("u"), Variable("v")), grid, 1.0), np.array([1, 5, 2, 7])
    field = np.array([1, -2])[:, None, None] * np.outer([1, 2, 5], along_x)
    table = pd.DataFrame({"time": [0], "x": x, "y": y, "variable": variable, "value": 0.0})
    read = aligned(table, layout).read(field.reshape(1, 1, -1))
    expected = (
        {"u": 1, "v": -2}[variable] * (1 + y) * np.interp(x, grid[1].values, along_x, period=8)
    )
    assert read.item() == pytest.approx(expected, abs=0.02)


def test_moving_sites_with_their_own_errors_give_the_exact_answer(walk, exact):
    rows = [(0, 0.25, 1, 2), (0, 1, 2, 2), (0, 1, 3, 2), (3, 0.5, 4, 2)]
    table = pd.DataFrame(rows, columns=["time", "position", "value", "error"])
    table.loc[len(table)] = 1, 0, np.nan, np.nan
    result = assimilate(table, walk(R=99))
    values, H = np.full((4, 3), np.nan), np.zeros((4, 3, 2))
    values[0], values[3, 0] = (1, 2, 3), 4
    H[0], H[3, 0] = [[0.75, 0.25], [0, 1], [0, 1]], (0.5, 0.5)
    mean, variance, _ = exact(values, H=H, R=4)
    assert_allclose(result.state_mean[0], mean)
    assert_allclose(result.state_variance[0], variance)


def test_an_outlier_is_rejected_but_a_lasting_jump_is_followed(walk, array):
    spike = assimilate(array([[1, 2], [2, 500], [3, 4]]), walk())
    gap = assimilate(array([[1, 2], [2, np.nan], [3, 4]]), walk())
    assert_allclose(spike.state_mean, gap.state_mean)
    jump = assimilate(array([[1, 2], [500, 500], [500, 500]]), walk())
    assert jump.rejected[0].sum("site").values.tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    "text",
    [
        "time,u70,u50\n0,1.5,2\n1,,3\n2,3,-4\n",
        "date,a,b\n20240130,1.5,2\n20240131,,3\n20240201,3,-4\n",
        "date,a,b,remark\n2024/01/30,1.5,2,checked\n2024/01/31,,3,\n2024/02/01,3,-4,\n",
        "a,time,b\n1.5,0,2\n# a comment\n#N/A,1,3\n3,2,-4\n",
        "Time (s),a,b\n0,1.5,2\n1,,3\n2,3,-4\n",
        "timestamp,Position [m],Value\n0,0,1.5\n0,1,2\n1,1,3\n2,0,3\n2,1,-4\n",
    ],
)
def test_other_names_of_columns(text, saved):
    assert_array_equal(aligned(saved(text)).values, TIDY)


def test_errors_stand_beside_their_columns(saved):
    table = saved("time,a,a_error,b\n0,1.5,2,2\n1,,,3\n2,3,3,-4\n")
    for found in (aligned(table), aligned(table, variables=["a", "b"])):
        assert_array_equal(found.values, TIDY)
        assert_array_equal(found.variances[0], [[4, 1], [1, 1], [9, 1]])
    assert aligned(saved("time,site,value,std\n0,0,1,3\n")).variances[0, 0, 0] == 9
    with pytest.warns(EddycastWarning, match="sigma in .* is not used"):
        aligned(saved("time,site,value,sigma\n0,0,1,3\n"))
    with pytest.raises(EddycastError, match="does not say where"):
        aligned(saved("time,station,value\n0,A,1\n0,B,2\n"))


def test_a_mark_for_gaps_is_no_number_unless_the_data_reach_it(saved, array):
    with pytest.warns(EddycastWarning, match="-9999 in .* is read as a gap"):
        assert_array_equal(aligned(saved("time,a,b\n0,1.5,2\n1,-9999,3\n2,3,-4\n")).values, TIDY)
    assert aligned(saved("time,a,b\n0,-999,2\n1,-900,3\n")).values[0, 0, 0] == -999
    never_written = np.nan_to_num(TIDY, nan=np.float32(9.96921e36))
    assert_array_equal(aligned(array(never_written)).values, TIDY)


def test_objects_as_people_hold_them():
    data = xr.DataArray(TIDY[..., ::-1], {"Site": [1, 0]}, ("sequence", "Time", "Site"))
    assert_array_equal(aligned(data).values, TIDY)
    frame = pd.DataFrame(TIDY[0], pd.date_range("2024-01-01", periods=3))
    assert_array_equal(aligned(frame).values, TIDY)
    assert_array_equal(aligned(frame[1], site_layout(1, 1.0)).values, TIDY[..., 1:])
    with pytest.raises(EddycastError, match="time is 'a'"):
        aligned(data.assign_coords(Time=np.array(["a", "b", "c"], object)))
    with pytest.raises(EddycastError, match="--dimensions member,time,site"):
        aligned(TIDY)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_dates_in_memory_count_in_days(calendar, array):
    times = xr.date_range("2024-01-01", periods=3, freq="6h", calendar=calendar)
    found = aligned(array(TIDY, times), site_layout(2, 0.25))
    assert found.stride == 1
    assert_array_equal(found.values, TIDY)


@pytest.mark.parametrize("interval", [30, 30.44])
def test_calendar_months_are_one_interval_each(interval, saved):
    months = pd.date_range("1960-01-01", periods=600, freq="MS").delete(7)
    found = aligned(pd.DataFrame(1.0, months, ["a", "b"]), site_layout(2, interval))
    assert found.values.shape == (1, 600, 2) and found.stride == 1
    assert np.flatnonzero(np.isnan(found.values[0, :, 0])).tolist() == [7]
    assert (np.abs(np.diff(found.times) - 30) <= 2).all()
    with pytest.raises(EddycastError, match=r"time 2024-02-15 .* days after 2024-01-01"):
        aligned(saved("date,a,b\n2024-01-01,1,2\n2024-02-15,1,2\n"), site_layout(2, interval))


def test_a_truth_and_a_start_may_count_from_other_dates(walk, array):
    def dated(values, times, units):
        data = array(values, times)
        return data.assign_coords(time=data.time.assign_attrs(units=units))

    seen = dated(TIDY, [0, 1, 2], "days since 2024-01-01")
    truth = dated([[9, 9], [1, 2], [2, 3], [3, 4]], [0, 24, 48, 72], "hours since 2023-12-31")
    first = assimilate(seen, walk(), truth=truth)
    assert_array_equal(first.truth[0], truth[1:])
    later = assimilate(dated(TIDY, [0, 24, 48], "hours since 2024-01-04"), walk(), start=first)
    assert later.time.values.tolist() == [3, 4, 5]
    truth.time.attrs["calendar"] = "360_day"
    with pytest.raises(EddycastError, match="calendars differ"):
        assimilate(seen, walk(), truth=truth)


def test_a_truth_is_matched_by_the_labels_of_its_members(walk, array):
    truth = array(np.arange(18).reshape(3, 3, 2)).assign_coords(member=[0, 1, 2])
    seen = truth.sel(member=[2, 0])
    assert_array_equal(assimilate(seen, walk(), truth=truth).truth, seen)
    with pytest.raises(EddycastError, match="with 2 members"):
        assimilate(seen.drop_vars("member"), walk(), truth=truth)


def test_having_no_observations_is_said(walk, array):
    with pytest.warns(EddycastWarning, match="every observation is missing"):
        assimilate(array(np.full((3, 2), np.nan)), walk())
