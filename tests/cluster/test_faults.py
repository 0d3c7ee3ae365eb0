import errno
import os
import signal

import pytest
import xarray as xr

import eddycast
from eddycast.data import recording, stores, workspace
from eddycast.data.tensors import read_tensors
from eddycast.dynamics.interface import usable_cores

RUN = {"settings": {"noise_variance": 0.1}, "members": 64, "steps": 500, "spin_up": 0, "seed": 5}
LINE = "simulate lorenz96 --set noise_variance=0.1 --members 64 --steps 500 --spin-up 0 --seed 5"


@pytest.fixture(scope="module")
def whole():
    return eddycast.simulate("lorenz96", **RUN)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_mid_write_saves_the_run_and_then_takes_effect(
    number, whole, tmp_path, monkeypatch
):
    write, chunks = recording._write, []

    def signalled(*arguments):
        chunks.append(arguments[1])
        if len(chunks) == 3:
            signal.raise_signal(number)
        write(*arguments)

    monkeypatch.setattr(recording, "_write", signalled)
    usual = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            eddycast.simulate("lorenz96", out=tmp_path / "run.nc", **RUN)
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, usual)
    cursor = read_tensors(tmp_path / "run.nc.partial/cursor.safetensors").header
    assert sum(cursor["steps_taken"].values()) == sum(len(chunk.steps) for chunk in chunks) > 0
    resumed = eddycast.simulate("lorenz96", out=tmp_path / "run.nc", **RUN)
    xr.testing.assert_identical(resumed, whole)


@pytest.mark.parametrize("stage", ["write", "_copy"])
def test_a_full_disk_is_one_line_and_a_rerun_completes(cli, whole, monkeypatch, stage):
    usual, calls = getattr(stores.DiskStore, stage), []

    def filling(*arguments):
        calls.append(usual(*arguments))
        if len(calls) == {"write": 6, "_copy": 1}[stage]:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(stores, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(stores.DiskStore, stage, filling)
    assert "No space left" in cli(f"{LINE} --out run.nc").refusal
    assert "unfinished" in cli("plot run.nc").refusal
    assert "resuming" in cli(f"{LINE} --out run.nc").err
    xr.testing.assert_identical(xr.load_dataset("run.nc"), whole)


def test_a_slurm_job_keeps_to_its_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1


def test_what_a_kill_leaves_in_mid_write_or_mid_removal_blocks_no_rerun(cli, whole, tmp_path):
    for leftovers in ([".0123abcd.job.json"], ["spent", "cursor.safetensors", "job.json"]):
        (folder := tmp_path / "run.nc.partial").mkdir()
        for name in leftovers:
            (folder / name).write_text("{")
        assert cli(f"{LINE} --out run.nc").code == 0
        assert [path.name for path in tmp_path.iterdir()] == ["run.nc"]
        xr.testing.assert_identical(xr.load_dataset("run.nc"), whole)
        (tmp_path / "run.nc").unlink()


def test_a_result_that_appears_while_its_output_is_being_claimed_is_kept(tmp_path, monkeypatch):
    acquire, out = workspace.FileLock.acquire, tmp_path / "run.nc"
    monkeypatch.setattr(
        workspace.FileLock, "acquire", lambda lock: (out.write_text("theirs"), acquire(lock))
    )
    with pytest.raises(eddycast.EddycastError, match="exists already"):
        eddycast.simulate("lorenz96", out=out, **RUN)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_netcdf_running_out_of_room_is_named_and_loses_no_step(cli, whole):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (whole["x"].nbytes + 1, usual[1]))
    try:
        assert "make room" in cli(f"{LINE} --out run.nc").refusal
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    cursor = read_tensors("run.nc.partial/cursor.safetensors").header
    assert cursor["tiles_begun"] and not cursor["steps_taken"]
    assert "resuming" in cli(f"{LINE} --out run.nc").err
    xr.testing.assert_identical(xr.load_dataset("run.nc"), whole)
