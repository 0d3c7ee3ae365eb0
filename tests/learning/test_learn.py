import json
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast.assimilation.learning.files import load_learned
from eddycast.data.tensors import read_tensors, write_tensors
from eddycast.studies import dmm

MATRIX = [[1.0, 0.1, 0.0], [-0.1, 0.9, 0.0], [0.0, 0.0, 1 / 3]]


def rmse(twin, model, **options):
    truth, observations = twin
    result = eddycast.assimilate(observations, model, truth=truth, estimate="none", **options)
    return json.loads(result.attrs["summary"])["truth"]["rmse"]


def test_the_filter_finds_the_noises_and_keeps_what_is_known(walk, walk_model):
    tables = walk_model(Q=5.0) | {"emission": {"matrix": np.eye(3) * (1 + 1e-9)}}
    data = walk(600).observations
    data["x"][::2, 3] = np.nan
    settings = {"weight_decay": 10, "batch": 16, "checks": 2}
    learned = eddycast.learn(data, tables, unknown="Q", updates=400, settings=settings, seed=0)
    assert learned.describe()["unknown"] == ["Q", "R"]
    np.testing.assert_allclose(learned.model.transition.noise_variance, 0.5, rtol=0.2)
    np.testing.assert_allclose(learned.model.emission.noise_variance, 2, rtol=0.15)
    assert learned.model.emission.matrix.tobytes() == tables["emission"]["matrix"].tobytes()
    assert learned.model.initial.variance == 1 and not learned.model.initial.mean.any()


def test_one_gappy_record_of_a_large_ring_teaches_its_dynamics():
    system = {"size": 48, "interval": 0.05, "noise_variance": 0.01}
    truth = eddycast.simulate("lorenz96", steps=660, settings=system, seed=0)[["x"]]
    observations = eddycast.observe(truth, settings={"gaps": 0.3}, seed=0)
    noise = {"emission": {"noise_variance": 1.0}}
    tables = {"transition": {"size": 48, "interval": 0.05, "geometry": "ring"}} | noise
    settings = {"window": 16, "batch": 2, "checks": 1}
    learned = eddycast.learn(
        observations, tables, period=":50", updates=160, settings=settings, seed=0
    )
    assert learned.describe()["training"]["patch"] == 32
    unseen = truth["x"].values[0, -50:]
    stepped = jax.jit(jax.vmap(learned.model.transition.mean, (0, None)))(unseen[:-1], 0.0)
    # Persistence is off by 0.93, and the system's own noise by 0.1.
    assert np.sqrt(np.mean((stepped - unseen[1:]) ** 2)) < 0.2


def test_a_deep_markov_model_from_the_command_line(cli, walk, walk_model):
    walk(400, size=5).observations.to_netcdf("seen.nc")
    test = walk(100, size=5, seed=1)
    test.observations.to_netcdf("new.nc"), test.truth.to_netcdf("truth.nc")
    Path("m.toml").write_text(
        '[transition]\nsize = 5\ninterval = 1\ngeometry = "ring"\n'
        "[emission]\nnoise_variance = 2.000000001\n"
    )
    made = cli(
        "learn seen.nc --model m.toml --method dmm --updates 400 --set weight_decay=0.01 "
        "--set checks=2 --seed 0 --out l.safetensors --json"
    ).summary
    assert made["unknown"] == ["transition", "Q"] and made["noise"]["R"] == 2.000000001
    assert made["noise"]["Q"] == pytest.approx(0.5, rel=0.3)
    assert "state-space" in cli("info l.safetensors").out
    scores = cli(
        "assimilate new.nc --model l.safetensors --method network --truth truth.nc "
        "--out s.nc --json"
    ).summary["truth"]
    assert scores["rmse"] == pytest.approx(rmse(test, walk_model(5)), rel=0.03)
    assert scores["coverage_90"] == pytest.approx(0.9, abs=0.03)
    assert cli("forecast l.safetensors --start s.nc --steps 4 --seed 0 --out f.nc").code == 0
    steps = xr.load_dataset("f.nc")["x"].diff("time")
    assert float(steps.var()) == pytest.approx(0.5, rel=0.3)


@pytest.mark.filterwarnings("error::eddycast.EddycastWarning")
def test_sites_that_are_never_observed_are_warned_of(walk, walk_model):
    data = walk(30, size=5).observations
    data["x"][..., 1::2] = np.nan
    with pytest.raises(eddycast.EddycastWarning, match="2 sites are never observed"):
        eddycast.learn(data, walk_model(5, "ring"), unknown="transition")


def halved(x):
    return x / 2


