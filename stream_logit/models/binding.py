"""The quickest way to call a kernel on one event."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from stream_logit.compiling import entry_point
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.memory import PIN_SIZE
from stream_logit.models.kernels.state import COLUMN, WINDOW, Bayes, Sgd
from stream_logit.models.scores import Floats

Step = Callable[[bytes, bytes, int, float, Floats], float]

NO_SCORE = np.empty(0)

_entry_points: dict[type, tuple[Callable[..., Any], Callable[..., float]]] = {}


def bind_step(state: Bayes | Sgd) -> Step:
    """`calls.step_one` on this state's arrays."""
    buffer = np.empty(PIN_SIZE, np.uint8)
    if type(state) not in _entry_points:
        _entry_points[type(state)] = (
            entry_point(calls.pin_state, buffer, state),
            entry_point(calls.step_one, buffer, numba.typeof(state), b"", b"", 0, 1.0, NO_SCORE),
        )
    pin_state, step_one = _entry_points[type(state)]
    pin_state(buffer, state)
    # The kernel ignores the value of its layout. Passing the state there keeps its arrays alive.
    return functools.partial(step_one, buffer, state)


@functools.cache
def add_columns() -> Callable[..., None]:
    """`calls.add_columns`, which a stream of new names calls for every event."""
    columns, windows = np.zeros(1, COLUMN), np.zeros(1, WINDOW)
    return entry_point(calls.add_columns, columns, windows, 0, b"", 0)
