import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import eddycast
from eddycast.systems.catalogue import find_system


def step(name, state, **settings):
    kind = find_system(name)
    values = {key: each.default for key, each in kind.settings.items()} | settings
    shared = {key: values.pop(key) for key, each in kind.settings.items() if each.shared}
    system = kind.build(shared, {key: np.array([each]) for key, each in values.items()}, False)
    with jax.enable_x64():
        return np.asarray(jax.jit(system.mean_step)(state, values, 0.0))


def lorenz96(_, x):
    return np.array([(x[(i + 1) % 5] - x[i - 2]) * x[i - 1] - x[i] + 6 for i in range(5)])


def lorenz63(_, x):
    return [10 * (x[1] - x[0]), 28 * x[0] - x[1] - x[0] * x[2], x[0] * x[1] - 8 / 3 * x[2]]


def kuramoto_sivashinsky(_, u):
    def derivative(field, order):
        return np.fft.irfft((2j * np.pi / 22 * np.arange(17)) ** order * np.fft.rfft(field))

    return -derivative(u**2 / 2, 1) - derivative(u, 2) - 0.8 * derivative(u, 4)


@pytest.mark.parametrize(
    ("name", "tendency", "state", "settings"),
    [
        ("lorenz96", lorenz96, np.array([1.0, -2, 4, 0, 3]), {"forcing": 6}),
        ("lorenz63", lorenz63, np.array([1.0, 2, 20]), {}),
        (
            "kuramoto-sivashinsky",
            kuramoto_sivashinsky,
            np.sin(np.arange(32) * np.pi / 16),
            {"length": 22, "viscosity": 0.8},
        ),
    ],
)
def test_steps_converge_to_the_equations_at_fourth_order(name, tendency, state, settings):
    exact = solve_ivp(tendency, (0, 0.4), state, "DOP853", rtol=1e-13, atol=1e-14).y[:, -1]
    steps = (0.1, 0.05) if "length" in settings else (0.01, 0.005)
    coarse, fine = (
        abs(
            step(name, state, size=len(state), interval=0.4, time_step=dt, **settings) - exact
        ).max()
        for dt in steps
    )
    assert fine < 1e-4
    assert np.log2(coarse / fine) == pytest.approx(4, abs=0.6)


def test_lorenz96_has_its_known_climate():
    run = eddycast.simulate("lorenz96", steps=200, members=20, seed=0)
    assert run.site.attrs["modulo"] == 40
    assert_allclose([run.x.mean(), run.x.std()], [2.34, 3.64], rtol=0.04)


def test_an_autoregression_starts_from_its_stationary_law():
    settings = {"coefficient": 0.8, "noise_variance": 0.36, "offset": 1}
    x = eddycast.simulate("linear", steps=2, members=5000, settings=settings, seed=0).x[..., 0]
    assert_allclose(x.mean("member"), 5, atol=0.05)
    assert_allclose(np.cov(x.T), [[1, 0.8], [0.8, 1]], atol=0.06)
