import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import find_peaks

import eddycast
from eddycast.events.jets import count_jets, first_count, next_count


def latitudes(points):
    return np.arange(points) * 2 * np.pi / points


def wandering(seed, points=64, times=200):
    """Profiles whose peaks come and go. The same seed gives the same flow on any grid."""
    random = np.random.default_rng(seed)
    modes = random.normal(size=(times, 10, 2)) @ [1, 1j]
    for time in range(1, times):
        modes[time] = 0.95 * modes[time - 1] + 0.3 * modes[time]
    return (modes @ np.exp(1j * np.outer(np.arange(1, 11), latitudes(points)))).real


@pytest.mark.parametrize("jets", [1, 2, 3, 7])
def test_a_wave_has_one_jet_for_each_crest_even_across_the_edge(jets):
    assert count_jets(np.cos(jets * latitudes(64))[None]).tolist() == [jets]


@given(seed=st.integers(0, 999))
def test_the_count_matches_scipys_prominences(seed):
    profiles, expected = wandering(seed, 256, 60), []
    spectra = np.fft.rfft(profiles) * np.exp(-((np.arange(129) / 12) ** 4))
    for smooth in np.fft.irfft(spectra):
        cut = np.roll(smooth, -smooth.argmin()) / smooth.std()
        prominences = find_peaks(np.append(cut, cut[0]), prominence=0)[1]["prominences"]
        before = expected[-1] if expected else (prominences > 0.8).sum()
        expected.append(np.clip(before, (prominences > 1.2).sum(), (prominences > 0.4).sum()))
    assert count_jets(profiles).tolist() == expected


@given(seed=st.integers(0, 999), shift=st.integers(0, 63), scale=st.sampled_from([1e-9, 1, 1e9]))
def test_shifts_reflection_units_and_grid_do_not_matter(seed, shift, scale):
    profiles = wandering(seed)
    counts = count_jets(profiles)
    assert len(np.unique(counts)) > 1
    moved = (np.roll(profiles, shift, axis=1)[:, ::-1] + 1e4) * scale
    np.testing.assert_array_equal(count_jets(moved), counts)
    np.testing.assert_array_equal(count_jets(wandering(seed, 256)), counts)


def test_a_noisy_jet_that_grows_and_fades_changes_the_count_twice():
    y, strength = latitudes(64), np.sin(np.linspace(0, np.pi, 500))[:, None]
    noise = 0.03 * np.random.default_rng(0).normal(size=(500, 64))
    profiles = np.exp(8 * (np.cos(y) - 1)) + strength * np.exp(-8 * (np.cos(y) + 1)) + noise
    changes = np.diff(count_jets(profiles))
    assert changes[changes != 0].tolist() == [1, -1]
    without_memory = count_jets(profiles[:, None])[:, 0]
    assert np.count_nonzero(np.diff(without_memory)) > 6


def test_the_traced_count_is_the_same():
    profiles = np.stack([wandering(seed) for seed in range(4)])  # more than one batch

    @jax.jit
    def carried(profiles):
        def step(count, now):
            return (next_count(count, now),) * 2

        return jax.lax.scan(step, first_count(profiles[0]), profiles)[1]

    np.testing.assert_array_equal(carried(profiles.swapaxes(0, 1)).T, count_jets(profiles))


def test_flat_and_broken_profiles_have_no_jets():
    profiles = np.array([[0.3], [np.nan], [np.inf]]) * np.ones(64)
    assert count_jets(profiles[:, None]).ravel().tolist() == [0, 0, 0]


def test_a_glimpse_of_the_shipped_model_holds_its_longer_waves():
    model = eddycast.load_model("jets")
    state = model.states_from(np.random.default_rng(0).normal(0, 0.03, (1, 2, 1, 256)))[0]
    whole, coarse = (
        np.fft.rfft(each, norm="forward")[:, :32]
        for each in (model.observe(state), model.glimpse(state, 64))
    )
    assert model.glimpse(state, 64).shape == (1, 64)
    np.testing.assert_allclose(coarse, whole, atol=1e-8)
