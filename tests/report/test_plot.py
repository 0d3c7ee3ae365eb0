import io

import numpy as np
import pytest

import eddycast
from eddycast import EddycastError
from eddycast.report.curves import training_curves


def panels(figure):
    return {axes.get_title("left"): axes for axes in figure.axes}


def shown(axes):
    return axes.images[0].get_array().T


def assert_shows(axes, values):
    np.testing.assert_allclose(shown(axes), np.clip(values, *axes.images[0].get_clim()))


def test_a_run_shows_members_series_and_the_last_field(run):
    drawn = panels(eddycast.plot(run, members=[4, 0]))
    assert_shows(drawn["member 4, beta = 1.5"], run["u"][4])
    assert_shows(drawn["member 0, beta = 0.5"], run["u"][0])
    assert_shows(drawn["member 4, beta = 1.5, time 68"], run["vorticity"][4, -1].T)
    np.testing.assert_array_equal(drawn["energy"].lines[0].get_ydata(), run["energy"][4])


def test_a_forecast_shows_the_mean_and_spread_from_one_start(run):
    forecast = run.assign_attrs(kind="forecast").assign_coords(beta=("member", np.arange(6)))
    drawn = panels(eddycast.plot(forecast, members=3, variables=["u"]))
    assert len(drawn) == 3
    assert_shows(drawn["mean of 3 members from one start"], run["u"][3:].mean("member"))
    assert_shows(drawn["spread of 3 members from one start"], run["u"][3:].std("member", ddof=1))


def test_the_order_of_dimensions_and_coordinates_does_not_matter(run):
    untidy = run["u"].isel(member=0, y=slice(None, None, -1)).transpose("y", "time")
    (axes,) = eddycast.plot(untidy, period="10:20").axes
    assert_shows(axes, run["u"][0, :6])


@pytest.mark.parametrize("pick", [{"y": 0}, {"time": [0]}, {}])
def test_names_that_look_like_mathematics_are_drawn(run, pick):
    odd = run["u"][:1].isel(pick).rename(r"$\nonsense{$").assign_attrs(units="$^^$")
    figure = eddycast.plot(odd)
    figure.savefig(io.BytesIO(), dpi=30)
    assert len(figure.axes) == 1


def test_training_curves_mark_the_kept_checkpoint():
    checks = [{"updates": n, "score": score} for n, score in ((10, 1e30), (20, 0.4), (30, 0.5))]
    (axes,) = training_curves({"training": {"checks": checks}}).axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), [np.nan, 0.4, 0.5])
    assert axes.lines[1].get_xdata()[0] == 20


def test_the_command_writes_a_picture_and_keeps_it(cli, run, tmp_path):
    run.to_netcdf("run.nc")
    assert cli("plot run.nc --member 1 --variable u --json").summary == {"file": "run.png"}
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert "exists already" in cli("plot run.nc").refusal
    assert "end it in .png" in cli("plot run.nc --out run.nc --overwrite").refusal
    with pytest.raises(EddycastError, match="member is 6"):
        eddycast.plot(run, members=[6])
