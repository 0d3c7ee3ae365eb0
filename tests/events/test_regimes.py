import json

import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast.data.netcdf import provenance
from eddycast.events.jets import count_jets
from eddycast.events.regimes import conclude_regimes, tally_pairs


def test_shares_rates_and_the_crossing_of_a_known_chain_are_recovered():
    random, betas = np.random.default_rng(0), np.linspace(1, 3, 9).repeat(16)
    counts = [np.full(len(betas), 2)]
    for _ in range(4000):  # the two rates are equal at 1.6
        leaves = random.random(len(betas)) < np.where(counts[-1] == 2, 0.05 * betas, 0.08)
        counts.append(np.where(leaves, 5 - counts[-1], counts[-1]))
    counts = np.array(counts).T
    pairs = tally_pairs(counts[:, :-1], counts[:, 1:], np.ones((len(betas), 4000), bool))
    raw = {"pairs": (("member", "before", "after"), pairs), "member_value": ("member", betas)}
    result = conclude_regimes(xr.Dataset(raw, attrs=provenance("regimes", {"parameter": "b"}, 0)))

    rises = 0.05 * result["b"]
    np.testing.assert_allclose(result["rate"].sel(jets=2, to=3), rises, rtol=0.06)
    low, high = result["share_interval"].sel(jets=3).T
    assert ((low < rises / (rises + 0.08)) & (rises / (rises + 0.08) < high)).sum() >= 8
    assert (high - low).max() < 0.04
    low, high = json.loads(result.attrs["summary"])["crossings"]["2 to 3 jets"]["interval"]
    assert low < 1.6 < high < low + 0.3


def test_a_map_counts_what_a_forecast_shows_and_its_shards_merge(cli, tmp_path):
    asked = {"settings": {"beta": [0.6, 2.4]}, "members": 8, "seed": 1}
    runs = eddycast.forecast("jets", steps=150, out="truth.nc", **asked)
    line = "regimes jets --set beta=0.6:2.4 --points 2 --members 8 --steps 149 --spin-up 1 --seed 1"
    outcome = cli(f"{line} --truth truth.nc --out map.nc --plot map.png --json")
    result = xr.load_dataset("map.nc")
    counts = count_jets(runs["u"].to_numpy())[:, 1:].reshape(2, -1)
    expected = (counts[..., None] == result["jets"].to_numpy()).mean(axis=1)
    np.testing.assert_allclose(result["share"], expected, atol=0.02)
    np.testing.assert_allclose(result["truth_share"], expected)
    assert outcome.summary["preferred"][0] < outcome.summary["preferred"][1]
    assert "2.4 the number of jets seldom changed" in outcome.err

    for shard in range(2):
        assert cli(f"{line} --truth truth.nc --shard {shard}/2 --out {shard}.nc").code == 0
    xr.testing.assert_equal(eddycast.merge(["1.nc", "0.nc"]), result)


def test_a_map_is_against_one_parameter():
    with pytest.raises(eddycast.EddycastError, match="one parameter"):
        eddycast.regimes("jets", settings={"beta": 1})
