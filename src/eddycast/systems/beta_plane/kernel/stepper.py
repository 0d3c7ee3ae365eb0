"""Take many steps of one member in compiled code, which leaves other threads free to run."""

import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from threading import Lock

import numba
import numpy as np
from jaxtyping import Complex, Float

from eddycast.systems.beta_plane.forcing import Forcing
from eddycast.systems.beta_plane.kernel.fft import twiddle_table
from eddycast.systems.beta_plane.kernel.lanes import LANES
from eddycast.systems.beta_plane.kernel.passes import (
    PRIME,
    Lattice,
    advance_columns,
    block_count,
    column_length,
    square_rows,
)
from eddycast.systems.beta_plane.scheme import STAGES

_compiling = Lock()


def take_steps(
    forcing: Forcing,
    points: int,
    state: Float[np.ndarray, "2 ky kx"],
    factor: Float[np.ndarray, "2 ky kx"],
    dt: float,
    kicks: Iterable[Complex[np.ndarray, "step mode"]],
) -> Float[np.ndarray, "2 ky kx"]:
    """The state after one step for each row of `kicks`."""
    band = Lattice(forcing.band.n, points)
    with _compiling:
        run = _compiled(band.n, points)
    twiddles, weights, slots = _tables(forcing, points)
    base, factors = _in_blocks(state), _in_blocks(factor)
    total = _aligned_zeros(base.shape)
    columns = _aligned_zeros((2 * block_count(band), column_length(band), 2, LANES))
    row = _aligned_zeros((points + 1, 2, LANES))
    for some in kicks:
        run(base, total, factors, weights, columns, row, twiddles, some, slots, np.float32(dt))
    return base.transpose(2, 1, 0, 3).reshape(*state.shape[:2], -1)[..., : band.shape[1]]


@cache
def _compiled(n: int, points: int) -> Callable[..., None]:
    def run(base, total, factor, weights, columns, row, twiddles, kicks, slots, dt):  # type: ignore[no-untyped-def]
        sums = total.reshape(-1)
        for tick in range(PRIME, STAGES * len(kicks)):
            stage = tick if tick == PRIME else tick % STAGES
            if stage != PRIME:
                square_rows(n, points, (columns, row, twiddles))
            if stage == STAGES - 1:
                for mode, kick in enumerate(kicks[tick // STAGES]):
                    sums[slots[mode]] += kick.real
                    sums[slots[mode] + LANES] += kick.imag
            advance_columns(n, points, (stage, columns, twiddles, base, total, factor, weights, dt))

    # Numba's cache goes by this name, and would not notice a change in the files traced above.
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    run.__qualname__ = f"run_{n}_{points}_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):x}"
    return numba.njit(run, nogil=True, cache=True)


@cache
def _tables(forcing: Forcing, points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    band = forcing.band
    weights = _in_blocks(band.inverse_k_squared[None] / (4 * points**2))
    rows, kx = forcing.modes
    slots = (kx // LANES * band.shape[0] + rows) * 2 * LANES + kx % LANES
    return twiddle_table(points), weights, slots.astype(np.uint32)


def _in_blocks(parts: Float[np.ndarray, "part ky kx"]) -> Float[np.ndarray, "block ky part lane"]:
    padded = np.pad(parts, ((0, 0), (0, 0), (0, -parts.shape[2] % LANES)))
    blocks = padded.reshape(*parts.shape[:2], -1, LANES).transpose(2, 1, 0, 3)
    aligned = _aligned_zeros(blocks.shape)
    aligned[...] = blocks
    return aligned


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    skipped = -spare.ctypes.data % 64 // 4
    return spare[skipped : skipped + size].reshape(shape)
