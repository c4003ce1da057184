"""The quickest way to call a kernel: with addresses for arrays, and no check of types."""

import threading
from collections.abc import Callable
from typing import Any, Self

import numba
import numpy as np

from stream_logit.models.kernels import calls
from stream_logit.models.kernels.memory import PIN_SIZE, Arrays, Pinned, PinType

_types: dict[tuple[type, type], PinType] = {}
_entry_points: dict[tuple[Any, PinType], Callable[..., Any]] = {}
_pinning = threading.Lock()


class Pin(Pinned[Arrays]):
    """Keeps a named tuple of arrays alive. Its address stays the same when they are replaced."""

    arrays: Arrays
    _buffer: np.ndarray

    def __new__(cls, arrays: Arrays) -> Self:
        buffer = np.empty(PIN_SIZE, np.uint8)
        self = super().__new__(cls, buffer.ctypes.data)
        self._buffer, self.arrays = buffer, arrays
        self.hold(arrays)
        return self

    def hold(self, arrays: Arrays) -> None:
        write = entry_point(calls.pin_arrays, self, arrays)
        with _pinning:
            write(self, arrays)
            self.arrays = arrays

    @property
    def _numba_type_(self) -> PinType:
        """Numba asks for this. It follows from the tuple's class and that of its first part."""
        key = type(self.arrays), type(self.arrays[0])
        return _types.get(key) or _types.setdefault(key, PinType(numba.typeof(self.arrays)))


numba.extending.typeof_impl.register(Pin)(lambda pin, _: pin._numba_type_)


def call(kernel: Any, pin: Pin[Any], *arguments: object) -> Any:
    """Each call of one kernel on one kind of pin must have arguments of the same types."""
    return entry_point(kernel, pin, *arguments)(pin, *arguments)


def entry_point(kernel: Any, pin: Pin[Any], *like: object) -> Callable[..., Any]:
    """The kernel, compiled for this kind of pin and further arguments with the types of `like`."""
    key = kernel, pin._numba_type_
    if key not in _entry_points:
        _entry_points[key] = kernel.compile(tuple(map(numba.typeof, (pin, *like))))
    return _entry_points[key]
