"""Time every command on inputs that nobody tuned for.

    python benchmarks/wide.py commands FOLDER    # cold and warm, from the shell and from Python
    python benchmarks/wide.py sizes              # the cost of a member's step, across sizes
    python benchmarks/wide.py workers FOLDER     # two Dask workers against one

Cold is with an empty cache of compiled programs. Python's is a second call in one process.
All but `workers` give CPU time, so pin them to one core.
"""

import contextlib
import io
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import eddycast
from eddycast.cli.main import run

MODEL = """[transition]
system = "lorenz96"
size = 37
interval = 0.05
[emission]
noise_variance = 1.0
"""
COMMANDS = [
    "simulate beta-plane --set n=96 --members 3 --steps 10 --spin-up 0 --out jets.nc",
    "simulate lorenz96 --set size=37 --members 17 --steps 300 --out run.nc",
    "observe run.nc --out seen.nc",
    "train run.nc --architecture linear --out linear.safetensors",
    "train run.nc --architecture local --updates 200 --out local.safetensors",
    "forecast jets --members 3 --steps 20 --out small.nc",
    "forecast local.safetensors --start run.nc --member 0 --members 1000 --steps 100 --out f.nc",
    "verify local.safetensors f.nc --max-snapshots 5000 --out report.html",
    "events jets --event nucleation --members 1000 --steps 50 --out odds.nc",
    "events lorenz96 --start run.nc --member 0 --above x=14 --steps 50 --out rare.nc "
    "--set noise_variance=0.1 --method splitting --members 200",
    "regimes jets --points 5 --members 3 --steps 500 --out regimes.nc",
    "assimilate seen.nc --model model.toml --method etkf --out state.nc",
    "learn seen.nc --model model.toml --unknown transition --updates 20 --out learned.safetensors",
    "plot run.nc --out run.png",
]


def clock(work):
    """CPU seconds, with those of child processes."""
    began = time.process_time() + sum(os.times()[2:4])
    work()
    return time.process_time() + sum(os.times()[2:4]) - began


def commands(folder):
    os.chdir(folder)
    Path("model.toml").write_text(MODEL)

    def shell(words, cache):
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        command = [sys.executable, "-m", "eddycast", *words]

        def call():
            ended = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert not ended.returncode, ended.stderr

        return clock(call)

    def in_process(words):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return clock(lambda: run(words))

    print(f"{'cold':>6}{'warm':>6}{'Python':>7}\n{'':6}{shell(['--help'], ''):6.2f}{'':9}--help")
    for line in COMMANDS:
        words = [*line.split(), "--overwrite"]
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = shell(words, cache), shell(words, cache)
        python = [in_process(words) for _ in range(2)][1]
        print(f"{cold:6.1f}{warm:6.1f}{python:7.2f}  {line.split(' --out')[0]}", flush=True)


def sizes():
    def cost(command, members, steps, **options):
        """CPU µs for each further member-step."""

        def call(count):
            return clock(lambda: command(members=members, steps=count, **options))

        call(1)
        return 1e6 * (call(1 + steps) - call(1)) / (members * steps)

    for members in (1, 3, 7, 17, 100, 1000):
        each = cost(eddycast.forecast, members, 60_000 // (members + 8), model="jets")
        print(f"jets, {members} members: {each:.1f} µs", flush=True)
    for sites in (40, 37, 1001):
        options = {"system": "lorenz96", "settings": {"size": sites}}
        run = eddycast.simulate(steps=300, seed=0, **options)
        brief = {"updates": 1, "settings": {"climate_steps": 10, "checks": 1}, "seed": 0}
        model = eddycast.train(run, architecture="local", **brief)
        for members in (1, 3, 7, 17, 1000):
            steps = 2 + 2_000_000 // (sites * members + 200)
            solver = cost(eddycast.simulate, members, 5 * steps, spin_up=0, **options)
            local = cost(eddycast.forecast, members, steps, model=model, start=run)
            print(
                f"lorenz96, {sites} sites, {members} members: {1e3 * solver / sites:.1f} ns a site;"
                f" its emulator {1e3 * local / sites:.0f}",
                flush=True,
            )
    for n in (64, 96, 97, 100, 104, 128, 150, 192, 256, 512):
        options = {"system": "beta-plane", "settings": {"n": n}, "spin_up": 0}
        # From rest, so the number of substeps hardly depends on the grid.
        options["settings"] |= {"interval": 100 * (128 / n) ** 2, "max_step": 0.1}
        each = cost(eddycast.simulate, 2, 4, **options) / (1000 * 128**2 * math.log2(n))
        print(f"beta-plane, n = {n}: {1e3 * each:.2f} ns per step and n² log n", flush=True)


def workers(folder):
    from distributed import LocalCluster

    cores, seconds = sorted(os.sched_getaffinity(0)), []
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    for count in (1, 2):
        with LocalCluster(n_workers=count, threads_per_worker=1, **local) as cluster:
            client = cluster.get_client()
            for address, core in zip(client.nthreads(), cores, strict=False):
                pid = client.run(os.getpid, workers=[address])[address]
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    os.sched_setaffinity(int(thread.name), [core])
            job = {"settings": {"n": 128}, "members": 8, "spin_up": 0, "scheduler": client}
            job |= {"out": Path(folder) / "workers.nc", "overwrite": True, "seed": 0}
            for steps in (1, 100):  # the first compiles
                began = time.perf_counter()
                eddycast.simulate("beta-plane", steps=steps, **job).close()
            seconds.append(time.perf_counter() - began)
    print(f"one worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f}×")


if __name__ == "__main__":
    {"commands": commands, "sizes": sizes, "workers": workers}[sys.argv[1]](*sys.argv[2:])
