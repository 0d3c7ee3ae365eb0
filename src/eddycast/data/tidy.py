"""Give any dataset the dimensions `time` and `member`, and apply what the user says of it."""

import warnings
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from eddycast.data import names
from eddycast.data.cells import Table, numeric_marks
from eddycast.data.clock import calendar_of, is_dated
from eddycast.data.dates import find_times
from eddycast.data.hints import NONE, Hints, named_numbers
from eddycast.data.times import SPACING_TOLERANCE
from eddycast.errors import EddycastError

_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset"}


def tidied(dataset: xr.Dataset, name: str, hints: Hints) -> xr.Dataset:
    """Lazily. Its `encoding` keeps the user's names for the two dimensions."""
    dataset = _with_gaps(dataset, hints)
    time = _time(dataset, name, hints)
    along = next(iter(dataset[time].dims), None) if time is not None else None
    member = _member(dataset, name, hints, along)
    if member is not None and member != "member":
        dataset = _renamed(dataset, member, "member")
    if along is not None and along != time:
        dataset = dataset.set_coords(time).swap_dims({along: time})
        dataset.encoding = dataset.encoding | {"listed": [along]}
    if time is not None and time != "time":
        dataset = _renamed(dataset, time, "time")
    dataset = _with_numeric_time(dataset, name, hints)
    return _with_periods(_with_parameters(dataset, name, hints), name, hints)


def _renamed(dataset: xr.Dataset, theirs: Hashable, ours: str) -> xr.Dataset:
    if ours in dataset.dims:
        dataset = dataset.rename({ours: f"other_{ours}"})
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about indexes
        dataset = dataset.drop_vars(ours, errors="ignore").rename({theirs: ours})
    dataset.encoding = dataset.encoding | {f"{ours}_name": str(theirs)}
    return dataset


def _with_gaps(dataset: xr.Dataset, hints: Hints) -> xr.Dataset:
    """Decoded as if it had been read from a file, with the user's marks too."""
    marks, packed = numeric_marks(hints), {}
    for key, field in dataset.data_vars.items():
        if _PACKING & field.attrs.keys() or (marks and field.dtype.kind in "fiu"):
            packed[key] = field.variable.copy(deep=False)
            packed[key].encoding = {}
        if marks and key in packed:
            own = np.array(marks, field.dtype if field.dtype.kind == "f" else float)
            packed[key].attrs["missing_value"] = np.append(
                field.attrs.get("missing_value", ()), own
            )
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        decoded = xr.decode_cf(
            xr.Dataset(packed), decode_times=False, decode_timedelta=False, decode_coords=False
        )
    dataset = dataset.assign(decoded.variables)
    for each in dataset.variables.values():  # xarray would refuse to save two different marks
        if "_FillValue" in each.encoding or np.size(each.encoding.get("missing_value", 0)) > 1:
            each.encoding = {k: v for k, v in each.encoding.items() if k != "missing_value"}
    if NONE in hints.marks:
        dataset.encoding = dataset.encoding | {"unmarked": True}
    return dataset


def _time(dataset: xr.Dataset, name: str, hints: Hints) -> Hashable | None:
    """A dimension, a variable along one, or the scalar time of a single snapshot."""
    vectors = [key for key, each in dataset.variables.items() if each.ndim == 1]
    known = [*dict.fromkeys([*dataset.dims, *vectors])]
    if hints.time not in (None, NONE) and not dataset.encoding.get("from_table"):
        return names.find(str(hints.time), known, f"dimension of {name}")
    if "eddycast_format" in dataset.attrs:  # ours says which, or has none
        marked = (key for key in dataset.indexes if dataset[key].attrs.get("axis") == "T")
        return "time" if "time" in dataset.dims else next(marked, None)
    scalars = [key for key, each in dataset.coords.items() if not each.ndim]

    def declared(key: Hashable) -> bool:
        return key in dataset.variables and _is_time(dataset.variables[key])

    def named(key: Hashable) -> bool:
        return names.bare(key) in names.TIME

    def perhaps(key: Hashable) -> bool:
        return names.bare(key) in names.PERHAPS_TIME

    tiers = [
        [key for key in dataset.dims if named(key) or declared(key)],
        [key for key in vectors if named(key)] or [key for key in vectors if declared(key)],
        [key for key in dataset.dims if perhaps(key)],
        [key for key in scalars if named(key)][-1:],
    ]
    found = next(filter(None, tiers), [])
    if found and found[0] in dataset.dims:  # a hindcast has starts and leads
        leads = [key for key in tiers[2] if key not in found and _is_lead(dataset, key)]
        found = [key for key in (*found, *leads) if dataset.sizes[key] > 1] or found[:1]
    if len({dataset[key].dims for key in found}) > 1:
        raise EddycastError(
            f"{' and '.join(map(str, found))} of {name} may each be the time; choose with --time, "
            "and give --member-dimension if the other is of separate runs"
        )
    return found[0] if found else None


