"""Bytes by their addresses. Callers keep within arrays that are alive."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from stream_logit.arrays import Floats

__all__ = ["address_of", "aligned_zeros", "copy_bytes", "prefetch", "trailing_zeros", "word_at"]

_LINE = 8  # Floats in a cache line.
_READ_DATA_INTO_ALL_CACHES = 0, 3, 1


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load spans two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _LINE)
    start = -(buffer.ctypes.data // buffer.itemsize) % _LINE
    return buffer[start : start + size].reshape(shape)


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), build


@intrinsic
def word_at(_: Any, address: Any) -> Any:
    """Eight bytes from anywhere."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.int64), build


@intrinsic
def prefetch(_: Any, vector: Any, index: Any) -> Any:
    """Start to load an element into the processor's cache. Any index is harmless."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(vector)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, _READ_DATA_INTO_ALL_CACHES)])

    return types.none(vector, types.intp), build


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ends = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *ends, arguments[2], 1)

    return types.none(types.int64, types.int64, types.int64), build
