import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from eddycast.assimilation.learning.layers import Quadratic, Wiring
from eddycast.assimilation.learning.parts import apply
from eddycast.assimilation.learning.windows import Windows, hold_out
from eddycast.assimilation.observations import Observations


def test_the_banded_jacobian_and_its_gradient_are_those_of_plain_differentiation():
    random, wiring = np.random.default_rng(0), Wiring(7, 7, 2)
    network = Quadratic.drawn(random, wiring.identity, 3)
    network = jax.tree.map(lambda x: random.normal(size=x.shape).astype("f4"), network)

    def derivatives(function):
        def total(network, x):
            return (jax.jacfwd(function, 1)(network, x) ** 2).sum() + function(network, x).sum()

        return jax.jit(jax.value_and_grad(total, (0, 1)))(network, jnp.linspace(-1, 1, 7))

    ours = derivatives(lambda network, x: apply(wiring, network, x))
    plain = derivatives(lambda network, x: network(wiring.gather(x)).ravel())
    for got, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3)


def test_the_gated_transition_follows_its_equations(walk, walk_model, untrained):
    learned, _ = untrained(walk(30).observations, walk_model(), "dmm", "transition", shake=0.5)
    part, state = learned.model.transition.dynamics, np.array([0.3, -2.0, 1.0])

    def affine(layer, x):
        return x @ layer.weight + layer.bias

    def perceptron(network, x):
        return affine(network.output, np.maximum(affine(network.hidden, x), 0))

    z = (state - part.scale.centre) / part.scale.spread
    g, h = expit(perceptron(part.gate, z)), perceptron(part.proposal, z)
    mean = part.scale.centre + part.scale.spread * ((1 - g) * affine(part.direct, z) + g * h)
    variance = np.logaddexp(0, affine(part.variance, np.maximum(h, 0)))
    got = jax.jit(lambda x: (part.mean_step(x, {}, 0), part.noise_variance(x, {})))(state)
    np.testing.assert_allclose(got[0], mean, rtol=1e-4)
    np.testing.assert_allclose(got[1], variance * (part.change * part.scale.spread) ** 2, rtol=1e-3)


def test_a_flow_on_a_ring_treats_sites_alike_and_stays_bounded(walk, walk_model, untrained):
    data, tables = walk(30, size=8).observations, walk_model(8, "ring")
    flow = untrained(data, tables, "filter", "transition", shake=0.2)[0].model.transition.dynamics
    step, state = jax.jit(lambda x: flow.mean_step(x, {}, 0)), np.linspace(-3, 3, 8)
    assert np.abs(step(state) - state).max() > 0.1
    np.testing.assert_allclose(step(np.roll(state, 3)), np.roll(step(state), 3), atol=1e-5)
    state *= 1e6
    for _ in range(200):
        state = step(state)
    assert np.abs(state - flow.scale.centre).max() <= 20.001 * flow.scale.spread


def test_gross_outliers_barely_move_the_first_guesses(walk, walk_model, untrained):
    clean = walk(200, size=8).observations
    dirty = clean.where(np.random.default_rng(1).random(clean["x"].shape) > 0.005, 1e4)
    before, after = (
        untrained(data, walk_model(8, "ring"), "filter", "transition")[0].guesses
        for data in (clean, dirty)
    )
    assert after.state.spread == pytest.approx(before.state.spread, rel=0.05)
    assert (before.change * before.state.spread) ** 2 == pytest.approx(0.5, rel=0.3)


@given(st.integers(1, 40), st.integers(12, 90), st.integers(2, 60), st.floats(0, 0.4))
def test_windows_cover_all_that_is_not_held_out(sequences, rows, window, gaps):
    values = np.arange(sequences * rows, dtype=float).reshape(sequences, rows, 1)
    values[:, 10:][np.random.default_rng(0).random((sequences, rows - 10)) < gaps] = np.nan
    training, held = hold_out(Observations(values, np.zeros(values.shape[:2])), "the data")
    cut = Windows.cut(training, window)
    drawn = np.concatenate([training.values[s, t : t + cut.rows] for s, t in cut.starts])
    assert cut.rows <= window and len(drawn) == len(cut.starts) * cut.rows
    seen, kept, everything = (set(x[np.isfinite(x)]) for x in (drawn, held.values, values))
    assert kept and not seen & kept and seen | kept == everything
