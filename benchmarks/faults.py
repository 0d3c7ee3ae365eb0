"""Disturb each long command, and compare what it ends with to an undisturbed run.

    python benchmarks/faults.py kills FOLDER [NAME...]   # 20 signals: SIGKILL, SIGTERM and SIGINT
    python benchmarks/faults.py rivals FOLDER [NAME...]  # a second command on the same output
    python benchmarks/faults.py disk FOLDER [NAME...]    # fills FOLDER/small, such as a 64 MB tmpfs

Commands are forked from a process that has imported the package, so faults fall in their work.
"""

import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr

import eddycast
from eddycast.cli import main
from eddycast.data.atomic import partial_folder
from eddycast.data.tensors import read_tensors

MODEL = """[transition]
system = "lorenz96"
size = 12
interval = 0.05
[emission]
noise_variance = 1.0
"""
INPUTS = {
    "run.nc": "simulate lorenz96 --set size=12 --members 8 --steps 600",
    "seen.nc": "observe run.nc",
    "linear.safetensors": "train run.nc --architecture linear",
    "part-0.nc": "forecast jets --members 200 --steps 100 --shard 0/2",
    "part-1.nc": "forecast jets --members 200 --steps 100 --shard 1/2",
}
SMALL = "--architecture local --set batch=32 --set climate_steps=20"
COMMANDS = {
    "simulate.nc": "simulate beta-plane --set n=64 --members 4 --steps 120 --spin-up 0",
    "forecast.nc": "forecast jets --members 600 --steps 400 --keep-every 20",
    "train.safetensors": f"train run.nc {SMALL} --updates 1500",
    "tune.safetensors": f"tune run.nc {SMALL} --updates 100 --trials 2 --set clip=0.5:2",
    "events.nc": "events jets --set beta=1.35 --event nucleation --members 6000 --steps 30",
    "splitting.nc": "events jets --set beta=1.35 --event coalescence --members 64 --steps 40 "
    "--method splitting",
    "regimes.nc": "regimes jets --points 16 --members 32 --steps 300",
    "learn.safetensors": "learn seen.nc --model model.toml --unknown transition --updates 64",
    "assimilate.nc": "assimilate seen.nc --model noisy.toml --method etkf",
    "verify.nc": "verify linear.safetensors run.nc",
    "merge.nc": "merge part-0.nc part-1.nc",
}
KILLS, SIGNALS = 20, (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
CONTEXT = multiprocessing.get_context("forkserver")


def command_line(words, log):
    with Path(log).open("w") as file, Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(file.fileno(), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv[1:] = words
    main.main()


class Run:
    def __init__(self, line, out):
        seed = [] if line.startswith("merge") else ["--seed", "1"]
        self.log = Path(tempfile.mkdtemp(dir="logs")) / "stderr"
        words = [*line.split(), *seed, "--out", str(out)]
        self.process = CONTEXT.Process(target=command_line, args=(words, self.log))
        self.process.start()
        while self.outlasts(0.01) and not self.log.exists():
            pass

    def outlasts(self, seconds):
        self.process.join(seconds)
        return self.process.is_alive()

    def end(self, *allowed):
        """What it wrote on standard error."""
        self.process.join()
        said = self.log.read_text()
        assert self.process.exitcode in (0, *allowed), (self.process.exitcode, said)
        assert "Traceback" not in said, said
        return said


def same(first, second):
    if first.suffix == ".nc":
        ours, theirs = map(xr.load_dataset, (first, second))
        return ours.equals(theirs)
    ours, theirs = (read_tensors(path).arrays for path in (first, second))
    return all(np.array_equal(ours[name], theirs[name], equal_nan=True) for name in ours)


def check(whole, out, tally):
    """Compare and remove a result, if there is one."""
    if out.exists():
        tally["equal results" if same(whole, out) else "DIFFERENT RESULTS"] += 1
        tally["STRAY FILES"] += len(list(out.parent.glob(".*")))
        out.unlink()


def kills(line, whole, seconds, tally):
    out = Path("killed") / whole
    for number in itertools.cycle(SIGNALS):
        run, last = Run(line, out), tally["kills"] == KILLS
        if run.outlasts(None if last else random.uniform(0.1, 0.7 * seconds)):
            with suppress(ProcessLookupError):
                os.kill(run.process.pid, number)
                tally["kills"] += 1
        tally["resumed"] += "resuming" in run.end(-number, 128 + number)
        if last:
            assert out.exists() and not partial_folder(out).exists()
        check(whole, out, tally)
        if last:
            return


def rivals(line, whole, seconds, tally):
    out = Path("contested") / whole
    for _ in range(2):
        runs = [Run(line, out), Run(line, out)]
        said = [run.end(2) for run in runs]
        refused = [each for each in said if "another command" in each or "exists already" in each]
        tally["refused" if len(refused) == 1 else "NOT REFUSED"] += 1
        assert out.exists(), said
        check(whole, out, tally)


def disk(line, whole, seconds, tally):
    out, ballast = Path("small") / whole, Path("small/ballast")
    assert shutil.disk_usage("small").total < 2**30, "mount a small file system at FOLDER/small"
    for share in (0.4, 0.8):
        run = Run(line, out)
        run.outlasts(share * seconds)
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        said = run.end(2)
        ballast.unlink()
        if run.process.exitcode:
            named = "make room" in said or "are free" in said
            tally["named the cause" if named else f"SAID {said}"] += 1
            assert not out.exists()
            tally["resumed"] += "resuming" in Run(line, out).end()
        check(whole, out, tally)


def disturb(fault, folder, *names):
    Path(folder, "logs").mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    Path("model.toml").write_text(MODEL)
    Path("noisy.toml").write_text(MODEL.replace("size", "noise_variance = 0.01\nsize"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path("cache").resolve()))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    homes = [f"eddycast.{home}" for home in eddycast._HOMES.values()]
    CONTEXT.set_forkserver_preload([*homes, "dask.array", "distributed", "optuna"])
    random.seed(0)
    for name, line in INPUTS.items():
        if not Path(name).exists():
            Run(line, name).end()
    for name, line in COMMANDS.items():
        if names and Path(name).stem not in names:
            continue
        for _ in range(1 if Path(name).exists() else 2):  # the first compiles
            Path(name).unlink(missing_ok=True)
            began = time.monotonic()
            Run(line, name).end()
        seconds, tally = time.monotonic() - began, Counter()
        fault(line, Path(name), seconds, tally)
        counts = ", ".join(f"{count} {what}" for what, count in tally.items() if count)
        print(f"{Path(name).stem} ({seconds:.1f} s): {counts}", flush=True)


if __name__ == "__main__":
    disturb({"kills": kills, "rivals": rivals, "disk": disk}[sys.argv[1]], *sys.argv[2:])
