"""The beta-plane solver against exponax, in snapshots per second, on one core and on all.

    python benchmarks/solver.py [--n 256] [--start RUN.nc]

Ours is the whole of `eddycast.simulate`, with forcing, step control and the file. The peer is
exponax's ETDRK4 in float32 at a step of 0.2 on 256², with no forcing, β or output, and the faster
of one member at a time and a batch. Compilation is left out of both. Pinning needs Linux.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def fastest(job, repeats):
    job()
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def ours(start, members, snapshots):
    import eddycast

    def job(steps):
        out = start.with_name("timed.nc")
        eddycast.simulate(
            "beta-plane", start=start, members=members, steps=steps, seed=1, out=out, overwrite=True
        ).close()

    job(1)
    began = time.perf_counter()
    job(snapshots)
    return members * snapshots / (time.perf_counter() - began)


def peer(start, members):
    import exponax
    import jax
    import jax.numpy as jnp
    import xarray as xr

    field = jnp.asarray(xr.load_dataset(start)["vorticity"].to_numpy()[0, -1].T)
    n = len(field)
    dt, steps = 0.2 * 256 / n, max(200 // members, 10)
    stepper = exponax.stepper.NavierStokesVorticity(
        2, 2 * jnp.pi, n, dt, diffusivity=1e-5, drag=-4e-4, order=4
    )
    advance = jax.jit(jax.vmap(exponax.RepeatedStepper(stepper, steps)))
    batch = jnp.broadcast_to(field, (members, 1, n, n))
    assert jnp.isfinite(advance(batch)).all()
    return members * steps * dt / 100 / fastest(lambda: advance(batch).block_until_ready(), 2)


def spin_up(n, start, out):
    import eddycast

    origin = {"start": start, "member": 0} if start else {"settings": {"n": n}}
    eddycast.simulate("beta-plane", steps=1, save_field=True, seed=0, out=out, **origin)


def on_cores(cores, function, *arguments):
    """Call `function` in a fresh process, so that JAX sizes its threads to these cores."""
    pin = {"initializer": os.sched_setaffinity, "initargs": (0, cores)}
    with ProcessPoolExecutor(1, get_context("spawn"), **pin) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=256)
    parser.add_argument("--start", help="a spun-up run, to save the wait for one")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    work = max(round(32 * (256 / arguments.n) ** 3), 32)
    with tempfile.TemporaryDirectory() as folder:
        start = Path(folder) / "start.nc"
        on_cores(cores, spin_up, arguments.n, arguments.start, start)
        peers = {members: on_cores(cores[:1], peer, start, members) for members in (1, 16)}
        print(f"exponax, 1 core: {peers[1]:.3f} with 1 member, {peers[16]:.3f} with 16")
        rates = {}
        for members in (1, 16, 32):
            rates[members] = on_cores(cores[:1], ours, start, members, 2 * work // members)
            best = peers[1] if members == 1 else max(peers.values())
            ratio = rates[members] / best
            print(f"ours, 1 core, {members} members: {rates[members]:.2f} ({ratio:.1f}x exponax)")
        together = on_cores(cores, ours, start, 32, 2 * work // 32)
        ratio = together / rates[32]
        print(f"ours, {len(cores)} cores, 32 members: {together:.2f} ({ratio:.2f}x one core)")


if __name__ == "__main__":
    main()
