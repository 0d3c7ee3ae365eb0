import json

import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast.data.netcdf import provenance
from eddycast.events.jets import count_jets
from eddycast.events.regimes import conclude_regimes, tally_pairs


def mapped_chain(seed):
    """Two and three jets, whose rates are equal where a small parameter is 1.6e-7."""
    random, values = np.random.default_rng(seed), np.linspace(1e-7, 3e-7, 9).repeat(16)
    counts = [np.full(len(values), 2)]
    for _ in range(2000):
        leaves = random.random(len(values)) < np.where(counts[-1] == 2, 5e5 * values, 0.08)
        counts.append(np.where(leaves, 5 - counts[-1], counts[-1]))
    counts = np.array(counts).T
    pairs = tally_pairs(counts[:, :-1], counts[:, 1:], np.ones((len(values), 2000), bool))
    raw = {"pairs": (("member", "before", "after"), pairs), "member_value": ("member", values)}
    return conclude_regimes(xr.Dataset(raw, attrs=provenance("regimes", {"parameter": "b"}, 0)))


def test_intervals_cover_the_shares_rates_and_crossing_of_a_known_chain():
    maps = xr.concat([mapped_chain(seed) for seed in range(20)], "seed", data_vars="all")
    rises = 5e5 * maps["b"]
    for intervals, truth, widest in (
        (maps["rate_interval"].sel(jets=2, to=3), rises, 0.025),
        (maps["share_interval"].sel(jets=3), rises / (rises + 0.08), 0.08),
        (maps["crossing_interval"], 1.6e-7, 4e-8),
    ):
        low, high = intervals.sel(end="low"), intervals.sel(end="high")
        assert ((low < truth) & (truth < high)).mean() >= 0.85
        assert (high - low).max() < widest
    assert [*json.loads(maps.attrs["summary"])["crossings"]] == ["2 to 3 jets"]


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
    with pytest.warns(eddycast.EddycastWarning, match="seldom changed"):
        xr.testing.assert_equal(eddycast.merge(["1.nc", "0.nc"]), result)


def test_a_map_is_against_one_parameter():
    with pytest.raises(eddycast.EddycastError, match="one parameter"):
        eddycast.regimes("jets", settings={"beta": 1})
