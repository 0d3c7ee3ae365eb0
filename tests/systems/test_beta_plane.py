from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from eddycast.systems.beta_plane import scheme
from eddycast.systems.beta_plane.kernel.passes import points_for
from eddycast.systems.beta_plane.spectral import as_spectrum
from eddycast.systems.beta_plane.system import BetaPlane

INVISCID = {"drag": 0, "hyperviscosity": 0, "injection": 0}
KEYS = jax.random.split(jax.random.key(0), 8)
step_in_jax = jax.jit(BetaPlane.step_batch)


def build(members=1, **given):
    values = {name: setting.default for name, setting in BetaPlane.settings.items()}
    values |= {"n": 32, "forcing_wavenumber": 5, "forcing_width": 1, "interval": 2} | given
    shared = {name: values.pop(name) for name, each in BetaPlane.settings.items() if each.shared}
    parameters = {name: np.broadcast_to(np.float32(v), members) for name, v in values.items()}
    return BetaPlane.build(shared, parameters, save_field=True), parameters


def step(solver, states, parameters, keys=KEYS):
    method = BetaPlane.step_batch if solver.kernel_points else step_in_jax
    return np.asarray(
        method(solver, states, parameters, np.zeros(len(states)), keys[: len(states)])
    )


def state_of(solver, psi):
    """From a streamfunction on the grid, as (y, x)."""
    limit = solver.band.limit
    psi_hat = np.fft.rfft2(psi, norm="forward")[np.arange(-limit, limit + 1), : limit + 1]
    return np.stack([psi_hat.real, psi_hat.imag])[None].astype(np.float32)


def random_flow(n, speed=0.5, seed=0):
    k = np.fft.fftfreq(n, 1 / n)
    kx, ky = np.meshgrid(k, k)
    shape = (np.maximum(abs(kx), abs(ky)) < n / 3) * np.hypot(kx, ky) / (4 + kx**2 + ky**2) ** 2
    psi_hat = np.fft.fft2(np.random.default_rng(seed).standard_normal((n, n))) * shape
    return np.fft.ifft2(psi_hat).real * speed / abs(np.fft.ifft2((kx + 1j * ky) * psi_hat)).max()


def diagnose(solver, state):
    return jax.device_get(jax.jit(BetaPlane.diagnose)(solver, state, {}))


def textbook(psi, beta, drag, hyperviscosity, duration, steps):
    """Plain RK4 in float64 on the vorticity equation, sharing nothing with the solver."""
    n = len(psi)
    kx, ky = np.meshgrid(*[np.fft.fftfreq(n, 1 / n)] * 2)
    k2, kept = kx**2 + ky**2, np.maximum(abs(kx), abs(ky)) < n / 3
    damping = drag + hyperviscosity * (np.sqrt(k2) / (n / 3)) ** 16

    def grid(spectrum):
        return np.fft.ifft2(spectrum).real

    def tendency(zeta):
        stream = -zeta / np.maximum(k2, 1)
        u, v = grid(-1j * ky * stream), grid(1j * kx * stream)
        advection = np.fft.fft2(u * grid(1j * kx * zeta) + v * grid(1j * ky * zeta))
        return kept * (-advection - beta * 1j * kx * stream - damping * zeta)

    zeta, dt = -k2 * np.fft.fft2(psi), duration / steps
    for _ in range(steps):
        a = tendency(zeta)
        b = tendency(zeta + dt / 2 * a)
        c = tendency(zeta + dt / 2 * b)
        zeta = zeta + dt / 6 * (a + 2 * b + 2 * c + tendency(zeta + dt * c))
    return grid(zeta), grid(1j * ky * zeta / np.maximum(k2, 1)).mean(axis=1)


def distance(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("n", [32, 33])
def test_follows_a_float64_oracle_while_the_flow_changes_completely(n):
    physics = {"beta": 2.0, "drag": 0.02, "hyperviscosity": 0.5}
    solver, parameters = build(n=n, interval=6, max_step=0.02, injection=0, pad=0, **physics)
    assert bool(solver.kernel_points) == (n == 32 and jax.default_backend() == "cpu")
    psi = random_flow(n)
    before = state_of(solver, psi)
    after = step(solver, before, parameters)[0]
    vorticity, zonal = textbook(psi, **physics, duration=6, steps=600)
    assert distance(diagnose(solver, before[0])["vorticity"], vorticity) > 1
    assert distance(diagnose(solver, after)["vorticity"], vorticity) < 1e-4
    assert distance(solver.observe(after)[0], zonal) < 1e-4


def test_a_rossby_wave_goes_west_at_its_frequency_and_decays_by_drag():
    solver, parameters = build(beta=1.3, drag=0.1, hyperviscosity=0, injection=0)
    x, y = np.meshgrid(*[np.arange(32) * 2 * np.pi / 32] * 2)
    after = step(solver, state_of(solver, 0.05 * np.cos(2 * x - 3 * y)), parameters)
    frequency = -1.3 * 2 / 13
    wave = 0.05 * np.exp(-0.1 * 2) * np.cos(2 * x - 3 * y - frequency * 2)
    assert distance(after, state_of(solver, wave)) < 1e-5


def test_converges_at_fourth_order_with_beta():
    psi, errors = random_flow(32, speed=1), []  # fast, to keep the errors above rounding
    exact, _ = textbook(psi, beta=3.0, drag=0, hyperviscosity=0, duration=2, steps=400)
    for dt in (0.2, 0.1, 0.05):
        solver, parameters = build(beta=3.0, max_step=dt, **INVISCID)
        after = step(solver, state_of(solver, psi), parameters)[0]
        errors.append(distance(diagnose(solver, after)["vorticity"], exact))
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 4, atol=0.25)


