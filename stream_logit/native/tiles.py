"""A small square of floats as one value, which the compiler keeps in vector registers.

Numba vectorizes long loops by itself, but the rows of a covariance are too short for that to pay.
Vectors are cut into bands as long as a tile's side. Callers keep within their arrays.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FEATURES = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
)
SIDE = 8 if "+avx512f" in _FEATURES else 4
CELLS = SIDE * SIDE

_BAND = ir.VectorType(ir.DoubleType(), SIDE)
_TILE = ir.VectorType(ir.DoubleType(), CELLS)
_FUSED = ["contract"]


class _TileType(types.Type):
    pass


_tile = _TileType("Tile")
register_model(_TileType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _TILE))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, unit: Any) -> Any:
    """Of a band or a tile, from the first two arguments: an array, and a place in it."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, unit.as_pointer()), [arguments[1]])


def _pick(builder: Any, vector: Any, places: Iterable[int]) -> Any:
    mask = list(places)
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(mask))(mask))


def _repeater(source_of: Callable[[int], int]) -> Any:
    def repeat(_: Any, vector: Any, band: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = builder.load(_address(context, builder, signature, arguments, _BAND), align=8)
            return _pick(builder, values, map(source_of, range(CELLS)))

        return _tile(vector, types.intp), build

    return intrinsic(repeat)


across = _repeater(lambda cell: cell % SIDE)
"""A tile with a band of a vector in every row."""
down = _repeater(lambda cell: cell // SIDE)
"""A tile with a band of a vector in every column."""


@intrinsic
def zeros(_: Any) -> Any:
    return _tile(), lambda *_: _TILE(None)


@intrinsic
def load(_: Any, tiles: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _TILE), align=8)

    return _tile(tiles, types.intp), build


@intrinsic
def store(_: Any, tiles: Any, place: Any, tile: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, _TILE)
        builder.store(arguments[2], address, align=8)

    return types.none(tiles, types.intp, _tile), build


@intrinsic
def plus_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a·b, cell by cell."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(*arguments[1:], flags=_FUSED), flags=_FUSED)

    return _tile(_tile, _tile, _tile), build


@intrinsic
def add_column_sums(_: Any, vector: Any, band: Any, a: Any, b: Any) -> Any:
    """Add the sum of each column of a·b to a band of a vector."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, _BAND)
        total = builder.load(address, align=8)
        for start in range(0, CELLS, SIDE):
            rows = [_pick(builder, tile, range(start, start + SIDE)) for tile in arguments[2:]]
            total = builder.fadd(total, builder.fmul(*rows, flags=_FUSED), flags=_FUSED)
        builder.store(total, address, align=8)

    return types.none(vector, types.intp, _tile, _tile), build


@intrinsic
def set_row_sums(_: Any, vector: Any, band: Any, tile: Any) -> Any:
    """Set a band of a vector to the sum of each row."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums = arguments[2]
        while (size := sums.type.count) > SIDE:
            sums = builder.fadd(*(_pick(builder, sums, range(i, size, 2)) for i in (0, 1)))
        builder.store(sums, _address(context, builder, signature, arguments, _BAND), align=8)

    return types.none(vector, types.intp, _tile), build


@intrinsic
def has_any(_: Any, vector: Any, band: Any) -> Any:
    """Whether a band of a vector has a value other than zero."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, signature, arguments, _BAND), align=8)
        flags = builder.bitcast(builder.fcmp_unordered("!=", values, _BAND(None)), ir.IntType(SIDE))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(vector, types.intp), build
