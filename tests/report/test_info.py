import json
import tracemalloc

import netCDF4
import numpy as np
import pytest

import eddycast
from eddycast.data.tensors import write_tensors
from eddycast.data.workspace import workspace


def test_a_run_is_described(cli, run):
    run.assign_attrs(warnings="one\ntwo").to_netcdf("run.nc")
    summary = cli("info run.nc --json").summary
    assert (summary["kind"], summary["seed"]) == ("simulation", 7)
    assert summary["version"] == eddycast.__version__
    assert summary["sizes"] == {"member": 6, "time": 30, "y": 8, "x": 5}
    assert summary["variables"]["u"] == "(member, time, y) [m/s]"
    assert summary["times"] == {"first": 10, "last": 68, "interval": 2, "units": None}
    assert summary["parameters"] == {"beta": [0.5, 1.5]}
    assert (summary["settings"]["n"], summary["warnings"]) == (8, ["one", "two"])
    assert "beta: 0.5, 1.5" in cli("info run.nc").out


def test_data_from_elsewhere_gives_valid_json(run):
    many = run.isel(member=[0] * 20).assign_coords(beta=("member", np.arange(20.0)))
    many.attrs = {"fill": np.float32("nan"), "levels": np.arange(2), "warnings": 3}
    summary = json.loads(json.dumps(eddycast.info(many), allow_nan=False))
    assert summary["parameters"] == {"beta": {"least": 0, "most": 19, "values": 20}}
    assert summary["attributes"] == {"fill": None, "levels": [0, 1], "warnings": 3}


def test_a_model_is_described(cli, run):
    model = eddycast.train(run, architecture="linear", seed=3, out="model.safetensors")
    summary = cli("info model.safetensors --json").summary
    assert (summary["architecture"], summary["seed"]) == ("linear", 3)
    assert summary["parameters"] == {"beta": {"least": 0.5, "most": 1.5}}
    assert eddycast.info(model).items() <= summary.items()
    assert "no training curve" in cli("plot model.safetensors").refusal


def test_tensors_of_any_kind_are_described(tmp_path):
    write_tensors(tmp_path / "other.bin", "later", {"a": np.zeros((2, 3))}, {"size": 4})
    summary = eddycast.info(tmp_path / "other.bin")
    assert (summary["kind"], summary["arrays"]) == ("later", {"a": [2, 3]})


@pytest.mark.parametrize("name", ["run.nc", "run.nc.partial"])
def test_an_unfinished_output_says_so(cli, name):
    with pytest.raises(KeyboardInterrupt), workspace("run.nc", {"steps": 9}, 5, False) as work:
        (work.folder / "saved").touch()
        raise KeyboardInterrupt
    summary = cli(f"info {name} --json").summary
    assert (summary["kind"], summary["seed"], summary["settings"]) == (
        "unfinished",
        5,
        {"steps": 9},
    )
    assert "unfinished" in cli(f"plot {name}").refusal


@pytest.mark.parametrize("command", ["info", "plot"])
def test_bad_files_are_named(cli, tmp_path, command):
    (tmp_path / "notes.txt").write_text("hello")
    assert "no rows of numbers" in cli(f"{command} notes.txt").refusal
    assert "there is no file" in cli(f"{command} absent.nc").refusal
    assert "there is no model" in cli(f"{command} absent").refusal


@pytest.mark.parametrize("command", ["info", "plot"])
def test_a_huge_file_is_not_loaded(tmp_path, command):
    with netCDF4.Dataset(tmp_path / "huge.nc", "w") as file:  # 50 GB, of which little is stored
        for name, size in {"member": 1000, "time": 100_000, "y": 128}.items():
            file.createDimension(name, size)
        file.createVariable("time", "f8", "time")[:] = np.arange(100_000)
        u = file.createVariable(
            "u", "f4", tuple(file.dimensions), chunksizes=(1, 1000, 128), fill_value=np.nan
        )
        u[0, :1000] = 1
    function = getattr(eddycast, command)
    tracemalloc.start()
    function(tmp_path / "huge.nc")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
