"""What a run of a filter or smoother found, for its summary."""

from typing import Any

import numpy as np
import xarray as xr

from eddycast.assimilation import diagnostics
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Posterior
from eddycast.assimilation.problem import Problem


def noise_summary(problem: Problem, factors: dict[str, float]) -> dict[str, dict[str, float]]:
    observed = np.isfinite(problem.observations.values)
    variances = {"R": np.broadcast_to(problem.error_variances(), observed.shape)[observed]}
    if (noise := problem.model.transition.noise_variance) is not None:
        own = np.diagonal(noise) if noise.ndim == 2 else np.ravel(noise)
        variances["Q"] = own[: problem.model.transition.shape[0]]
    return {
        name: {"factor": factor, "mean_variance": variances[name].mean()}
        for name, factor in factors.items()
    }


def findings(
    result: xr.Dataset, posterior: Posterior, observations: Observations
) -> tuple[dict[str, Any], list[str]]:
    """The summary of a run and its warnings. It also marks divergence in `result`."""
    present = np.isfinite(observations.values)
    notes: list[str] = []
    summary: dict[str, Any] = {"members": len(present), "times": present.shape[1]}
    summary["observations"] = present.sum()
    if (innovations := posterior.innovations) is not None:
        fit = diagnostics.Fit.of(posterior, observations)
        result["diverged"], notes = (
            (("member", "time"), fit.lost),
            fit.warnings(result["time"].data, result["time"].attrs),
        )
        summary |= {
            "rejected": present.sum() - innovations.used.sum(),
            "log_likelihood": posterior.log_likelihood.sum(),
            "innovations": {
                key: getattr(fit, key) for key in ("mean", "variance_ratio", "autocorrelation")
            },
            "diverged": fit.lost.any(),
        }
    if not present.any():
        notes.append("every observation is missing, so the result is the model's forecast alone")
    if posterior.inflation is not None:
        summary["mean_inflation"] = posterior.inflation.mean()
    if "parameter" in result.dims:
        last = result.isel(time=-1)
        summary["parameters"] = {
            str(name): {
                "mean": last["parameter_mean"].data[:, at].squeeze(),
                "standard_deviation": last["parameter_variance"].data[:, at].squeeze() ** 0.5,
            }
            for at, name in enumerate(result["parameter"].data)
        }
    return summary, notes
