"""From what members or repeats gave to the odds of an event, their interval, and a summary."""

import json
from typing import Any

import numpy as np
import xarray as xr

from eddycast.data.netcdf import settings_of
from eddycast.events.intervals import binomial_interval, poisson_interval, skewed_interval, widened

ENDS = ["low", "high"]
_MOST_CASES_LISTED = 24
_WIDEST_TRUSTED = 10


def conclude_odds(raw: xr.Dataset) -> xr.Dataset:
    """Odds by model and case, and over them all. Several models' interval spans each one's."""
    settings = settings_of(raw)
    steps, direct = settings["steps"], settings["method"] == "direct"
    cdf, interval, pooled = _of_members(raw, steps) if direct else _of_repeats(raw)
    hull = np.stack([pooled[..., 0].min(axis=0), pooled[..., 1].max(axis=0)], axis=-1)
    result = raw.assign_coords(end=ENDS, step=np.arange(1, steps + 1)).assign(
        probability=cdf[..., -1].mean(),
        interval=("end", hull[-1]),
        cdf=("step", cdf.mean(axis=(0, 1)), {"long_name": "probability of the event by this step"}),
        cdf_interval=(("step", "end"), hull),
        model_interval=(("model", "end"), pooled[:, -1]),
        case_probability=(("model", "case"), cdf[..., -1]),
        case_cdf=(("model", "case", "step"), cdf),
        case_cdf_interval=(("model", "case", "step", "end"), interval),
    )
    if direct:
        events, exposure = raw["event_step"].count("member"), raw["last_step"].sum("member")
        rates = poisson_interval(events.to_numpy(), exposure.to_numpy())
        rate, ends = float((events / exposure).mean()), [rates[:, 0].min(), rates[:, 1].max()]
    else:  # a rate that would give these odds, if it were steady
        with np.errstate(divide="ignore"):
            rate, *ends = -np.log1p(-np.array([cdf[..., -1].mean(), *hull[-1]])) / steps
    result = result.assign(rate=((), rate, {"units": "per step"}), rate_interval=("end", ends))
    summary = json.dumps(_summary(result, settings, direct))
    return result.assign_attrs(summary=summary, cautions="\n".join(_cautions(result, direct)))


