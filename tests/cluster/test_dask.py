import os
import signal
import threading
import time

import pytest
import xarray as xr
from distributed import Client, LocalCluster

import eddycast

RUN = {"settings": {"noise_variance": 0.1}, "members": 64, "spin_up": 0, "seed": 5}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_workers_give_the_single_process_result_by_address_and_by_client(client, cli):
    whole = eddycast.simulate("lorenz96", steps=20, **RUN)
    line = "simulate lorenz96 --set noise_variance=0.1 --members 64 --spin-up 0 --seed 5 --steps 20"
    assert cli(f"{line} --scheduler {client.scheduler.address} --out run.nc").code == 0
    xr.testing.assert_identical(xr.load_dataset("run.nc"), whole)

    asked = {"start": "run.nc", "member": 0, "above": "x=11", "steps": 20, "members": 64, "seed": 1}
    odds = eddycast.events("lorenz96", scheduler=client, **asked)
    xr.testing.assert_identical(odds, eddycast.events("lorenz96", **asked))
    assert 0 < odds["probability"] < 1


def test_a_workers_error_reaches_the_user(client):
    with pytest.raises(eddycast.EddycastError, match="blew up"):
        eddycast.simulate(
            "lorenz96",
            steps=20,
            scheduler=client,
            **RUN | {"settings": {"forcing": 1e6, "noise_variance": 0.1}},
        )


def test_a_killed_worker_loses_nothing(client, tmp_path):
    victim, killed = next(iter(client.run(os.getpid).values())), []

    def kill_during_the_job():
        while not list(tmp_path.glob("run.nc.partial/shard-*.nc")):
            time.sleep(0.005)
        killed.append(os.kill(victim, signal.SIGKILL))

    threading.Thread(target=kill_during_the_job, daemon=True).start()
    run = eddycast.simulate("lorenz96", steps=500, scheduler=client, out=tmp_path / "run.nc", **RUN)
    assert killed
    xr.testing.assert_identical(run, eddycast.simulate("lorenz96", steps=500, **RUN))
    assert [path.name for path in tmp_path.iterdir()] == ["run.nc"]
