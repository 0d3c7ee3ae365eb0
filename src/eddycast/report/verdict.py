"""What a verification shows, in plain words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from eddycast.data.netcdf import settings_of

Status = Literal["good", "unclear", "poor"]
"""Within the tolerance; outside it, but by less than two sampling errors; or clearly outside."""

_STATUSES: tuple[Status, ...] = ("good", "unclear", "poor")
_WHOSE = {
    "persistence": "persistence's",
    "climatology": "climatology's",
    "linear": "the linear model's",
}
_HEADLINE_LEAD = 20
_ENOUGH_RUNS = 8
_HIGH_FLOOR = 0.2


class Finding(NamedTuple):
    topic: str
    status: Status
    text: str


def pooled(result: xr.Dataset) -> xr.Dataset:
    """The pooled scores, under the names that a group's have."""
    names = {name: str(name)[7:] for name in result if str(name).startswith("pooled_")}
    return result[list(names)].rename(names)


def headline_lead(result: xr.Dataset) -> int:
    return int(result["lead"].sel(lead=_HEADLINE_LEAD, method="nearest"))


def baselines(result: xr.Dataset) -> list[str]:
    return [name for name in _WHOSE if name in result["forecaster"]]


def _grade(excess: xr.DataArray, error: xr.DataArray) -> xr.DataArray:
    """An index into the statuses. A score that is not a number is poor."""
    return 2 - ((excess <= 2 * error) | (excess <= 0)).astype(int) - (excess <= 0)


def grades(part: xr.Dataset) -> dict[str, xr.DataArray]:
    """Each headline score of a result, of one of its groups, or of the pool, graded."""

    def near_one(name: str, tolerance: float) -> xr.DataArray:
        return _grade(abs(part[name] - 1) - tolerance, part[f"{name}_error"])

    floor = part["spectrum_floor"]
    climate = _grade(part["hellinger_ratio"] - 1.25, part["hellinger_ratio_error"])
    return {
        # No distance exceeds 1, so over a very high floor even a wrong model would pass.
        "hellinger_ratio": climate.clip(min=(part["hellinger_floor"] > 0.5).astype(int)),
        "value_spread_ratio": near_one("value_spread_ratio", 0.03),
        "increment_spread_ratio": near_one("increment_spread_ratio", 0.03),
        "spectrum_distance": _grade(part["spectrum_distance"] - floor.clip(min=0.05), floor / 2),
        # As good as a baseline is good: at long leads nothing beats climatology.
        "crps_ratio": _grade(part["crps_ratio"] - 1.05, part["crps_ratio_error"]),
        "spread_to_error": near_one("spread_to_error", 0.1).sel(forecaster="emulator", drop=True),
    }


def status_of(grade: xr.DataArray) -> Status:
    return _STATUSES[int(grade.max())]


def varying(result: xr.Dataset) -> xr.Dataset:
    """Without the variables that are constant in both truth and model."""
    still = (result["increment_spread"] == 0).all(("group", "source"))
    return result.isel(variable=~still.to_numpy())


def findings(result: xr.Dataset) -> list[Finding]:
    result = varying(result)
    found = [_stability(result), *_forecasts(pooled(result)), *_climate(result)]
    return found + ([_regimes(result)] if "regime_share" in result else [])


def headline(found: Sequence[Finding]) -> str:
    if found[0].status == "poor":
        return "The emulator blows up. Do not use it for long runs."
    good, unclear, poor = ([f.topic for f in found if f.status == each] for each in _STATUSES)
    passes = f"The emulator passes on {_listed(good)}"
    if poor:
        return f"{passes}, but falls short on {_listed(poor)}."
    if unclear:
        return f"{passes}. It takes more data to judge {_listed(unclear)}."
    return "The emulator passes every check."


def cautions(result: xr.Dataset) -> list[str]:
    """The recorded warnings, and what the size of the truth leaves in doubt."""
    runs, notes = result["runs"], result.attrs["warnings"].splitlines()
    if (runs == 1).any():
        notes.append(
            f"the truth has one run only{_where(runs == 1)}, so its halves stand in for "
            "independent runs; they understate the floor and the errors if it changes slowly"
        )
    if (few := (runs > 1) & (runs < _ENOUGH_RUNS)).any():
        notes.append(
            f"the truth has fewer than {_ENOUGH_RUNS} runs{_where(few)}, so the floor and the "
            "sampling errors are rough"
        )
    if (high := result["hellinger_floor"] > _HIGH_FLOOR).any():
        notes.append(
            f"the Hellinger floor is above {_HIGH_FLOOR}{_where(high)}, so that check finds only "
            "large faults; more or longer runs lower it"
        )
    memory = result["time_correlation"].sel(source="truth").isel(lag=-1)
    if (short := (memory > 0.5) & (result["lag"][-1] < 200)).any():
        notes.append(
            f"the truth's runs are short beside its memory{_where(short.any('variable'))}, so the "
            "long-run checks say little about slow drift"
        )
    return notes


