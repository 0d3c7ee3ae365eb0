"""The Gaussian methods on the deep Markov paper's task, against a truth and reference means.

    python benchmarks/assimilation_reference.py OBSERVATIONS.nc TRUTH.nc [SMOOTHED.nc]

The task is Lorenz-96 on 20 sites, every 0.01, with Q = R = 5. SMOOTHED.nc holds another
implementation's unscented smoother on the first sequences.
"""

import json
import sys

import xarray as xr

import eddycast

MODEL = {
    "transition": {"system": "lorenz96", "size": 20, "interval": 0.01, "noise_variance": 5.0},
    "emission": {"noise_variance": 5.0},
    "initial": {"mean": 2.3411865, "variance": 13.250493},
}

if __name__ == "__main__":
    observations, truth, *references = sys.argv[1:]
    for method in ("unscented-filter", "extended-smoother", "unscented-smoother"):
        result = eddycast.assimilate(observations, MODEL, method=method, truth=truth)
        print(method, json.loads(result.attrs["summary"])["truth"])
    for path in references:
        means = xr.load_dataset(path)["state_mean"].values
        print(f"largest gap: {abs(result['state_mean'].values[: len(means)] - means).max():.0e}")
