"""A job's share of an ensemble, and the joining of such shares."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import netCDF4
import numpy as np
import xarray as xr

from eddycast.errors import EddycastError

_VALUES_PER_COPY = 2**20
_MOST_NAMED = 20


class Shard(NamedTuple):
    number: int = 0
    total: int = 1
    asked_for: bool = False

    @classmethod
    def read(cls, text: str | None, seed: int | None = 0) -> Self:
        """From "I/N". With no text, the whole job."""
        if text is None:
            return cls()
        found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", str(text))
        if not found or int(found[1]) >= int(found[2]):
            raise EddycastError(f"the shard is {text!r}; write it as I/N, with I from 0 to N - 1")
        if seed is None:
            raise EddycastError("shards have to share a seed; give each the same --seed")
        return cls(int(found[1]), int(found[2]), asked_for=True)

    def of(self, count: int, what: str = "members") -> range:
        if count < self.total:
            raise EddycastError(f"{count} {what} cannot make {self.total} shards; use fewer shards")
        return range(count * self.number // self.total, count * (self.number + 1) // self.total)

    @property
    def label(self) -> dict[str, str]:
        """What marks a file, or an unfinished job, as this shard."""
        return {"shard": f"{self.number}/{self.total}"} if self.asked_for else {}


def shard_order(parts: Sequence[xr.Dataset], names: Sequence[str]) -> list[int]:
    """The order in which `parts` make one whole job. Anything else is refused."""
    places: dict[int, int] = {}
    total = 0
    for place, (part, name) in enumerate(zip(parts, names, strict=True)):
        if "shard" not in part.attrs:
            raise EddycastError(f"{name} is not a shard; give only outputs made with --shard")
        shard = Shard.read(part.attrs["shard"])
        total = total or shard.total
        same = ("kind", "seed", "settings", "eddycast_version")
        differing = [key for key in same if part.attrs.get(key) != parts[0].attrs.get(key)]
        if differing := differing + ["number of shards"] * (shard.total != total):
            raise EddycastError(
                f"{name} and {names[0]} differ in their {differing[0].replace('_', ' ')}; "
                "merge only the shards of one command"
            )
        if (twin := places.setdefault(shard.number, place)) != place:
            raise EddycastError(f"{name} and {names[twin]} are both shard {shard.number}; drop one")
    if missing := [str(number) for number in range(total) if number not in places]:
        listed = ", ".join(missing[:_MOST_NAMED]) + ", ..." * (len(missing) > _MOST_NAMED)
        are = f"shards {listed} of {total} are" if missing[1:] else f"shard {listed} of {total} is"
        raise EddycastError(f"{are} missing; run --shard {missing[0]}/{total}, and merge again")
    return [places[number] for number in range(total)]


def join_in_memory(parts: Sequence[xr.Dataset], dimension: str) -> xr.Dataset:
    whole = xr.concat(
        parts, dimension, data_vars="minimal", coords="minimal", compat="override", join="exact"
    )
    whole.attrs = {name: value for name, value in parts[0].attrs.items() if name != "shard"}
    return whole


def join_files(paths: Sequence[Path], dimension: str, size: int, out: Path) -> None:
    """Copy a block at a time, so that memory does not grow with the files."""
    with netCDF4.Dataset(out, "w") as whole:
        whole.set_fill_off()
        done = 0
        for path in paths:
            with netCDF4.Dataset(path) as part:
                part.set_auto_maskandscale(False)
                if not done:
                    _copy_labels(part, whole, {dimension: size})
                for name, variable in part.variables.items():
                    if dimension in variable.dimensions or not done:
                        offsets = [done * (each == dimension) for each in variable.dimensions]
                        _copy_values(variable, whole[name], offsets)
                done += len(part.dimensions[dimension])


def _copy_labels(part: netCDF4.Dataset, whole: netCDF4.Dataset, sizes: dict[str, int]) -> None:
    whole.setncatts({name: value for name, value in vars(part).items() if name != "shard"})
    for name, dimension in part.dimensions.items():
        whole.createDimension(name, sizes.get(name, len(dimension)))
    for name, variable in part.variables.items():
        attributes = dict(vars(variable))
        fill = attributes.pop("_FillValue", None)
        copy = whole.createVariable(name, variable.datatype, variable.dimensions, fill_value=fill)
        copy.setncatts(attributes)
    whole.set_auto_maskandscale(False)


def _copy_values(source: netCDF4.Variable, target: netCDF4.Variable, offsets: list[int]) -> None:
    shape = source.shape
    block = [
        min(max(_VALUES_PER_COPY // max(math.prod(shape[axis + 1 :]), 1), 1), max(length, 1))
        for axis, length in enumerate(shape)
    ]
    for corner in np.ndindex(*(-(-length // n) for length, n in zip(shape, block, strict=True))):
        spans = [
            (i * n, min(i * n + n, end)) for i, n, end in zip(corner, block, shape, strict=True)
        ]
        moved = [slice(a + by, b + by) for (a, b), by in zip(spans, offsets, strict=True)]
        target[(*moved, ...)] = source[(*(slice(*span) for span in spans), ...)]
