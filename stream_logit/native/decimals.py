"""Decimal digits to the nearest float."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_logit.native.compiling import subroutine
from stream_logit.native.memory import address_of
from stream_logit.native.strings import Text

_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_EXACT_DIGITS = 15
_POWERS = 10.0 ** np.arange(_EXACT_DIGITS + 1)


@subroutine
def read_float(text: Text, start: int) -> tuple[float, int]:
    """The number and where it ends. The text must go on after it with some other character."""
    sign = text[np.uint64(start)]
    first = start + ((sign == _MINUS) | (sign == _PLUS))
    digits, at = _digits(text, first, 0)
    count, decimals = at - first, 0
    if text[np.uint64(at)] == _POINT:
        digits, end = _digits(text, at + 1, digits)
        decimals, at = end - at - 1, end
    if 0 < count + decimals <= _EXACT_DIGITS and text[np.uint64(at)] | 32 != _E:
        # Both are exact, so this rounds once.
        return digits / _POWERS[np.uint64(decimals)] * (1 - 2 * (sign == _MINUS)), at
    number, end = _strtod(address_of(text) + start)
    return number, end - address_of(text)


@subroutine
def _digits(text: Text, at: int, number: int) -> tuple[int, int]:
    while _ZERO <= text[np.uint64(at)] <= _ZERO + 9:
        number, at = 10 * number + text[np.uint64(at)] - _ZERO, at + 1
    return number, at


@intrinsic
def _strtod(_: Any, address: Any) -> Any:
    result = types.Tuple([types.float64, types.int64])

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = cgutils.voidptr_t
        kind = ir.FunctionType(ir.DoubleType(), [pointer, pointer.as_pointer()])
        function = cgutils.get_or_insert_function(builder.module, kind, "strtod")
        end = cgutils.alloca_once(builder, pointer)
        number = builder.call(function, [builder.inttoptr(arguments[0], pointer), end])
        parts = [number, builder.ptrtoint(builder.load(end), ir.IntType(64))]
        return context.make_tuple(builder, result, parts)

    return result(types.int64), build
