"""Raw values to standard ones, with an origin and a unit for each numeric column.

Both are reviewed after 2, 4, 8, ... values, from those values alone, so an outlier or a poor first
guess is soon out of the picture. A learner answers each review by restating its weights in the new
units, so that old evidence keeps its meaning.
"""

import math

import numpy as np

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.state import INTERCEPT, Core, Event, Floats, Indices, Records

LIMIT = 6.0
"""How many units from the origin a value can count for."""
SMALLEST_UNIT = 1e-100
LARGEST_VALUE = 1e100
FIRST_WINDOW = 2

_CLOSE_ENOUGH = math.sqrt(2)
_FAR_OFF = 16.0
_LONGEST_STRAY_RUN = 64


@subroutine
def gather(core: Core, event: Event, columns: np.ndarray, values: Floats) -> int:
    """Fill `event` with a row's known columns, in an order that ignores the row's, and count them."""
    totals = core.totals[0]
    event.columns[0] = INTERCEPT
    event.values[0] = 1.0
    size = np.uint64(totals.intercept)
    previous, ordered = 0, True
    for i in range(len(columns)):
        if 0 < columns[i] < len(core.columns):
            event.columns[size] = columns[i]
            event.values[size] = values[i]
            size += np.uint64(1)
            ordered &= columns[i] > previous
            previous = columns[i]
    count = int(np.int64(size))
    if not ordered:
        _sort(event.columns, event.values, count)

    centred = 0
    for i in range(count):
        column = core.columns[event.columns[i]]
        event.z[i] = standardize(column, event.values[i])
        centred += column.origin != 0
    if centred < totals.centred:
        count = _add_absent(core, event, count)
    return count


@subroutine
def standardize(column: Records, value: float) -> float:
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
            event.z[count] = standardize(core.columns[j], 0.0)
            count += 1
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
    if not window.moves:
        window.first = value
    window.moves += 1
    window.offsets += value - window.first
    window.squares += z * z
    return window.moves >= window.length or _has_strayed(window)


@subroutine
def _has_strayed(window: Records) -> bool:
    """So many values in a row were out of range that the range is at fault."""
    return window.strays >= 2 and window.strays >= min(window.length // 4, _LONGEST_STRAY_RUN)


@subroutine
def review(core: Core, j: int) -> tuple[float, float]:
    """Choose a column's origin and unit from its window, and start the next window."""
    column, learned = core.columns[j], core.totals[0].learned
    window = core.windows[column.window]
    origin, unit = column.origin, 1 / column.per_unit

    if _has_strayed(window):
        ratio, length = window.nearest_stray / unit, FIRST_WINDOW
    else:
        ratio = math.sqrt(window.squares / window.moves)
        length = FIRST_WINDOW if ratio < 1 / _FAR_OFF else 2 * window.length
        # A column that often rests at its origin or at zero is measured from there. That keeps
        # sparse rows sparse, and gives a rare flag a unit of 1 instead of its tiny deviation.
        events = max(learned - window.start, window.moves)
        rests = events - window.moves
        if 2 * window.zeros >= events:
            origin = 0.0
        elif 3 * rests < events and core.totals[0].intercept:
            origin = window.first + (window.offsets + rests * (origin - window.first)) / events
    if not 1 / _CLOSE_ENOUGH < ratio < _CLOSE_ENOUGH:
        unit *= max(ratio, SMALLEST_UNIT)

    window.start, window.length = learned, length
    window.moves = window.zeros = window.strays = 0
    window.offsets = window.squares = 0.0
    return adopt(core, j, origin, unit)


@subroutine
def adopt(core: Core, j: int, origin: float, unit: float) -> tuple[float, float]:
    """Give a column new units. Return how far its origin moved and its unit grew, in the old unit."""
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
