"""How the number of jets, and the rates at which it changes, vary with a parameter."""

import json
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float, Int

from eddycast.data.jobs import Arrays, Tick
from eddycast.data.netcdf import settings_of
from eddycast.events.intervals import half_width, ratio_interval, student
from eddycast.events.odds import ENDS
from eddycast.events.walking import Course

MOST_JETS = 12
"""More are counted as this many."""
Pairs = Int[np.ndarray, "run before after"]
"""How often each number of jets was followed by each."""

_RESAMPLES = 400
_CHANGES_TO_SETTLE = 2


def tally_pairs(before: np.ndarray, after: np.ndarray, counted: np.ndarray) -> Pairs:
    """From counts at consecutive snapshots, each as (run, time)."""
    size, runs = MOST_JETS + 1, np.arange(len(before))[:, None]
    cells = (runs * size + np.minimum(before, MOST_JETS)) * size + np.minimum(after, MOST_JETS)
    return np.bincount(cells[counted], minlength=len(runs) * size**2).reshape(-1, size, size)


def run_pairs(course: Course, members: range, spin_up: int, tick: Tick) -> Arrays:
    pairs = np.zeros((len(members), MOST_JETS + 1, MOST_JETS + 1), np.int32)
    for leg in course.walk(course.set_out(np.array(members)), stop=False):
        before = np.column_stack([leg.before.memory, leg.target_memories[:, :-1]])
        pairs[leg.rows] += tally_pairs(before, leg.target_memories, leg.steps > spin_up)
        tick(leg.steps[0, 0] / course.steps)
    return {"pairs": pairs}


def conclude_regimes(raw: xr.Dataset) -> xr.Dataset:
    """Shares, rates and crossings from the tallies of the members, and of any runs of the truth."""
    name = settings_of(raw)["parameter"]
    sources = [raw[key].to_numpy() for key in ("pairs", "truth_pairs") if key in raw]
    seen = np.flatnonzero(sum(each.sum(axis=(0, 1)) + each.sum(axis=(0, 2)) for each in sources))
    jets = slice(seen[0], seen[-1] + 1)
    values, groups = _grouped(raw["member_value"], sources[0][:, jets, jets])
    fields = _statistics(groups, name)
    if len(sources) > 1:
        points, runs = _grouped(raw["truth_value"], sources[1][:, jets, jets])
        fields[f"truth_{name}"] = (f"truth_{name}", points)
        fields |= {f"truth_{key}": each for key, each in _statistics(runs, f"truth_{name}").items()}
    numbers = np.arange(jets.start, jets.stop)
    result = raw.assign(fields | _crossings(values, groups, numbers[0]))
    result = result.assign_coords({name: values, "jets": numbers, "to": numbers, "end": ENDS})
    notes = []
    if len(stuck := values[~result["settled"].to_numpy()]):
        notes.append(
            f"at {name} = {', '.join(f'{each:.3g}' for each in stuck)} the number of jets seldom "
            "changed, so the shares may only show the starts; use more --steps"
        )
    return result.assign_attrs(
        summary=json.dumps(_summary(result, name)), cautions="\n".join(notes)
    )


def _grouped(values: xr.DataArray, pairs: Pairs) -> tuple[np.ndarray, list[Pairs]]:
    rounded = [float(f"{each:.7g}") for each in values.to_numpy()]  # as single precision keeps it
    distinct, group = np.unique(rounded, return_inverse=True)
    return distinct, [pairs[group == each] for each in range(len(distinct))]


def _shares(pairs: Pairs) -> Float[np.ndarray, "... jets"]:
    times = pairs.sum(axis=(-3, -2))
    return times / np.maximum(times.sum(axis=-1, keepdims=True), 1)


def _statistics(groups: list[Pairs], dimension: str) -> dict[str, tuple]:
    shares, reaches, rates, intervals, settled = [], [], [], [], []
    for pairs in groups:
        times, visits = pairs.sum(axis=1), pairs.sum(axis=2, keepdims=True)
        lengths, changes = times.sum(axis=1, keepdims=True), pairs * (1 - np.eye(times.shape[1]))
        shares.append(_shares(pairs))
        reaches.append(half_width(times - shares[-1] * lengths) / lengths.mean())
        with np.errstate(divide="ignore", invalid="ignore"):
            rates.append(changes.sum(axis=0) / visits.sum(axis=0))
        intervals.append(ratio_interval(changes, visits))
        settled.append(changes.sum() >= _CHANGES_TO_SETTLE * len(pairs))
    ends = np.clip(np.array(shares)[..., None] + np.multiply.outer(reaches, [-1, 1]), 0, 1)
    per_step = {"units": "per step spent with that many jets"}
    return {
        "share": ((dimension, "jets"), shares),
        "share_interval": ((dimension, "jets", "end"), ends),
        "rate": ((dimension, "jets", "to"), rates, per_step),
        "rate_interval": ((dimension, "jets", "to", "end"), intervals),
        "settled": (dimension, settled),
    }


def _crossings(values: np.ndarray, groups: list[Pairs], fewest: int) -> dict[str, tuple]:
    """Where one number of jets takes over from another as the commonest.

    Noise can make the lead change hands several times, so the place is that of one clean change
    which would give each number as much of the range.
    """
    random, shares = np.random.default_rng(0), np.array([_shares(each) for each in groups])
    times = [each.sum(axis=1, keepdims=True) for each in groups]
    drawn = [_shares(t[random.integers(len(t), size=(_RESAMPLES, len(t)))]) for t in times]
    samples, preferred = np.concatenate([shares[None], np.stack(drawn, axis=1)]), shares.argmax(1)
    order = sorted(set(preferred.tolist()), key=lambda jets: values[preferred == jets].mean())
    places = np.zeros((len(order) - 1, len(samples)))
    for at in range(len(places)):
        lead = samples[..., order[: at + 1]].max(axis=-1) - samples[..., order[at + 1 :]].max(
            axis=-1
        )
        ahead, size = np.maximum(lead, 0), np.abs(lead)
        held = (ahead[:, :-1] + ahead[:, 1:]) / np.maximum(size[:, :-1] + size[:, 1:], 1e-12)
        places[at] = values[0] + held @ np.diff(values)
    numbers = fewest + np.array(order)
    runs = min(map(len, groups))
    reach = student(runs) * places[:, 1:].std(axis=1) * np.sqrt(runs / (runs - 1))
    ends = np.clip(places[:, :1] + np.outer(reach, [-1, 1]), values[0], values[-1])
    return {
        "crossing_value": ("crossing", places[:, 0]),
        "crossing_interval": (("crossing", "end"), ends),
        "crossing_from": ("crossing", numbers[:-1]),
        "crossing_to": ("crossing", numbers[1:]),
    }


def _summary(result: xr.Dataset, name: str) -> dict[str, Any]:
    def crossing(row: xr.Dataset) -> tuple[str, dict[str, Any]]:
        place = {
            name: float(row["crossing_value"]),
            "interval": row["crossing_interval"].values.tolist(),
        }
        return f"{int(row['crossing_from'])} to {int(row['crossing_to'])} jets", place

    return {
        "parameter": name,
        "values": result[name].values.tolist(),
        "preferred": result["share"].idxmax("jets").astype(int).values.tolist(),
        "crossings": dict(
            crossing(result.isel(crossing=i)) for i in range(result.sizes["crossing"])
        ),
    }
