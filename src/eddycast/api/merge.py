"""Join the shards of one command into the result that it gives when run whole."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import xarray as xr

from eddycast.data.atomic import PathLike, replacing, require_finished
from eddycast.data.netcdf import require_apart, write_dataset
from eddycast.data.shards import join_files, join_in_memory, shard_order
from eddycast.data.stores import open_output
from eddycast.data.workspace import claimed_if_named
from eddycast.errors import EddycastError, issue_warnings
from eddycast.events.odds import conclude_odds
from eddycast.events.regimes import conclude_regimes

_CONCLUSIONS = {"events": conclude_odds, "regimes": conclude_regimes}


def merge(
    shards: Sequence[PathLike | xr.Dataset], *, out: PathLike | None = None, overwrite: bool = False
) -> xr.Dataset:
    """Join outputs made with `shard="I/N"`, in any order. A missing one is named."""
    if isinstance(shards, str | Path | xr.Dataset):
        shards = [shards]
    if not shards:
        raise EddycastError("no shards were given; name their files")
    require_apart(out, shards)
    with claimed_if_named(out, overwrite) as target:
        return merge_into(target, shards)


def merge_into(target: Path | None, shards: Sequence[PathLike | xr.Dataset]) -> xr.Dataset:
    """`merge`, for an output that is claimed already."""
    names = ["a dataset" if isinstance(each, xr.Dataset) else str(each) for each in shards]
    with ExitStack() as files:
        parts = [
            each if isinstance(each, xr.Dataset) else files.enter_context(_open(each))
            for each in shards
        ]
        order = shard_order(parts, names)
        parts, conclude = [parts[at] for at in order], _CONCLUSIONS.get(parts[0].attrs["kind"])
        dimension = str(parts[0]["noise_stream"].dims[0])
        if target and not conclude and not any(isinstance(each, xr.Dataset) for each in shards):
            size = sum(part.sizes[dimension] for part in parts)
            files.close()
            with replacing(target) as temporary:
                join_files(
                    [Path(names[at]).expanduser() for at in order], dimension, size, temporary
                )
            return _open(target)
        whole = join_in_memory(parts, dimension).load()
    whole = conclude(whole) if conclude else whole
    if target:
        write_dataset(whole, target)
    issue_warnings(whole.attrs.get("cautions", ""))
    return whole


def _open(file: PathLike) -> xr.Dataset:
    path = Path(file).expanduser()
    require_finished(path)
    try:
        return open_output(path)
    except (OSError, ValueError) as error:
        raise EddycastError(f"{path} is missing, or is not whole NetCDF; run it again") from error
