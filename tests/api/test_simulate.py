import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast import EddycastError
from eddycast.data import stores

SMALL = {"n": 32, "forcing_wavenumber": 5, "forcing_width": 1, "injection": 1e-5}
COMMAND = "simulate beta-plane " + " ".join(f"--set {k}={v}" for k, v in SMALL.items())


def simulate(settings=None, **options):
    options = {"steps": 12, "spin_up": 3, "seed": 1, "restart_every": 5} | options
    return eddycast.simulate("beta-plane", settings=SMALL | (settings or {}), **options)


@pytest.fixture(scope="module")
def run():
    return simulate({"beta": [0.5, 1.5]}, members=2)


def test_a_file_holds_what_memory_does_and_says_what_made_it(run, cli):
    options = "--set beta=0.5,1.5 --members 2 --steps 12 --spin-up 3 --restart-every 5 --seed 1"
    assert cli(f"{COMMAND} {options} --out run.nc --json").summary["seed"] == 1
    xr.testing.assert_identical(xr.load_dataset("run.nc"), run)
    assert run["u"].dims == ("member", "time", "y")
    assert run["beta"].to_numpy().tolist() == [0.5, 0.5, 1.5, 1.5]
    assert run["time"].to_numpy().tolist() == list(range(400, 1600, 100))
    assert run["y"].attrs["modulo"] == 2 * np.pi
    assert len(np.unique(run["energy"][:, -1])) == 4


def test_the_saved_field_is_the_flow_that_u_comes_from():
    run = simulate(steps=2, save_field=True).isel(member=0, time=-1)
    slope = np.fft.irfft(1j * np.arange(17) * np.fft.rfft(run["u"].to_numpy().astype(float)))
    np.testing.assert_allclose(run["vorticity"].mean("x"), -slope, atol=1e-6)


def test_a_member_does_not_depend_on_how_many_there_are():
    few, many = (simulate({"beta": "0.3:2.7"}, members=m, steps=2) for m in (3, 8))
    xr.testing.assert_equal(few[["u"]], many[["u"]].isel(member=slice(3)))
    assert 0.3 < many["beta"].min() < 1.5 < many["beta"].max() < 2.7


@pytest.mark.parametrize("at", [0, 5, 7])
def test_its_own_seed_continues_a_run_exactly_from_any_snapshot(run, at):
    going_on = eddycast.simulate("beta-plane", start=run, member=2, at=at, steps=4, seed=1)
    xr.testing.assert_equal(going_on["u"], run["u"].isel(member=[2], time=slice(at + 1, at + 5)))


def test_a_run_on_an_odd_grid_goes_on_along_the_path_that_made_it():
    runs = [simulate({"n": 31, "interval": 20, "pad": pad}, steps=4) for pad in (0, 1)]
    assert ["pad" in run.attrs["settings"] for run in runs] == [False, True]
    assert 0 < abs(runs[0]["u"] - runs[1]["u"]).max() < 1e-4 * abs(runs[0]["u"]).max()
    for run in runs:
        going_on = eddycast.simulate("beta-plane", start=run, at=1, steps=2, seed=1)
        xr.testing.assert_equal(going_on["u"], run["u"].isel(time=slice(2, 4)))


def test_a_run_in_parts_equals_the_whole_even_from_a_selection(run):
    first = simulate({"beta": [0.5, 1.5]}, members=2, steps=4)
    second = eddycast.simulate("beta-plane", start=first, steps=4, seed=1)
    third = eddycast.simulate("beta-plane", start=second.isel(member=3), at=2, steps=5, seed=1)
    xr.testing.assert_equal(second["u"], run["u"][:, 4:8])
    np.testing.assert_array_equal(third["u"][0], run["u"][3, 7:])


def test_a_new_seed_branches_members_that_start_close_and_part(run):
    short = {"interval": 5, "drag": 1e-3}
    branch = eddycast.simulate(
        "beta-plane", start=run, member=3, at=6, members=3, steps=40, seed=2, settings=short
    )
    assert branch["time"][0] == run["time"][6] + 5
    assert (branch["beta"] == 1.5).all() and (branch["drag"] == 1e-3).all()
    assert abs(branch["u"][:, 0].to_numpy() - run["u"][3, 6].to_numpy()).max() < run["u"].std()
    spread = branch["u"].std("member").mean("y")
    assert 0 < 3 * spread[0] < spread[-1]


def test_a_replay_that_misses_the_stored_snapshot_is_refused(run):
    with pytest.raises(EddycastError, match=r"does not give its snapshot 7.*--at 5"):
        eddycast.simulate("beta-plane", start=run.assign_attrs(seed=9), at=7, steps=1)


