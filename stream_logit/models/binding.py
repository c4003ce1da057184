"""The quickest way to call a kernel on one event."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Self

import numba
import numpy as np
from numba.extending import typeof_impl

from stream_logit.compiling import entry_point
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.memory import PIN_SIZE, Arrays, Pinned, PinType
from stream_logit.models.kernels.objects import Object
from stream_logit.models.kernels.state import Floats

Step = Callable[[Object, int, float, Floats], float]

NO_SCORE = np.empty(0)

_types: dict[type, PinType] = {}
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
        with _pinning:
            bound(calls.pin_arrays, self, like=[arrays])(arrays)
            self.arrays = arrays

    @property
    def _numba_type_(self) -> PinType:
        """What Numba asks an object of a type that it does not know."""
        kind = type(self.arrays)
        return _types.get(kind) or _types.setdefault(kind, PinType(numba.typeof(self.arrays)))


typeof_impl.register(Pin)(lambda pin, _: pin._numba_type_)


def bound(kernel: Any, pin: Pin[Any], *fixed: object, like: list[Any]) -> Callable[..., Any]:
    """A kernel with its first arguments given. The rest must have the types of `like`."""
    key = kernel, pin._numba_type_
    if key not in _entry_points:
        _entry_points[key] = entry_point(kernel, pin, *fixed, *like)
    return functools.partial(_entry_points[key], pin, *fixed)
