from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scipy.stats import norm

from eddycast.assimilation.batches import run_method

RING, PLAIN = ("ring", {}), ("line", {"plain": 1})


def infer(learned, observations):
    return run_method(learned.network, learned.model, observations, 0).estimate


def test_on_one_row_the_product_is_exact_and_so_is_its_bound(walk, walk_model, untrained):
    learned, observations = untrained(
        walk(30, size=5).observations, walk_model(5, "ring"), "dmm", ""
    )
    row, network = observations[:1, :1], learned.network
    estimate = infer(learned, row)
    np.testing.assert_allclose(estimate.mean, row.values / 3, atol=1e-5)
    np.testing.assert_allclose(estimate.variance, 2 / 3, rtol=1e-5)
    bounds = jax.jit(jax.vmap(partial(network.lower_bound, learned.model), (None, 0)))(
        row[0], jax.random.split(jax.random.key(0), 4000)
    )
    exact = norm.logpdf(row.values, 0, 3**0.5).sum()
    assert np.mean(bounds) == pytest.approx(exact, abs=4 * float(np.std(bounds)) / 4000**0.5)


@pytest.mark.parametrize(("geometry", "settings"), [RING, PLAIN])
def test_sequences_of_unequal_length_together_are_as_one_by_one(
    walk, walk_model, untrained, geometry, settings
):
    data, tables = walk(3, 25, 5).observations, walk_model(5, geometry)
    data["x"][0, 1:] = data["x"][1, 3:] = data["x"][1, 1, 2] = np.nan
    learned, observations = untrained(data, tables, "dmm", "", shake=0.2, **settings)
    together = infer(learned, observations)
    for member, length in [(0, 1), (1, 3)] if geometry == "ring" else [(1, 3)]:
        alone = infer(learned, observations[member : member + 1, :length])
        for one, all_three in zip(alone, together, strict=True):
            np.testing.assert_allclose(one[0], all_three[member, :length], rtol=1e-4, atol=1e-4)


def test_rows_far_apart_and_listed_sites_are_as_rows_with_gaps(walk, walk_model, untrained):
    data, tables = walk(3, 25, 5).observations, walk_model(5, "ring")
    data["x"][:, 1::2] = data["x"][..., [0, 2, 3]] = np.nan
    learned, observations = untrained(data, tables, "dmm", "", shake=0.2)
    sparse = observations[:, ::2]
    channels = np.broadcast_to(np.array([[4], [1]]), (3, 13, 2, 1))
    sparse = replace(
        sparse,
        values=sparse.values[..., [4, 1]],
        channels=channels,
        weights=np.ones(channels.shape),
        stride=2,
    )
    wanted = infer(learned, observations).mean[:, ::2]
    np.testing.assert_allclose(infer(learned, sparse).mean, wanted, atol=1e-4)


@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0.0), (1.0, 1e7)])
def test_other_units_give_the_same_estimate(walk, walk_model, untrained, factor, offset):
    data, tables = walk(3, 25, 5).observations, walk_model(5, "ring")
    wanted = infer(*untrained(data, tables, "dmm", "", shake=0.2))
    tables = walk_model(5, "ring", 0.5 * factor**2, 2 * factor**2)
    tables["initial"] = {"mean": offset, "variance": factor**2}
    got = infer(*untrained(data * factor + offset, tables, "dmm", "", shake=0.2))
    np.testing.assert_allclose((got.mean - offset) / factor, wanted.mean, atol=1e-3)
    np.testing.assert_allclose(got.variance / factor**2, wanted.variance, rtol=1e-3)
