"""Decimal digits to the nearest float, by the C library."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_logit.native.compiling import subroutine
from stream_logit.native.memory import address_of
from stream_logit.native.strings import Text


@subroutine
def read_float(text: Text, start: int) -> tuple[float, int]:
    """The number and where it ends. The text must go on after it with some other character."""
    number, end = _strtod(address_of(text) + start)
    return number, end - address_of(text)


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
