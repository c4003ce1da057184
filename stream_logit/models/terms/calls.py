"""The kernels behind a search."""

import math

from stream_logit.arrays import Floats, Indices, Records
from stream_logit.features.terms import ramp
from stream_logit.features.units import standardize
from stream_logit.native.compiling import kernel, subroutine


@kernel
def standardize_rows(units: Records, places: Indices, values: Floats, out: Floats) -> None:
    for j in range(len(units)):
        for i in range(values.shape[1]):
            out[j, i] = standardize(units[j], values[places[j], i])


@kernel
def heights(factors: Records, places: Indices, values: Floats, out: Floats) -> None:
    """Set a row of `out` for each term, from a row of `values` for each place."""
    for t in range(len(factors)):
        row = out[t]
        for i in range(len(row)):
            row[i] = 1.0
        for f in range(factors.shape[1]):
            start, slope = factors[t, f].start, factors[t, f].slope
            raw = values[places[factors[t, f].input]]
            for i in range(len(row) if factors[t, f].input else 0):
                row[i] *= ramp(raw[i], start, slope)


@kernel
def choose_knots(ascending: Floats, phase: float, knots: Floats) -> None:
    """Round quantiles of each row, with NaN after the last. A tie counts for one step at most."""
    steps = knots.shape[1] - 1
    for j in range(len(knots)):
        row, size = ascending[j], ascending.shape[1]
        while size and math.isnan(row[size - 1]):
            size -= 1
        total = run = distinct = 0
        for i in range(size):
            run = run + 1 if i and row[i] == row[i - 1] else 1
            total, distinct = total + (run <= size // steps), distinct + (run == 1)
        seen = found = 0
        knots[j, :] = math.nan
        for i in range(size):
            run = run + 1 if i and row[i] == row[i - 1] else 1
            seen += run <= size // steps
            level = min(max((found - 1 + phase) / (steps - 1), 0.01), 0.99)
            is_due = distinct <= steps + 1 or seen >= level * total or i == size - 1
            if is_due and found <= steps and (not found or row[i] > knots[j, found - 1]):
                knots[j, found], found = row[i], found + 1
        _round(knots[j, :found])


@subroutine
def _round(knots: Floats) -> None:
    """To as few digits as keep each within a twentieth of the way to its neighbours."""
    below = math.inf
    for i in range(len(knots)):
        above = knots[i + 1] - knots[i] if i + 1 < len(knots) else math.inf
        gap, below = min(below, above), above
        if 1e-12 < gap < 1e20:
            digits = -math.floor(math.log10(gap / 10))
            scale = 10.0 ** abs(digits)
            if digits > 0:
                knots[i] = math.floor(knots[i] * scale + 0.5) / scale
            else:
                knots[i] = math.floor(knots[i] / scale + 0.5) * scale