def test_conserves_energy_and_enstrophy_without_damping():
    solver, parameters = build(interval=6, max_step=0.02, **INVISCID)
    psi = random_flow(32)
    state = state_of(solver, psi)
    before, after = diagnose(solver, state[0]), diagnose(solver, step(solver, state, parameters)[0])
    assert before["enstrophy"] == pytest.approx(np.mean(before["vorticity"] ** 2) / 2, rel=1e-5)
    assert before["energy"] == pytest.approx(-np.mean(psi * before["vorticity"]) / 2, rel=1e-5)
    assert distance(after["vorticity"], before["vorticity"]) > 0.5
    for name in ("energy", "enstrophy"):
        assert after[name] == pytest.approx(before[name], rel=5e-5)


def test_each_member_is_forced_at_its_own_rate_and_scale_on_eddies_alone():
    injection, centre = np.repeat([1e-9, 4e-9], 64), np.repeat([3.0, 7.0], 64)
    given = {"injection": injection, "forcing_wavenumber": centre, "forcing_width": 0.6}
    solver, parameters = build(128, max_step=0.1, **INVISCID | given)
    rest = np.zeros((128, 2, *solver.band.shape), np.float32)
    after = step(solver, rest, parameters, jax.random.split(KEYS[0], 128))
    power = (after**2).sum(axis=1) * solver.band.k_squared
    rates = power.sum(axis=(1, 2)) / solver.interval / injection
    for half in (slice(64), slice(64, None)):
        assert abs(rates[half].mean() - 1) < 3 * rates[half].std() / 8 < 0.15
        scale = np.average(np.sqrt(solver.band.k_squared), weights=power[half].mean(axis=0))
        assert scale == pytest.approx(centre[half][0], abs=0.3)
    assert power[..., 0].sum() < 1e-5 * power.sum()


# Two equal passes, two unequal ones, odd radices, three passes, and a prime that is padded to 48.
@pytest.mark.parametrize("n", [32, 240, 256, 512, 43])
def test_the_kernel_equals_jax(n):
    solver, parameters = build(2, n=n, interval=64 / n, beta=[0.5, 2.0], injection=1e-3)
    states = np.concatenate([state_of(solver, random_flow(n, seed=seed)) for seed in (1, 2)])
    kernel = step(replace(solver, kernel_points=points_for(n, pad=True)), states, parameters)
    in_jax = step(replace(solver, kernel_points=None), states, parameters)
    weights = solver.band.k_squared
    assert distance(kernel * weights, states * weights) > 0.05
    assert distance(kernel * weights, in_jax * weights) < 2e-5


def test_a_slow_grid_is_padded_unless_its_run_began_without():
    assert [points_for(208, pad) for pad in (True, False)] == [256, 208]
    assert [points_for(100, pad) for pad in (True, False)] == [128, None]


def test_the_step_follows_the_speed():
    solver, parameters = build(interval=100, injection=0)
    own = {name: values[0] for name, values in parameters.items()}
    count = jax.jit(
        lambda s: scheme.count_substeps(solver.band, as_spectrum(s), own, solver.control)
    )
    slow, fast = (count(state_of(solver, random_flow(32, speed))[0]) for speed in (1, 3))
    assert fast / slow == pytest.approx(3, rel=0.01)
    assert 100 / slow * solver.band.limit <= 2.8
    assert count(jnp.full((2, *solver.band.shape), jnp.nan)) == 0


@pytest.mark.parametrize("points", [32, None])
def test_an_unstable_interval_is_redone_at_half_the_step_or_else_marked(points):
    def moved(dt):
        solver, parameters = build(interval=24, courant=100, max_step=dt, beta=0, injection=0)
        state = state_of(solver, random_flow(32, speed=1))
        return step(replace(solver, kernel_points=points), state, parameters)

    assert distance(moved(1), moved(0.5)) < 1e-6 < distance(moved(0.5), moved(0.25))
    assert np.isnan(moved(3)).all()
