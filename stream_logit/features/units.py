"""Raw numbers to standard ones: z = (value − origin)/unit, held within ±limit.

Origin and unit are refitted after 2, 4, 8, ... values, from those values alone, so an outlier or a
poor first guess soon drops out. A learner then reparameterizes, so that old evidence still holds.
The limit widens only where labels show that an effect goes on beyond it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_logit.arrays import Indices, Record, Records
from stream_logit.native.compiling import shared_subroutine, subroutine

FIRST_LIMIT = 3.0
LARGEST_COUNT = 6.0
"""The limit on a category that an event repeats, and on numbers that share a weight."""
SMALLEST_UNIT = 1e-100
LARGEST_VALUE = 1e100
FIRST_WINDOW = 2

SAME_UNIT = math.sqrt(2)
"""Units within this ratio of each other are not worth a change."""
WRONG_UNIT = 16.0
"""A unit that is this many times too large came from an outlier."""
_SETTLED = 256  # Values, after which a unit is trusted.
_LONGEST_CLIPPED_RUN = 64
_PLAUSIBLE_LEAP = 100.0
_WIDENING_GAIN, _LEAST_GAIN = 1.0, -3.0  # In nats.

HEADER = np.dtype(
    [
        ("raw", "i8"),  # whether values are taken as they are
        ("intercept", "i8"),
        ("numbers", "i8"),  # that have a unit of their own
        ("centred", "i8"),  # those of them with an origin other than zero
    ]
)
UNIT = np.dtype(
    [
        ("origin", "f8"),
        ("per_unit", "f8"),
        ("limit", "f8"),  # 1 until the first value has set the unit
        # The window of values since the last refit.
        ("n_off_origin", "i8"),
        ("length", "i8"),  # the count of those that ends it
        ("first", "f8"),
        ("offsets", "f8"),  # sum of value − first, which is exact for a constant
        ("squares", "f8"),  # sum of z²
        ("n_clipped", "i8"),  # latest values in a row that were past the limit
        ("nearest_clipped", "f8"),
        ("zeros", "i8"),
        ("start", "i8"),  # events before the window, and those in it where the value was missing
        ("earlier", "i8"),  # values off the origin in earlier windows
        ("anchored", "i8"),  # the origin stays until windows are this long again
        ("tail_gain", "f8"),  # in log-likelihood, that twice the limit would have had
    ]
)


class Scaler(NamedTuple):
    header: Records
    places: Indices  # of each input's unit. Place 0 has the fixed one of all but the numbers.
    units: Records
    centred: Indices  # inputs, ascending


def new_scaler(inputs: int, numbers: int, raw: bool) -> Scaler:
    units = np.zeros(1 + numbers, UNIT)
    units[["per_unit", "limit"]][0] = 1.0, math.inf if raw else LARGEST_COUNT
    places, centred = np.zeros(inputs, np.uint32), np.zeros(numbers, np.uint32)
    return Scaler(np.zeros(1, HEADER), places, units, centred)


@subroutine
def add_number(scaler: Scaler, j: int) -> None:
    """Until a number has a unit, any value but zero stands for ±1."""
    scaler.header[0].numbers += 1
    scaler.places[j] = scaler.header[0].numbers
    unit = unit_of(scaler, j)
    unit.per_unit, unit.limit, unit.length = 1 / SMALLEST_UNIT, 1.0, FIRST_WINDOW


@subroutine
def unit_of(scaler: Scaler, j: Any) -> Record:
    return scaler.units[scaler.places[j]]


@subroutine
def standardize(unit: Record, value: float) -> float:
    z = (value - unit.origin) * unit.per_unit
    if abs(z) <= unit.limit:
        return z
    return 0.0 if math.isnan(z) else math.copysign(unit.limit, z)


@subroutine
def is_usual(unit: Record, value: float, z: float) -> bool:
    """Whether `add_value` alone can take the value. It is the quick way through `observe`."""
    return unit.n_off_origin != 0 and z != 0 and value != 0 and abs(z) < unit.limit


@subroutine
def add_value(unit: Record, value: float, z: float, n_clipped: int) -> bool:
    """Tell whether the window is full."""
    unit.n_off_origin += 1
    unit.offsets += value - unit.first
    unit.squares += z * z
    unit.n_clipped = n_clipped
    return unit.n_off_origin >= unit.length


@subroutine
def observe(unit: Record, value: float, z: float) -> bool:
    """Note a value that was learned from, and tell whether its unit is due for a refit."""
    if math.isnan(value):
        unit.start += 1
        return False
    if value == unit.origin:
        return False
    if unit.limit == 1:
        unit.per_unit = 1 / min(max(abs(value), SMALLEST_UNIT), LARGEST_VALUE)
        unit.limit = FIRST_LIMIT
    unit.zeros += value == 0
    n_clipped = unit.n_clipped + 1 if abs(z) >= unit.limit else 0
    if n_clipped:
        distance = abs(value - unit.origin)
        unit.nearest_clipped = min(unit.nearest_clipped, distance) if n_clipped > 1 else distance
        value = unit.origin + z / unit.per_unit
    if not unit.n_off_origin:
        unit.first = value
    return add_value(unit, value, z, n_clipped) or _has_left_range(unit)


@subroutine
def clipped_part(unit: Record, value: float) -> float:
    """How much more z would be under twice the limit."""
    z = (value - unit.origin) * unit.per_unit
    excess = abs(z) - unit.limit
    return math.copysign(min(excess, unit.limit), z) if excess > 0 and unit.limit > 1 else 0.0


@subroutine
def add_tail_gain(unit: Record, gain: float) -> None:
    """A sequential test of twice the limit against the present one."""
    # At a fixed floor, chance would in the end widen every limit of a long stream.
    floor = min(_LEAST_GAIN, -math.sqrt(unit.earlier) / 8)
    unit.tail_gain = max(unit.tail_gain + gain, floor)
    if unit.tail_gain > _WIDENING_GAIN:
        unit.limit, unit.tail_gain = _bounded(unit, 2 * unit.limit), 0.0


@subroutine
def _bounded(unit: Record, limit: float) -> float:
    """A limit at which one value still weighs less than all the others together."""
    return max(min(limit, math.sqrt(unit.earlier + unit.n_off_origin) / 2), FIRST_LIMIT)


@subroutine
def _has_left_range(unit: Record) -> bool:
    """So many values in a row were clipped that the range is at fault."""
    return unit.n_clipped >= 2 and unit.n_clipped >= min(unit.length // 4, _LONGEST_CLIPPED_RUN)


@shared_subroutine
def refit(scaler: Scaler, j: int, learned: int, keeps_range: bool) -> tuple[float, float]:
    """Choose a number's origin and unit from its window. Return the change, as `adopt` does.

    With `keeps_range`, a calm stretch does not narrow the unit, which would cost a posterior some
    of its evidence. SGD has none to lose, and needs a unit that suits the present.
    """
    unit = unit_of(scaler, j)
    origin = unit.origin
    if _has_left_range(unit):
        # Measured from the old origin, a new level keeps the old one in range.
        ratio, length = unit.nearest_clipped * unit.per_unit, FIRST_WINDOW
        unit.anchored = max(unit.anchored, unit.length) if ratio < _PLAUSIBLE_LEAP else 0
    else:
        ratio, length = math.sqrt(unit.squares / unit.n_off_origin), 2 * unit.length
        if ratio < 1 / WRONG_UNIT:
            length = FIRST_WINDOW
        elif keeps_range and unit.earlier + unit.n_off_origin > _SETTLED:
            ratio = max(ratio, 1.0)
        # A number that often rests at its origin or at zero is measured from there. That keeps
        # sparse rows sparse, and gives a rare flag a unit of 1 instead of its tiny deviation.
        events = max(learned - unit.start, unit.n_off_origin)
        rests = events - unit.n_off_origin
        may_move = unit.length >= unit.anchored
        if may_move and 2 * unit.zeros >= events:
            origin = 0.0
        elif may_move and 3 * rests < events and scaler.header[0].intercept:
            origin = unit.first + (unit.offsets + rests * (origin - unit.first)) / events
    ratio = 1.0 if 1 / SAME_UNIT < ratio < SAME_UNIT else max(ratio, SMALLEST_UNIT)

    open_window(unit, learned, length)
    shift, ratio = adopt(scaler, j, origin, ratio / unit.per_unit)
    unit.limit = _bounded(unit, (unit.limit + abs(shift)) / ratio)
    return shift, ratio


@subroutine
def open_window(unit: Record, start: int, length: int) -> None:
    unit.earlier += unit.n_off_origin
    unit.start, unit.length = start, length
    unit.n_off_origin = unit.zeros = unit.n_clipped = 0
    unit.offsets = unit.squares = 0.0


@subroutine
def adopt(scaler: Scaler, j: int, origin: float, size: float) -> tuple[float, float]:
    """Set a number's origin and unit. Return how far they moved and grew, in the old unit."""
    unit, header, centred = unit_of(scaler, j), scaler.header[0], scaler.centred
    origin = min(max(origin, -LARGEST_VALUE), LARGEST_VALUE)
    size = min(max(size, SMALLEST_UNIT), LARGEST_VALUE)
    shift, ratio = standardize(unit, origin), size * unit.per_unit

    if origin != 0 and unit.origin == 0:
        i = header.centred
        while i and centred[i - 1] > j:
            centred[i], i = centred[i - 1], i - 1
        centred[i] = j
        header.centred += 1
    elif origin == 0 and unit.origin != 0:
        header.centred -= 1
        for i in range(header.centred):
            centred[i] = centred[i + (centred[i] >= j)]
    unit.origin = origin
    if abs(ratio - 1) < 1e-12:
        return shift, 1.0
    unit.per_unit = 1 / size
    return shift, ratio
