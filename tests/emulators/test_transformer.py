import equinox as eqx
import jax
import numpy as np
import pytest

import eddycast
from eddycast.emulators.phase import slice_factors
from eddycast.emulators.transformer import Transformer

SMALL = {"width": 32, "heads": 4, "depth": 2}


def test_the_defaults_are_the_papers(process, untrained):
    model = untrained(Transformer, process(points=256, steps=10))
    paper = {"width": 256, "depth": 4, "heads": 16, "history": 2, "members": 2, "batch": 256}
    paper |= {"learning_rate": 5e-4, "decay": 0.99, "epochs": 250, "spectral_weight": 1}
    assert paper.items() <= model.blueprint.settings.items()
    assert model.fine_tuning_rate == 1e-5
    assert round(model.weight_count / 1e6, 1) == 3.1


@pytest.mark.parametrize("points", [15, 16])
def test_it_is_shift_equivariant_to_rounding(process, untrained, points):
    model = untrained(Transformer, process(points=points, steps=20), **SMALL)
    window = np.random.default_rng(0).normal(size=(2, 1, points))
    no_first_mode = np.fft.irfft(np.fft.rfft(window) * (np.arange(points // 2 + 1) != 1), points)
    words = np.random.default_rng(1).integers(2**32, size=(1, 1, model.words), dtype=np.uint32)
    predict = eqx.filter_jit(model.predict)

    def after(start):
        starts = np.stack([np.roll(start, shift, -1) for shift in range(points)]).astype("f4")
        return predict(starts, np.zeros((points, 1), "f4"), words.repeat(points, 0))[:, 0]

    for start in (window, no_first_mode):
        results = after(start)
        for shift, result in enumerate(results):
            np.testing.assert_allclose(np.roll(result, -shift, -1), results[0], atol=2e-5)
    assert np.isfinite(after(0 * window)).all()


def test_the_slice_makes_the_first_mode_a_cosine_or_else_uses_the_spare_angle():
    y, factors = 2 * np.pi * np.arange(16) / 16, jax.jit(slice_factors, static_argnums=1)
    spectra = np.fft.rfft([[np.cos(y + 0.4) + np.sin(3 * y)]]).astype(np.complex64)
    assert (spectra * factors(spectra, 16, 1.0)[None, None])[0, 0, 1] == pytest.approx(8, abs=1e-4)
    spectra = np.fft.rfft([[np.cos(2 * y + 0.4)]]).astype(np.complex64)
    assert np.angle(factors(spectra, 16, 1.0)[1]) == pytest.approx(-1)


def test_each_position_sees_the_noise_itself_and_the_past_alone(process, untrained):
    model = untrained(Transformer, process(steps=20), history=3, **SMALL | {"depth": 1})
    random = np.random.default_rng(0)
    windows = np.repeat(random.normal(size=(1, 3, 1, 12)), 6, 0).astype("f4")
    noise = np.repeat(random.normal(size=(1, 1, 32)), 6, 0).astype("f4")
    features = np.zeros((6, 1), "f4")
    for position in range(3):
        windows[1 + position, position, 0, 0] += 1
    noise[4], features[5] = -noise[4], 1
    tokens = np.asarray(eqx.filter_jit(model.tokens)(windows, features, noise))
    moved = np.abs(tokens[:, 1:] - tokens[:, :1]).max(axis=(2, 3)) > 1e-5
    # The parameters reach position 0 only through its own value, so it does attend to itself.
    assert moved.astype(int).tolist() == [[1, 0, 0, 1, 1], [1, 1, 0, 1, 1], [1, 1, 1, 1, 1]]
    last = eqx.filter_jit(model.tokens)(windows, features, noise, last_only=True)
    np.testing.assert_allclose(last[0], tokens[-1], atol=1e-5)


def test_it_learns_the_spread_of_a_known_process(process, run, tmp_path):
    data = process(kicks=[0.5, 0.5, 1.0, 1.0], steps=3000, points=8)
    settings = SMALL | {"batch": 64, "learning_rate": 5e-3, "checks": 1, "climate_steps": 20}
    out = tmp_path / "model.safetensors"
    eddycast.train(
        data, architecture="transformer", updates=1500, settings=settings, seed=1, out=out
    )
    model = eddycast.load_model(out)
    for kick in (0.5, 1.0):
        windows = process([kick], 40, 8, seed=9)["u"].to_numpy().reshape(10, 4, 1, 8)
        after = np.stack([run(model, window, members=32, kick=kick)[:, 0] for window in windows])
        assert np.sqrt(after.var(axis=1, ddof=1).mean()) == pytest.approx(kick, rel=0.15)
        error = after.mean(axis=1) - 0.8 * np.roll(windows[:, -1], 1, -1)
        assert error.std() < 0.4 * kick
    near, far = (run(model, w, steps=300, kick=1.0) for w in (windows[0], 10 * windows[0] + 17))
    assert far[:, 100:].std() == pytest.approx(near[:, 100:].std(), rel=0.05)
