"""Python's objects as kernels see them: addresses, read through the interpreter's stable API.

Callers hold the GIL and keep the object alive. Every reference here is borrowed, and each function
may be given only the built-in kind of object that it names, so none of a user's code runs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numpy.typing import NDArray

from stream_logit.native.compiling import subroutine
from stream_logit.native.memory import address_of, copy_bytes

Object = int
"""A borrowed reference. Outside this package it is only passed on."""
Kinds = NDArray[np.int64]

_WORD = ir.IntType(64)
_POINTER = cgutils.voidptr_t
_TYPE_OFFSET = object.__basicsize__ - 8  # The type ends every object's header.


class _ArgumentType(types.Type):
    pass


ARGUMENT = _ArgumentType("Object")
"""The type of a kernel's argument that may be any Python object."""
register_model(_ArgumentType)(models.OpaqueModel)
unbox(_ArgumentType)(lambda _, target, unboxer: NativeValue(target))


@intrinsic
def borrow(_: Any, argument: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], _WORD)

    return types.int64(ARGUMENT), build


def kinds(codes: dict[type, int]) -> Kinds:
    """A table for `kind_of`, which searches it in order. The caller keeps the types alive."""
    return np.array([(id(kind), code) for kind, code in codes.items()])


@subroutine
def kind_of(table: Kinds, target: Object) -> int:
    """The code of an object's exact type, or 0."""
    address = _type_of(target)
    for i in range(len(table)):
        if table[i, 0] == address:
            return table[i, 1]
    return 0


@subroutine
def copy_text(target: Object, is_bytes: bool, out: NDArray[np.uint8], start: int, stop: int) -> int:
    """Copy bytes or a string's UTF-8 to `out`, if they fit between `start` and `stop`.

    Returns their size, or -1 for a string with a lone surrogate.
    """
    if is_bytes:
        source, size = _bytes_start(target), _bytes_size(target)
    else:
        source, size = _as_utf8(target)
    if not source:
        has_failed()
        return -1
    if start + size <= stop:
        copy_bytes(address_of(out) + start, source, size)
    return size


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _function(name: str, result: Any, parameters: int = 1) -> Any:
    """A function of an object, and perhaps of a number."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = builder.inttoptr(arguments[0], _POINTER)
        if result is types.voidptr:
            return builder.ptrtoint(_call(builder, name, _POINTER, target, *arguments[1:]), _WORD)
        return _call(builder, name, context.get_value_type(result), target, *arguments[1:])

    signature = (types.int64 if result is types.voidptr else result)(*[types.int64] * parameters)
    if parameters == 1:
        return intrinsic(lambda _, target: (signature, build))
    return intrinsic(lambda _, target, number: (signature, build))


as_float = _function("PyFloat_AsDouble", types.float64)
as_integer = _function("PyLong_AsLongLong", types.int64)
"""Both give -1 for an integer that is too large. `has_failed` tells that from a real -1."""
list_size = _function("PyList_Size", types.int64)
list_item = _function("PyList_GetItem", types.voidptr, parameters=2)
_bytes_size = _function("PyBytes_Size", types.int64)
_bytes_start = _function("PyBytes_AsString", types.voidptr)


@intrinsic
def _type_of(_: Any, target: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.add(arguments[0], _WORD(_TYPE_OFFSET))
        return builder.load(builder.inttoptr(address, _WORD.as_pointer()))

    return types.int64(types.int64), build


@intrinsic
def next_item(_: Any, mapping: Any, position: Any) -> Any:
    """A dict's next position, key and value, from position 0 on. The key is 0 at the end."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = [cgutils.alloca_once_value(builder, v) for v in (arguments[1], _WORD(0), _WORD(0))]
        _call(
            builder, "PyDict_Next", ir.IntType(32), builder.inttoptr(arguments[0], _POINTER), *found
        )
        return cgutils.pack_array(builder, [builder.load(slot) for slot in found])

    return types.UniTuple(types.int64, 3)(types.int64, types.int64), build


@intrinsic
def _as_utf8(_: Any, text: Any) -> Any:
    """Where a string's UTF-8 starts, and its size. It fails on a lone surrogate, and gives 0."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, size = builder.inttoptr(arguments[0], _POINTER), cgutils.alloca_once(builder, _WORD)
        start = _call(builder, "PyUnicode_AsUTF8AndSize", _POINTER, target, size)
        return cgutils.pack_array(builder, [builder.ptrtoint(start, _WORD), builder.load(size)])

    return types.UniTuple(types.int64, 2)(types.int64), build


@intrinsic
def has_failed(_: Any) -> Any:
    """Whether the last call raised an exception, which is then dropped."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        error = _call(builder, "PyErr_Occurred", _POINTER)
        _call(builder, "PyErr_Clear", ir.VoidType())
        return cgutils.is_not_null(builder, error)

    return types.boolean(), build
