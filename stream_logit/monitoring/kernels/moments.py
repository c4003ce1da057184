"""Running moments of each number, over the present period and the one before it."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers
from stream_logit.monitoring.kernels import record
from stream_logit.native.compiling import batch_kernel

PERIOD = 16_384
"""In labelled events."""

# Of the values other than zero, as an event need not hold its zeros.
MOMENTS = record(floats="count missing mean squares low high")


@batch_kernel
def add_values(
    moments: NDArray,
    earlier_counts: Floats,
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
        row = moments[events // PERIOD % 2]
        if events % PERIOD == 0:
            for place in range(len(row)):
                old = row[place]
                earlier_counts[place] += old.count
                old.count = old.missing = old.mean = old.squares = 0.0
        events += 1
        for entry in range(starts[event], starts[event + 1]):
            place, value = places[max(inputs[entry], 0)], values[entry]
            if place == 0 or value == 0:
                continue
            m = row[place]
            if math.isnan(value):
                m.missing += 1
                continue
            m.low = min(m.low, value) if m.count else value
            m.high = max(m.high, value) if m.count else value
            m.count += 1
            step = value - m.mean
            m.mean += step / m.count
            m.squares += step * (value - m.mean)
    return events
