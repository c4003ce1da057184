"""Passing many arrays as one address. Passing each costs more than an event does.

A `Pin` never changes, and keeps its arrays alive, so a kernel that was given one reads live memory.
An entry point checks no types: each call must have arguments of the types that it was made for.
"""

import functools
import zlib
from collections.abc import Callable
from typing import Any, Self, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from stream_logit.native import objects

_WORD = ir.IntType(64)


class _PinType(types.NamedTuple):
    """To a kernel it is the named tuple, with each field read from `_words` where it is used."""

    def __init__(self, fields: list[types.Type], kind: type, is_inline: tuple[bool, ...]) -> None:
        super().__init__(fields, kind)
        self.is_inline = is_inline
        # The full name takes kilobytes, and goes into that of every function that has a pin.
        self.name = (
            f"{kind.__name__}_{zlib.crc32(str([*map(str, fields), is_inline]).encode()):08x}"
        )

    @property
    def key(self) -> Any:
        return self.instance_class, self.types, self.is_inline

    def offset(self, index: int) -> int:
        """The words before a field."""
        return sum(
            field.offset(len(field)) if is_inline else 1 + 2 * getattr(field, "ndim", 0)
            for field, is_inline in zip(self.types[:index], self.is_inline, strict=False)
        )


_types: dict[tuple[type, type], _PinType] = {}
_entry_points: dict[tuple[Any, int], Callable[..., Any]] = {}


class Pin[Arrays: tuple[Any, ...]](int):
    """The address of a named tuple of arrays, numbers, pins and more such tuples."""

    arrays: Arrays
    _buffer: np.ndarray
    _numba_type_: _PinType

    def __new__(cls, arrays: Arrays) -> Self:
        """The types of all the arrays must follow from the tuple's class and its first part's."""
        buffer, key = np.array(_words(arrays), np.int64), (type(arrays), type(arrays[0]))
        if key not in _types:
            _types[key] = _type_of(arrays)
        self = super().__new__(cls, buffer.ctypes.data)
        self.arrays, self._buffer, self._numba_type_ = arrays, buffer, _types[key]
        return self


def by_address[Arrays: tuple[Any, ...]](arrays: Arrays) -> Arrays:
    """A pin for one call of a kernel, which takes it for the tuple."""
    return cast(Arrays, Pin(arrays))


def call(kernel: Any, pin: Pin[Any], *arguments: object) -> Any:
    return entry_point(kernel, pin, *arguments)(pin, *arguments)


def entry_point(kernel: Any, pin: Pin[Any], *like: object) -> Callable[..., Any]:
    """The kernel, compiled for this kind of pin and further arguments with the types of `like`.

    A list or a dict there stands for any Python object, which the kernel may `objects.borrow`.
    """
    key = kernel, pin._numba_type_._code
    if key not in _entry_points:
        kinds = [objects.ARGUMENT if isinstance(x, list | dict) else numba.typeof(x) for x in like]
        _entry_points[key] = kernel.compile((pin._numba_type_, *kinds))
    return _entry_points[key]


@intrinsic
def pinned(_: Any, pin: Any) -> Any:
    """A pin's tuple. That is the pin itself to a kernel, but not to a type checker."""
    return pin(pin), lambda context, builder, signature, arguments: arguments[0]


def _words(arrays: tuple[Any, ...]) -> list[int]:
    words: list[Any] = []
    parts = list(arrays)
    while parts:
        match part := parts.pop(0):
            case tuple():
                parts[:0] = part
            case np.ndarray():
                words += part.ctypes.data, *part.shape, *part.strides
            case _:
                words.append(np.float64(part).view(np.int64) if isinstance(part, float) else part)
    return words


def _type_of(arrays: tuple[Any, ...]) -> _PinType:
    fields = [_type_of(part) if isinstance(part, tuple) else numba.typeof(part) for part in arrays]
    return _PinType(fields, type(arrays), tuple(isinstance(part, tuple) for part in arrays))


register_model(_PinType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer())
)
numba.extending.typeof_impl.register(Pin)(lambda pin, _: pin._numba_type_)


@unbox(_PinType)
def _unbox(_: _PinType, address: Any, unboxer: Any) -> NativeValue:
    pointer = unboxer.pyapi.long_as_voidptr(address)
    return NativeValue(unboxer.builder.bitcast(pointer, _WORD.as_pointer()))


@lower_getattr_generic(_PinType)
def _by_name(context: Any, builder: Any, kind: _PinType, pin: Any, name: str) -> Any:
    return _field(context, builder, kind, pin, kind.fields.index(name))


@lower_builtin("static_getitem", _PinType, types.IntegerLiteral)
def _by_index(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _field(context, builder, signature.args[0], *arguments)


def _field(context: Any, builder: Any, kind: _PinType, pin: Any, index: int) -> Any:
    field, start = kind[index], kind.offset(index)

    def load(word: int, value_type: Any = _WORD) -> Any:
        address = builder.gep(pin, [_WORD(start + word)], inbounds=True)
        value = builder.load(builder.bitcast(address, value_type.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if kind.is_inline[index]:
        return builder.gep(pin, [_WORD(start)], inbounds=True)
    if field == types.boolean:
        return cgutils.is_not_null(builder, load(0))
    if not isinstance(field, types.Array):
        return load(0, context.get_value_type(field))
    item, sizes = context.get_data_type(field.dtype), [*map(load, range(1, 1 + 2 * field.ndim))]
    size = _WORD(context.get_abi_sizeof(item))
    strides = [*sizes[field.ndim : -1], size if field.layout == "C" else sizes[-1]]
    members = {
        "nitems": functools.reduce(builder.mul, sizes[: field.ndim]),
        "itemsize": size,
        "data": load(0, item.as_pointer()),
        "shape": cgutils.pack_array(builder, sizes[: field.ndim]),
        "strides": cgutils.pack_array(builder, strides),
    }
    model, array = context.data_model_manager[field], context.get_constant_null(field)
    for name, value in members.items():
        array = model.set(builder, array, value, name)
    return array
