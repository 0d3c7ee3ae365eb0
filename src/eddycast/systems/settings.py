"""Read `--set` values, and deal them out to the members of an ensemble."""

import math
import zlib
from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from eddycast.dynamics.keys import Purpose, member_keys
from eddycast.errors import EddycastError, require_count, unknown_name
from eddycast.systems.interface import Setting

MOST_MEMBERS = 20_000_000

Given = float | str | Iterable[float]
"""A number; several, to run the members for each; or text: "0.9", "0.6,0.9" or "0.3:2.7"."""


class Request(NamedTuple):
    values: tuple[float, ...]
    drawn: bool = False
    """Whether `values` are the two ends of a range from which each member draws."""

    @property
    def text(self) -> str:
        return (":" if self.drawn else ",").join(map(str, self.values))


class Members(NamedTuple):
    starts: Int[np.ndarray, " member"]
    """Which start each member continues."""
    streams: Int[np.ndarray, " member"]
    parameters: dict[str, Float[np.ndarray, " member"]]


def read_requests(
    given: Mapping[str, Given] | None, known: Mapping[str, Setting]
) -> dict[str, Request]:
    """Check names and bounds. Letter case, and hyphens for underscores, do not matter."""
    spellings = {_plain(name): name for name in known}
    requests = {}
    for typed, value in (given or {}).items():
        name = typed if typed in known else spellings.get(_plain(typed))
        if name is None:
            raise unknown_name("setting", typed, known)
        if name in requests:
            raise EddycastError(f"{name} is set twice; set it once")
        requests[name] = _checked(name, _parse(name, value), known[name])
    return requests


def _plain(name: str) -> str:
    return name.lower().replace("-", "_")


def _parse(name: str, value: Given) -> Request:
    drawn = isinstance(value, str) and ":" in value
    parts = value.split(":" if drawn else ",") if isinstance(value, str) else np.ravel(value)  # type: ignore[arg-type]
    try:
        values = tuple(float(part) for part in parts)
    except (TypeError, ValueError):
        values = ()
    if not values or not all(map(math.isfinite, values)) or (drawn and len(values) != 2):
        raise EddycastError(f"{name} is {value!r}; give a number, a list A,B or a range A:B")
    if drawn and values[0] > values[1]:
        raise EddycastError(f"the range of {name} runs backwards; put the smaller end first")
    return Request(values, drawn)


def _checked(name: str, request: Request, setting: Setting) -> Request:
    if setting.shared and len(request.values) > 1:
        raise EddycastError(f"all members of a run share {name}; give one value")
    for value in request.values:
        if not setting.least <= value <= setting.most or (setting.whole and value % 1):
            raise EddycastError(
                f"{name} is {value:g}; give a {'whole ' * setting.whole}number "
                f"from {setting.least:g} to {setting.most:g}"
            )
    return request


def deal_members(
    members: int,
    inherited: Mapping[str, float | Float[np.ndarray, " start"]],
    start_streams: Int[np.ndarray, " start"],
    requests: Mapping[str, Request],
    seed: int,
    stride: int | None = None,
) -> Members:
    """`members` for each start and each combination of listed values, grouped in that order.

    The first member of a start keeps its stream, and the others follow at multiples of `stride`.
    So a member's noise and drawn values are the same however many come after it.
    """
    require_count("members", members, most=MOST_MEMBERS)
    listed = {name: request.values for name, request in requests.items() if not request.drawn}
    shape = (len(start_streams), math.prod(map(len, listed.values())), members)
    require_count("the total of members", math.prod(shape), most=MOST_MEMBERS)
    starts, combination, copy = np.indices(shape).reshape(3, -1)
    streams = start_streams[starts] + (stride or shape[0]) * (combination + shape[1] * copy)
    if streams.max() >= 2**32:
        raise EddycastError("this seed has no unused streams of noise left; give a new seed")
    parameters = {
        name: np.broadcast_to(np.asarray(values, float), shape[0])[starts]
        for name, values in inherited.items()
    }
    combinations = np.array(list(product(*listed.values())))
    parameters |= dict(zip(listed, combinations[combination].T, strict=True))
    for name, request in requests.items():
        if request.drawn:
            least, most = request.values
            parameters[name] = least + (most - least) * _uniform(seed, streams, name)
    return Members(starts, streams, parameters)


def _uniform(seed: int, streams: np.ndarray, name: str) -> np.ndarray:
    number = np.uint32(zlib.crc32(name.encode()))
    draw = jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, number), dtype="f4"))
    return np.asarray(draw(member_keys(seed, Purpose.PARAMETERS, streams)), float)