@pytest.mark.parametrize(
    ("method", "unknown", "settings"),
    [
        ("filter", "transition,emission", {}),
        ("filter", "R", {}),
        ("dmm", "transition", {"plain": 1}),
    ],
)
def test_a_file_gives_back_the_same_model(
    walk, walk_model, untrained, tmp_path, method, unknown, settings
):
    tables = walk_model()
    tables["transition"]["matrix"] = np.array(MATRIX)
    learned, _ = untrained(walk(30).observations, tables, method, unknown, shake=0.1, **settings)
    learned.save(tmp_path / "m.safetensors")
    loaded = load_learned(tmp_path / "m.safetensors")
    assert loaded.describe() == learned.describe()
    trees = [(each.model, each.network) for each in (learned, loaded)]
    assert jax.tree.all(jax.tree.map(np.array_equal, *trees))
    if unknown == "R":
        assert loaded.model.transition.dynamics.matrix.tolist() == MATRIX


@pytest.mark.parametrize(
    ("header", "dropped", "words"),
    [
        ({"format": 2}, None, "upgrade"),
        ({"functions": ["system"]}, None, "give --system again"),
        ({}, "weights.levels.R", "does not describe a whole model"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(
    walk, walk_model, untrained, tmp_path, header, dropped, words
):
    path = tmp_path / "m.safetensors"
    untrained(walk(30).observations, walk_model(), "filter", "R")[0].save(path)
    stored = read_tensors(path)
    stored.arrays.pop(dropped, None)
    write_tensors(path, stored.kind, stored.arrays, stored.header | header)
    with pytest.raises(eddycast.EddycastError, match=words):
        load_learned(path)


@pytest.mark.parametrize(
    ("shape", "changes", "options", "words"),
    [
        ((30, 12, 3), {}, {}, "whole model is known"),
        ((30, 12, 3), {}, {"unknown": "transtion"}, "did you mean 'transition'"),
        ((30, 12, 3), {}, {"unknown": "Q", "method": "dm"}, "did you mean 'dmm'"),
        ((30, 12, 3), {}, {"unknown": "Q", "settings": {"plain": 1}}, "unknown setting"),
        ((30, 12, 3), {}, {"unknown": "Q", "out": "m.nc"}, "end it in .safetensors"),
        ((30, 12, 3), {}, {"unknown": "Q", "truth": "t.nc"}, "--validation"),
        ((30, 12, 3), {}, {"unknown": "emission", "emission": halved}, "drop one"),
        ((30, 12, 3), {"Q": 0}, {"method": "dmm"}, r"above 0 in \[transition\]"),
        ((1, 5, 3), {}, {"unknown": "Q"}, "too little to learn from"),
        ((1, 12, 300), {}, {"unknown": "transition"}, "at most 200"),
    ],
)
def test_mistakes_are_named(walk, walk_model, shape, changes, options, words):
    with pytest.raises(eddycast.EddycastError, match=words):
        eddycast.learn(walk(*shape).observations, walk_model(shape[2], **changes), **options)


def test_reproduce_draws_the_figure_and_scores_beside_the_baselines(cli, monkeypatch):
    monkeypatch.setattr(dmm, "_VARIANTS", {"dmm": ("dmm", {}, 20_000, (3,))})
    monkeypatch.setattr(dmm, "_CHECKS", 3)
    summary = cli("reproduce dmm --scale 0.01 --seed 0 --json").summary
    observed, walked, smoothed = summary["baselines"].values()
    assert observed == pytest.approx(5**0.5, rel=0.02) and smoothed == pytest.approx(
        1.513, rel=0.03
    )
    assert smoothed < walked
    assert 0 < summary["condition 3"]["dmm"]["over_smoother"] < 0.05
    assert Path(summary["figure"]).read_bytes()[1:4] == b"PNG"
    assert "exists already" in cli("reproduce dmm").refusal
    assert "choose from dmm" in cli("reproduce other").refusal


def test_a_file_keeps_its_time_units_and_is_never_worse_than_the_first_guess(
    walk, walk_model, tmp_path
):
    def dated(scale, unit):
        data = walk(20, steps=4).observations
        time = (scale * data.time).assign_attrs(units=f"{unit} since 2024-01-01")
        return data.assign_coords(time=time)

    out, hours = tmp_path / "learned.safetensors", dated(1, "hours")
    reckless = {"updates": 3, "settings": {"learning_rate": 1, "checks": 1}, "seed": 0}
    with pytest.warns(UserWarning, match="first guess is kept"):
        learned = eddycast.learn(hours, walk_model(), unknown="Q,R", out=out, **reckless)
    training = learned.describe()["training"]
    assert training["best"] == {"updates": 0} | training["untrained"]
    assert learned.describe()["noise"] == pytest.approx({"Q": 0.5, "R": 2})
    assert eddycast.assimilate(dated(60, "minutes"), out).time.values.tolist() == [0, 1, 2, 3]
    hours.to_netcdf(out)
    with pytest.raises(eddycast.EddycastError, match="an input too"):
        eddycast.learn(out, walk_model(), unknown="Q", out=out, overwrite=True)