def _stability(result: xr.Dataset) -> Finding:
    failed, runs = int(result["blown_up"].sum()), int(result["emulator_runs"].sum())
    if failed:
        text = (
            f"{failed} of {runs} long runs blew up{_where(result['blown_up'] > 0)}, "
            f"the first at step {int(result['first_blow_up'].min()):,}."
        )
        return Finding("stability", "poor", text)
    if not np.isfinite(result["crps"].sel(forecaster="emulator")).all():
        return Finding("stability", "poor", "Some forecasts blew up, though no long run did.")
    return Finding("stability", "good", f"All {runs} long runs stayed bounded.")


def _forecasts(pool: xr.Dataset) -> list[Finding]:
    lead, graded = headline_lead(pool), grades(pool)
    ratios = pool["crps_ratio"].sel(lead=lead)
    shares = [f"{_span(ratios.sel(forecaster=name))} of {_WHOSE[name]}" for name in baselines(pool)]
    skill = f"At lead {lead} its error (CRPS) is {_listed(shares)}."
    skilful = graded["crps_ratio"].sel(forecaster=baselines(pool))
    for name in baselines(pool):
        worst = skilful.sel(forecaster=name).max("variable").to_numpy()
        if worst.any():
            leads = [str(each) for each in pool["lead"].to_numpy()[worst == worst.max()]]
            verb = "loses" if worst.max() == 2 else "may lose"
            skill += f" It {verb} to {name} at lead{'s' * (len(leads) > 1)} {_listed(leads)}."
    calibration = (
        f"Its ensembles' spread is {_span(pool['spread_to_error'].sel(forecaster='emulator'))} of "
        f"their error at leads {_span(pool['lead'], '{:.0f}')}; 1 is right."
    )
    return [
        Finding("skill", status_of(skilful), skill),
        Finding("calibration", status_of(graded["spread_to_error"]), calibration),
    ]


def _climate(result: xr.Dataset) -> list[Finding]:
    graded = grades(result)

    def finding(topic: str, text: str, *names: str) -> Finding:
        grade = xr.concat([graded[name] for name in names], "score").max("score")
        if grade.max() == 2 and (place := _where(grade == 2)):
            text += f" It is clearly off{place}."
        return Finding(topic, status_of(grade), text)

    def off(name: str) -> str:
        return _span(result[name] - 1, "{:+.0%}")

    return [
        finding(
            "climate",
            f"Its long runs are {_span(result['hellinger_ratio'])} times as far from the truth as "
            "the truth is from itself (Hellinger distance); 1 is perfect.",
            "hellinger_ratio",
        ),
        finding(
            "variability",
            f"The spread of its values differs from the truth's by {off('value_spread_ratio')}, "
            f"and that of its increments by {off('increment_spread_ratio')}.",
            "value_spread_ratio",
            "increment_spread_ratio",
        ),
        finding(
            "spectrum",
            f"Its spectrum is off by {_span(result['spectrum_distance'], '{:.3f}')} in log10, "
            f"where sampling alone gives {_span(result['spectrum_floor'], '{:.3f}')}.",
            "spectrum_distance",
        ),
    ]


def _regimes(result: xr.Dataset) -> Finding:
    name, outside = settings_of(result)["regime"], result["regime_share_outside"] > 0
    truth, model = result["pooled_change_rate"].to_numpy()
    low, high = result["pooled_change_rate_interval"].transpose("end", "source").to_numpy()
    chance = float(result["pooled_regime_share_p_value"])
    vague = bool((result["regime_share_interval"].diff("end") > 0.5).any())
    rate_is_off = abs(model - truth) > 0.3 * truth
    status: Status = "unclear" if vague or rate_is_off or outside.any() else "good"
    if (outside.any() and chance < 0.05) or (rate_is_off and low.max() > high.min()):
        status = "poor"
    shares = f"stays inside the truth's {'wide ' * vague}intervals"
    if outside.any():
        shares = f"leaves the truth's intervals{_where(outside)}"
        shares += ", which with so few runs could be chance" * (chance >= 0.05)
    text = (
        f"The number of {name} changes {model:.1f} times in 1,000 steps, against {truth:.1f} in "
        f"the truth. The share of time at each number {shares}."
    )
    return Finding(name, status, text)


def _span(values: xr.DataArray, form: str = "{:.2f}") -> str:
    if not np.isfinite(values).all():
        return "an undefined amount"
    ends = (form.format(float(end)).replace("-0%", "+0%") for end in (values.min(), values.max()))
    return " to ".join(dict.fromkeys(ends))


def _where(mask: xr.DataArray) -> str:
    """Names the groups and variables that `mask` marks, where there are several."""
    words = ""
    for dimension, link, noun in (
        ("variable", "in", "variable"),
        ("group", "at", "parameter value"),
    ):
        if mask.sizes.get(dimension, 1) > 1 and mask.any():
            marked = mask.any([each for each in mask.dims if each != dimension])
            names = mask[dimension].to_numpy()[marked.to_numpy()].tolist()
            words += f" {link} {f'every {noun}' if marked.all() else _listed(names)}"
    return words


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
