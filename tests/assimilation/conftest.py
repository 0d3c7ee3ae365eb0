import json

import jax
import numpy as np
import pytest
import xarray as xr

import eddycast
from eddycast.api.observe import observe


@pytest.fixture
def quick_compilation():
    """For tests whose programs take far longer to optimise than to run."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def walk():
    """The tables of a random walk in two dimensions, with any entries changed."""

    def tables(Q=1.0, R=1.0, mean=0.0, variance=1.0, emission=None, **transition):
        return {
            "transition": {"system": "linear", "size": 2, "noise_variance": Q} | transition,
            "emission": {"noise_variance": R} | (emission or {}),
            "initial": {"mean": mean, "variance": variance},
        }

    return tables


@pytest.fixture(scope="session")
def array():
    def labelled(values=((1, 2), (2, 3), (3, 4)), times=None):
        values = np.array(values, float)
        times = np.arange(values.shape[-2]) if times is None else times
        dimensions = ("member", "time", "site")[-values.ndim :]
        return xr.DataArray(values, {"time": times}, dimensions, name="x")

    return labelled


@pytest.fixture(scope="session")
def summary():
    return lambda result: json.loads(result.attrs["summary"])


@pytest.fixture(scope="session")
def exact():
    """Means, variances and log-likelihood from the joint law of all states and observations."""

    def solve(values, A=None, H=None, Q=1.0, R=1.0, mean=0.0, variance=1.0):
        values = np.asarray(values, float)
        rows, size = len(values), values.shape[1] if H is None else np.shape(H)[-1]
        A, H = (np.eye(size) if each is None else np.asarray(each) for each in (A, H))
        Q, R, P = (
            np.asarray(each) if np.ndim(each) == 2 else each * np.eye(n)
            for each, n in ((Q, size), (R, values.shape[1]), (variance, size))
        )
        power = np.linalg.matrix_power
        paths = np.block(
            [[power(A, max(t - s, 0)) * (t >= s) for s in range(rows)] for t in range(rows)]
        )
        first = np.diag(np.arange(rows) == 0)
        prior = paths @ (np.kron(first, P) + np.kron(np.eye(rows) - first, Q)) @ paths.T
        centre, seen = paths[:, :size] @ (mean * np.ones(size)), np.isfinite(values).ravel()
        reading = np.einsum("ts,tij->tisj", np.eye(rows), np.broadcast_to(H, (rows, *H.shape[-2:])))
        reading = reading.reshape(values.size, -1)[seen]
        total = reading @ prior @ reading.T + np.kron(np.eye(rows), R)[seen][:, seen]
        misfit = values.ravel()[seen] - reading @ centre
        gain = np.linalg.solve(total, reading @ prior).T
        fit = misfit @ np.linalg.solve(total, misfit) + np.linalg.slogdet(2 * np.pi * total)[1]
        variances = np.diag(prior - gain @ reading @ prior)
        return (centre + gain @ misfit).reshape(rows, -1), variances.reshape(rows, -1), -fit / 2

    return solve


@pytest.fixture(scope="session")
def chaos():
    """A twin experiment on Lorenz-96: the truth, a way to observe it, and the model."""
    truth = eddycast.simulate("lorenz96", steps=400, settings={"size": 20}, seed=1)

    def twin(R=1.0, **settings):
        model = {
            "transition": {"system": "lorenz96", "size": 20},
            "emission": {"noise_variance": R},
            "initial": {"mean": 2.3, "variance": 13.0},
        }
        return truth, observe(truth, settings=settings, seed=2), model

    return twin
