"""Dynamics: anything that advances a state by one interval and says what is seen of it."""

import os
from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from eddycast.errors import EddycastError

Parameters = dict[str, Array]
"""Physical parameters by name: scalars for one member, vectors for a batch."""

_USUAL_MEMORY = 8 * 2**30


class Tiling(NamedTuple):
    """How an ensemble is cut up to run fast in bounded memory."""

    members: int
    """The most members that advance together."""
    steps: int
    """The most intervals between two returns to the host. They should take under 2 s."""
    workers: int
    """Tiles that run at once, each on a thread."""

    @classmethod
    def on_accelerator(cls, members: int, steps: int) -> "Tiling":
        """`members` suits 8 GiB of memory, and is halved as often as a device has less."""
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _USUAL_MEMORY)
        halvings = ((_USUAL_MEMORY - 1) // memory).bit_length()
        return cls(max(members >> halvings, 1), steps, workers=1)


def usable_cores() -> int:
    """The cores that this process may use, which a cluster job sets below the node's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, int(os.environ.get("SLURM_CPUS_PER_TASK") or cores or 1))


class Dynamics(eqx.Module):
    """A solver, an emulator or a user's function. Methods are written for one member."""

    @property
    @abstractmethod
    def interval(self) -> float:
        """The time that one step covers."""

    @abstractmethod
    def step(self, state: Array, parameters: Parameters, time: Array, key: PRNGKeyArray) -> Array:
        """The state one interval after `time`."""

    @abstractmethod
    def observe(self, state: Array) -> Float[Array, "variable *grid"]:
        """What is seen of the state, in the user's units, less `origin`."""

    def glimpse(self, state: Array, points: int) -> Float[Array, "variable *grid"]:
        """`observe`; or, where it is cheaper, the longer waves of a ring on this many points."""
        return self.observe(state)

    @property
    def origin(self) -> Float[np.ndarray, "#variable *#grid"]:
        """Added to `observe` in float64, so that data far from zero keeps its digits."""
        return np.zeros(())

    def diagnose(self, state: Array, parameters: Parameters) -> dict[str, Array]:
        """Further outputs, saved beside what is seen."""
        return {}

    @property
    def history(self) -> int:
        """How many consecutive snapshots `states_from` needs."""
        return 1

    def states_from(self, windows: Float[np.ndarray, "member history variable *grid"]) -> Array:
        """The states at the end of stretches of trajectory, given in the user's units."""
        raise EddycastError(
            f"{type(self).__name__} cannot start from what is seen of its state; "
            "start it from one of its own runs"
        )

    def step_batch(
        self, states: Array, parameters: Parameters, times: Array, keys: PRNGKeyArray
    ) -> Array:
        """`step` for many members. Dynamics with a faster way override it."""
        return jax.vmap(self.step)(states, parameters, times, keys)

    @property
    def traceable(self) -> bool:
        """Whether `step_batch` can run inside `jax.jit`. If not, it is called from the host."""
        return True

    @property
    def differentiable(self) -> bool:
        """Whether `step` has reverse-mode gradients."""
        return self.traceable

    @property
    def tiling(self) -> Tiling:
        if jax.default_backend() == "cpu":
            return Tiling(members=128, steps=64, workers=usable_cores())
        return Tiling.on_accelerator(members=8192, steps=16)
