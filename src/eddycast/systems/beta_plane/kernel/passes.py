"""The two passes over memory that make up a stage: along rows, and along columns.

Between them the flow is held as spectral in x and on the grid in y, in blocks of LANES values of
kx. Each block has two columns: u + iv at +kx, and v + iu at +kx, which is u + iv at -kx with its
real and imaginary parts exchanged. So no lanes are ever reversed.
"""

from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from eddycast.systems.beta_plane.kernel.fft import Line, radices
from eddycast.systems.beta_plane.kernel.lanes import (
    LANES,
    Complex,
    Index,
    Memory,
    constant,
    loop,
    splat,
    transpose,
)
from eddycast.systems.beta_plane.scheme import STAGES, take_stage
from eddycast.systems.beta_plane.spectral import Band

PRIME = -1
"""In place of a stage: only bring the state to where the first tendency is taken."""


def fits(n: int) -> bool:
    """Whether lines of n points make whole vectors, with no prime factor above 13."""
    return n % LANES == 0 and n >= 2 * LANES and len(radices(n) or ()) > 1


def points_for(n: int, pad: bool) -> int | None:
    """Along a side of the grid on which the square is taken. Any that dealiases gives the same.

    With `pad`, a grid that is slow or does not fit gives way to a quick one. Else it may be None.
    """
    if fits(n) and not (pad and any(n % prime == 0 for prime in (7, 11, 13))):
        return n
    quick = (odd * 16 * 2**power for odd in (1, 3, 5, 9) for power in range(10))
    return min(size for size in quick if size > 3 * Band(n).limit and fits(size)) if pad else None


@dataclass(frozen=True)
class Lattice(Band):
    """A band, and the grid on which the kernel squares it."""

    points: int


def block_count(band: Band) -> int:
    return -(-band.shape[1] // LANES)


def column_length(band: Lattice) -> int:
    """Padded, or all columns would compete for the same few lines of the cache."""
    return band.points + LANES + 1


def _emitted(emit: Callable[..., None]) -> Callable[..., None]:
    """Make `emit(band, *arguments)` callable from Numba as `(n, points, arguments)`.

    The first two must be constants.
    """

    def typer(_: object, n: types.Type, points: types.Type, arguments: types.BaseTuple) -> object:
        if not (isinstance(n, types.IntegerLiteral) and isinstance(points, types.IntegerLiteral)):
            return None

        def generate(context, builder, signature, values):  # type: ignore[no-untyped-def]
            traced: list[object] = []
            for position, kind in enumerate(arguments):
                value = builder.extract_value(values[2], position)
                if isinstance(kind, types.Array):
                    data = context.make_array(kind)(context, builder, value).data
                    traced.append(Memory(builder, data))
                else:
                    wrap = Index if isinstance(kind, types.Integer) else splat
                    traced.append(wrap(builder, value))
            emit(Lattice(n.literal_value, points.literal_value), *traced)
            return context.get_dummy_value()

        return types.none(n, points, arguments), generate

    return intrinsic(prefer_literal=True)(typer)


@_emitted
def square_rows(band: Lattice, columns: Memory, row: Memory, twiddles: Memory) -> None:
    """Replace u + iv by its square, LANES rows at a time."""
    builder, n = columns.builder, band.points
    with loop(builder, n // LANES) as strip:

        def exchange(into_row: bool) -> None:
            with loop(builder, block_count(band)) as block:
                for side, sign in enumerate((1, -1)):
                    column = columns.at((block * 2 + side) * column_length(band) + strip * LANES)
                    first = row.at(block * (sign * LANES) + side * n)
                    for part in range(2):
                        lanes = range(LANES)
                        in_column = [column.at(y).skip(part * LANES) for y in lanes]
                        in_row = [first.at(sign * kx).skip((part ^ side) * LANES) for kx in lanes]
                        source, target = (in_column, in_row) if into_row else (in_row, in_column)
                        square = transpose([place.load_real() for place in source])
                        for place, vector in zip(target, square, strict=True):
                            place.store_real(vector)

        exchange(into_row=True)
        Line(row, twiddles, n, band.limit).map_on_grid(_square)
        row.at(n).store(row.load())  # kx = -0
        exchange(into_row=False)


def _square(w: Complex) -> Complex:
    return Complex(w.real * w.real - w.imag * w.imag, (w.real + w.real) * w.imag)


@_emitted
def advance_columns(
    band: Lattice,
    stage: Index,
    columns: Memory,
    twiddles: Memory,
    base: Memory,
    total: Memory,
    factor: Memory,
    weights: Memory,
    dt: object,
) -> None:
    """Turn the squares into a tendency, take the stage, and leave the next probe's u + iv."""
    builder, n, rows = columns.builder, band.points, band.shape[0]

    def column(block: Index, side: Index | int) -> Line:
        place = columns.at((block * 2 + side) * column_length(band))
        return Line(place, twiddles, n, band.limit)

    def update(block: Index, number: int) -> None:
        kx = (block * LANES).as_float() + constant(builder, range(LANES))
        with loop(builder, rows) as row:
            wavenumber, mode = row + -band.limit, block * rows + row
            plus, minus = (
                column(block, side).memory.at(wavenumber.wrapped(n)) for side in range(2)
            )
            k = Complex(wavenumber.as_float(), kx)
            probe = old_base = base.at(mode).load()
            if number != PRIME:
                symbol = _square(k) * weights.skip(mode * LANES).load_real()
                tendency = symbol.conjugate() * minus.load() - (symbol * plus.load()).times_i()
                old_total = total.at(mode).load()
                new = take_stage(number, old_base, old_total, tendency, factor.at(mode).load(), dt)
                if new.base is not old_base:
                    base.at(mode).store(new.base)
                if new.total is not old_total:
                    total.at(mode).store(new.total)
                probe = new.probe
            plus.store(Complex(-k.imag, -k.real) * probe)
            minus.store(k * probe)

    def when(comparison: str, number: int) -> ir.Value:
        return builder.icmp_signed(comparison, stage.value, stage.value.type(number))

    with loop(builder, block_count(band)) as block:
        with builder.if_then(when("!=", PRIME)), loop(builder, 2) as side:
            column(block, side).to_spectrum()
        for number in range(PRIME, STAGES):
            with builder.if_then(when("==", number)):
                update(block, number)
        with loop(builder, 2) as side:
            column(block, side).to_grid()
