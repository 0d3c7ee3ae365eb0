"""Speed beside dynamax and DAPPER, and growth with the size of the problem.

    taskset -c 0 python benchmarks/assimilation_speed.py [dynamax] [dapper] [growth]

Use one core: on two, with JAX 0.10, dynamax's batched solves can deadlock. DAPPER 1.8.1 needs
Python 3.12. Ours is the whole of `eddycast.assimilate`, from labelled observations to a labelled
result, in double precision.
"""

import multiprocessing
import re
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from twins import TWINS, Twin

import eddycast
from eddycast.api.observe import observe


def race(contenders, repeats=5):
    """First-call seconds, then the best warm wall and CPU seconds, taking turns."""
    times = {name: [] for name in contenders}
    for _ in range(1 + repeats):
        for name, run in contenders.items():
            wall, cpu = time.perf_counter(), time.process_time()
            run()
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    return {name: (each[0][0], *np.min(each[1:], axis=0)) for name, each in times.items()}


def show(title, times):
    print(title)
    for name, (first, wall, cpu) in times.items():
        ratios = np.array([wall, cpu]) / times["eddycast"][1:]
        print(f"  {name:16} first {first:5.2f} s, warm {wall:.3f} s ({ratios[0]:.1f}x),", end=" ")
        print(f"CPU {cpu:.3f} s ({ratios[1]:.1f}x)", flush=True)


def dynamax():
    """500 sequences of 25 steps of Lorenz-96 on 20 sites, with Q = R = 5."""
    from dynamax import nonlinear_gaussian_ssm as peer

    system = {"size": 20, "interval": 0.01, "noise_variance": 5.0}
    truth = eddycast.simulate("lorenz96", steps=25, members=500, settings=system, seed=0)
    observations = observe(truth, settings={"noise_variance": 5}, seed=0)
    model = {
        "transition": {"system": "lorenz96", **system},
        "emission": {"noise_variance": 5.0},
        "initial": {"mean": 2.0, "variance": 200.0},
    }

    def tendency(x):
        ring = jnp.concatenate([x[-2:], x, x[:1]])  # twice as fast as `jnp.roll`
        return (ring[3:] - ring[:-3]) * ring[1:-2] - x + 8

    def step(x, dt=0.01):
        first = tendency(x)
        second = tendency(x + dt / 2 * first)
        third = tendency(x + dt / 2 * second)
        return x + dt / 6 * (first + 2 * (second + third) + tendency(x + dt * third))

    def contender(method, double):
        @jax.jit
        @jax.vmap
        def smooth(values):
            one = jnp.eye(20)
            given = peer.ParamsNLGSSM(
                2 * jnp.ones(20), 200 * one, step, 5 * one, lambda x: x, 5 * one
            )
            if method == "extended":
                result = peer.extended_kalman_smoother(given, values)
            else:
                result = peer.unscented_kalman_smoother(given, values, peer.UKFHyperParams(1, 2, 0))
            variances = jnp.diagonal(result.smoothed_covariances, axis1=1, axis2=2)
            return result.smoothed_means, variances, result.marginal_loglik

        def run():
            with jax.enable_x64(double):
                return jax.device_get(smooth(observations["x"].values.astype(float)))[0]

        return run

    for method in ("unscented", "extended"):
        ours = partial(eddycast.assimilate, observations, model, method=f"{method}-smoother")
        peers = {f"dynamax float{bits}": contender(method, bits == 64) for bits in (32, 64)}
        show(f"{method} smoother", race({"eddycast": ours, **peers}))
        gap = np.abs(
            ours(outlier_threshold=0)["state_mean"].values - peers["dynamax float64"]()
        ).max()
        print(f"  the means differ by {gap:.0e}")


def dapper(cycles=2000):
    """Lorenz-96 on 40 sites, with DAPPER's statistics and progress bar off."""
    import dapper.da_methods as peer
    import dapper.stats
    import dapper.tools.progressbar
    from dapper.mods.Lorenz96.sakov2008 import HMM

    dapper.tools.progressbar.disable_progbar = True
    dapper.stats.Stats.assess = dapper.stats.Stats.write = lambda *_, **__: None
    HMM.tseq.Ko = cycles - 1
    states, seen = HMM.simulate()
    _, observations, model = TWINS["lorenz96"].draw(cycles, 0)
    for method, options, theirs in [
        ("etkf", {"members": 24, "inflation": 1.02}, peer.EnKF("Sqrt", N=24, infl=1.02, rot=True)),
        (
            "letkf",
            {"members": 7, "inflation": 1.04, "radius": 4},
            peer.LETKF(N=7, infl=1.04, loc_rad=4, rot=True),
        ),
    ]:
        contenders = {
            "eddycast": partial(eddycast.assimilate, observations, model, method=method, **options),
            "DAPPER": partial(theirs.assimilate, HMM, states, seen),
        }
        show(f"{method}, {cycles} cycles", race(contenders, repeats=2))


def _cost(method, size, cycles):
    """Warm CPU seconds, and the peak memory of this process in MiB."""
    twin = Twin("lorenz96", {"size": size, "noise_variance": 0.01 * (size < 40)}, 1.0, 0.1)
    _, observations, model = twin.draw(cycles, 0)
    with warnings.catch_warnings(action="ignore"):
        run = partial(eddycast.assimilate, observations, model, method=method, seed=0)
        seconds = race({"": run}, repeats=1)[""][2]
    # `getrusage` would count the parent's peak too.
    return seconds, int(
        re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    ) / 1024


def growth():
    for size in (40, 400, 4000, 40_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as alone:
            cycles = max(400_000 // size // 10, 10)
            seconds, memory = alone.submit(_cost, "letkf", size, cycles).result()
        print(f"letkf, {size} sites: {seconds / size / cycles * 1e6:.1f} µs per site", end=" ")
        print(f"and cycle, peak {memory:.0f} MiB", flush=True)
    for method in ("extended-smoother", "unscented-smoother", *_SAMPLERS):
        costs = [f"{_cost(method, 8, n)[0] / n * 1e6:.0f} µs at {n}" for n in (1000, 10_000)]
        print(f"{method}, 8 sites, per cycle: {', '.join(costs)}", flush=True)


_SAMPLERS = ("enkf", "etkf", "letkf", "iterative-smoother", "particle-filter")

if __name__ == "__main__":
    for part in (dynamax, dapper, growth):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