def _of_members(raw: xr.Dataset, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """No member is censored before the last step, so the plain share is Kaplan and Meier's."""
    models, cases, members = raw.sizes["model"], raw.sizes["case"], raw.sizes["member"]
    times = np.nan_to_num(raw["event_step"].to_numpy()).astype(int).T.reshape(models * cases, -1)

    def cumulative(rows: np.ndarray) -> np.ndarray:
        counts = [np.bincount(row, minlength=steps + 1)[1:].cumsum() for row in rows]
        return np.reshape(counts, (models, cases, steps))

    counts, each, draws = cumulative(times), members // cases, settings_of(raw)["draws"]
    cdf, interval = counts / each, binomial_interval(counts, each)
    pooled = binomial_interval(counts.sum(axis=1), members)
    if 1 < draws < each:  # members that share a draw of a posterior are not independent
        shared = [times[:, draw::draws] for draw in range(draws)]
        squares = sum(np.square(cumulative(rows) - rows.shape[1] * cdf) for rows in shared)
        errors = np.sqrt(squares * draws / (draws - 1)) / each
        interval = widened(interval, cdf, errors, draws)
        pooled = widened(pooled, cdf.mean(axis=1), np.linalg.norm(errors, axis=1) / cases, draws)
    return cdf, interval, pooled


def _of_repeats(raw: xr.Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cdfs, weights, ceilings = (raw[name].to_numpy() for name in ("repeat_cdf", "weight", "ceiling"))
    # Where splitting broke down, the odds are at most those of coming as far as it got soundly.
    bounds = np.maximum(weights, ceilings).mean(axis=0)[..., None]
    bounds = bounds * (_collapsed(raw)[..., None] | ~cdfs.any(axis=0))
    variances = cdfs**2 * raw["relative_variance"].to_numpy()[..., None]
    each = skewed_interval(cdfs, variances)
    pooled = skewed_interval(cdfs.mean(axis=2), variances.mean(axis=2) / raw.sizes["case"])
    each[..., 1] = np.maximum(each[..., 1], bounds)
    pooled[..., 1] = np.maximum(pooled[..., 1], np.maximum(cdfs.mean(axis=0), bounds).mean(axis=1))
    return cdfs.mean(axis=0), each, pooled


def _collapsed(raw: xr.Dataset) -> np.ndarray:
    """By model and case: whether half of the repeats came down to copies of a few states."""
    return (raw["ceiling"].to_numpy() > 0).mean(axis=0) >= 0.5


def _cautions(result: xr.Dataset, direct: bool) -> list[str]:
    if direct:
        none = "no member had the event; if the dynamics are random, try --method splitting"
        return [] if result["probability"] > 0 else [none]
    low, high = result["model_interval"].to_numpy().T
    lost = result["repeat_cdf"].isel(step=-1) == 0
    faults = {
        f"in {int(lost.sum())} of {lost.size} repeats all members died out": lost.any(),
        "the members became copies of a few states, so trust only the interval": _collapsed(
            result
        ).any(),
        "the repeats disagree widely": (high > _WIDEST_TRUSTED * low).any(),
    }
    found = [fault for fault, present in faults.items() if present]
    return [f"{fault}; use more --members or a better --score" for fault in found[:1]]


def _summary(result: xr.Dataset, settings: dict[str, Any], direct: bool) -> dict[str, Any]:
    cdf, rate = result["cdf"].to_numpy(), float(result["rate"])
    summary = {
        "event": settings["event"],
        "before": settings["before"],
        "steps": settings["steps"],
        "method": settings["method"],
        "probability": float(result["probability"]),
        "interval": result["interval"].to_numpy().tolist(),
        "median_step": int((cdf < 0.5).sum()) + 1 if cdf[-1] >= 0.5 else None,
        "rate": rate if np.isfinite(rate) else None,
        "rate_interval": [
            x if np.isfinite(x) else None for x in result["rate_interval"].values.tolist()
        ],
        "return_steps": 1 / rate if rate else None,
    }
    if direct:
        had, rivalled = int(np.isfinite(result["event_step"]).sum()), int(result["rivalled"].sum())
        members = result["event_step"].size
        summary |= {"members": members, "events": had, "censored": members - had - rivalled}
        summary |= {"ended_by_rival": rivalled} if settings["before"] else {}
        summary["member_steps"] = int(result["last_step"].sum())
        if "merged" in result and (known := int(result["merged"].count())):
            summary["share_merged"] = float(result["merged"].sum()) / known
    else:
        summary |= {
            "repeats": result.sizes["repeat"],
            "extinct": int((result["repeat_cdf"].isel(step=-1) == 0).sum()),
            "member_steps": int(result["member_steps"].sum()),
        }
    odds, held = result["case_probability"].mean("case").to_numpy(), settings["events_in_training"]
    if len(odds) > 1:
        summary["spread_between_models"] = float(odds.std(ddof=1))
        summary["models"] = {
            f"{at}: {name}": {
                "probability": float(odds[at]),
                "interval": result["model_interval"][at].values.tolist(),
                "events_in_training": held[at],
            }
            for at, name in enumerate(settings["models"])
        }
    else:
        summary["events_in_training"] = held[0]
    if 1 < result.sizes["case"] <= _MOST_CASES_LISTED:
        ends = result["case_cdf_interval"].isel(step=-1)
        summary["cases"] = {
            case_name(result, case): {
                "probability": float(result["case_probability"][:, case].mean()),
                "interval": [float(ends[:, case, 0].min()), float(ends[:, case, 1].max())],
            }
            for case in range(result.sizes["case"])
        }
    return summary


def case_name(result: xr.Dataset, case: int) -> str:
    """By what differs between the cases."""
    varying = [
        f"{str(name).replace('_member', '')} {each[case].item():g}"
        for name, each in result.coords.items()
        if each.dims == ("case",) and np.ptp(each.to_numpy())
    ]
    return ", ".join(varying) or f"case {case}"
