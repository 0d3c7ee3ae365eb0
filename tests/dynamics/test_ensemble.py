from copy import deepcopy

import equinox as eqx
import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from eddycast.dynamics.ensemble import Cursor, Ensemble, stream
from eddycast.dynamics.interface import Dynamics, Tiling
from eddycast.dynamics.keys import hashed
from eddycast.systems.settings import Request, deal_members


class Clock(Dynamics):
    """Its state is its member's number plus the time reached, in thousandths."""

    compiled: bool = eqx.field(static=True)
    interval = 0.001
    tiling = Tiling(members=2, steps=3, workers=2)

    @property
    def traceable(self):
        return self.compiled

    def step(self, state, parameters, time, key):
        return parameters["number"] + time + self.interval

    def observe(self, state):
        return state[None]


@given(
    st.integers(1, 21),
    st.integers(1, 10),
    st.sets(st.integers(1, 9)),
    st.integers(0, 30),
    st.booleans(),
)
def test_every_step_comes_once_even_across_a_stop(members, steps, stops, pause, compiled):
    numbers, stops = np.arange(members), sorted(stop for stop in stops if stop < steps)
    start = numbers.astype(np.float32).__getitem__
    ensemble = Ensemble(Clock(compiled), start, {"number": numbers * 1.0}, numbers, seed=0)
    cursor, chunks = Cursor.at_start(ensemble), []
    for chunk in stream(ensemble, steps, cursor, stops):
        chunks.append(chunk)
        if len(chunks) > pause:
            break
    chunks += stream(ensemble, steps, deepcopy(cursor), stops)

    total = np.zeros((members, steps))
    for chunk in chunks:
        total[chunk.members, np.array(chunk.steps) - 1] += chunk.outputs.seen[..., 0]
        assert not set(stops) & set(chunk.steps[:-1])
    expected = numbers[:, None] + np.arange(1, steps + 1)[None] / 1000
    np.testing.assert_allclose(total, expected, atol=1e-5)


@given(st.integers(1, 5), st.integers(1, 4), st.integers(1, 3))
def test_streams_are_distinct_and_outlast_a_larger_ensemble(members, starts, values):
    requests = {"a": Request(tuple(map(float, range(values))))}
    few, more = (
        deal_members(m, {}, np.arange(starts), requests, 0) for m in (members, members + 2)
    )
    assert len(set(more.streams)) == starts * values * (members + 2)
    np.testing.assert_array_equal(
        few.streams.reshape(-1, members), more.streams.reshape(-1, members + 2)[:, :members]
    )


@given(seed=st.integers(0, 2**31 - 1), number=st.integers(0, 2**31 - 1))
def test_the_unrolled_hash_is_jaxs_own(seed, number):
    key = jax.random.key(seed)
    expected = jax.random.key_data(jax.random.fold_in(key, number))
    np.testing.assert_array_equal(hashed(key, np.array([number]))[0], expected)
