import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from eddycast import EddycastError, EddycastWarning, read
from eddycast.data import limits
from eddycast.data.labels import label, label_like
from eddycast.data.netcdf import as_sources, require_apart
from eddycast.data.trajectories import read_trajectories

VALUES = np.random.default_rng(0).standard_normal((2, 24, 3, 4))
MONTHS = pd.date_range("2000-01-01", periods=24, freq="MS")


@pytest.fixture(autouse=True)
def in_a_fresh_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def tidy():
    coordinates = {"time": MONTHS, "lat": [-10.0, 0, 10], "lon": [0.0, 90, 180, 270]}
    return xr.Dataset({"u": (("member", "time", "lat", "lon"), VALUES.copy())}, coordinates)


def assert_tidy(file):
    assert (file.layout.interval_text, file.layout.grid) == ("1 month", label(tidy()).layout.grid)
    assert_array_equal(file.values()[:, :, 0], VALUES)


@pytest.mark.parametrize(
    "untidy",
    [
        lambda data: data.rename(member="realization", time="valid_time"),
        lambda data: data.rename(member="number", time="when").transpose("lon", "when", ...),
        lambda data: data.rename(member="ens").swap_dims(time="record").assign_coords(number=0),
        lambda data: data.roll(lon=1, roll_coords=True).isel(lat=[2, 1, 0]).expand_dims("z"),
        lambda data: data.assign(u_qc=data.u * 0, ok=data.u.assign_attrs(flag_values=[0, 1])),
        lambda data: data.assign(u=data.u.assign_attrs(ancillary_variables="n"), n=data.u),
    ],
)
def test_other_names_and_orders_read_as_the_tidy_file(untidy):
    untidy(tidy()).to_netcdf("data.nc")
    for source in (untidy(tidy()), "data.nc", read("data.nc")):
        assert (label(source).layout.names, label(source).parameters) == (("u",), {})
        assert_tidy(label(source))


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", 2, 3])
def test_other_formats(kind):
    if isinstance(kind, int):
        pytest.importorskip("zarr")
        tidy().to_zarr("data", zarr_format=kind, consolidated=False)
    else:
        tidy().to_netcdf("data", format=kind, engine="netcdf4")
    assert_tidy(label("data"))


@pytest.mark.parametrize(
    "times",
    [
        MONTHS.to_period(),
        MONTHS.tz_localize("UTC"),
        MONTHS.strftime("%b %Y"),
        MONTHS.strftime("%Y%m%d").astype(int),
    ],
)
def test_other_kinds_of_dates(times):
    assert_tidy(label(tidy().assign_coords(time=times)))


def test_flags_override_what_is_found():
    data = tidy().rename(member="case").assign(drag=("case", [1.0, 2.0])).assign_attrs(beta=0.9)
    assert label(data).layout.shape == (1, 2, 3, 4)
    file = label(read(data, member_dimension="case", parameters="drag,beta,f=3", periodic="lat"))
    assert {k: v.tolist() for k, v in file.parameters.items()} == {
        "drag": [1, 2],
        "beta": [0.9, 0.9],
        "f": [3, 3],
    }
    assert [axis.period for axis in file.layout.grid] == [30, None]
    assert [axis.period for axis in label(tidy()).layout.grid] == [None, 360]
    assert label(tidy().isel(lon=slice(3))).layout.grid[1].period is None
    swept = tidy().rename(member="beta").assign_coords(beta=[0.5, 0.7])
    assert label(read(swept, parameters="beta")).parameters["beta"].tolist() == [0.5, 0.7]
    marked = read(tidy().where(tidy().lat < 5, 77.7).astype("f4"), missing=77.7)
    assert marked["u"].isnull().sum() == VALUES.size / 3


@pytest.mark.parametrize(
    ("data", "hints", "cause"),
    [
        (tidy().rename(member="step"), {}, "time and step .* --time"),
        (tidy().rename(member="ens", lat="run"), {}, "ens and run .* --member-dimension"),
        (tidy(), {"time": "tim"}, "did you mean 'time'"),
        (tidy(), {"periodic": "x"}, "unknown axis"),
        (tidy(), {"parameters": "u"}, "not one number for each run"),
        (tidy(), {"calendar": "lunar"}, "no dates of a calendar 'lunar'"),
        (VALUES, {}, "--dimensions member,time,y,x or time,z,y,x"),
        (VALUES, {"dimensions": "time,y"}, "4 different names"),
        (VALUES * 1j, {}, "give real numbers"),
    ],
)
def test_what_is_ambiguous_names_its_flag(data, hints, cause):
    with pytest.raises(EddycastError, match=cause):
        read(data, **hints)


