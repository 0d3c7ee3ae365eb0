"""Emulate deterministic chaos at a parameter that training never saw, with default settings.

    python benchmarks/chaos.py lorenz96|kuramoto-sivashinsky [--updates N] [--seed S]

A forecast is useful until the error of its ensemble's mean reaches half the climate's spread.
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np

import eddycast
from eddycast.systems.catalogue import find_system

# The parameter, its values in training, and the unseen one.
CASES = {
    "lorenz96": ("forcing", [6, 7, 9, 10], 8.0),
    "kuramoto-sivashinsky": ("viscosity", [0.7, 0.85, 1.15, 1.3], 1.0),
}
USEFUL_ERROR, LONGEST_LEAD, LONG_RUN = 0.5, 100, 100_000


def lyapunov_exponent(system, parameters, states, steps=2000):
    """The leading one, per interval, from the tangent of the equations along each run."""
    kind = find_system(system)
    shared = {name: each.default for name, each in kind.settings.items() if each.shared}
    own = {name: each.default for name, each in kind.settings.items() if not each.shared}
    own |= parameters
    solver = kind.build(shared, {name: np.array([x]) for name, x in own.items()}, False)

    def step(carry, _):
        state, tangent = jax.jvp(lambda x: solver.mean_step(x, own, 0.0), carry[:1], carry[1:])
        growth = jnp.linalg.norm(tangent)
        return (state, tangent / growth), jnp.log(growth)

    def along(state):
        return jax.lax.scan(step, (state, jnp.roll(state, 1)), length=steps)[1][100:].mean()

    rates = np.asarray(jax.vmap(along)(states))
    return rates.mean(), rates.std(ddof=1) / len(rates) ** 0.5


def useful_steps(model, truth, name):
    """For each run, from forecasts at every 200th snapshot."""
    errors = []
    for at in range(8, truth.sizes["time"] - LONGEST_LEAD, 200):
        members = eddycast.forecast(model, truth, at=at, members=4, steps=LONGEST_LEAD, seed=at)
        mean = members[name].to_numpy().reshape(-1, 4, *members[name].shape[1:]).mean(axis=1)
        errors.append(np.square(mean - truth[name][:, at + 1 : at + 1 + LONGEST_LEAD]).mean(axis=2))
    relative = np.sqrt(np.mean(errors, axis=0)) / float(truth[name].std())
    return np.cumprod(relative < USEFUL_ERROR, axis=1).sum(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=CASES)
    parser.add_argument("--updates", type=int, default=12_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    system, (parameter, trained, unseen) = arguments.system, CASES[arguments.system]

    data = eddycast.simulate(system, settings={parameter: trained}, members=4, steps=2000, seed=1)
    truth = eddycast.simulate(system, settings={parameter: unseen}, members=8, steps=2000, seed=2)
    began = time.process_time()
    model = eddycast.train(data, updates=arguments.updates, seed=arguments.seed)
    print(f"{model}, {time.process_time() - began:.0f} core-seconds")
    linear, (name,) = eddycast.train(data, architecture="linear", seed=0), model.layout.names

    rate, error = lyapunov_exponent(system, {parameter: unseen}, truth[name][:, 0].to_numpy())
    print(f"Lyapunov time: {1 / rate:.2f} ± {error / rate**2:.2f} steps")
    for each in (model, linear):
        times = rate * useful_steps(each, truth, name)
        error = times.std(ddof=1) / len(times) ** 0.5
        print(f"{each.architecture}: useful for {times.mean():.2f} ± {error:.2f} Lyapunov times")
        result = eddycast.verify(each, truth, baseline=linear, leads=[20], repeats=2, seed=0)
        scores = [result[f"hellinger_{k}"].item() for k in ("ratio", "ratio_error", "floor")]
        print("  Hellinger distance {:.2f} ± {:.2f} times its floor of {:.3f}".format(*scores))

    runs = eddycast.forecast(
        model, truth.isel(member=slice(4)), steps=LONG_RUN, keep_every=10, seed=0
    )[name].to_numpy()
    tenths = [runs[:, :1000].std(), runs[:, -1000:].std()] / truth[name].to_numpy().std()
    print(
        f"4 runs of {LONG_RUN:,} steps: spread {tenths[0]:.3f} of the truth's in the first tenth "
        f"and {tenths[1]:.3f} in the last; largest value {np.abs(runs).max():.1f}, against "
        f"{np.abs(truth[name]).max():.1f}"
    )


if __name__ == "__main__":
    main()
