import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast.events.jets import count_jets


def test_forecast_jets_needs_no_start(cli):
    summary = cli("forecast jets --members 4 --steps 3 --out f.nc --json").summary
    assert summary["parameters"]["beta"] == [0.9]
    assert xr.load_dataset("f.nc")["time"].to_numpy().tolist() == [100, 200, 300]
    assert cli("info jets --json").summary["architecture"] == "local"


def test_each_beta_starts_from_its_own_state_and_keeps_the_solvers_climate():
    model = eddycast.load_model("jets")
    run = eddycast.forecast(model, settings={"beta": [0.45, 2.55]}, members=2, steps=1500, seed=0)
    assert len(set(run["start_member"].to_numpy())) == 2
    u = run["u"].to_numpy().reshape(2, 2, 1500, 256)
    # The solver's figures, with room for two short runs.
    np.testing.assert_allclose(u.std(axis=(1, 2, 3)), [0.037, 0.039], rtol=0.08)
    np.testing.assert_allclose(np.diff(u, axis=2).std(axis=(1, 2, 3)), [0.0057, 0.0031], rtol=0.1)
    counts = count_jets(u.reshape(4, 1500, 256)).reshape(2, -1)
    assert np.median(counts[0]) == 2 and np.median(counts[1]) in (3, 4)


def test_a_truth_whose_files_give_different_constants_keeps_its_linear_baseline():
    runs = eddycast.forecast("jets", members=4, steps=60, seed=0)
    truth = [runs.isel(member=[0, 1]), runs.isel(member=[2, 3]).drop_vars("drag")]
    result = eddycast.verify("jets", truth, leads=2, starts=8, members=2, repeats=2, seed=0)
    assert "linear" in result["forecaster"]


def test_another_model_needs_a_start():
    runs = eddycast.forecast("jets", members=4, steps=60, seed=0)
    with pytest.raises(eddycast.EddycastError, match="give --start"):
        eddycast.forecast(eddycast.train(runs, architecture="linear"), steps=1)
