from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from eddycast import EddycastError, assimilate, plot
from eddycast.api.launches import Launch
from eddycast.assimilation.model_file import ModelFile
from eddycast.dynamics.gaussian import GaussianMap
from eddycast.errors import EddycastWarning

MODEL = """
[transition]
system = "lorenz63"
interval = 0.05
[emission]
noise_variance = 2.0
"""


def test_a_twin_experiment_from_simulation_to_forecast(cli):
    Path("model.toml").write_text("\ufeff" + MODEL, encoding="utf-8")
    twin = "--observations seen.nc --observe noise_variance=2 --observe every=2 --observe gaps=0.2"
    assert cli(f"simulate lorenz63 --steps 401 --seed 0 --out truth.nc {twin}").code == 0
    seen, truth = xr.load_dataset("seen.nc"), xr.load_dataset("truth.nc")
    assert seen.x.shape == (1, 201, 3) and "rho" not in seen.coords
    assert seen.x.isnull().mean() == pytest.approx(0.2, abs=0.05)
    assert (seen.x - truth.x).var() == pytest.approx(2, rel=0.2)

    line = "assimilate seen.nc --model model.toml --truth truth.nc --seed 0 --json --out state.nc"
    found = cli(line).summary
    assert found["method"] == "etkf" and not found["diverged"]
    assert found["truth"]["rmse"] < 0.7
    assert "exists already" in cli(line).refusal
    assert "an input too" in cli(f"{line} --overwrite --start state.nc").refusal
    assert "give only later" in cli(f"{line}2 --start state.nc").refusal
    ahead = cli("forecast model.toml --start state.nc --steps 3 --out ahead.nc --json").summary
    assert ahead["sizes"] == {"member": 40, "time": 3, "site": 3}
    assert ahead["times"]["first"] == pytest.approx(truth.time[-1] + 0.05)
    assert cli("plot state.nc --period 25:30 --out state.png").code == 0
    assert cli("info state.nc --json").summary["summary"]["truth"] == found["truth"]


def test_a_model_file_never_runs_code(cli, array):
    Path("mine.py").write_text("open('ran', 'w').close()\ndef step(x): return x\n")
    array().to_netcdf("seen.nc")
    for tables, flag in [
        ('[transition]\nsystem = "mine.py:step"', "--system"),
        ('[transition]\nsystem = "linear"\n[emission]\nfunction = "mine.py:step"', "--emission"),
    ]:
        Path("model.toml").write_text(tables)
        assert flag in cli("assimilate seen.nc --model model.toml --out state.nc").refusal
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Q": [[1, 2], [2, 1]]}, "not a covariance"),
        ({"Q": [[1, 0.5], [0, 1]]}, "not a covariance"),
        ({"R": -1}, "cannot be negative"),
        ({"R": [1, 1, 1]}, "a list of 2"),
        ({"R": "1"}, "without quotes"),
        ({"mean": float("nan")}, "finite numbers"),
        ({"matrix": [[1, 0], [1]]}, "equal length"),
        ({"matrix": np.eye(3)}, "square"),
        ({"system": "lorentz96"}, "did you mean 'lorenz96'"),
        ({"intreval": 1}, "did you mean 'interval'"),
        ({"emission": {"sites": [2]}}, "from 0 to 1"),
        ({"emission": {"size": 3}}, "only a size"),
        ({"geometry": "torus"}, "ring"),
    ],
)
def test_faults_in_a_model_are_named(changes, cause, walk, array):
    with pytest.raises(EddycastError, match=cause):
        assimilate(array(), walk(**changes))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "etfk"}, "did you mean 'etkf'"),
        ({"method": "network"}, "no inference network"),
        ({"method": "etkf", "radius": 3}, "etkf has no radius"),
        ({"method": "etkf", "members": 1}, "members is 1"),
        ({"inflation": 0.5}, "at least 1"),
        ({"estimate": "P"}, "choose from Q, R"),
        ({"withhold": 10}, "from 0 to 1"),
        ({"method": "kalman", "system": lambda x: x**2}, "linear model.*use unscented-filter"),
        ({"method": "ekf", "system": lambda x: np.sin(x)}, "differentiable"),
        ({"method": "ukf", "system": lambda x, rng: rng.normal(x)}, "map plus Gaussian noise"),
        ({"method": "letkf", "emission": lambda x: x**2}, "lie at sites"),
    ],
)
def test_a_method_refuses_what_it_cannot_do(options, cause, walk, array):
    with pytest.raises(EddycastError, match=cause):
        assimilate(array(), walk(), **options)


def test_what_a_model_leaves_out_is_asked_for(walk, array):
    for table, cause in [("emission", "noise .* is not known"), ("initial", r"add \[initial\]")]:
        with pytest.raises(EddycastError, match=cause):
            assimilate(array(), {key: each for key, each in walk().items() if key != table})


@pytest.mark.parametrize("method", ["unscented-smoother", "particle-filter"])
def test_a_dense_method_on_a_large_state_names_the_one_to_use(method, walk, array):
    with pytest.raises(EddycastError, match="this has 40,000; use letkf"):
        assimilate(array(np.zeros((2, 40_000))), walk(size=40_000), method=method)


def test_a_blow_up_is_an_error(walk, array):
    with pytest.raises(EddycastError, match="member 0 blew up at time 1"):
        assimilate(array(), walk(coefficient=1e200))


def test_a_function_that_fails_midway_gives_its_cause_and_no_traceback(walk, array):
    def step(state):
        if np.asarray(state).max() > 1.2:
            raise ValueError("out of range")
        return state

    with (
        pytest.warns(EddycastWarning, match="ValueError: out of range"),
        pytest.raises(EddycastError, match="blew up at time 1"),
    ):
        assimilate(array(), walk(), system=step)


def test_a_plot_that_exists_stops_the_run_before_it_begins(cli, array):
    array(np.ones((3, 3))).to_netcdf("seen.nc")
    Path("model.toml").write_text(MODEL)
    Path("state.png").touch()
    refusal = cli("assimilate seen.nc --model model.toml --out state.nc --plot state.png").refusal
    assert "exists already" in refusal and not Path("state.nc").exists()


def test_a_learned_state_starts_no_other_model(walk, array):
    class Fitted(GaussianMap):
        weight: np.ndarray
        interval = property(lambda self: 1.0)

        def mean_step(self, state, parameters, time):
            return self.weight * state

    known = ModelFile.read(walk()).build()
    own, other = (replace(known.transition, dynamics=Fitted(np.array(w))) for w in (0.5, 0.6))
    state = assimilate(array(), replace(known, transition=own))
    assert Launch.read(state, own).time == 2
    for transition in (other, known.transition):
        with pytest.raises(EddycastError, match="states of another model"):
            Launch.read(state, transition)


def test_a_plot_shows_dates_as_dates(walk, array):
    result = assimilate(array(times=xr.date_range("2024-01-01", periods=3)), walk())
    assert plot(result).axes[0].xaxis.get_major_formatter()(result.time[1].item()) == "2024-01-02"
