from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from eddycast import EddycastError, simulate

IN_PLACE = """
import numpy as np

def step(x, time, interval, rate=1.0):
    x[:] = np.cos(time) + rate * interval
    return x
"""


@pytest.mark.parametrize("name", ["own_step:step", "own_step.py:step"])
def test_numpy_code_gets_the_time_and_its_parameters(name, cli):
    Path("own_step.py").write_text(IN_PLACE)
    settings = "--set size=2 --set rate=1,3 --set interval=0.5"
    assert cli(f"simulate {name} {settings} --steps 4 --spin-up 0 --out run.nc").code == 0
    run = xr.load_dataset("run.nc")
    assert_allclose(run.x[..., 1], run.rate / 2 + np.cos(run.time - 0.5), rtol=1e-6)


@pytest.mark.parametrize(
    "step", [lambda x, rng: rng.normal(0, 2, 1), lambda x, key: 2 * jax.random.normal(key, (1,))]
)
def test_a_function_may_draw_its_own_noise(step):
    first, again = (simulate(step, steps=30, members=30, spin_up=0, seed=1).x for _ in range(2))
    assert first.equals(again)
    assert_allclose([first.std("member").mean(), first.std("time").mean()], 2, rtol=0.1)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("no_such_module:step", "cannot load"),
        ("math:pi", "not a function"),
        (lambda x: x[5], "IndexError.*set the size"),
        (lambda x: None, "returns nothing"),
        (lambda x: [1, 2], "set size=2"),
        (lambda x: x + np.random.default_rng().normal(), "argument named rng"),
        (lambda x: 1e30 * x, "blew up"),
    ],
)
def test_faults_in_a_function_are_named(step, cause):
    with pytest.raises(EddycastError, match=cause):
        simulate(step, steps=2, seed=0)


def test_an_edit_to_the_function_makes_another_job(cli):
    jobs = []
    for number, code in enumerate([IN_PLACE, IN_PLACE.replace("cos", "tanh")]):
        Path("own_step.py").write_text(code)
        line = f"simulate own_step.py:step --set size=2 --steps 1 --spin-up 0 --out {number}.nc"
        jobs.append(cli(f"{line} --json").summary["settings"])
    assert [name for name in jobs[0] if jobs[0][name] != jobs[1][name]] == ["code"]
