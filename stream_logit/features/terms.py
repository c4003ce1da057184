"""Terms: columns that are products of up to three ramps of an event's raw values.

A ramp is 0 where its input is at `start` or beyond, 1 at `end` or beyond, and straight between. A
category's goes from 0 to 1, and a missing number's is 0. Term t has column t + 1.
"""

from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Indices, Records
from stream_logit.native.compiling import subroutine

MOST_FACTORS = 3

HEADER = np.dtype(
    [
        ("used", "i8"),  # one more than the last term that has factors
        ("watched", "i8"),  # inputs that have a place
    ]
)
# A term's factors come first in its row. Input 0 stands for none.
FACTOR = np.dtype([("input", "u4"), ("start", "f8"), ("end", "f8"), ("slope", "f8")])


class Terms(NamedTuple):
    term_header: Records
    factors: Records  # (terms, MOST_FACTORS)
    watched: Indices  # by place: the inputs that terms can be made of
    watched_places: Indices  # of each input, from 1, or 0


def new_terms(max_terms: int, inputs: int, watched: int) -> Terms:
    """Nothing is watched without terms."""
    return Terms(
        np.zeros(1, HEADER),
        np.zeros((max_terms, MOST_FACTORS), FACTOR),
        np.zeros(1 + watched if max_terms else 0, np.uint32),
        np.zeros(inputs if max_terms else 0, np.uint32),
    )


@subroutine
def ramp(value: float, start: float, slope: float) -> float:
    height = (value - start) * slope
    return min(height, 1.0) if height > 0 else 0.0


@subroutine
def gather(terms: Terms, columns: Indices, values: Floats, by_place: Floats) -> None:
    """Set the value of each watched input. Place 0 takes those of the others."""
    for place in range(terms.term_header[0].watched + 1):
        by_place[place] = 0.0
    for i in range(len(columns)):
        by_place[terms.watched_places[columns[i]]] = values[i]


@subroutine
def height(terms: Terms, t: int, by_place: Floats) -> float:
    product = 1.0 if terms.factors[t, 0].input else 0.0
    for f in range(MOST_FACTORS):
        factor = terms.factors[t, f]
        if factor.input:
            product *= ramp(
                by_place[terms.watched_places[factor.input]], factor.start, factor.slope
            )
    return product


@subroutine
def is_factor(terms: Terms, j: int) -> bool:
    found = False
    for t in range(terms.term_header[0].used):
        for f in range(MOST_FACTORS):
            found |= terms.factors[t, f].input == j
    return found
