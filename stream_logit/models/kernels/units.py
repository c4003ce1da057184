"""Raw values to standard ones, with an origin and a unit for each numeric column.

Both are reviewed after 2, 4, 8, ... values, from those values alone, so an outlier or a poor first
guess is soon out of the picture. A learner answers each review by restating its weights in the new
units, so that old evidence keeps its meaning.
"""

import math

import numpy as np

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.state import INTERCEPT, Core, Event, Floats, Indices, Record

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
def gather(core: Core, event: Event, columns: np.ndarray, values: Floats) -> int:
    """Fill `event` with a row's known columns, in order, and count them."""
    totals = core.totals[0]
    event.columns[0], event.values[0] = INTERCEPT, 1.0
    count = _copy_known(core, columns, values, event.columns, event.values, totals.intercept)
    if totals.raw:
        for i in range(count):
            event.z[i] = 0.0 if math.isnan(event.values[i]) else event.values[i]
        return count
    while True:
        centred = 0
        for i in range(count):
            column = core.columns[event.columns[i]]
            event.z[i] = standardize(column, event.values[i])
            centred += column.origin != 0
        if centred >= totals.centred:
            return count
        count = _add_absent(core, event, count)


@subroutine
def _copy_known(
    core: Core, columns: np.ndarray, values: Floats, to: Indices, to_values: Floats, start: int
) -> int:
    is_tidy = len(columns) > 0 and columns[0] > 0 and columns[-1] < len(core.columns)
    later = columns[1:]
    for i in range(len(later)):
        is_tidy &= columns[i] < later[i]
    if is_tidy:
        rest, rest_values = to[start:], to_values[start:]
        for i in range(len(columns)):
            rest[i], rest_values[i] = columns[i], values[i]
        return start + len(columns)

    count = start
    for i in range(len(columns)):
        if 0 < columns[i] < len(core.columns):
            to[count], to_values[count] = columns[i], values[i]
            count += 1
    _sort(to, to_values, count)
    return count


@subroutine
def standardize(column: Record, value: float) -> float:
    z = (value - column.origin) * column.per_unit
    if abs(z) <= column.limit:
        return z
    return 0.0 if math.isnan(z) else math.copysign(column.limit, z)


@subroutine
def _add_absent(core: Core, event: Event, present: int) -> int:
    """An absent number is zero, and for a centred column that is not the origin."""
    count = present
    for j in core.centred[: core.totals[0].centred]:
        low, high = 0, present
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if event.columns[middle] < j else (low, middle)
        if low == present or event.columns[low] != j:
            event.columns[count] = j
            event.values[count] = 0.0
            count += 1
    _sort(event.columns, event.values, count)
    return count


@subroutine
def _sort(columns: Indices, values: Floats, count: int) -> None:
    """Shell sort: in place, and quick on rows that are short or nearly in order."""
    gap = 1
    while 12 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            column, value = columns[i], values[i]
            while i >= gap and columns[i - gap] > column:
                columns[i], values[i] = columns[i - gap], values[i - gap]
                i -= gap
            columns[i], values[i] = column, value
        gap //= 3


@subroutine
def observe(core: Core, j: int, value: float, z: float) -> bool:
    """Note a value that was learned from, and tell whether its column is due for review."""
    column = core.columns[j]
    column.count += z != 0
    if not column.window or value == column.origin:
        return False
    window = core.windows[column.window]
    if abs(z) < LIMIT <= column.limit and z and value and window.moves:  # The usual case, in short.
        window.strays = 0
        return _add_move(window, value, z)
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
        core.centred[totals.centred] = j
        totals.centred += 1
    elif origin == 0 and column.origin != 0:
        totals.centred -= 1
        for i in range(totals.centred):
            if core.centred[i] == j:
                core.centred[i] = core.centred[totals.centred]
    column.origin, column.per_unit = origin, 1 / unit
    return shift, ratio
