"""Filter noisy U at 16 latitudes with the shipped model, and estimate β along with it.

    python benchmarks/jets_assimilation.py TRAINING.nc TEST.nc [MEMBERS]

It takes 16 runs of TEST, spread over its values of β. The linear model is fitted on TRAINING.
Scores leave out the first 20 snapshots.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import eddycast

RUNS, SNAPSHOTS, SETTLED, NOISE = 16, 300, 20, 0.01


def filtered(seen, transition, members, **tables):
    model = {"transition": transition, "emission": {"noise_variance": NOISE**2}, **tables}
    return eddycast.assimilate(seen, model, members=members, seed=0)


def scores(result, truth):
    """Each run's mean square error, and the share of it within the 90% interval."""
    errors = (result["state_mean"].to_numpy().reshape(truth.shape) - truth.to_numpy())[:, SETTLED:]
    variances = result["state_variance"].to_numpy().reshape(truth.shape)[:, SETTLED:]
    return np.array([errors**2, errors**2 < 1.645**2 * variances]).mean(axis=(2, 3))


def report(name, rows, betas):
    each = " ".join(f"{rows[0, betas == beta].mean() ** 0.5:.4f}" for beta in np.unique(betas))
    rmse = rows[0].mean() ** 0.5
    error = rows[0].std(ddof=1) / len(betas) ** 0.5 / (2 * rmse)
    print(
        f"{name:14} {rmse:.5f} ± {error:.5f}, covers {rows[1].mean():.3f}; by β {each}", flush=True
    )


def main(training, test, members=None):
    runs, members = xr.load_dataset(test), members and int(members)
    chosen = np.linspace(0, runs.sizes["member"] - 1, RUNS).round().astype(int)
    truth = runs["u"].isel(member=chosen, time=slice(SNAPSHOTS))
    thinning = {"noise_variance": NOISE**2, "every_site": truth.sizes["y"] // 16}
    seen, betas = eddycast.observe(truth, settings=thinning, seed=1), truth["beta"].to_numpy()

    result = filtered(
        seen, {"system": "jets"}, members, estimate={"beta": {"least": 0.3, "most": 2.7}}
    )
    report("β estimated", scores(result, truth), betas)
    found = result["parameter_mean"].isel(time=-1).to_numpy().ravel()
    spread = result["parameter_variance"].isel(time=-1).to_numpy().ravel() ** 0.5
    print(f"β's median error {np.median(np.abs(found / betas - 1)):.3f}")
    print(np.array([betas, found, spread]).round(2))

    with tempfile.TemporaryDirectory() as folder:
        linear = Path(folder) / "linear.safetensors"
        eddycast.train(training, architecture="linear", seed=0, out=linear)
        for name, system in (("β known", "jets"), ("linear", str(linear))):
            rows = [
                scores(
                    filtered(seen.isel(member=own), {"system": system, "beta": beta}, members),
                    truth[own],
                )
                for beta in np.unique(betas).tolist()
                for own in [betas == beta]
            ]
            report(name, np.hstack(rows), np.sort(betas))


if __name__ == "__main__":
    main(*sys.argv[1:])