def _is_time(each: xr.Variable) -> bool:
    attributes = each.attrs
    return (
        each.dtype.kind == "M"
        or " since " in str(attributes.get("units"))
        or attributes.get("axis") == "T"
        or attributes.get("standard_name") == "time"
        or (each.dtype.kind == "O" and each.size > 0 and hasattr(each.values.flat[0], "calendar"))
    )


def _is_lead(dataset: xr.Dataset, key: Hashable) -> bool:
    return "lead" in names.bare(key) or names.bare(key) in ("step", "forecast_period")


def _member(dataset: xr.Dataset, name: str, hints: Hints, time: Hashable | None) -> Hashable | None:
    others = [key for key in dataset.dims if key != time]
    if hints.member_dimension == NONE or dataset.encoding.get("from_table"):
        return None
    if hints.member_dimension is not None:
        return names.find(hints.member_dimension, others, f"dimension of {name}")
    if "member" in others or dataset.encoding.get("tidied"):
        return None
    if (declared := str(dataset.attrs.get("member_dimension"))) in others:
        return declared
    if "eddycast_format" in dataset.attrs:
        return None
    found = [
        key
        for key in others
        if names.bare(key) in names.MEMBER_DIMENSION
        or dataset[key].attrs.get("standard_name") == "realization"
    ]
    found = [key for key in found if dataset.sizes[key] > 1] or found[:1]
    if len(found) > 1:
        raise EddycastError(
            f"{' and '.join(map(str, found))} of {name} may each be of separate runs; choose with "
            "--member-dimension"
        )
    return found[0] if found else None


def _with_numeric_time(dataset: xr.Dataset, name: str, hints: Hints) -> xr.Dataset:
    if "time" in dataset.dims and (hints.interval or hints.time == NONE):
        if hints.interval is None:
            return dataset.drop_vars("time", errors="ignore")
        return dataset.assign_coords(time=np.arange(dataset.sizes["time"]) * hints.interval)
    if "time" not in dataset.coords:
        return dataset
    time = dataset["time"].variable.to_base_variable()
    if time.dtype.kind in "mM" and time.isnull().any():
        raise EddycastError(f"a time of {name} is missing (NaT); drop that snapshot")
    if _is_spelled(time):
        time = _from_spelling(dataset.indexes["time"], name, hints)
        dataset.encoding = dataset.encoding | {"any_unit": True}
    elif time.dtype.kind not in "fiu":
        if "units" not in time.encoding:
            dataset.encoding = dataset.encoding | {"any_unit": True}
        time.encoding = {
            key: time.encoding[key] for key in {"units", "calendar"} & {*time.encoding}
        }
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about finer units
            time = xr.conventions.encode_cf_variable(time)
        time.attrs.pop("dtype", None)
    if hints.calendar is not None:
        time.attrs = time.attrs | {"calendar": calendar_of({"calendar": hints.calendar})}
        if not is_dated(time.attrs):
            raise EddycastError(
                f"the times of {name} are no dates of a calendar {hints.calendar!r}; drop "
                "--calendar, or give standard, noleap, all_leap, 360_day or julian"
            )
    return dataset.assign_coords(time=time)


def _is_spelled(time: xr.Variable) -> bool:
    """As a table's times may be: text, pandas' own types, or numbers such as 20240131."""
    if time.ndim != 1 or not time.size:
        return False
    if not isinstance(time.dtype, np.dtype):
        return True
    first = time[0].to_numpy().item()
    compact = time.dtype.kind in "iu" and "units" not in time.attrs and 16e6 < first < 23e6
    return compact or isinstance(first, str)


