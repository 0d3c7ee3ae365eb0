import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import eddycast
from eddycast import EddycastError, EddycastWarning
from eddycast.data.clock import shown
from eddycast.data.hints import Described, Hints
from eddycast.data.labels import label

TIDY = np.array([[1.5, 1200], [np.nan, 3], [3, -4]])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save_and_label(text, variables=(), beside=(), **hints):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return label(Described(path, Hints(**hints)), variables, beside=beside)

    return save_and_label


def dates(file):
    return [shown(time, file.layout.time_attributes) for time in file.dataset["time"].to_numpy()]


@pytest.mark.parametrize(
    "text",
    [
        "time,a,b\n0,1.5,1200\n1,,3\n2,3,-4",
        "\ufeffWinds, as read\r\n\r\nTime;a;b;\r\n0;1,5;1.200;\r\n;;;\r\n2;3;−4;\r\n1;NA;3;\r\n",
        'Station,48698,\nSaved,2024-01-01,\ntime,a,b\n0,1.5,"1,200"\n1,-,3\n2,3,-4\n\nSource: us\n',
        "sep=;\nt;a;b\ns;m;K\n0;1,5;1 200\n1;;3\n2;3;-4\n",
        "time,a,b\n(s),(m),(K)\n0,1.5,1200\n# a comment, with, many, commas\n1,n/a,3\n2,3,-4\n",
        "# time a b\n0  1.5D0  1200\n1  nan  3\n2  3  -4\n",
        "a\tb\n1.5\t1200\n\t3\n\n3\t-4\n",
        ',a,b,remark\n0,1.5,1200,fine\n1,,3,\n2,3,-4,"one, and\ntwo"\n',
        "id,time,a,a_error,b,b_flag\n7,0,1.5,1,1200,0\n8,1,,1,3,E\n9,2,3,1,-4,1\n",
        "time,a,b\n0,1.5,1200\ntime,a,b\n1,,3\n2,3,-4\n",
        "time,0,1,2\na,1.5,,3\nb,1200,3,-4\n",
        "time,variable,value\n0,a,1.5\n0,b,1200\n1,b,3\n2,a,3\n2,b,-4\n",
        "time|a [m]|b (K)\r0|1.5|1200\r1||3\r2|3|-4\r",
    ],
)
def test_tables_as_people_save_them(read, text):
    file = read(text)
    assert (file.layout.names, file.times.tolist()) == (("a", "b"), [0, 1, 2])
    assert_array_equal(file.values()[0], TIDY)


@given(
    st.lists(st.tuples(*[st.floats(-900, 1e6).map(lambda x: round(x, 2))] * 2), min_size=2),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")]),
    st.sampled_from(["", "A title\n\n"]),
)
def test_any_numbers_come_back_in_any_dialect(read, rows, marks, title):
    frame = pd.DataFrame(rows, columns=["a", "b"]).rename_axis("time")
    text = title + frame.to_csv(sep=marks[0], decimal=marks[1], float_format="%.2f")
    assert_allclose(read(text, missing="none").values()[0], rows, rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("time,a\n", "no rows"),
        ("x\n1,5\n2,5\n0,3\n", "more cells .* --decimal"),
        ("time,a,b\n0,1,5,2,5\n1,2,5,3,5\n", "more cells .* --decimal"),
        ("time,a,b\n0,1,2\n1,two,3\n", "a is 'two' on line 3"),
        ("1,two,3\n4,5,7\n9,2,1\n", "column 2 is 'two' on line 1"),
        ("time,a,b\n0,1,2\n1,2,3\nTotal,3,5\n", "'Total' on line 4"),
        ("time,a,b\n0,1,2\n,2,3\n", "time is empty on line 3"),
        ("time,a,a\n0,1,2\n", "two columns named a"),
        ("time,a,b\n0,1,2\n1,1,2\n1,2,3\n", "time 1 stands twice .* line 4"),
        ("time,a,b\n0,1,2\n1,1,2\n2,1.", "truncated, in line 4"),
        ('time,a,b\n0,1,2\n1,"1,2\n2,1,3\n', "not a whole table"),
        ("time,a\n" + "".join(f"{t},1\n" for t in range(300)) + "300,1,5\n", "line 302 .* more"),
        ("time a b\n0 1 2\n1 1\n2 1 3\n", "line 3 .* fewer cells"),
        ("time\ta\n0\t1,234\n1\t2\n", "'1,234' .* --decimal"),
        ("time;a\n0;1.234\n1;2\n", "'1.234' .* --decimal"),
        ("time;a\n0;1,5\n1;2,5\n2;3.5\n", "'3.5' on line 4 .* --decimal"),
        ("date,a\n01/02/2024,1\n02/02/2024,2\n", "day/month or month/day, .* --date-format"),
        ("date,a\n31/01/24,1\n01/02/24,2\n", "four digits"),
        ("date,a\n2024-02-29,1\n2024-02-30,2\n", "'2024-02-30' on line 3 .* --calendar"),
        ("date,time,a\n2024-02-01,5,1\n2024-02-02,6,2\n", "date and time .* --time"),
        ("time,°C\n0,1\n".encode("cp1252"), "UTF-8"),
        ("time,a\n0,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(EddycastError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d %Y"],
)
def test_days_in_any_spelling(read, spelling):
    days = pd.date_range("2024-01-30", periods=4)
    file = read("when,a\n" + "".join(f"{day:{spelling}},1\n" for day in days))
    assert dates(file) == ["2024-01-30", "2024-01-31", "2024-02-01", "2024-02-02"]
    assert file.layout.interval_text == "1 day"


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        *(("date", each) for each in ("%Y-%m", "%Y%m", "%b %Y", "%m/%Y", "%YM%m")),
        *(("date", each) for each in ("%d/%m/%Y", "%m/%d/%Y")),
        ("Year,Month", "%Y,%m"),
        ("YEAR,MON", "%Y,%b"),
        ("year,month,day", "%Y,%m,%d"),
        ("year,doy", "%Y,%j"),
    ],
)
def test_months_in_any_spelling(read, header, spelling):
    months = pd.date_range("1999-11-01", periods=15, freq="MS")
    file = read(f"{header},a\n" + "".join(f"{month:{spelling}},1\n" for month in months))
    assert dates(file) == [f"{month:%Y-%m-%d}" for month in months]
    assert (file.layout.names, file.layout.interval_text) == (("a",), "1 month")


