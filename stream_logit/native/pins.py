"""Calling a kernel with one address for many arrays. Passing each costs more than an event does.

A `Pin` never changes, and keeps its arrays alive, so a kernel that was given one reads live memory.
An entry point checks no types: each call must have arguments of the types that it was made for.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from stream_logit.native import objects
from stream_logit.native.compiling import kernel

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])

_PIN_BYTES = 4096
"""The addresses and shapes of a learner's arrays take about half of that."""


class _PinType(types.Type):
    """`layout` is Numba's type for the tuple of arrays."""

    def __init__(self, layout: types.Type) -> None:
        self.layout = layout
        super().__init__(f"Pin({layout})")


_types: dict[tuple[type, type], _PinType] = {}
_entry_points: dict[tuple[Any, _PinType], Callable[..., Any]] = {}


class Pin(int, Generic[Arrays]):
    """The address of a named tuple of arrays, which `pinned` turns back into the tuple."""

    arrays: Arrays
    _buffer: np.ndarray
    _numba_type_: _PinType

    def __new__(cls, arrays: Arrays) -> Self:
        """The types of all the arrays must follow from the tuple's class and its first part's."""
        buffer, key = np.empty(_PIN_BYTES, np.uint8), (type(arrays), type(arrays[0]))
        if key not in _types:
            _types[key] = _PinType(numba.typeof(arrays))
        self = super().__new__(cls, buffer.ctypes.data)
        self.arrays, self._buffer, self._numba_type_ = arrays, buffer, _types[key]
        call(_write, self, arrays)
        return self


register_model(_PinType)(models.OpaqueModel)
numba.extending.typeof_impl.register(Pin)(lambda pin, _: pin._numba_type_)


@unbox(_PinType)
def _unbox(_: _PinType, address: Any, unboxer: Any) -> NativeValue:
    return NativeValue(unboxer.pyapi.long_as_voidptr(address))


def call(kernel: Any, pin: Pin[Any], *arguments: object) -> Any:
    return entry_point(kernel, pin, *arguments)(pin, *arguments)


def entry_point(kernel: Any, pin: Pin[Any], *like: object) -> Callable[..., Any]:
    """The kernel, compiled for this kind of pin and further arguments with the types of `like`.

    A list or a dict there stands for any Python object, which the kernel may `objects.borrow`.
    """
    key = kernel, pin._numba_type_
    if key not in _entry_points:
        kinds = [objects.ARGUMENT if isinstance(x, list | dict) else numba.typeof(x) for x in like]
        _entry_points[key] = kernel.compile((pin._numba_type_, *kinds))
    return _entry_points[key]


@intrinsic
def pinned(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(address.layout).as_pointer()
        return builder.load(builder.bitcast(arguments[0], pointer))

    return address.layout(address), build


@intrinsic
def _store(_: Any, address: Any, arrays: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        assert context.get_abi_sizeof(arguments[1].type) <= _PIN_BYTES
        builder.store(arguments[1], builder.bitcast(arguments[0], arguments[1].type.as_pointer()))

    return types.none(address, address.layout), build


@kernel
def _write(address: Pin[Any], arrays: Any) -> None:
    _store(address, arrays)
