import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eddycast
from eddycast import EddycastError
from eddycast.data.layout import Layout, Variable
from eddycast.data.tensors import read_tensors, write_tensors
from eddycast.data.trajectories import Segment, Trajectories, read_trajectories
from eddycast.emulators import files
from eddycast.emulators.conditioning import Conditioning
from eddycast.emulators.examples import Examples, split
from eddycast.emulators.fitted import Blueprint
from eddycast.emulators.learning import continued_network, settings_for
from eddycast.emulators.linear import Linear
from eddycast.emulators.validation import Validation


@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1, 1e4)])
def test_units_do_not_matter(process, local, run, window, small, tmp_path, factor, offset):
    out = tmp_path / "model.safetensors"
    eddycast.train(factor * process() + offset, updates=1000, settings=small, seed=1, out=out)
    scaled = run(eddycast.load_model(out), factor * window + offset, steps=3, kick=1.0)
    plain = run(local, window, steps=3, kick=1.0)
    assert np.std((scaled - offset) / factor - plain) < 0.05 * plain.std()


def test_the_same_command_resumes_to_the_same_weights(process, cli, small, monkeypatch, tmp_path):
    process().to_netcdf("data.nc")
    line = "train data.nc --updates 20 --json " + " ".join(
        f"--set {k}={v}" for k, v in small.items()
    )
    validate, calls = Validation.__call__, []

    def interrupt_the_second(self, model):
        calls.append(model)
        if len(calls) == 3:  # the first is of the linear baseline
            raise KeyboardInterrupt
        return validate(self, model)

    monkeypatch.setattr(Validation, "__call__", interrupt_the_second)
    assert cli(f"{line} --out resumed.safetensors").code == 130
    assert (
        "differs in width" in cli(f"{line} --out resumed.safetensors".replace("=16", "=8")).refusal
    )
    with pytest.raises(EddycastError, match="unfinished"):
        eddycast.load_model("resumed.safetensors")
    summary = cli(f"{line} --out resumed.safetensors").summary
    assert len(calls) == 5
    whole = cli(f"{line} --out whole.safetensors --seed {summary['seed']}").summary
    assert whole["training"]["checks"] == summary["training"]["checks"]
    arrays = [read_tensors(f"{name}.safetensors").arrays for name in ("resumed", "whole")]
    np.testing.assert_equal(*arrays)
    assert not list(tmp_path.glob("*.partial"))
    assert "exists already" in cli(f"{line} --out whole.safetensors").refusal


def test_a_model_of_one_parameter_value_fine_tunes_on_many(process, run, window, small):
    source = eddycast.train(process(kicks=[1.0] * 3), updates=500, settings=small, seed=1)
    assert source.ranges == {"kick": (1, 1)}
    data, settings = process(seed=4), small
    barely = eddycast.train(data, from_model=source, updates=1, settings=settings, seed=2)
    assert np.std(run(barely, window, kick=2.0) - run(source, window)) < 0.03
    tuned = eddycast.train(data, from_model=source, updates=1000, settings=settings, seed=2)
    assert tuned.ranges == {"kick": (0.5, 2)}
    for kick in (0.5, 2):
        spread = run(tuned, kick * window, members=1024, kick=kick).std(axis=0).mean()
        assert spread == pytest.approx(kick, rel=0.15)
    record = tuned.describe()["training"]
    assert (len(record["fingerprints"]), record["from"]["seed"]) == (2, 1)


def test_a_local_model_seeds_one_on_a_finer_ring(process, local, run):
    data = read_trajectories(process(points=24))
    finer = continued_network(local, local.blueprint.settings, data, data, seed=0)
    np.testing.assert_array_equal(finer.weights.mixer.embed, local.weights.mixer.embed)
    path = run(finer, data.segments[1].values[:8], steps=50, kick=1.0)
    assert path.shape == (32, 50, 1, 24)
    assert path.std() == pytest.approx(1 / 0.6, rel=0.3)


def test_fine_tuning_refuses_what_does_not_fit(process, local, linear):
    data = process()
    for message, given_data, options in [
        ("width is 16", data, {"settings": {"width": 8}}),
        ("is local, not transformer", data, {"architecture": "transformer"}),
        ("needs kick", data.drop_vars("kick"), {}),
        ("interval", data.isel(time=slice(None, None, 2)), {}),
        ("grid", process(points=7, periodic=False), {}),
        ("periodic", process(periodic=False), {}),
        ("cannot be fine-tuned", data, {"from_model": linear}),
    ]:
        with pytest.raises(EddycastError, match=message):
            eddycast.train(given_data, **{"from_model": local, "updates": 1} | options)


