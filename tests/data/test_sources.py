import os
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast import EddycastError
from eddycast.data.trajectories import read_trajectories


def noise():
    return xr.Dataset({"wind": ("time", np.random.default_rng(0).standard_normal(60))})


@pytest.mark.parametrize("marker", ["missing_value", "_FillValue"])
def test_values_marked_missing_in_memory_are_not_taken_for_data(marker):
    data = noise()
    data["wind"][5] = data["wind"].attrs[marker] = -9999.0
    read = read_trajectories(data, "wind")
    assert ([len(segment.values) for segment in read.segments], read.incomplete) == ([5, 54], 1)
    assert read.layout.variables[0].attributes == {}
    assert (data["wind"][5], data["wind"].attrs) == (-9999, {marker: -9999})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_records_that_a_stopped_model_never_wrote_are_missing(tmp_path, dtype):
    with netCDF4.Dataset(tmp_path / "stopped.nc", "w") as file:
        file.createDimension("time", 10)
        file.createVariable("wind", dtype, ("time",))[:8] = np.arange(8)
    read = read_trajectories(tmp_path / "stopped.nc")
    assert (read.segments[0].values.max(), read.incomplete) == (7, 2)


@pytest.fixture
def files(cli):
    noise().to_netcdf("data.nc")
    eddycast.train("data.nc", architecture="linear", seed=0, out="model.safetensors")


def test_an_output_never_replaces_its_data(cli, files):
    before = Path("data.nc").read_bytes()
    for command in ("train --updates 1", "tune --updates 1", "verify model.safetensors"):
        line = f"{command} data.nc --out {Path.cwd()}/data.nc --overwrite"
        assert "is an input too" in cli(line).refusal
    assert Path("data.nc").read_bytes() == before


def test_a_wrong_kind_of_input_is_named(cli, files):
    assert "is data and not a model" in cli("verify data.nc model.safetensors").refusal
    assert "is a model and not data" in cli("train model.safetensors --out new").refusal
    assert "is a folder" in cli("train . --out new").refusal
    with pytest.raises(EddycastError, match="of type dict"):
        eddycast.train({"wind": [1, 2]})


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_or_device_is_never_replaced_by_a_file(cli, files):
    os.mkfifo("pipe")
    assert "a pipe" in cli("train data.nc --architecture linear --out pipe --overwrite").refusal
    assert Path("pipe").is_fifo()
