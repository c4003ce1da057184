"""From what an event holds to what has a weight: the one step between inputs and columns.

Every learner, `fit` and `explain_one` get their columns from `expand`. Those are the intercept,
each input in standard units under its own index, and then the terms.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Indices, Integers
from stream_logit.features.rows import INTERCEPT, UNSEEN_NUMBER, Rows
from stream_logit.features.terms import Terms, gather, height
from stream_logit.features.units import LARGEST_COUNT, Scaler, standardize, unit_of
from stream_logit.native.compiling import kernel, subroutine
from stream_logit.native.pins import by_address


class DesignRow(NamedTuple):
    """Room for one row of the design matrix, in the order of its columns."""

    columns: Indices
    z: Floats
    values: Floats  # the raw ones
    by_place: Floats  # those of the inputs that terms are made of


def new_design_row(size: int, places: int) -> DesignRow:
    return DesignRow(np.empty(size, np.uint32), np.empty(size), np.empty(size), np.empty(places))


@subroutine
def expand(scaler: Scaler, terms: Terms, inputs: Integers, values: Floats, row: DesignRow) -> int:
    """Fill `row` from an event's known inputs, and count its columns."""
    count = _add_inputs(scaler, inputs, values, row)
    if terms.term_header[0].used:
        gather(terms, row.columns[:count], row.values, row.by_place)
        for t in range(terms.term_header[0].used):
            z = height(terms, t, row.by_place)
            row.columns[count], row.z[count], row.values[count] = t + 1, z, z
            count += z != 0
    return count


@subroutine
def _add_inputs(scaler: Scaler, inputs: Integers, values: Floats, row: DesignRow) -> int:
    header, unseen = scaler.header[0], count_unseen(inputs)
    inputs, values = inputs[unseen:], values[unseen:]
    row.columns[0], row.z[0], row.values[0] = INTERCEPT, 1.0, 1.0
    first, count = header.intercept, header.intercept + len(inputs)
    columns, z, raw = row.columns[first:], row.z[first:], row.values[first:]
    if header.raw:
        for i in range(len(inputs)):
            columns[i], z[i] = inputs[i], 0.0 if math.isnan(values[i]) else values[i]
        return count
    absent = header.centred
    for i in range(len(inputs)):
        j, value = np.uint32(inputs[i]), values[i]
        unit = unit_of(scaler, j)
        absent -= unit.origin != 0
        columns[i], z[i], raw[i] = j, standardize(unit, value), value
    if absent:
        _add_absent(scaler, row, count, absent)
    return count + absent


@subroutine
def count_unseen(inputs: Integers) -> int:
    count = 0
    while count < len(inputs) and inputs[count] < 0:
        count += 1
    return count


@subroutine
def unseen_size(scaler: Scaler, group: int, value: float) -> float:
    """The size of the z that a new name would have, were it learned from."""
    if scaler.header[0].raw:
        return abs(value)
    return np.sign(abs(value)) if group == -UNSEEN_NUMBER else min(abs(value), LARGEST_COUNT)


@subroutine
def _add_absent(scaler: Scaler, row: DesignRow, present: int, absent: int) -> None:
    """An absent number is zero, and for a centred one that is not the origin."""
    i = present - 1  # Merge from the back, where the room is.
    for j in scaler.centred[: scaler.header[0].centred][::-1]:
        while i >= 0 and row.columns[i] > j:
            row.columns[i + absent], row.values[i + absent] = row.columns[i], row.values[i]
            row.z[i + absent] = row.z[i]
            i -= 1
        if i < 0 or row.columns[i] != j:
            row.columns[i + absent], row.values[i + absent] = j, 0.0
            row.z[i + absent] = standardize(unit_of(scaler, j), 0.0)
            absent -= 1


class DesignMatrix(NamedTuple):
    """Row i owns the entries from `starts[i]` up to `starts[i + 1]`."""

    starts: np.ndarray
    columns: Integers
    z: Floats


def design_matrix(scaler: Scaler, terms: Terms, rows: Rows) -> DesignMatrix:
    added = 1 + scaler.header["centred"][0] + terms.term_header["used"][0]
    lengths = np.diff(rows.starts)
    out = Rows.blank(len(lengths), len(rows.inputs) + len(lengths) * added)
    row = new_design_row(lengths.max(initial=0) + added, len(terms.watched))
    _expand_rows(by_address(scaler), by_address(terms), rows, by_address(row), DesignMatrix(*out))
    return DesignMatrix(*out.trimmed())


@kernel
def _expand_rows(
    scaler: Scaler, terms: Terms, rows: Rows, row: DesignRow, out: DesignMatrix
) -> None:
    for i in range(len(rows.starts) - 1):
        start, stop = rows.starts[i], rows.starts[i + 1]
        count = expand(scaler, terms, rows.inputs[start:stop], rows.values[start:stop], row)
        for entry in range(count):
            out.columns[out.starts[i] + entry] = row.columns[entry]
            out.z[out.starts[i] + entry] = row.z[entry]
        out.starts[i + 1] = out.starts[i] + count