def _from_spelling(index: pd.Index, name: str, hints: Hints) -> xr.Variable:
    frame = pd.DataFrame({"time": index}, pd.RangeIndex(1, len(index) + 1))
    times = find_times(Table(name, frame, replace(hints, time="time")))
    assert times is not None
    return xr.Variable("time", times.values, times.clock)


def _with_parameters(dataset: xr.Dataset, name: str, hints: Hints) -> xr.Dataset:
    """The named ones alone stay coordinates along `member`."""
    if not (asked := named_numbers(hints.parameters)):
        return dataset
    parameters = {}
    for key, value in asked.items():
        if value is not None:
            parameters[key] = xr.Variable((), value)
        elif key != NONE and key in dataset.attrs and key not in dataset.variables:
            parameters[key] = _fixed(xr.DataArray(np.squeeze(dataset.attrs[key]), name=key), name)
        elif key != NONE:
            own = names.find(key, dataset.variables, f"variable of {name}")
            if own in dataset.dims and dataset.sizes[own] > 1 and "member" not in dataset.dims:
                dataset = _renamed(dataset, own, "member")
                parameters[str(own)] = dataset["member"].variable.to_base_variable()
                dataset.encoding.pop("member_name")
            else:
                field = dataset[own] if own in dataset.variables else dataset["member"].rename(own)
                parameters[str(own)] = _fixed(field, name)
    dataset = dataset.squeeze([key for key in parameters if key in dataset.dims])
    rest = [key for key in parameter_names(dataset) if key not in parameters]
    return (
        dataset.reset_coords(rest).drop_vars(parameters, errors="ignore").assign_coords(parameters)
    )


def _fixed(field: xr.DataArray, name: str) -> xr.Variable:
    others = [key for key in field.dims if key != "member"]
    if field.dtype.kind not in "fiu" or not field.min(others).equals(field.max(others)):
        raise EddycastError(
            f"{field.name} of {name} is not one number for each run, so it is no parameter; give "
            "it as --forcing if it varies in time"
        )
    return xr.Variable(field.min(others).dims, field.min(others).data, field.attrs)


def parameter_names(dataset: xr.Dataset) -> list[str]:
    """Numeric coordinates along `member`, and those left as scalars by selecting one member."""
    return [
        str(key)
        for key, each in dataset.coords.items()
        if each.dims in ((), ("member",)) and each.dtype.kind in "fiu"
        if names.bare(key) not in names.MEMBER_DIMENSION | names.TIME
        if not (_is_time(each.variable) or "grid_mapping_name" in each.attrs)
    ]


def _with_periods(dataset: xr.Dataset, name: str, hints: Hints) -> xr.Dataset:
    """With a number as the `modulo` of each periodic axis. A full circle of longitude is one."""
    grid = [key for key in dataset.dims if key not in ("member", "time")]
    asked = named_numbers(hints.periodic)
    if grid == ["site"] and "site" not in dataset.variables and len(asked.keys() - {NONE}) == 1:
        dataset, grid = dataset.rename_dims(site=next(iter(asked))), [*asked]  # it had no name
    periods = {
        names.find(key, grid, f"axis of {name}"): period
        for key, period in asked.items()
        if key != NONE
    }
    for key in grid:
        axis = dataset[key].variable.to_base_variable()
        if axis.dtype.kind not in "fiu" or axis.size < 2:
            continue
        whole = float(np.ptp(axis.data.astype(float))) * axis.size / (axis.size - 1)
        if key in periods:
            period = periods[key] or whole
            if key not in dataset.variables:
                axis = xr.Variable(key, np.arange(axis.size) * period / axis.size)
        elif asked:
            period = None
        elif dataset.encoding.get("tidied"):
            continue
        elif names.is_longitude(key, axis) and key in dataset.variables:
            gaps = np.diff(np.sort(axis.data))
            circle = np.allclose(gaps, 360 / axis.size, rtol=SPACING_TOLERANCE, atol=0)
            stated = axis.attrs.get("modulo")  # Ferret states 360 for part of a circle too
            period = 360.0 if circle else None if stated in (360, " ") else stated
        else:
            period = whole if axis.attrs.get("modulo") == " " else axis.attrs.get("modulo")
        if period != axis.attrs.get("modulo"):
            attributes = {k: v for k, v in axis.attrs.items() if k != "modulo"}
            axis.attrs = attributes | ({} if period is None else {"modulo": period})
            dataset = dataset.assign_coords({key: axis})
    return dataset