def test_with_no_seed_runs_differ_and_record_the_one_that_repeats_them():
    one, other = (simulate(seed=None, steps=1) for _ in range(2))
    assert not np.array_equal(one["u"], other["u"])
    xr.testing.assert_identical(simulate(seed=int(one.attrs["seed"]), steps=1), one)


def test_a_blow_up_names_the_member_and_leaves_no_file(cli, tmp_path):
    unstable = "--set courant=100 --set max_step=10 --set beta=0 --set drag=1,0.0004"
    refusal = cli(f"{COMMAND} {unstable} --spin-up 0 --steps 50 --seed 1 --out run.nc").refusal
    assert "member 1 (drag = 0.0004) blew up" in refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--set bta=1", "did you mean 'beta'"),
        ("--set beta=fast", "give a number"),
        ("--set beta=nan", "give a number"),
        ("--set beta=2:1", "runs backwards"),
        ("--set beta", "NAME=VALUE"),
        ("--set drag=-1", "from 0 to"),
        ("--set drag=0", "--spin-up"),
        ("--set n=64,128", "share n"),
        ("--set n=32", "use n >= 58"),
        ("--set n=64.5", "whole number"),
        ("--members 0", "members is 0"),
        ("--seed -1", "seed is -1"),
        ("--at 3", "give --start too"),
        ("--start absent.nc", "there is no file"),
        ("--members 1000000 --steps 1000000", "GiB"),
    ],
)
def test_a_wrong_setting_gets_one_line_and_leaves_nothing(cli, tmp_path, options, cause):
    assert cause in cli(f"simulate beta-plane --steps 2 {options} --out run.nc").refusal
    assert not list(tmp_path.iterdir())


def test_a_start_must_fit(run):
    for start, options, cause in [
        (run, {"settings": {"n": 64}}, "another grid"),
        (run, {"member": 4}, "from -4 to 3"),
        (run, {"at": 12}, "from -12 to 11"),
        (run[["u"]], {}, "no whole state"),
    ]:
        with pytest.raises(EddycastError, match=cause):
            eddycast.simulate("beta-plane", start=start, steps=1, **options)


def test_a_finished_output_is_replaced_only_on_request(cli, tmp_path):
    (tmp_path / "run.nc").write_text("precious")
    command = f"{COMMAND} --spin-up 0 --steps 1 --out run.nc"
    assert "exists already" in cli(command).refusal
    assert cli(f"{command} --set bta=1 --overwrite").code == 2
    assert (tmp_path / "run.nc").read_text() == "precious"
    assert cli(f"{command} --overwrite --json").summary["kind"] == "simulation"


def test_a_killed_run_resumes_to_the_identical_result(cli, tmp_path, monkeypatch):
    command = f"{COMMAND} --members 3 --steps 150 --spin-up 0 --restart-every 5 --out run.nc"
    eager = (
        "from eddycast.data import stores; stores._SECONDS_BETWEEN_CHECKPOINTS = 0.1;"
        "import sys; from eddycast.cli.main import run; run(sys.argv[1:])"
    )
    cursor = tmp_path / "run.nc.partial" / "cursor.safetensors"
    with subprocess.Popen([sys.executable, "-c", eager, *command.split()]) as process:
        while not cursor.exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        rival = cli(command)
        process.kill()
    assert "another command is writing" in rival.refusal
    assert "differs in steps" in cli(command.replace("150", "151")).refusal

    whole = cursor.read_bytes()
    cursor.write_bytes(whole[:-9])
    assert "is damaged" in cli(command).refusal
    cursor.write_bytes(whole)

    rows, write = [], stores.DiskStore.write
    monkeypatch.setattr(stores.DiskStore, "write", lambda *a: (rows.append(a[1]), write(*a)))
    seed = cli(f"{command} --json").summary["seed"]
    assert 0 < rows.count("u") < 3 * 150
    xr.testing.assert_identical(
        xr.load_dataset("run.nc"), simulate(members=3, steps=150, spin_up=0, seed=seed)
    )
    assert [path.name for path in tmp_path.iterdir()] == ["run.nc"]


def test_a_start_may_have_its_dimensions_in_any_order(run):
    going_on = eddycast.simulate("beta-plane", start=run.transpose(), at=7, steps=2, seed=1)
    xr.testing.assert_equal(going_on["u"], run["u"][:, 8:10])


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda run: run.isel(restart=-1), "no whole state"),
        (lambda run: run.drop_vars("noise_stream"), "no whole state"),
        (lambda run: run.drop_vars("drag"), "lost its coordinate drag"),
        (lambda run: run.assign(u=2 * run["u"]), "differs from its kept state"),
    ],
)
def test_a_start_that_has_lost_a_part_is_refused(run, edit, cause):
    with pytest.raises(EddycastError, match=cause):
        eddycast.simulate("beta-plane", start=edit(run), steps=1)
