import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddycast.data.layout import Axis, Layout, Variable
from eddycast.verification.climate import joint_pdf_distance

RING = Axis("y", tuple(range(32)), {"modulo": 32})
BOUNDED = Axis("z", (0.0, 1.0, 3.0, 7.0))


def layout(*grid, variables=1):
    return Layout(tuple(Variable(f"v{index}") for index in range(variables)), grid, 1.0)


def noise(layout, times, seed):
    return np.random.default_rng(seed).normal(size=(times, *layout.shape))


def test_the_distance_matches_a_plain_histogram():
    ring = layout(RING)
    truth, sample = noise(ring, 200, 0), 1.3 * noise(ring, 300, 1)

    def features(run):
        gradient = np.roll(run, -1, -1) - np.roll(run, 1, -1)
        return np.stack([run[:-1], gradient[:-1], np.diff(run, axis=0)], -1).reshape(-1, 3)

    edges = np.linspace(*np.quantile(features(truth), [0.001, 0.999], axis=0), 21).T
    edges[:, 0], edges[:, -1] = -np.inf, np.inf
    p, q = (np.histogramdd(features(run), list(edges))[0] for run in (truth, sample))
    expected = np.sqrt(((np.sqrt(p / p.sum()) - np.sqrt(q / q.sum())) ** 2).sum() / 2)
    assert joint_pdf_distance([truth], [sample], ring) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "shape", [layout(), layout(BOUNDED), layout(RING, variables=2), layout(RING, BOUNDED)]
)
def test_a_wrong_process_is_further_than_another_sample(shape):
    times = 200_000 // np.prod(shape.shape[1:], dtype=int)
    truth, other = noise(shape, times, 0), noise(shape, times, 1)
    assert joint_pdf_distance([truth], [truth], shape) < 1e-6
    assert joint_pdf_distance([truth], [other[:1], other[1:]], shape) < 0.1
    assert joint_pdf_distance([truth], [2 * other], shape) > 0.4


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e38])
def test_values_that_blew_up_count(value):
    ring = layout(RING)
    truth = noise(ring, 2000, 0).astype(np.float32)
    distance = joint_pdf_distance([truth], [truth, np.full_like(truth, value)], ring)
    assert distance == pytest.approx(np.sqrt(1 - np.sqrt(0.5)), abs=0.01)


def test_a_constant_is_near_itself_and_far_from_another():
    ring, ones = layout(RING), np.ones((10, 1, 32), np.float32)
    assert joint_pdf_distance([ones], [ones + 1e-7], ring) == 0
    assert joint_pdf_distance([ones], [ones * 1.01], ring) == 1


@given(scale=st.sampled_from([1e-6, 1, 1e6]), offset=st.floats(-1e4, 1e4), shift=st.integers(0, 31))
def test_units_and_shifts_do_not_matter(scale, offset, shift):
    ring = layout(RING)
    truth, sample = noise(ring, 100, 0), noise(ring, 100, 1)
    moved = [(truth + offset) * scale], [(np.roll(sample, shift, -1) + offset) * scale]
    expected = joint_pdf_distance([truth], [sample], ring)
    assert joint_pdf_distance(*moved, ring) == pytest.approx(expected, abs=1e-3)
