"""Vectors of floats whose arithmetic writes LLVM code, much as JAX's tracers write XLA's.

Python loops over them unroll at compile time, so a butterfly of any radix is a plain function.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import binding, ir
from numba.core import cgutils

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)
# Fused multiply-adds, and x + 0 = x. NaN and infinity keep their meaning, to show a blow-up.
_FLAGS = ("contract", "nsz")


@dataclass(frozen=True)
class Index:
    """An integer that is known only at run time."""

    builder: ir.IRBuilder
    value: ir.Value

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self.builder, self.builder.add(self.value, _index_value(other)))

    def __mul__(self, other: int) -> "Index":
        return Index(self.builder, self.builder.mul(self.value, _index_value(other)))

    def wrapped(self, size: int) -> "Index":
        """A negative index counted from the end, as in Python."""
        negative = self.builder.icmp_signed("<", self.value, _INDEX(0))
        return Index(self.builder, self.builder.select(negative, (self + size).value, self.value))

    def as_float(self) -> "Real":
        return splat(self.builder, self.builder.sitofp(self.value, _FLOAT))


def _index_value(index: Index | int) -> ir.Value:
    return index.value if isinstance(index, Index) else _INDEX(index)


@contextmanager
def loop(builder: ir.IRBuilder, count: int) -> Iterator[Index]:
    """A loop that stays a loop."""
    with cgutils.for_range(builder, _INDEX(count)) as running:
        yield Index(builder, running.index)


@dataclass(frozen=True)
class Real:
    builder: ir.IRBuilder
    value: ir.Value

    def __add__(self, other: "Real") -> "Real":
        return Real(self.builder, self.builder.fadd(self.value, other.value, flags=_FLAGS))

    def __sub__(self, other: "Real") -> "Real":
        return Real(self.builder, self.builder.fsub(self.value, other.value, flags=_FLAGS))

    def __mul__(self, other: "Real | float") -> "Real":
        factor = other if isinstance(other, Real) else constant(self.builder, other)
        return Real(self.builder, self.builder.fmul(self.value, factor.value, flags=_FLAGS))

    def __truediv__(self, divisor: float) -> "Real":
        return self * (1 / divisor)

    def __neg__(self) -> "Real":
        return Real(self.builder, self.builder.fneg(self.value, flags=_FLAGS))

    def shuffle(self, other: "Real", lanes: Sequence[int]) -> "Real":
        """Pick lanes from this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(lanes))
        return Real(self.builder, self.builder.shuffle_vector(self.value, other.value, mask))


def constant(builder: ir.IRBuilder, values: float | Sequence[float]) -> Real:
    lanes = list(values) if isinstance(values, Sequence) else [values] * LANES
    return Real(builder, ir.Constant(_VECTOR, [float(lane) for lane in lanes]))


def splat(builder: ir.IRBuilder, scalar: ir.Value) -> Real:
    first = Real(builder, builder.insert_element(_VECTOR(ir.Undefined), scalar, _INDEX(0)))
    return first.shuffle(first, [0] * LANES)


@dataclass(frozen=True)
class Complex:
    real: Real
    imag: Real

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Complex | Real | float") -> "Complex":
        if not isinstance(other, Complex):
            return Complex(self.real * other, self.imag * other)
        return Complex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def times_i(self) -> "Complex":
        return Complex(-self.imag, self.real)


@dataclass(frozen=True)
class Memory:
    """A place in an aligned array of floats. A complex vector is two real ones in a row."""

    builder: ir.IRBuilder
    pointer: ir.Value

    def skip(self, floats: Index | int) -> "Memory":
        moved = self.builder.gep(self.pointer, [_index_value(floats)], inbounds=True)
        return Memory(self.builder, moved)

    def at(self, position: Index | int) -> "Memory":
        """The place of a complex vector."""
        return self.skip(position * (2 * LANES))

    def load_real(self) -> Real:
        return Real(self.builder, self.builder.load(self._as_vector(), align=4 * LANES))

    def store_real(self, vector: Real) -> None:
        self.builder.store(vector.value, self._as_vector(), align=4 * LANES)

    def load(self) -> Complex:
        return Complex(self.load_real(), self.skip(LANES).load_real())

    def store(self, vector: Complex) -> None:
        self.store_real(vector.real)
        self.skip(LANES).store_real(vector.imag)

    def broadcast(self) -> Complex:
        """One complex number, in every lane."""
        parts = (self.builder.load(self.skip(part).pointer) for part in range(2))
        return Complex(*(splat(self.builder, part) for part in parts))

    def _as_vector(self) -> ir.Value:
        return self.builder.bitcast(self.pointer, _VECTOR.as_pointer())


def transpose(rows: Sequence[Real]) -> list[Real]:
    """Swap the rows and lanes of a square, by shuffles that are one instruction each on x86."""
    rows = list(rows)
    quarters = range(0, LANES, 4)
    # Within groups of four lanes first; then whole groups change places.
    for distance in (2, 1):
        low = [start + lane for start in quarters for lane in (0, LANES, 1, LANES + 1)]
        _exchange(rows, distance, low, [lane + 2 for lane in low])
    distance = 4
    while distance < LANES:
        low = [lane + (LANES - distance) * bool(lane & distance) for lane in range(LANES)]
        _exchange(rows, distance, low, [lane + distance for lane in low])
        distance *= 2
    return rows


def _exchange(rows: list[Real], distance: int, low: Sequence[int], high: Sequence[int]) -> None:
    for first in range(LANES):
        if not first & distance:
            one, other = rows[first], rows[first + distance]
            rows[first], rows[first + distance] = one.shuffle(other, low), one.shuffle(other, high)
