import errno
import os
import signal
import subprocess
import sys

import pytest
import xarray as xr

import eddycast
from eddycast.data import recording, stores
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


def test_tiles_spread_over_several_devices_and_give_the_same_run(whole, tmp_path):
    program = f"""
import eddycast, jax
from eddycast.dynamics import stepping
collect, used = stepping.collect, set()
def watched(*arguments):
    batch, outputs = collect(*arguments)
    used.update(batch.states.devices())
    return batch, outputs
stepping.collect = watched
run = eddycast.simulate("lorenz96", out="run.nc", **{RUN})
eddycast.events("lorenz96", run, member=0, above="x=11", steps=20, members=2000)
print(len(used))
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    used = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=tmp_path)
    assert int(used) > 1
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "run.nc"), whole)
