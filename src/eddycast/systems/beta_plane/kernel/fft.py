"""In-place transforms of many lines at once, one line to a lane.

The way to the grid decimates in frequency and the way back in time. So the grid's points stay in
scrambled order, which a pointwise product does not mind, and nothing is ever reordered.
"""

import cmath
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from eddycast.systems.beta_plane.kernel.lanes import Complex, Memory, constant, loop

_TO_GRID, _TO_SPECTRUM = 1, -1
_LARGEST_RADIX = 16

Legs = Callable[[int], Complex]
"""The inputs of a butterfly. They are fetched when needed, to spare registers."""


@cache
def radices(n: int) -> tuple[int, ...] | None:
    """The fewest and most equal passes whose radices multiply to n, if there are any."""
    if n == 1:
        return ()
    ways = [
        (radix, *rest)
        for radix in range(2, _LARGEST_RADIX + 1)
        if n % radix == 0 and (rest := radices(n // radix)) is not None
    ]
    return min(ways, key=lambda way: (len(way), max(way), way), default=None)


def twiddle_table(n: int) -> np.ndarray:
    """The twiddle factors of each pass but the last, in the order of their use."""
    tables, span = [], n
    for radix in (radices(n) or ())[:-1]:
        turns = np.outer(np.arange(span // radix), np.arange(radix)) / span
        tables.append(np.exp(2j * np.pi * turns).ravel())
        span //= radix
    return np.concatenate(tables).astype(np.complex64).view(np.float32)


@dataclass(frozen=True)
class Line:
    """n complex vectors whose spectrum is empty beyond the wavenumber `limit`."""

    memory: Memory
    twiddles: Memory
    n: int
    limit: int

    def to_grid(self) -> None:
        self._clear_gap()
        for depth in range(len(self._radices)):
            self._pass(depth, _TO_GRID)

    def to_spectrum(self) -> None:
        for depth in reversed(range(len(self._radices))):
            self._pass(depth, _TO_SPECTRUM)

    def map_on_grid(self, pointwise: Callable[[Complex], Complex]) -> None:
        """To the grid and back, with the two innermost passes and `pointwise` as one loop."""
        *outer, radix = self._radices
        self._clear_gap()
        for depth in range(len(outer)):
            self._pass(depth, _TO_GRID)
        with loop(self.memory.builder, self.n // radix) as group:
            place = self.memory.at(group * radix)
            values = _butterfly(lambda leg: place.at(leg).load(), radix, _TO_GRID)
            mapped = {leg: pointwise(value) for leg, value in values}
            for leg, value in _butterfly(mapped.__getitem__, radix, _TO_SPECTRUM):
                place.at(leg).store(value)
        for depth in reversed(range(len(outer))):
            self._pass(depth, _TO_SPECTRUM)

    @property
    def _radices(self) -> tuple[int, ...]:
        return radices(self.n) or ()

    @property
    def _zero(self) -> Complex:
        return Complex(*[constant(self.memory.builder, 0)] * 2)

    def _in_band(self, leg: int) -> bool:
        """Whether a leg of the outermost pass touches any wavenumber up to the limit."""
        stride = self.n // self._radices[0]
        return leg * stride <= self.limit or (leg + 1) * stride > self.n - self.limit

    def _clear_gap(self) -> None:
        for position in range(self.limit + 1, self.n - self.limit):
            if self._in_band(position * self._radices[0] // self.n):
                self.memory.at(position).store(self._zero)

    def _pass(self, depth: int, sign: int) -> None:
        spans = [self.n // math.prod(self._radices[:done]) for done in range(depth + 1)]
        radix, builder = self._radices[depth], self.memory.builder
        stride = spans[-1] // radix
        with loop(builder, self.n // spans[-1]) as group, loop(builder, stride) as offset:
            place = self.memory.at(group * spans[-1] + offset)
            table = self.twiddles.skip((offset * radix + sum(spans[:-1])) * 2)

            def twiddled(leg: int, value: Complex) -> Complex:
                if leg == 0 or stride == 1:
                    return value
                twiddle = table.skip(2 * leg).broadcast()
                return value * (twiddle if sign == _TO_GRID else twiddle.conjugate())

            def fetch(leg: int) -> Complex:
                if sign == _TO_SPECTRUM:
                    return twiddled(leg, place.at(leg * stride).load())
                return place.at(leg * stride).load() if depth or self._in_band(leg) else self._zero

            for leg, value in _butterfly(fetch, radix, sign):
                if sign == _TO_GRID:
                    place.at(leg * stride).store(twiddled(leg, value))
                elif depth or self._in_band(leg):
                    place.at(leg * stride).store(value)


def _butterfly(fetch: Legs, size: int, sign: int) -> Iterator[tuple[int, Complex]]:
    """A small discrete Fourier transform. Every input is fetched before the first output."""
    outer = next(factor for factor in (4, *range(2, size + 1)) if size % factor == 0)
    if size == 4:
        outer = 2
    if outer == size:
        first, *others = map(fetch, range(size))
        for wavenumber in range(size):
            terms = (
                _rotate(value, Fraction(sign * leg * wavenumber, size))
                for leg, value in enumerate(others, 1)
            )
            yield wavenumber, sum(terms, first)
        return
    inner = size // outer
    parts = [
        dict(_butterfly(lambda leg, part=part: fetch(part + leg * outer), inner, sign))  # type: ignore[misc]
        for part in range(outer)
    ]
    for low in range(inner):
        legs = [_rotate(parts[p][low], Fraction(sign * p * low, size)) for p in range(outer)]
        for high, value in _butterfly(legs.__getitem__, outer, sign):
            yield low + inner * high, value


def _rotate(value: Complex, turns: Fraction) -> Complex:
    quarters, rest = divmod(turns % 1, Fraction(1, 4))
    if rest:
        # Scaling last lets the product fuse with the butterfly's next sum.
        phase = cmath.exp(2j * math.pi * rest)
        value = (value + value.times_i() * (phase.imag / phase.real)) * phase.real
    for _ in range(quarters):
        value = value.times_i()
    return value