@pytest.mark.parametrize(
    ("text", "hints", "expected"),
    [
        ("date,time,a\n2024-01-31,23:00,1\n2024-02-01,0:00,2\n", {}, "2024-02-01"),
        ("time,a\n1/31/2024 11:00 PM,1\n2/1/2024,2\n", {}, "2024-02-01"),
        ("time,a\n2024-03-31T01:00+01:00,1\n2024-03-31T03:00+02:00,2\n", {}, "2024-03-31 01:00:00"),
        ("Datum;Zeit;a\n31.01.2024;23:00;1,5\n01.02.2024;00:00;2\n", {}, "2024-02-01"),
        ("date,hour,a\n2024-01-31,0,1\n2024-01-31,12,1\n2024-02-01,0,2\n", {}, "2024-02-01"),
        ("date,a\n45322,1\n45323,2\n", {}, "2024-02-01"),
        ("date,a\n2023Q4,1\n2024Q1,2\n", {}, "2024-01-01"),
        ("year,a\n1999.96,1\n2000.04,2\n2000.13,2\n", {}, "2000-02-15"),
        ("date,a\n01/02/24,1\n02/02/24,2\n", {"date_format": "%d/%m/%y"}, "2024-02-02"),
        ("date,a\n12/68,1\n01/69,2\n", {"date_format": "%m/%y"}, "1969-01-01"),
        ("date,a\n2024-02-29,1\n2024-02-30,2\n", {"calendar": "360_day"}, "2024-02-30"),
        (
            "date,a\n2024-02-27,1\n2024-02-28,1\n2024-03-01,2\n",
            {"calendar": "noleap"},
            "2024-03-01",
        ),
        ("a,stamp\n1,5\n2,7\n", {"time": "stamp"}, "7"),
        ("time,a\n0,1\n1,2\n3.7,2\n", {"interval": 0.5}, "1"),
        ("2024-01-31,1,5\n2024-02-01,2,3\n", {}, "2024-02-01"),
    ],
)
def test_the_last_of_consecutive_times(read, text, hints, expected):
    file = read(text, **hints)
    assert (dates(file)[-1], file.consecutive.all()) == (expected, True)


def test_a_row_for_each_year_is_a_monthly_series(read):
    header = "Year," + ",".join(pd.date_range("2000", periods=12, freq="MS").strftime("%b"))
    file = read(f"{header},Annual\n1999,{','.join(map(str, range(13)))}\n2000,12,13\n")
    assert (dates(file)[-1], file.values().ravel().tolist()) == ("2000-02-01", [*range(14)])


def test_a_temperature_named_t_is_not_the_time(read):
    assert read("T,q\n3,1\n1,2\n4,4\n1.5,2\n").layout.names == ("T", "q")


def test_a_row_of_empty_cells_is_a_gap_where_no_time_would_show_one(read):
    assert_array_equal(read("a,b\n5,2\n,\n3,4\n").values()[0, :, 0], [5, np.nan, 3])
    assert_array_equal(read("a\n5\n\n3\n\n").values().ravel(), [5, np.nan, 3])


def test_marks_for_gaps(read):
    text = "time,a\n0,1\n1,-9999\n2,77\n3,M\n"
    with pytest.warns(EddycastWarning, match="-9999 in .* is read as a gap"):
        assert_array_equal(read(text, missing="M").values().ravel(), [1, np.nan, 77, np.nan])
    kept = read(text, missing=["M", 77, "none"])
    assert_array_equal(kept.values().ravel(), [1, -9999, np.nan, np.nan])


