"""Kill each long command at random moments, and compare what it ends with to an undisturbed run.

    python benchmarks/faults.py FOLDER [KILLS]

The signals alternate between SIGKILL, SIGTERM and SIGINT. Each comes after start-up, while the
command holds its output. A command that finishes first is begun again.
"""

import itertools
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import xarray as xr

from eddycast.data.tensors import read_tensors

COMMANDS = {
    "simulate.nc": "simulate beta-plane --set n=64 --members 4 --steps 200 --spin-up 0",
    "train.safetensors": "train simulate.nc --architecture local --updates 1000 --set batch=32 "
    "--set climate_steps=20",
    "forecast.nc": "forecast jets --members 1000 --steps 400 --keep-every 20",
    "events.nc": "events jets --set beta=1.35 --event nucleation --members 2500 --steps 150",
    "splitting.nc": "events jets --set beta=1.35 --event coalescence --members 128 --steps 60 "
    "--method splitting",
    "regimes.nc": "regimes jets --points 16 --members 32 --steps 600",
}
SIGNALS = itertools.cycle([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])


def begin(line, out):
    """The process, and the time at which it claimed its output."""
    command = [sys.executable, "-m", "eddycast", *line.split(), "--seed", "1", "--out", out.name]
    lock = out.with_name(out.name + ".partial") / "lock"
    lock.unlink(missing_ok=True)
    process = subprocess.Popen(
        command,
        cwd=out.parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not lock.exists():
        time.sleep(0.01)
    return process, time.monotonic()


def same(first, second):
    if first.suffix == ".nc":
        return xr.load_dataset(first).identical(xr.load_dataset(second))
    ours, theirs = (read_tensors(path).arrays for path in (first, second))
    return all((ours[name] == theirs[name]).all() for name in ours)


def main(folder, kills):
    random.seed(0)
    for name, line in COMMANDS.items():
        whole, out = folder / name, folder / f"killed-{name}"
        process, began = begin(line, whole)
        assert process.wait() == 0, process.stderr.read()
        seconds, done, finished, equal, tracebacks = time.monotonic() - began, 0, 0, 0, 0
        while done < kills or not finished or out.with_name(out.name + ".partial").exists():
            process, _ = begin(line, out)
            try:
                process.wait(random.uniform(0, seconds / 2) if done < kills else None)
                assert process.returncode == 0, process.stderr.read()
            except subprocess.TimeoutExpired:
                process.send_signal(next(SIGNALS))
                done += 1
            tracebacks += "Traceback" in process.communicate()[1]
            if out.exists():
                finished, equal = finished + 1, equal + same(whole, out)
                out.unlink()
        print(
            f"{name}: {done} kills, {equal} of {finished} results equal, {tracebacks} tracebacks",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 20)