def test_a_region_across_the_date_line_keeps_its_neighbours():
    file = label(tidy().assign_coords(lon=[340.0, 350, 0, 10]))
    assert file.layout.grid[1].values == (340, 350, 360, 370)
    assert_array_equal(file.values()[:, :, 0], VALUES)


def test_stations_are_matched_by_name():
    data = tidy().isel(lon=0, drop=True).rename(lat="station").assign_coords(station=[*"cab"])
    file = label(data)
    assert_array_equal(
        label_like(data.isel(station=[1, 0, 2]), file.layout).values(), file.values()
    )
    with pytest.raises(EddycastError, match="a, b, d"):
        label_like(data.assign_coords(station=[*"dab"]), file.layout)


def test_numpy_arrays_and_files():
    np.save("field.npy", np.asfortranarray(VALUES).astype(">f8"))
    np.savez("run.npz", u=VALUES, t=np.arange(24) / 2, lat=[-10, 0, 10], beta=[1, 2], drag=0.1)
    for source in (VALUES, "field.npy"):
        assert_array_equal(
            label(read(source, dimensions="member,time,y,x")).values()[:, :, 0], VALUES
        )
    file = label("run.npz")
    assert (file.layout.interval, [axis.name for axis in file.layout.grid]) == (0.5, ["lat", "x"])
    assert (file.parameters["beta"].tolist(), file.parameters["drag"][0]) == ([1, 2], 0.1)
    assert_array_equal(file.values()[:, :, 0], VALUES)
    assert_array_equal(label(np.ma.masked_equal([1, 5, 2], 5)).values().ravel(), [1, np.nan, 2])


def test_an_array_takes_the_labels_that_it_lacks_from_the_model():
    layout = label(tidy().assign(v=tidy().u * 2)).layout
    file = label_like(np.stack([VALUES[0], 2 * VALUES[0]], axis=1)[-2:], layout)
    assert (file.layout.names, file.layout.grid) == (("u", "v"), layout.grid)
    assert_array_equal(file.values()[0, :, 1], 2 * VALUES[0, -2:])


def test_axes_without_known_roles_are_matched_by_name():
    data = xr.DataArray(VALUES[0, :, :, :3], dims=("time", "a", "b"))
    turned = label_like(data.transpose("b", "time", "a"), label(data).layout)
    assert_array_equal(turned.values(), label(data).values())


def test_what_was_read_can_be_saved_again():
    data = tidy().where(tidy().lat < 5, -5.0)
    data["u"].attrs["missing_value"] = -5.0
    data.to_netcdf("marked.nc")
    read("marked.nc").to_netcdf("again.nc")
    assert np.isnan(label("again.nc").values()).mean() == pytest.approx(1 / 3)


def test_an_undeclared_mark_is_a_gap():
    data = tidy()
    data["u"][0, 3, 1, 1] = -9999
    with pytest.warns(EddycastWarning, match="-9999"):
        assert np.isnan(label(data).values()).sum() == 1
    assert label(read(data, missing="none")).values().min() == -9999


@pytest.fixture
def yearly():
    for year, part in tidy().groupby("time.year"):
        part.to_netcdf(f"u_{year}.nc")  # each counts from its own New Year
    return "u_*.nc"


def test_a_file_a_year_is_one_run(yearly):
    (run,) = as_sources(["u_2001.nc", "u_2000.nc"])
    for source in (run, yearly, pickle.loads(pickle.dumps(read(yearly)))):
        assert_tidy(label(source))
    with pytest.raises(EddycastError, match="is an input too"):
        require_apart("u_2001.nc", yearly)
    with pytest.raises(EddycastError, match="is an input too"):
        require_apart("u_2001.nc", run)
    field = read(yearly).copy(deep=True)["u"]

    @given(
        st.slices(24).filter(lambda rows: range(24)[rows]),
        st.lists(st.integers(0, 23)),
        st.integers(0, 23),
    )
    def any_part_is_right(rows, listed, one):
        for key in (rows, listed, one):
            assert_array_equal(field[1, key, ::-1], VALUES[1, key][..., ::-1, :])

    any_part_is_right()