def test_a_mark_that_the_column_reaches_is_a_number_in_any_part_of_it(read):
    file = read("time,a\n0,-90\n1,3\n2,-99.9\n")
    assert file.values(times=slice(1, 3)).ravel().tolist() == [3, -99.9]


def test_a_faulty_column_matters_only_if_it_is_used(read):
    text = "time,a,code\n0,1,12\n1,2,12b\n"
    assert read(text, ["a"]).values().ravel().tolist() == [1, 2]
    with pytest.raises(EddycastError, match="'12b' on line 3"):
        read(text, beside=["code"])


def test_units_leave_the_names_and_a_forcing_stays_beside_the_state(read):
    file = read("time,Wind (m/s),sst\n0,1,5\n1,2,6\n", beside=["sst"])
    assert [(v.name, v.attributes) for v in file.layout.variables] == [("Wind", {"units": "m/s"})]
    assert file.dataset["sst"].to_numpy().tolist() == [5, 6]


def test_runs_of_unequal_length_with_a_parameter(read):
    text = "case,beta,time,a\nA,2,0,100\nA,2,1,101\nA,2,2,102\nB,3,0,-100\nB,3,1,-101\n"
    for file in (read(text, member_dimension="case"), read(text.replace("case", "run"))):
        assert (file.layout.names, file.parameters["beta"].tolist()) == (("a",), [2, 3])
        assert_array_equal(file.values()[..., 0], [[100, 101, 102], [-100, -101, np.nan]])


def test_a_row_for_each_place_gives_a_grid(read):
    index = pd.MultiIndex.from_product(
        [[0, 1], [10, 0], [0, 120, 240]], names=["time", "lat", "lon"]
    )
    frame = pd.DataFrame({"u": np.arange(12.0)}, index)
    for file in (read(frame.to_csv()), label(frame)):
        assert [(axis.name, axis.period) for axis in file.layout.grid] == [
            ("lat", None),
            ("lon", 360),
        ]
        assert_array_equal(file.values()[0, :, 0], np.arange(12).reshape(2, 2, 3)[:, ::-1])


def test_numbered_columns_are_an_axis(read):
    levels = read("time,70,50,30\n0,1,2,3\n1,4,5,6\n")
    assert (levels.layout.grid[0].values, levels.values()[0, 0, 0].tolist()) == (
        (30, 50, 70),
        [3, 2, 1],
    )
    ring = read("time,x1,x2,x3\n0,1,2,3\n1,4,5,6\n", periodic="site")
    assert (ring.layout.names, ring.layout.grid[0].period) == (("x",), 3)


@pytest.mark.parametrize(
    ("times", "turn"), [(20, np.asarray), (300, np.asarray), (300, np.transpose)]
)
def test_profiles_without_a_header_are_read_either_way_up(read, times, turn):
    phase = np.cumsum(np.random.default_rng(0).normal(0.1, 0.05, (times, 1)), axis=0)
    profiles = np.sin(np.linspace(0, 2 * np.pi, 64, endpoint=False) + phase) + phase / 9
    text = pd.DataFrame(turn(profiles)).to_csv(header=False, index=False)
    file = read(text, ["u"], periodic="y=6.4")
    assert (file.layout.names, str(file.layout.grid[0])) == (
        ("u",),
        "y (64 points, 0 to 6.3, periodic)",
    )
    assert_allclose(file.values()[0, :, 0], profiles)


def test_a_wide_table_that_shows_no_direction_names_the_flag(read):
    values = np.random.default_rng(0).normal(size=(3, 50))
    text = pd.DataFrame(values).to_csv(header=False, index=False)
    with pytest.raises(EddycastError, match=r"either may be time.*--transpose"):
        read(text)
    assert_allclose(read(text, transpose=True).values()[0, :, 0], values.T)
    assert_allclose(read(text, transpose=False).values()[0, :, 0], values)


@pytest.mark.parametrize("index", [True, False])
def test_an_array_that_pandas_saved_loses_no_row_and_gains_none(read, index):
    values = np.random.default_rng(0).normal(size=(9, 4))
    assert_allclose(read(pd.DataFrame(values).to_csv(index=index)).values()[0, :, 0], values)


def test_pandas_objects():
    months = pd.period_range("2000-01", periods=3, freq="M")
    for index in (months, months.to_timestamp(), months.to_timestamp().tz_localize("UTC")):
        file = label(pd.DataFrame(TIDY, index, ["a", "b"]))
        assert dates(file) == ["2000-01-01", "2000-02-01", "2000-03-01"]
        assert_array_equal(file.values()[0], TIDY)
    series = eddycast.read(pd.Series([1, None, 3], months, "Int64", "rain"))
    assert series["rain"].sel(time="2000-03").item() == 3
