import math

import equinox as eqx
import jax
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from eddycast import EddycastError
from eddycast.data.rings import ring_axes, with_shifts
from eddycast.data.trajectories import read_trajectories
from eddycast.emulators.balancing import balanced
from eddycast.emulators.basis import Basis
from eddycast.emulators.linear import fit_linear
from eddycast.emulators.local import Local


def drifting(shape, periodic, steps=1500, names="zyx"):
    """u' = 0.8 * (u moved on by one point along every axis) + noise."""
    values, names = np.random.default_rng(0).normal(size=(steps, *shape)), names[-len(shape) :]
    for step in range(1, steps):
        values[step] += 0.8 * np.roll(values[step - 1], 1, tuple(range(len(shape))))
    axes = {
        name: (name, np.arange(float(size)), {"modulo": size} if name in periodic else {})
        for name, size in zip(names, shape, strict=True)
    }
    return xr.Dataset({"u": (("time", *names), values)}, axes)


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=3))
def test_any_basis_gives_the_field_back(axes):
    grid = tuple(size for size, _ in axes)
    basis = Basis(grid, tuple(index for index, (_, ring) in enumerate(axes) if ring))
    fields = np.random.default_rng(0).normal(size=(2, math.prod(grid)))
    coefficients = basis.analyse(fields, np)
    assert coefficients.shape == (2, basis.parts, basis.modes)
    np.testing.assert_allclose(basis.synthesise(coefficients, np), fields, atol=1e-12)


def test_noise_on_two_rings_is_white_and_real():
    basis = Basis((4, 2, 6), (0, 2))
    impulses = np.eye(2 * basis.modes, dtype="f4").reshape(-1, 2, basis.modes) * basis.white_spread
    coefficients = np.asarray(jax.jit(basis.made_real)(impulses))
    fields = basis.synthesise(coefficients, np)
    np.testing.assert_allclose(fields.T @ fields, np.eye(48), atol=1e-5)
    np.testing.assert_allclose(basis.analyse(fields, np), coefficients, atol=1e-5)


def test_shifting_a_field_along_two_rings_shifts_the_set_of_outcomes(untrained):
    data = drifting((5, 3, 4), "zx", steps=40)  # z is resampled, y is padded, and x is whole
    model = untrained(Local, data, patch=2, width=8, depth=1)
    model = jax.tree_util.tree_map_with_path(
        lambda path, leaf: leaf * ("noise" not in jax.tree_util.keystr(path)), model
    )
    poses = 5 * 2
    words = np.zeros((2 * poses, 1, model.words), np.uint32)
    words[:, 0, 0] = 2 * np.tile(np.arange(poses), 2)
    window = data["u"].to_numpy()[:2].astype(np.float32)
    starts = np.repeat([window, np.roll(window, (2, 1), (1, 3))], poses, axis=0)

    @jax.jit
    def outcomes(starts):
        states = model.state_of(starts.reshape(-1, 2, 1, 60))
        return model.field_of(model.predict(states, np.zeros((len(starts), 0), "f4"), words))

    plain, shifted = np.asarray(outcomes(starts)).reshape(2, poses, 5, 3, 4)
    assert plain.std(axis=0).mean() > 1e-2
    gaps = np.abs(plain[:, None] - np.roll(shifted, (-2, -1), (1, 3))[None]).max(axis=(2, 3, 4))
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-4


def test_linear_recovers_a_process_in_three_dimensions(run):
    data = drifting((3, 4, 5), "zx")
    window = data["u"].to_numpy()[:8, None]
    after = run(fit_linear(read_trajectories(data)), window, members=512)[:, 0, 0]
    expected = 0.8 * np.roll(window[-1, 0], 1, (0, 1, 2))
    assert np.std(after.mean(axis=0) - expected) < 0.12
    assert after.std(axis=0).mean() == pytest.approx(1, rel=0.03)


def test_leading_patterns_carry_the_signal_of_a_large_masked_grid(run):
    random, x = np.random.default_rng(0), np.linspace(0, np.pi, 600).reshape(20, 30)
    phase = (0.5 * np.arange(400))[:, None, None]
    signal = 3 * np.sin(phase + 2 * x)
    values = np.where(x < 0.3, np.nan, signal + random.normal(size=signal.shape))
    data = read_trajectories(xr.Dataset({"u": (("time", "y", "x"), values)}), partial=True)
    model = fit_linear(data, {"patterns": 4})
    after = run(model, values[:8, None], members=64)[:, 0, 0]
    assert (np.isnan(after) == (x < 0.3)).all()
    assert np.nanstd(after.mean(axis=0) - signal[8]) < 0.3
    assert np.nanmean(after.std(axis=0)) == pytest.approx(1, rel=0.05)
    assert fit_linear(data).blueprint.count("patterns") == 25


def test_a_longitude_or_an_uneven_mask_rules_shifts_out():
    layout = read_trajectories(drifting((3, 4), ["y", "lon"], 5, ["y", "lon"])).layout
    land = np.zeros((1, 3, 4), bool)
    land[0, 1] = True
    assert ring_axes(with_shifts(layout, None)) == (0,)
    assert ring_axes(with_shifts(layout, land)) == ()
    assert ring_axes(with_shifts(layout, land, "lon")) == (1,)
    with pytest.raises(EddycastError, match="mask varies along y"):
        with_shifts(layout, land, "y")
    with pytest.raises(EddycastError, match="did you mean 'lon'"):
        with_shifts(layout, land, "long")


def test_balancing_restores_the_spectrum_of_a_model_that_leaks_energy(untrained, run):
    data = drifting((4, 6), "yx", steps=600)
    model = untrained(Local, data, width=4, depth=1, autoregression=1, balance=1200)
    leaky = eqx.tree_at(lambda m: m.base.coefficients, model, 0.93 * model.base.coefficients)
    window, sample = data["u"].to_numpy()[:8, None], read_trajectories(data)
    variances = [
        run(each, window, members=8, steps=400)[:, 50:].var() / data["u"].var().item()
        for each in (leaky, balanced(leaky, sample, seed=0))
    ]
    assert variances[0] < 0.8
    assert variances[1] == pytest.approx(1, abs=0.1)
