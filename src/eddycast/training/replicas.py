"""Share each batch among replicas: devices if there are enough, and else threads.

Devices average their gradients at every update. Threads use several cores on one small model, which
XLA alone would run on one: each takes a few updates on batches of its own, and then all are
averaged. Their result depends on the number of replicas, and not on the number of cores.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from itertools import pairwise

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

from eddycast.training.optimiser import State, run_updates

UPDATES_APART = 8
_AXIS = "replica"

Take = Callable[[State, int, int, np.ndarray], tuple[State, float]]
"""(state, replica, first update, their rates) to the state after them and their mean loss."""


def usual_replicas(on_a_cpu: int) -> int:
    return on_a_cpu if jax.default_backend() == "cpu" else jax.local_device_count()


def mesh_for(replicas: int) -> Mesh | None:
    devices = jax.local_devices()
    return Mesh(devices[:replicas], (_AXIS,)) if 1 < replicas <= len(devices) else None


def placed(tree: PyTree, mesh: Mesh | None) -> PyTree:
    """With a copy of its arrays on each device of the mesh, or on the default device."""
    arrays, rest = eqx.partition(tree, eqx.is_array)
    everywhere = None if mesh is None else NamedSharding(mesh, PartitionSpec())
    return eqx.combine(jax.device_put(arrays, everywhere), rest)


@eqx.filter_jit
def sharded_updates(mesh: Mesh, keys: Array, **arguments: PyTree) -> tuple[State, Array]:
    """`run_updates`, with one of the keys for each device."""
    arrays, rest = eqx.partition(arguments, eqx.is_array)

    def on_each(arrays: PyTree, keys: Array) -> tuple[State, Array]:
        return run_updates(**eqx.combine(arrays, rest), key=keys[0], axis=_AXIS)

    whole, shared_out = PartitionSpec(), PartitionSpec(_AXIS)
    return jax.shard_map(
        on_each, mesh=mesh, in_specs=(whole, shared_out), out_specs=whole, check_vma=False
    )(arrays, keys)


def take_together(
    take: Take, state: State, first: int, rates: np.ndarray, replicas: int, pool: Executor
) -> tuple[State, float]:
    """An update for each rate, averaged at each multiple of `UPDATES_APART` and at the end."""
    if replicas == 1:
        return take(state, 0, first, rates)
    meetings = range(UPDATES_APART - first % UPDATES_APART, len(rates), UPDATES_APART)
    losses: list[float] = []
    for begin, end in pairwise([0, *meetings, len(rates)]):
        jobs = [
            pool.submit(take, state, replica, first + begin, rates[begin:end])
            for replica in range(replicas)
        ]
        states, each_loss = zip(*(job.result() for job in jobs), strict=True)
        state = jax.tree.map(_mean, *states)
        losses += each_loss
    return state, float(np.mean(losses))


def _mean(*arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.mean(arrays, axis=0), arrays[0].dtype)