def test_a_file_for_each_snapshot_or_for_each_member_and_year():
    for member in range(2):
        for year, part in tidy().isel(member=member).groupby("time.year"):
            part.to_netcdf(f"y{year}_m{member}.nc")
    assert_tidy(label("y*.nc"))
    for month in range(3):
        tidy().isel(time=month).to_netcdf(f"month{month}.nc")
    assert_array_equal(label("month*.nc").values()[:, :, 0], VALUES[:, :3])


def test_separate_runs_stay_apart_even_if_their_times_follow_on():
    series = VALUES[0, :, 0, 0]
    pd.DataFrame({"time": range(24), "u": series + 100}).to_csv("a.csv")
    pd.DataFrame({"time": range(24, 34), "u": series[:10] - 100}).to_csv("b.csv")
    assert [label(run).values().mean().round(-2) for run in as_sources("?.csv")] == [100, -100]
    with pytest.raises(EddycastError, match=r"a\.csv and b\.csv are separate runs"):
        read("?.csv")


def test_duplicates_and_mixed_intervals_are_refused_by_name(yearly):
    tidy().isel(time=slice(11, None)).to_netcdf("overlap.nc")
    with pytest.raises(EddycastError, match=r"2000-12-01 stands twice, in u_2000\.nc and overlap"):
        as_sources(["u_2000.nc", "overlap.nc"])
    tidy().assign_coords(time=pd.date_range("2001-01-01", periods=24)).to_netcdf("daily.nc")
    with pytest.raises(EddycastError, match=r"daily\.nc is 1 day but .* is 1 month"):
        read_trajectories(["u_2000.nc", "daily.nc"])


@pytest.mark.parametrize("source", ["big.npy", "big.nc", "half*.nc"])
def test_only_what_is_asked_is_read(source):
    values = np.arange(4_000_000, dtype="f4").reshape(4000, 1000) % 977
    data = xr.DataArray(values, {"time": np.arange(4000), "y": -np.arange(1000)}, name="u")
    np.save("big.npy", values[:, ::-1])
    for name, rows in {
        "big": slice(None),
        "half1": slice(2000),
        "half2": slice(2000, None),
    }.items():
        data[rows].to_netcdf(f"{name}.nc")
    label(source)  # the first reading imports its libraries
    tracemalloc.start()
    part = label(source).values(times=slice(1990, 2010))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_array_equal(part[0, :, 0], values[1990:2010, ::-1])
    assert peak < values.nbytes / 8


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_other_kinds_and_truncated_files_are_refused(monkeypatch):
    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", u=np.array([Trap()]))
    np.save("cut.npy", VALUES)
    np.savez("cut.npz", u=VALUES)
    tidy().to_netcdf("cut.nc", format="NETCDF3_64BIT_DATA", engine="netcdf4")
    for path in Path().glob("cut.*"):
        path.write_bytes(path.read_bytes()[:-1500])
    with zipfile.ZipFile("sheet.xlsx", "w") as sheet:
        sheet.writestr("xl/workbook.xml", "")
    Path("frame.pkl").write_bytes(pickle.dumps(Trap()))
    Path("page.csv").write_text("<!DOCTYPE html><p>1,2</p>")
    causes = dict.fromkeys(["cut.npy", "cut.npz", "cut.nc"], "truncated")
    causes |= dict.fromkeys(["objects.npy", "objects.npz", "frame.pkl"], "could run code")
    causes |= {"sheet.xlsx": "spreadsheet", "page.csv": "web page", "no*.nc": "no file matches"}
    for name, cause in causes.items():
        with pytest.raises(EddycastError, match=cause):
            read(name)
    assert not Path("sprung").exists()


def test_limits_are_checked_before_reading():
    with Path("huge.csv").open("wb") as sparse:
        sparse.truncate(limits.MOST_TABLE_BYTES + 1)
    with pytest.raises(EddycastError, match="bytes of text, and the most is"):
        read("huge.csv")
    rows = np.arange(3000)
    with pytest.raises(EddycastError, match="share few of their times"):
        read(pd.DataFrame({"run": rows, "time": rows, "u": 1.0}))
