"""Time and memory of reading, beside pandas and xarray reading the same files bare.

    python benchmarks/reading.py FOLDER

FOLDER is for scratch files, of about 1.5 GB. Each case runs in a process of its own.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from eddycast.data.labels import label

BLOCK = 500  # snapshots read at a time from a field


def series(path: Path, rows: int) -> None:
    times = pd.date_range("1950-01-01", periods=rows, freq="h", name="time")
    values = np.random.default_rng(0).normal(0, 10, (rows, 7)).round(2)
    pd.DataFrame(values, times, [f"u{level}" for level in range(10, 80, 10)]).to_csv(path)


def profiles(path: Path, rows: int) -> None:
    drift = np.random.default_rng(0).normal(0, 0.1, (rows, 1)).cumsum(axis=0)
    values = np.sin(np.linspace(0, 2 * np.pi, 256, endpoint=False) + drift)
    np.savetxt(path, values.T if "transposed" in path.name else values, "%.5f", ",")


def field(path: Path, rows: int, first: int = 0) -> None:
    block = np.random.default_rng(0).standard_normal((BLOCK, 64, 128), "f4")
    with netCDF4.Dataset(path, "w") as file:
        for name, size in (("time", rows), ("lat", 64), ("lon", 128)):
            file.createDimension(name, size)
        file.createVariable("time", "f8", "time")[:] = first + np.arange(rows)
        file.createVariable("lat", "f8", "lat")[:] = np.linspace(80, -80, 64)
        values = file.createVariable("u", "f4", ("time", "lat", "lon"))
        for row in range(0, rows, BLOCK):
            values[row : row + BLOCK] = block


def pieces(pattern: Path, rows: int) -> None:
    for row in range(0, rows, BLOCK):
        field(Path(str(pattern).replace("*", str(row))), BLOCK, row)


def ours(path: Path) -> None:
    file = label(path)
    block = BLOCK if path.suffix == ".nc" else len(file.times)
    for row in range(0, len(file.times), block):
        file.values(times=slice(row, row + block))


def bare(path: Path) -> None:
    if path.suffix == ".csv":
        dated = {"parse_dates": ["time"]} if "series" in path.name else {"header": None}
        pd.read_csv(path, **dated)
        return
    for each in path.parent.glob(path.name):
        with xr.open_dataset(each, cache=False) as data:
            for row in range(0, data.sizes["time"], BLOCK):
                data["u"][row : row + BLOCK].to_numpy()


def measure(read: Callable[[Path], None], path: Path) -> tuple[float, float]:
    """The shorter CPU time of two readings, and the process's peak memory in MiB."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        read(path)
        seconds.append(time.process_time() - start)
    return min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


CASES = [
    ("series{}.csv", series, (1000, 100_000, 1_000_000)),
    ("profiles{}.csv", profiles, (2000, 20_000)),
    ("transposed{}.csv", profiles, (2000, 20_000)),
    ("field{}.nc", field, (2000, 20_000)),
    ("pieces{}_*.nc", pieces, (2000, 20_000)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    print("file | MB | seconds | bare seconds | MiB | bare MiB")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as apart:
        for name, make, sizes in CASES:
            for rows in sizes:
                path = folder / name.format(rows)
                if not any(folder.glob(path.name)):
                    apart.submit(make, path, rows).result()
                size = sum(each.stat().st_size for each in folder.glob(path.name)) / 1e6
                (own, own_peak), (peer, peer_peak) = (
                    apart.submit(measure, read, path).result() for read in (ours, bare)
                )
                print(
                    f"{path.name} | {size:.1f} | {own:.3f} | {peer:.3f} | {own_peak:.0f} | "
                    f"{peer_peak:.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
