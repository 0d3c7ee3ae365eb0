"""Work out what a dataset holds, without reading its values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import netCDF4
import numpy as np
import xarray as xr
from jaxtyping import Bool, Float

from eddycast.data.layout import Attributes, Axis, Layout, Variable
from eddycast.data.netcdf import Source, name_of, open_dataset, settings_of
from eddycast.data.times import SPACING_TOLERANCE, interval_of, rows_within
from eddycast.errors import EddycastError, unknown_name

_NEVER_WRITTEN = netCDF4.default_fillvals["f8"]  # the same number in single precision


@dataclass(frozen=True)
class Labelled:
    """A lazy dataset with dimensions (member, time, *grid), all ascending."""

    name: str
    dataset: xr.Dataset
    layout: Layout
    parameters: dict[str, Float[np.ndarray, " member"]]

    @property
    def members(self) -> int:
        return self.dataset.sizes.get("member", 1)

    @property
    def times(self) -> Float[np.ndarray, " time"]:
        return self.dataset["time"].to_numpy().astype(float)

    @property
    def consecutive(self) -> Bool[np.ndarray, " time-1"]:
        """Whether each snapshot comes one interval before the next."""
        return np.diff(self.times) < 1.5 * self.layout.interval

    def values(
        self, members: slice = slice(None), times: slice = slice(None)
    ) -> Float[np.ndarray, "member time variable *grid"]:
        part = self.dataset.isel(member=members, time=times, missing_dims="ignore")
        order = ("member", "time", *(axis.name for axis in self.layout.grid))
        try:
            fields = [part[name].variable.compute() for name in self.layout.names]
        except (OSError, RuntimeError) as error:
            raise EddycastError(f"{self.name} is damaged ({error}); give a whole copy") from error
        stacked = np.stack([field.set_dims(order).to_numpy() for field in fields], axis=2)
        stacked = stacked.astype(self.layout.dtype, copy=False)
        stacked[stacked == _NEVER_WRITTEN] = np.nan
        return stacked


def label(
    source: Source,
    variables: Sequence[str] = (),
    period: str | None = None,
    interval: float | None = None,
) -> Labelled:
    """`interval` is taken for data whose one time cannot show its own."""
    name, dataset = name_of(source), open_dataset(source)
    if "time" in dataset.coords and "time" not in dataset.dims and dataset["time"].ndim == 0:
        raise EddycastError(f"{name} is a single snapshot; give a stretch along 'time'")
    if "time" not in dataset.dims:
        dimensions = ", ".join(map(str, dataset.dims)) or "none"
        raise EddycastError(f"{name} has no 'time' dimension (it has {dimensions}); rename one")
    names = _state_variables(
        dataset, [variables] if isinstance(variables, str) else variables, name
    )
    single = [d for d in dataset[names[0]].dims if dataset.sizes[d] == 1]
    dataset = dataset.squeeze([d for d in single if d not in ("member", "time")])
    grid = [str(d) for d in dataset[names[0]].dims if d not in ("member", "time")]
    for dimension in ("time", *grid):
        dataset = _ascending(dataset, dimension, name)
    layout = Layout(
        variables=tuple(Variable(each, _plain(dataset[each].attrs)) for each in names),
        grid=tuple(_axis(dataset[dimension], name) for dimension in grid),
        interval=_interval(dataset, name, interval),
        time_attributes=_plain(dataset["time"].attrs),
        dtype=np.result_type(np.float32, *(dataset[each].dtype for each in names)).name,
    )
    if period is not None and dataset.sizes["time"]:
        dataset = dataset.isel(time=rows_within(dataset["time"], period, layout.interval))
    if not dataset.sizes["time"] or not dataset.sizes.get("member", 1):
        within = f" in the period {period}; choose another" if period else "; give other data"
        raise EddycastError(f"{name} has no snapshots{within}")
    return Labelled(name, dataset, layout, _parameters(dataset, name))


def _state_variables(dataset: xr.Dataset, asked: Sequence[str], name: str) -> list[str]:
    bounds = {coordinate.attrs.get("bounds") for coordinate in dataset.coords.values()}
    series = {
        str(key): field
        for key, field in dataset.data_vars.items()
        if "time" in field.dims and field.dtype.kind in "fiu" and key not in bounds
    }
    if not series:
        raise EddycastError(f"{name} has no numeric variable along 'time'; give trajectories")
    declared = [each for each in settings_of(dataset).get("variables", ()) if each in series]
    most = max(field.ndim for field in series.values())
    names = [*dict.fromkeys(asked)] or declared or [k for k, v in series.items() if v.ndim == most]
    for each in names:
        if each not in series:
            raise unknown_name(f"variable of {name}", each, series)
        if set(series[each].dims) != set(series[names[0]].dims):
            raise EddycastError(
                f"{each} and {names[0]} of {name} are on different grids; pick with --variable"
            )
    if "member" in dataset.dims and "member" not in series[names[0]].dims:
        raise EddycastError(f"{names[0]} of {name} lacks the 'member' dimension; add or drop it")
    return names


def _ascending(dataset: xr.Dataset, dimension: str, name: str) -> xr.Dataset:
    values = dataset[dimension].to_numpy()
    if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise EddycastError(f"{dimension} of {name} is not all numbers; give it numeric values")
    unique, counts = np.unique(values, return_counts=True)
    if len(unique) < len(values):
        raise EddycastError(
            f"{dimension} {unique[counts > 1][0]:g} stands twice in {name}; drop the duplicates"
        )
    dataset = dataset.assign_coords({dimension: dataset[dimension].variable})
    return dataset if np.array_equal(unique, values) else dataset.sortby(dimension)


def _axis(coordinate: xr.DataArray, name: str) -> Axis:
    values, attributes = coordinate.to_numpy().astype(float), _plain(coordinate.attrs)
    if "modulo" in attributes:
        period = attributes["modulo"]
        if isinstance(period, str) or not np.allclose(
            np.diff(values), period / len(values), rtol=SPACING_TOLERANCE, atol=0
        ):
            raise EddycastError(
                f"the {len(values)} points of {coordinate.name} in {name} do not evenly fill its "
                f"modulo of {period!r}; drop a repeated end point, or correct the attribute"
            )
    return Axis(str(coordinate.name), tuple(values.tolist()), attributes)


def _interval(dataset: xr.Dataset, name: str, assumed: float | None) -> float:
    if dataset.sizes["time"] > 1:
        return interval_of(dataset["time"], name, assumed)
    if known := assumed or settings_of(dataset).get("saved_interval"):
        return float(known)
    raise EddycastError(f"{name} has too few times to show its interval; give at least two")


def _parameters(dataset: xr.Dataset, name: str) -> dict[str, np.ndarray]:
    """Numeric coordinates along `member`, and those left as scalars by selecting one member."""
    members = dataset.sizes.get("member", 1)
    parameters = {
        str(key): np.broadcast_to(coordinate.to_numpy().astype(float), members)
        for key, coordinate in dataset.coords.items()
        if key != "member" and coordinate.dims in ((), ("member",))
        if coordinate.dtype.kind in "fiu"
    }
    for key, values in parameters.items():
        if not np.isfinite(values).all():
            member = int(np.argmin(np.isfinite(values)))
            raise EddycastError(f"{key} is missing for member {member} of {name}; fill it in")
    return parameters


def _plain(attributes: Mapping[object, object]) -> Attributes:
    return {
        str(key): value if isinstance(value, str) else float(value)
        for key, value in attributes.items()
        if isinstance(value, str | Real) and not str(key).startswith("_")
    }
