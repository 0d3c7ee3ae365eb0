"""The scores of a verification as one JSON object."""

from typing import Any

import xarray as xr

from eddycast.data.netcdf import settings_of
from eddycast.report.plain import plain
from eddycast.report.verdict import cautions, findings, headline, pooled

_CLIMATE = (
    "hellinger",
    "hellinger_floor",
    "hellinger_ratio",
    "hellinger_ratio_error",
    "hellinger_full",
    "hellinger_between_repeats",
    "mean_value",
    "value_spread",
    "value_spread_ratio",
    "value_spread_ratio_error",
    "increment_spread",
    "increment_spread_ratio",
    "increment_spread_ratio_error",
    "spectrum_distance",
    "spectrum_floor",
    "spectrum_scored_to",
)
_FORECAST = (
    "crps",
    "crps_error",
    "crps_ratio",
    "crps_ratio_error",
    "spread",
    "rmse",
    "spread_to_error",
    "spread_to_error_error",
)
_COUNTS = ("runs", "snapshots", "starts", "emulator_runs", "blown_up", "first_blow_up")
_REGIMES = (
    "regime_share",
    "regime_share_interval",
    "regime_share_outside",
    "regime_share_p_value",
    "changes",
    "change_rate",
    "change_rate_interval",
    "change_rate_ratio",
    "change_rate_ratio_error",
)


def summarise(result: xr.Dataset) -> dict[str, Any]:
    """The verdict and every score, by group and pooled. A score that is not finite is None."""
    found = findings(result)
    groups = [result.isel(group=index) for index in range(result.sizes["group"])]
    return plain(
        {
            "verdict": headline(found),
            "findings": [finding._asdict() for finding in found],
            "warnings": cautions(result),
            "seed": result.attrs["seed"],
            "version": result.attrs["eddycast_version"],
            "settings": settings_of(result),
            "pooled": _scores(pooled(result)),
            "groups": [
                {"label": group["group"].item(), "parameters": _nested(group["parameter_range"])}
                | _scores(group)
                for group in groups
            ],
        }
    )


def _scores(part: xr.Dataset) -> dict[str, Any]:
    def pick(scores: xr.Dataset, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: _nested(scores[name]) for name in names if name in scores}

    variables = {
        name: pick(part.sel(variable=name), _CLIMATE + _FORECAST)
        for name in part["variable"].to_numpy().tolist()
    }
    regimes = pick(part, _REGIMES)
    return (
        pick(part, _COUNTS) | {"variables": variables} | ({"regimes": regimes} if regimes else {})
    )


def _nested(field: xr.DataArray) -> Any:
    """Keyed by each coordinate in turn. An interval is a list of its two ends."""
    keyed = [dimension for dimension in field.dims if dimension != "end"]
    labels = [field[dimension].to_numpy().tolist() for dimension in keyed]

    def nest(values: Any, depth: int) -> Any:
        if depth == len(labels):
            return values
        return {key: nest(each, depth + 1) for key, each in zip(labels[depth], values, strict=True)}

    return nest(field.transpose(*keyed, ...).to_numpy(), 0)
