"""Read the user's data, as it was saved."""

import warnings
from collections.abc import Sequence

import xarray as xr

from eddycast.data.clock import with_dates
from eddycast.data.frames import FAULT
from eddycast.data.hints import Described, Hints, Names
from eddycast.data.netcdf import Source, open_dataset
from eddycast.errors import EddycastWarning


def read(
    source: Source | Sequence[Source],
    *,
    time: str | None = None,
    member_dimension: str | None = None,
    periodic: Names = (),
    parameters: Names = (),
    interval: float | None = None,
    dimensions: str | Sequence[str] = (),
    transpose: bool | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    calendar: str | None = None,
    missing: float | str | Sequence[float | str] = (),
) -> xr.Dataset:
    """A lazy dataset with the dimensions `time` and perhaps `member`, for any other function.

    Those read files by themselves, so this is needed only to override what they would work out.

    Args:
        source: NetCDF, Zarr, CSV, TSV, NPY or NPZ, or an xarray, pandas or NumPy object. A list or
            a glob gives the pieces of one run, or runs at the same times.
        time, member_dimension: The dimension or column of time, and of separate runs; or "none".
        periodic: The axes that wrap round, as "x" or {"x": period}; or "none".
        parameters: The variables, columns or attributes that are fixed in each run, as "beta" or
            {"beta": value}; or "none".
        interval: Take the snapshots as this far apart, whatever their times say.
        dimensions: The names of a bare array's axes, such as "member,time,y".
        transpose: Whether time runs along the rows of a table or a bare array, not down them.
        decimal: A table's decimal mark, "." or ",".
        date_format: That of a table's dates, such as "%d/%m/%Y".
        calendar: Such as "noleap" or "360_day".
        missing: What stands for a missing value. "none" keeps -9999 and its like as numbers.
    """
    hints = Hints(
        time=time,
        member_dimension=member_dimension,
        periodic=periodic,
        parameters=parameters,
        interval=interval,
        dimensions=dimensions,
        transpose=transpose,
        decimal=decimal,
        date_format=date_format,
        calendar=calendar,
        missing=missing,
    )
    dataset = open_dataset(Described(source, hints))
    for field in dataset.data_vars.values():
        if FAULT in field.attrs:
            warnings.warn(field.attrs[FAULT], EddycastWarning, stacklevel=2)
    dated = with_dates(dataset)
    if dated is not dataset:
        dated.set_close(dataset.close)
    return dated
