"""Allocating, growing and saving the arrays that kernels work on."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.models import tiling
from stream_logit.models.kernels import state as layout
from stream_logit.models.kernels.state import Bayes, Core, Event, Sgd
from stream_logit.models.kernels.units import LIMIT
from stream_logit.persistence.records import by_name

Arrays = dict[str, NDArray[Any]]

_LINE = 8  # Floats in a cache line.


class Capacity(NamedTuple):
    columns: int
    windows: int
    groups: int
    outputs: int

    def with_room(self) -> "Capacity":
        """The next powers of two, so that growing costs constant time per column."""
        return Capacity(*(1 << (size - 1).bit_length() for size in self))


def new_bayes(capacity: Capacity, block_size: int, prior: float, raw: bool) -> Bayes:
    outputs, width = capacity.outputs, tiling.padded(min(block_size, capacity.columns))
    return Bayes(
        _new_core(capacity, raw),
        new_event(capacity.columns, outputs, width),
        belief=np.zeros(1, layout.BELIEF),
        groups=np.array([(prior, 0.0, 0.0)], layout.GROUP).repeat(capacity.groups),
        members=np.zeros(width, np.uint32),
        covariance=aligned_zeros(outputs, tiling.cell_count(width)),
        doubt=np.ones((outputs, capacity.columns)),
        waypoints=np.zeros((2, outputs, width)),
        trend=np.zeros((outputs, width)),
    )


def new_sgd(capacity: Capacity, raw: bool) -> Sgd:
    return Sgd(
        _new_core(capacity, raw),
        new_event(capacity.columns, capacity.outputs, 0),
        descent=np.zeros(1, layout.DESCENT),
        squares=np.zeros((capacity.outputs, capacity.columns)),
        pending=np.zeros((capacity.outputs, capacity.columns)),
        touched=np.zeros(capacity.columns, np.uint32),
        is_touched=np.zeros(capacity.columns, np.bool_),
    )


def _new_core(capacity: Capacity, raw: bool) -> Core:
    blank = np.zeros(1, layout.COLUMN)
    blank[["per_unit", "limit", "slot"]] = 1.0, math.inf if raw else LIMIT, -1
    return Core(
        totals=np.zeros(1, layout.TOTALS),
        columns=blank.repeat(capacity.columns),
        windows=np.zeros(capacity.windows, layout.WINDOW),
        centred=np.zeros(capacity.windows, np.uint32),
        mean=np.zeros((capacity.outputs, capacity.columns)),
    )


def new_event(columns: int, outputs: int, width: int) -> Event:
    return Event(
        np.empty(columns, np.uint32),
        *np.empty((2, columns)),
        *np.zeros((5, outputs)),  # type: ignore[call-arg]
        *np.empty((2, width), np.uint32),
        aligned_zeros(width),
        aligned_zeros(width),
        aligned_zeros(outputs, width),
    )


def aligned_zeros(*shape: int) -> NDArray[np.float64]:
    """Zeros that start on a cache line, so that no vector load spans two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _LINE)
    start = -(buffer.ctypes.data // buffer.itemsize) % _LINE
    return buffer[start : start + size].reshape(shape)


def lasting_arrays(state: Bayes | Sgd) -> Arrays:
    return dict(_lasting(state))


def _lasting(state: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, part in state._asdict().items():
        if isinstance(part, Core):
            yield from _lasting(part)
        elif not isinstance(part, Event):
            yield name, part


def fill(state: Bayes | Sgd, arrays: Arrays) -> None:
    """Copy in as much of each array as fits."""
    for name, target in _lasting(state):
        overlap = tuple(map(slice, map(min, target.shape, arrays[name].shape)))
        part = arrays[name][overlap]
        target[overlap] = part if part.dtype == target.dtype else by_name(part, target.dtype)
