"""Time and peak memory of `eddycast train` on records of growing size, as Linux reports them.

    python benchmarks/large_records.py FOLDER [--times 1,10] [--updates N | --epochs N] [--cap MB]

The usual size is 32,000 snapshots of 128 points. With `--updates`, what grows is the reading.
`--epochs` takes the default kind of budget, which is 100 passes over the data. `--cap` makes the
kernel refuse the process any more private memory, whether it touches that or only reserves it.
"""

import argparse
import os
import resource
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np

MEMBERS, SNAPSHOTS, POINTS = 16, 2000, 128


def write(path, times):
    """A process that moves round a ring, a block at a time."""
    random = np.random.default_rng(0)
    with netCDF4.Dataset(path, "w") as file:
        for name, size in (("member", MEMBERS), ("time", SNAPSHOTS * times), ("y", POINTS)):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size)
        file["y"].modulo = float(POINTS)
        field, last = file.createVariable("u", "f4", ("member", "time", "y")), 0
        for first in range(0, SNAPSHOTS * times, SNAPSHOTS):
            block = random.standard_normal((SNAPSHOTS, MEMBERS, POINTS), np.float32)
            for row in block:
                row += 1.5 * np.tanh(np.roll(last + 0 * row, 1, -1))
                last = row
            field[:, first : first + SNAPSHOTS] = block.swapaxes(0, 1)


def measure(cap, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap << 20, cap << 20))

    command = [sys.executable, "-m", "eddycast", *map(str, arguments), "--overwrite"]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, preexec_fn=limit if cap else None
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", default="1,10,100")
    parser.add_argument("--updates", type=int, default=2000)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--cap", type=int)
    arguments = parser.parse_args()
    budget = ["--updates", arguments.updates]
    if arguments.epochs:
        budget = ["--set", f"epochs={arguments.epochs}"]
    data, out = arguments.folder / "record.nc", arguments.folder / "record.safetensors"
    for times in map(int, arguments.times.split(",")):
        write(data, times)
        seconds, peak = measure(arguments.cap, "train", data, *budget, "--out", out)
        size = data.stat().st_size / 2**20
        print(f"{size:,.0f} MB of data: {seconds:.0f} core-seconds, {peak:,.0f} MB", flush=True)
        data.unlink()
        out.unlink()


if __name__ == "__main__":
    main()
