"""Run a method over many sequences: in tiles that fit the cache, on every core."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from eddycast.assimilation.methods import working_numbers
from eddycast.assimilation.model import Initial, StateSpaceModel, cast_floats
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Method, Posterior
from eddycast.dynamics.interface import usable_cores
from eddycast.dynamics.keys import Purpose, member_keys
from eddycast.progress import task

Starts = Float[np.ndarray, "sequence member size"]
_NUMBERS_PER_TILE = {"cpu": 2**20, "other": 2**28}


def run_method(
    method: Method,
    model: StateSpaceModel,
    observations: Observations,
    seed: int,
    starts: Starts | None = None,
) -> Posterior:
    """The posterior of each sequence, on the host. `starts` replace the model's prior."""
    sequences, on_cpu = len(observations.values), jax.default_backend() == "cpu"
    workers = min(usable_cores(), sequences) if on_cpu else 1
    room = _NUMBERS_PER_TILE["cpu" if on_cpu else "other"]
    most = max(room // working_numbers(method, model, observations), 1)
    size = -(-sequences // (-(-sequences // (most * workers)) * workers))

    def work(first: int) -> Posterior:
        # The last tile repeats a sequence rather than compile for another size.
        tile = np.minimum(np.arange(first, first + size), sequences - 1)
        with jax.enable_x64(method.precision == np.float64):  # the setting is per thread
            keys = member_keys(seed, Purpose.INFERENCE, tile)
            own = None if starts is None else starts[tile]
            return jax.device_get(_run_tile(method, model, observations[tile], keys, own))

    tiles = []
    with task("Assimilating", sequences) as report:
        pool = ThreadPoolExecutor(workers)
        try:
            for posterior in pool.map(work, range(0, sequences, size)):
                tiles.append(posterior)
                report(min(len(tiles) * size, sequences))
        finally:
            pool.shutdown(cancel_futures=True)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:sequences], *tiles)


@eqx.filter_jit
def _run_tile(
    method: Method,
    model: StateSpaceModel,
    sequences: Observations,
    keys: PRNGKeyArray,
    starts: Starts | None,
) -> Posterior:
    inputs = method, model, sequences, starts
    method, model, sequences, starts = cast_floats(inputs, method.precision)

    def run(sequence: Observations, key: PRNGKeyArray, start: np.ndarray | None) -> Posterior:
        own = model if start is None else replace(model, initial=Initial.from_states(start))
        return method(own, sequence, key)

    if len(keys) == 1:  # under `vmap`, both branches of a condition would run
        return jax.tree.map(
            lambda x: x[None], run(*jax.tree.map(lambda x: x[0], (sequences, keys, starts)))
        )
    return jax.vmap(run)(sequences, keys, starts)
