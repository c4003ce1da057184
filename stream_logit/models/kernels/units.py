"""Raw values to standard ones, with an origin and a unit for each numeric column.

Both are reviewed after 2, 4, 8, ... values, from those values alone, so an outlier or a poor first
guess is soon out of the picture. A learner answers each review by restating its weights in the new
units, so that old evidence keeps its meaning.
"""

import math

import numpy as np

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.state import INTERCEPT, Columns, Core, Event, Floats, Record

LIMIT = 6.0
"""How many units from the origin a value can count for, until such values prove usual."""
SMALLEST_UNIT = 1e-100
LARGEST_VALUE = 1e100
FIRST_WINDOW = 2

CLOSE_ENOUGH = math.sqrt(2)
FAR_OFF = 16.0
_LONGEST_STRAY_RUN = 64
_PLAUSIBLE_LEAP = 100.0
_STRETCH = 1.1


@subroutine
def gather(core: Core, event: Event, columns: Columns, values: Floats) -> int:
    """Fill `event` with a row's known columns, in order, and count them."""
    totals, unseen = core.totals[0], count_unseen(columns)
    columns, values = columns[unseen:], values[unseen:]
    event.columns[0], event.values[0], event.z[0] = INTERCEPT, 1.0, 1.0
    first, count = totals.intercept, totals.intercept + len(columns)
    our_columns, our_values, z = event.columns[first:], event.values[first:], event.z[first:]
    if totals.raw:
        for i in range(len(columns)):
            our_columns[i], z[i] = columns[i], 0.0 if math.isnan(values[i]) else values[i]
        return count
    absent = totals.centred
    for i in range(len(columns)):
        j, value = np.uint32(columns[i]), values[i]
        absent -= core.columns[j].origin != 0
        our_columns[i], our_values[i], z[i] = j, value, standardize(core.columns[j], value)
    if absent:
        _add_absent(core, event, count, absent)
    return count + absent


@subroutine
def count_unseen(columns: Columns) -> int:
    count = 0
    while count < len(columns) and columns[count] < 0:
        count += 1
    return count


@subroutine
def standardize(column: Record, value: float) -> float:
    z = (value - column.origin) * column.per_unit
    if abs(z) <= column.limit:
        return z
    return 0.0 if math.isnan(z) else math.copysign(column.limit, z)


@subroutine
def _add_absent(core: Core, event: Event, present: int, absent: int) -> None:
    """An absent number is zero, and for a centred column that is not the origin."""
    i = present - 1  # Merge from the back, where the room is.
    for j in core.centred[: core.totals[0].centred][::-1]:
        while i >= 0 and event.columns[i] > j:
            event.columns[i + absent], event.values[i + absent] = event.columns[i], event.values[i]
            event.z[i + absent] = event.z[i]
            i -= 1
        if i < 0 or event.columns[i] != j:
            event.columns[i + absent], event.values[i + absent] = j, 0.0
            event.z[i + absent] = standardize(core.columns[j], 0.0)
            absent -= 1


@subroutine
def observe(core: Core, j: int, value: float, z: float) -> bool:
    """Note a value that was learned from, and tell whether its column is due for review."""
    column = core.columns[j]
    window = core.windows[np.uint32(column.window)]
    if window.moves and z and value and abs(z) < LIMIT <= column.limit:  # The usual case, in short.
        column.count += 1
        window.strays = 0
        return _add_move(window, value, z)
    column.count += z != 0
    if not column.window or value == column.origin:
        return False
    if math.isnan(value):
        window.start += 1
        return False

    if column.limit < LIMIT:  # The first value stood for ±1, and now becomes the unit.
        column.per_unit = 1 / min(max(abs(value), SMALLEST_UNIT), LARGEST_VALUE)
        column.limit = LIMIT
    window.zeros += value == 0
    if abs(z) < column.limit:
        window.strays = 0
    else:
        distance = abs(value - column.origin)
        window.nearest_stray = min(window.nearest_stray, distance) if window.strays else distance
        window.strays += 1
        value = column.origin + z / column.per_unit
        if window.strays == 1:
            column.limit = _bounded(column, column.limit * _STRETCH)
    if not window.moves:
        window.first = value
    return _add_move(window, value, z) or _has_strayed(window)


@subroutine
def _add_move(window: Record, value: float, z: float) -> bool:
    window.moves += 1
    window.offsets += value - window.first
    window.squares += z * z
    return window.moves >= window.length


@subroutine
def _bounded(column: Record, limit: float) -> float:
    """A limit at which one value still weighs less than all the others together."""
    return max(min(limit, math.sqrt(column.count) / 2), LIMIT)


@subroutine
def _has_strayed(window: Record) -> bool:
    """So many values in a row were out of range that the range is at fault."""
    return window.strays >= 2 and window.strays >= min(window.length // 4, _LONGEST_STRAY_RUN)


@subroutine
def review(core: Core, j: int) -> tuple[float, float]:
    """Choose a column's origin and unit from its window, and start the next window."""
    column, learned = core.columns[j], core.totals[0].learned
    window = core.windows[column.window]
    origin, unit = column.origin, 1 / column.per_unit

    if _has_strayed(window):
        # Measured from the old origin, a new level keeps the old one in range.
        ratio, length = window.nearest_stray / unit, FIRST_WINDOW
        window.anchored = max(window.anchored, window.length) if ratio < _PLAUSIBLE_LEAP else 0
    else:
        ratio = math.sqrt(window.squares / window.moves)
        length = FIRST_WINDOW if ratio < 1 / FAR_OFF else 2 * window.length
        # A column that often rests at its origin or at zero is measured from there. That keeps
        # sparse rows sparse, and gives a rare flag a unit of 1 instead of its tiny deviation.
        events = max(learned - window.start, window.moves)
        rests = events - window.moves
        if 2 * window.zeros >= events:
            origin = 0.0
        elif 3 * rests < events and core.totals[0].intercept and window.length >= window.anchored:
            origin = window.first + (window.offsets + rests * (origin - window.first)) / events
    if not 1 / CLOSE_ENOUGH < ratio < CLOSE_ENOUGH:
        unit *= max(ratio, SMALLEST_UNIT)

    open_window(window, learned, length)
    shift, ratio = adopt(core, j, origin, unit)
    column.limit = _bounded(column, (column.limit + abs(shift)) / ratio)
    return shift, ratio


@subroutine
def open_window(window: Record, start: int, length: int) -> None:
    window.start, window.length = start, length
    window.moves = window.zeros = window.strays = 0
    window.offsets = window.squares = 0.0


@subroutine
def adopt(core: Core, j: int, origin: float, unit: float) -> tuple[float, float]:
    """Set a column's units. Return how far its origin moved and its unit grew, in the old unit."""
    column, totals = core.columns[j], core.totals[0]
    origin = min(max(origin, -LARGEST_VALUE), LARGEST_VALUE)
    unit = min(max(unit, SMALLEST_UNIT), LARGEST_VALUE)
    shift, ratio = standardize(column, origin), unit * column.per_unit

    if origin != 0 and column.origin == 0:
        i = totals.centred
        while i and core.centred[i - 1] > j:
            core.centred[i], i = core.centred[i - 1], i - 1
        core.centred[i] = j
        totals.centred += 1
    elif origin == 0 and column.origin != 0:
        totals.centred -= 1
        for i in range(totals.centred):
            core.centred[i] = core.centred[i + (core.centred[i] >= j)]
    column.origin, column.per_unit = origin, 1 / unit
    return shift, ratio
