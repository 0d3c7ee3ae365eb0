import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from eddycast import EddycastError
from eddycast.data.trajectories import read_trajectories


def tidy(times=range(12)):
    values = np.random.default_rng(0).standard_normal((2, len(times), 5))
    y = ("y", np.arange(5.0), {"modulo": 5.0})
    coordinates = {"time": list(times), "y": y, "beta": ("member", [1.0, 2.0])}
    return xr.Dataset({"u": (("member", "time", "y"), values)}, coordinates)


@pytest.mark.parametrize(
    "untidy",
    [
        lambda data: data.transpose("y", "time", "member"),
        lambda data: data.isel(y=slice(None, None, -1)),
        lambda data: data.isel(time=slice(None, None, -1)),
        lambda data: data.expand_dims("level"),
        lambda data: data["u"],
        lambda data: data.assign(energy=(data["u"] ** 2).mean("y")),
        lambda data: [data.isel(member=0), data.isel(member=[1])],
    ],
)
def test_other_arrangements_read_as_the_tidy_one(untidy):
    ours, theirs = read_trajectories(untidy(tidy())), read_trajectories(tidy())
    assert (ours.layout, ours.fingerprint()) == (theirs.layout, theirs.fingerprint())
    np.testing.assert_array_equal(ours.segments[1].values[:, 0], tidy()["u"][1])


@given(st.sets(st.integers(2, 30)), st.sets(st.integers(2, 30)))
def test_segments_hold_every_whole_snapshot_and_span_no_gap(present, spoiled):
    times = sorted({0, 1} | present)
    data = tidy(times)
    data["u"] = (data["u"] * 0 + data["time"]).where(~data["time"].isin([*spoiled]) | (data.y > 0))
    read = read_trajectories(data.isel(member=0))
    stretches = [segment.values[:, 0, 0] for segment in read.segments]
    assert np.concatenate(stretches).tolist() == [time for time in times if time not in spoiled]
    assert all((np.diff(stretch) == 1).all() for stretch in stretches)
    assert read.incomplete == len(present & spoiled)


def test_marked_values_and_time_bounds_are_not_taken_for_data(tmp_path):
    data = tidy().isel(member=0, y=0, drop=True)
    data["u"][4] = -9999
    data["u"].attrs["missing_value"] = -9999.0
    data["time_bnds"] = ("time", "ends"), np.zeros((12, 2))
    data["time"].attrs["bounds"] = "time_bnds"
    data.to_netcdf(tmp_path / "marked.nc")
    read = read_trajectories(tmp_path / "marked.nc", period="2:")
    assert read.layout.names == ("u",)
    assert ([len(segment.values) for segment in read.segments], read.incomplete) == ([2, 7], 1)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (tidy([0, 1, 1, 2]), "time 1 stands twice"),
        (tidy([0, 1, 2.5, 4]), "uneven"),
        ([tidy(), tidy(range(0, 24, 2))], "interval"),
        ([tidy(), tidy().assign_coords(y=np.arange(5.0))], "only one of"),
        (tidy().rename(time="other"), "no 'time' dimension"),
        (tidy().assign_coords(y=("y", np.arange(5.0), {"modulo": 4.0})), "repeated end point"),
        (tidy().assign_coords(beta=("member", [1, np.nan])), "beta is missing for member 1"),
        (tidy() * np.nan, "every snapshot"),
    ],
)
def test_ambiguous_data_is_refused_by_its_cause(source, cause):
    with pytest.raises(EddycastError, match=cause):
        read_trajectories(source)


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_truncated_file_is_refused(tmp_path, file_format):
    path = tmp_path / "run.nc"
    tidy(range(2000)).to_netcdf(path, format=file_format)
    assert read_trajectories(path).snapshots == 4000
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(EddycastError, match="is truncated"):
        read_trajectories(path)


def test_a_file_of_a_later_format_is_refused(tmp_path):
    tidy().assign_attrs(eddycast_format=99).to_netcdf(tmp_path / "run.nc")
    with pytest.raises(EddycastError, match="format 99"):
        read_trajectories(tmp_path / "run.nc")
