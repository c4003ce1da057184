"""Arrays by their addresses. Handing one to a kernel would cost more than an event's arithmetic."""

from typing import Any, Generic, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])

PIN_SIZE = 4096
"""Bytes, which is twice what the addresses and shapes of a learner's arrays take."""


class Pinned(int, Generic[Arrays]):
    """An address that `pinned` turns into the arrays."""


class PinType(types.Type):
    """Numba's type for that, where `layout` is its type for the tuple of arrays."""

    def __init__(self, layout: types.Type) -> None:
        self.layout = layout
        super().__init__(f"Pin({layout})")


register_model(PinType)(models.OpaqueModel)


@unbox(PinType)
def _unbox(_: PinType, address: Any, unboxer: Any) -> NativeValue:
    return NativeValue(unboxer.pyapi.long_as_voidptr(address))


@intrinsic
def pin(_: Any, address: Any, arrays: Any) -> Any:
    """Write where a tuple's arrays are. The caller keeps them alive for as long as that is read."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        assert context.get_abi_sizeof(arguments[1].type) <= PIN_SIZE
        builder.store(arguments[1], builder.bitcast(arguments[0], arguments[1].type.as_pointer()))

    return types.none(address, address.layout), build


@intrinsic
def pinned(_: Any, address: Any) -> Any:
    """The tuple that `pin` wrote."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(address.layout).as_pointer()
        return builder.load(builder.bitcast(arguments[0], pointer))

    return address.layout(address), build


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
def copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ends = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *ends, arguments[2], 1)

    return types.none(types.int64, types.int64, types.int64), build