def test_wrong_input_gets_one_line_and_leaves_nothing(process, cli, tmp_path):
    process().to_netcdf("data.nc")
    process().drop_vars("kick").to_netcdf("bare.nc")
    process().isel(member=[0], time=slice(5)).to_netcdf("short.nc")
    process().expand_dims(x=[0.0, 1.0], z=[0.0, 1.0], w=[0.0, 1.0]).to_netcdf("plane.nc")
    for arguments, message in [
        ("data.nc --set widht=3", "did you mean 'width'"),
        ("data.nc --set history=9", "from 1 to 8"),
        ("data.nc --set reflection=yes", "even, odd, none"),
        ("data.nc --architecture locall", "did you mean 'local'"),
        ("data.nc --architecture transformer --set width=20", "multiple of heads"),
        ("data.nc --minutes 1 --updates 5", "give one of them"),
        ("data.nc --from jetz", "no model jetz"),
        ("data.nc bare.nc", "only some of the data gives kick"),
        ("short.nc", "give longer runs"),
        ("plane.nc", "at most three dimensions"),
    ]:
        assert message in cli(f"train {arguments} --out m.safetensors").refusal
    assert not list(tmp_path.glob("m.*"))


def test_missing_values_are_counted_and_never_trained_on(process, cli, run, window):
    data = process(steps=2000)
    data["u"][0, [100, 103]] = data["u"][0, [200, 203], 2] = np.nan
    data.to_netcdf("data.nc", encoding={"u": {"missing_value": -9999.0, "_FillValue": None}})
    record = cli("train data.nc --architecture linear --out m.safetensors --json").summary[
        "training"
    ]
    assert record["left_out"] == {"missing_values": 2, "too_short": 2, "single_values": 2}
    assert record["snapshots"] == 5996
    assert np.abs(run(eddycast.load_model("m.safetensors"), window, kick=0.5)).max() < 10


@given(st.lists(st.integers(1, 300), min_size=1, max_size=30), st.integers(2, 9))
def test_no_window_spans_two_stretches_or_is_also_held_out(lengths, window):
    lengths = [*lengths, 2 * window, window]
    segments = tuple(
        Segment(1000.0 * run + np.arange(length)[:, None], 0, {}, run)
        for run, length in enumerate(lengths)
    )
    parts = split(Trajectories(Layout((Variable("x"),), (), 1), segments), window, 0.1)
    blueprint = Blueprint(parts.training.layout, Conditioning(()), settings_for(Linear, {}, None))
    examples = Examples.of(parts.training, Linear.blank(blueprint, None), window)
    rows = np.asarray(examples.starts)[:, None] + np.arange(window)
    windows = np.asarray(examples.snapshots)[rows, 0, 0]
    assert (np.diff(windows) == 1).all()
    held_out = np.concatenate([segment.values for segment in parts.held_out.segments])
    assert not np.isin(windows, held_out).any()
    assert parts.too_short == sum(length for length in lengths if length < window)
    assert len(np.unique(windows)) + len(held_out) + parts.too_short == sum(lengths)


def test_positive_parameters_are_on_a_log_scale_and_constant_ones_are_no_input(process):
    data = process(kicks=[1e-4, 1e-3, 1e-2], steps=3)
    data = data.assign_coords(tilt=("member", [-1.0, 0, 3]), drag=("member", [2.0] * 3))
    data = read_trajectories(data)
    table = Conditioning.of(data).table(data)
    np.testing.assert_allclose(table, [[-1, -1], [0, -0.5], [1, 1]], atol=1e-6)


@pytest.mark.parametrize("name", ["local", "linear"])
def test_a_saved_model_is_the_same_model(name, request, run, window, tmp_path, monkeypatch):
    model = request.getfixturevalue(name)
    model.save(tmp_path / "shipped.safetensors")
    with pytest.raises(EddycastError, match="exists already"):
        model.save(tmp_path / "shipped.safetensors")
    monkeypatch.setattr(files, "SHIPPED", tmp_path)
    loaded = eddycast.load_model("shipped")
    assert loaded.describe() == model.describe()
    assert eddycast.load_model(loaded) is loaded
    np.testing.assert_array_equal(*(run(each, window, kick=1.0) for each in (model, loaded)))
    with pytest.raises(EddycastError, match="needs kick"):
        run(loaded, window)


def test_held_out_scores_match_the_known_process(linear, local):
    # The best CRPS over persistence's, from the variances of the process at leads 1 to 10.
    best = np.sqrt(1 - 0.64 ** np.arange(1, 11)).mean() / 2
    for model in (linear, local):
        scores = model.describe()["training"]["held_out_scores"]
        assert scores["crps"] == pytest.approx(best, abs=0.03)
        assert scores["spread"] == pytest.approx(1, abs=0.08)


def test_a_damaged_model_file_is_refused(local, tmp_path):
    local.save(path := tmp_path / "model.safetensors")
    _, arrays, header, _ = read_tensors(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(EddycastError, match="truncated"):
        eddycast.load_model(path)
    for change, message in [
        ({"format": 3}, "upgrade"),
        ({"architecture": "other"}, "unknown architecture"),
        ({"layout": 3}, "whole model"),
        ({"settings": header["settings"] | {"width": 8}}, "whole model"),
        ({"settings": header["settings"] | {"width": 1e9}}, "width"),
    ]:
        write_tensors(path, "emulator", arrays, header | change)
        with pytest.raises(EddycastError, match=message):
            eddycast.load_model(path)
