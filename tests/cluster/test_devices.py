import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast.dynamics.ensemble import Cursor
from eddycast.dynamics.interface import Dynamics, Tiling

RUN = {"settings": {"noise_variance": 0.1}, "members": 64, "steps": 500, "spin_up": 0, "seed": 5}

PROGRAM = f"""
import eddycast, jax, numpy as np
from eddycast.dynamics import stepping
from eddycast.dynamics.keys import Purpose, root_key
from eddycast.training import loop
from eddycast.training.optimiser import Optimiser
from eddycast.training.schedule import Budget, warm_cosine

collect, used = stepping.collect, set()
def watched(*arguments):
    batch, outputs = collect(*arguments)
    used.update(batch.states.devices())
    return batch, outputs
stepping.collect = watched
run = eddycast.simulate("lorenz96", out="run.nc", **{RUN})
eddycast.events("lorenz96", run, member=0, above="x=11", steps=20, members=2000)

def loss(weights, rows, key):
    return ((weights[None] - jax.random.choice(key, rows, (4,))) ** 4).mean()

rows = np.random.default_rng(0).normal(1, 1, (50, 2)).astype("f4")
problem = loop.Problem(
    np.zeros(2, "f4"), loss, rows, lambda _: dict(score=0), warm_cosine(0.1), Optimiser(), 2, 3
)
key = root_key(1, Purpose.TRAINING)
keys = [key, *(jax.random.fold_in(key, 2**31 + each) for each in (1, 2))]
def whole_batch(weights, update):
    return sum(loss(weights, rows, jax.random.fold_in(key, update)) for key in keys) / 3
gradient, (weights, first, second) = jax.jit(jax.grad(whole_batch)), np.zeros((3, 2))
for update, rate in enumerate(problem.schedule(np.arange(20) / 20)):
    slope = np.asarray(gradient(weights, update))
    first, second = 0.9 * first + 0.1 * slope, 0.999 * second + 0.001 * slope**2
    size = np.sqrt(second / (1 - 0.999 ** (update + 1)))
    weights = weights - rate * first / (1 - 0.9 ** (update + 1)) / size
sharded = loop.optimise(problem, Budget(20), 1).weights
np.savez("found.npz", devices=len(used), sharded=sharded, by_hand=weights)
"""


@pytest.fixture(scope="module")
def on_three_devices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.check_call([sys.executable, "-c", PROGRAM], env=environment, cwd=folder)
    with np.load(folder / "found.npz") as found:
        return SimpleNamespace(run=xr.load_dataset(folder / "run.nc"), **found)


def test_tiles_spread_over_several_devices_and_give_the_same_run(on_three_devices):
    assert on_three_devices.devices > 1
    xr.testing.assert_identical(on_three_devices.run, eddycast.simulate("lorenz96", **RUN))


def test_a_batch_sharded_over_devices_trains_as_adam_on_the_whole_batch(on_three_devices):
    assert on_three_devices.by_hand.min() > 0.3
    np.testing.assert_allclose(on_three_devices.sharded, on_three_devices.by_hand, rtol=1e-4)


@pytest.mark.parametrize(("gib", "members"), [(60, 8192), (8, 8192), (6, 4096), (1.5, 1024)])
def test_tiles_fit_a_gpus_memory_and_go_evenly_into_several(monkeypatch, gib, members):
    gpu = SimpleNamespace(memory_stats=lambda: {"bytes_limit": int(gib * 2**30)})
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu] * 4)
    monkeypatch.setattr(jax, "local_device_count", lambda: 4)
    tiling = Dynamics.tiling.fget(None)
    assert tiling == Tiling(members, 16, 1)
    ensemble = SimpleNamespace(dynamics=SimpleNamespace(tiling=tiling), size=4000)
    assert Cursor.at_start(ensemble).tile_size == 1000
