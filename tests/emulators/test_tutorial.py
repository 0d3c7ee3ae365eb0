import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

TUTORIAL = Path(__file__).parents[2] / "docs" / "own-data.md"


def test_the_tutorial_runs_and_its_forecasts_are_right(cli):
    made, summaries = {}, []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.S):
        if language == "python":
            exec(code, made)
        else:
            lines = [line.removeprefix("eddycast ") for line in code.splitlines()]
            summaries += [cli(f"{line} --json").summary for line in lines]
    _, trained, verified, _, sea, _ = summaries

    assert (trained["variables"], [*trained["forcings"]]) == (["level", "temperature"], ["rain"])
    assert trained["season"] == pytest.approx(12)
    assert trained["training"]["left_out"]["single_values"] == 3
    assert "of persistence's" in trained["training"]["comparison"]
    assert not any("trained on" in warning for warning in verified["warnings"])
    assert verified["pooled"]["variables"]["level"]["crps_ratio"]["persistence"]["1"] < 0.2
    lake, hidden = xr.load_dataset("lake.nc").mean("member"), made["table"]["2025":]
    np.testing.assert_array_equal(lake["level"].coords[lake["level"].dims[0]], hidden.index)
    assert np.std(lake["level"].to_numpy() - hidden["level"]) < 0.06
    assert np.std(lake["temperature"].to_numpy() - hidden["temperature"]) < 0.8

    assert sea["training"]["left_out"]["masked_points"] == 6
    first = xr.load_dataset("sea-forecast.nc")["sst"][:, 0].mean("member")
    np.testing.assert_array_equal(first.isnull(), made["land"])
    drifted = 0.9 * np.roll(made["anomaly"][-1] * ~made["land"], 1, axis=1)
    assert np.nanstd(first - (made["sst"] - made["anomaly"])[-1] - drifted) < 0.2
