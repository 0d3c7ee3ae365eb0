"""Compare the climate of our beta-plane runs with that of another solver's, at each shared β.

    python benchmarks/solver_statistics.py OURS.nc REFERENCE.nc

Runs are independent, so errors come from the scatter between our runs at each β, which stands for
the reference's too. That overstates them where the reference's runs are much the longer.
"""

import argparse

import numpy as np
import xarray as xr

BANDS = [(1, 4), (5, 10), (11, 20), (21, 40), (41, 60)]


def statistics(u):
    """Mean squares for each run, which average without bias over runs of any length."""
    power = (np.abs(np.fft.rfft(u, norm="forward")) ** 2).mean(axis=1)
    bands = {
        f"power {first}-{last}": power[:, first : last + 1].sum(axis=1)
        for first, last in BANDS
        if last < u.shape[-1] / 3
    }
    increments = np.diff(u, axis=1)
    return {"U²": (u**2).mean(axis=(1, 2)), "increment²": (increments**2).mean(axis=(1, 2))} | bands


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours")
    parser.add_argument("reference")
    arguments = parser.parse_args()
    ours, reference = xr.load_dataset(arguments.ours), xr.load_dataset(arguments.reference)
    betas = np.intersect1d(ours["beta"], reference["beta"])
    rows = {}
    for beta in betas:
        one, other = (
            statistics(runs["u"][(runs["beta"] == beta).to_numpy()].to_numpy())
            for runs in (ours, reference)
        )
        for name, values in one.items():
            scatter = values.std(ddof=1) / values.mean()
            error = scatter * np.sqrt(1 / len(values) + 1 / len(other[name]))
            rows.setdefault(name, []).append((values.mean() / other[name].mean(), error))
    print(
        f"{'ours / reference':16}", *(f"{f'β = {beta:g}':>13}" for beta in betas), "         mean"
    )
    for name, row in rows.items():
        ratios, errors = np.array(row).T
        row.append((ratios.mean(), np.linalg.norm(errors) / len(errors)))
        print(f"{name:16}", *(f"{ratio:.3f} ± {error:.3f}" for ratio, error in row))
    if "energy" in ours:
        energy = ours["energy"].mean("time")
        print(f"energy {energy.mean():.4e} ± {energy.std(ddof=1) / len(energy) ** 0.5:.0e}")


if __name__ == "__main__":
    main()
