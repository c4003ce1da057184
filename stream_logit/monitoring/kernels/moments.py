"""Running moments of each number, over the present period and the one before it."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers, Record
from stream_logit.monitoring.kernels import record
from stream_logit.native.compiling import batch_kernel, subroutine

PERIOD = 4096
"""In sampled events. Every labelled event is sampled for two periods, and then one in `_STRIDE`."""
_STRIDE = 7

# Of the values other than zero, as an event need not hold its zeros.
MOMENTS = record(floats="count missing mean squares low high")


@batch_kernel
def add_values(
    moments: NDArray,
    nonzero: NDArray[np.int64],
    places: Integers,
    events: int,
    targets: NDArray[np.int32],
    starts: NDArray[np.int64],
    inputs: Integers,
    values: Floats,
) -> int:
    """`moments` has a row for even periods and one for odd. Returns the new count of `events`."""
    for event in range(len(targets)):
        if targets[event] < 0:
            continue
        for entry in range(starts[event], starts[event + 1]):
            nonzero[places[max(inputs[entry], 0)]] += abs(values[entry]) > 0
        before, events = sampled(events), events + 1
        if sampled(events) == before:
            continue
        row = moments[before // PERIOD % 2]
        if before % PERIOD == 0:
            _clear(row)
        for entry in range(starts[event], starts[event + 1]):
            place = places[max(inputs[entry], 0)]
            if place and values[entry] != 0:
                _add(row[place], values[entry])
    return events


@subroutine
def sampled(events: int) -> int:
    return min(events, 2 * PERIOD) + max(events - 2 * PERIOD, 0) // _STRIDE


@subroutine
def _clear(row: NDArray) -> None:
    for place in range(len(row)):
        m = row[place]
        m.count = m.missing = m.mean = m.squares = 0.0


@subroutine
def _add(m: Record, value: float) -> None:
    """Welford's update."""
    if math.isnan(value):
        m.missing += 1
        return
    m.low = min(m.low, value) if m.count else value
    m.high = max(m.high, value) if m.count else value
    m.count += 1
    step = value - m.mean
    m.mean += step / m.count
    m.squares += step * (value - m.mean)
