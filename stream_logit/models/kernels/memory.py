"""Two ways round the cost of handing arrays to a kernel, which would exceed its arithmetic."""

from typing import Any

from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

PIN_SIZE = 4096
"""Bytes, which is twice what the addresses and shapes of a learner's arrays take."""


@intrinsic
def view(_: Any, packed: Any, scalar: Any) -> Any:
    """`np.frombuffer`, which Numba offers only to kernels that count references."""
    array_type = types.Array(scalar.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(packed)(context, builder, arguments[0])
        array = context.make_array(array_type)(context, builder)
        width = context.get_constant(types.intp, scalar.dtype.bitwidth // 8)
        data = builder.bitcast(source.data, array.data.type)
        populate_array(array, data, [builder.udiv(source.nitems, width)], [width], width, None)
        return array._getvalue()

    return array_type(packed, scalar), build


@intrinsic
def pin(_: Any, buffer: Any, state: Any) -> Any:
    """Write where a state's arrays are. The caller keeps them alive for as long as the buffer."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        assert context.get_abi_sizeof(arguments[1].type) <= PIN_SIZE
        data = context.make_array(buffer)(context, builder, arguments[0]).data
        builder.store(arguments[1], builder.bitcast(data, arguments[1].type.as_pointer()))

    return types.none(buffer, state), build


@intrinsic
def pinned(_: Any, buffer: Any, layout: Any) -> Any:
    """The state that `pin` wrote, given its type."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(buffer)(context, builder, arguments[0]).data
        pointer = context.get_value_type(layout.instance_type).as_pointer()
        return builder.load(builder.bitcast(data, pointer))

    return layout.instance_type(buffer, layout), build
