"""Threads that run tiles: one for each core, or for each accelerator."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

import jax

from eddycast.dynamics.interface import Tiling

Result = TypeVar("Result")
_thread = threading.local()


def own_device() -> jax.Device | None:
    """The calling worker's device, where there are several."""
    return getattr(_thread, "device", None)


class Workers:
    def __init__(self, tiling: Tiling) -> None:
        devices = jax.local_devices()
        self.count = max(tiling.workers, len(devices))
        self._devices = itertools.cycle(devices if len(devices) > 1 else [None])
        self._double_precision = jax.config.jax_enable_x64  # type: ignore[attr-defined]
        self._pool = ThreadPoolExecutor(self.count, initializer=self._take_device)

    def _take_device(self) -> None:
        _thread.device = next(self._devices)

    def submit(self, work: Callable[..., Result], *arguments: object) -> Future[Result]:
        def with_settings() -> Result:  # JAX keeps them for each thread
            with jax.enable_x64(self._double_precision), jax.default_device(own_device()):
                return work(*arguments)

        return self._pool.submit(with_settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
