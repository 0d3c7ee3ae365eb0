import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import eddycast
from eddycast.data.shards import Shard

RUN = "simulate lorenz96 --set forcing=7:9 --set noise_variance=0.1 --members 150 --steps 30"
RUN += " --restart-every 20 --spin-up 0 --seed 5"


@given(st.integers(1, 50), st.integers(0, 500))
def test_shards_cover_every_member_once(total, more):
    shares = [Shard(number, total).of(total + more) for number in range(total)]
    assert [member for share in shares for member in share] == list(range(total + more))


def test_shards_of_a_run_merge_into_the_whole_run_and_faults_are_named(cli, monkeypatch):
    monkeypatch.setattr("eddycast.data.shards._VALUES_PER_COPY", 500)
    assert cli(f"{RUN} --out whole.nc").code == 0
    for number in range(4):
        assert cli(f"{RUN} --shard {number}/4 --out {number}.nc").code == 0
    assert cli("merge 3.nc 1.nc 0.nc 2.nc --out merged.nc").code == 0
    xr.testing.assert_identical(xr.load_dataset("merged.nc"), xr.load_dataset("whole.nc"))

    assert "shards 1, 3 of 4 are missing" in cli("merge 0.nc 2.nc --out no.nc").refusal
    assert "both shard 0" in cli("merge 0.nc 0.nc --out no.nc").refusal
    assert "not a shard" in cli("merge whole.nc --out no.nc").refusal
    assert cli(f"{RUN.replace('seed 5', 'seed 6')} --shard 1/4 --out other.nc").code == 0
    assert "differ in their seed" in cli("merge 0.nc other.nc 2.nc 3.nc --out no.nc").refusal
    assert "same --seed" in cli(f"{RUN.replace('--seed 5', '')} --shard 0/4 --out no.nc").refusal
    assert "I from 0" in cli(f"{RUN} --shard 4/4 --out no.nc").refusal


def test_shards_of_a_forecast_merge_into_the_same_members():
    asked = {"settings": {"beta": "0.5:2"}, "members": 16, "steps": 5, "seed": 1}
    shards = [eddycast.forecast("jets", shard=f"{n}/3", **asked) for n in range(3)]
    xr.testing.assert_identical(eddycast.merge(shards), eddycast.forecast("jets", **asked))


@pytest.mark.parametrize("method", ["direct", "splitting"])
def test_shards_of_odds_merge_into_the_same_odds(method):
    start = eddycast.simulate("linear", steps=1, members=2, settings={"coefficient": 0.8}, seed=0)
    asked = {"above": "x=4", "steps": 20, "members": 100, "method": method, "seed": 1}
    shards = [eddycast.events("linear", start, shard=f"{n}/3", **asked) for n in range(3)]
    whole = eddycast.events("linear", start, **asked)
    xr.testing.assert_identical(eddycast.merge(shards), whole)
    assert np.ptp(whole["case_probability"].to_numpy()) > 0
