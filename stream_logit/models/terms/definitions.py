"""Terms as Python has them, and their names."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Integers, Records
from stream_logit.features.terms import FACTOR, MOST_FACTORS, Terms
from stream_logit.features.vocabulary import Vocabulary


class Ramp(NamedTuple):
    input: int
    start: float
    end: float


Term = tuple[Ramp, ...]
"""Its factors, in order."""


def read_term(terms: Terms, column: int) -> Term:
    return tuple(Ramp(*factor[:3]) for factor in terms.factors[column - 1].tolist() if factor[0])


def renumbered(terms: Iterable[Term], inputs: Mapping[int, int] | Integers) -> list[Term]:
    """With `inputs[j]` in place of each input j."""
    return [
        tuple(sorted(Ramp(int(inputs[j]), start, end) for j, start, end in term)) for term in terms
    ]


def as_factors(terms: list[Term]) -> Records:
    padding = (Ramp(0, 0.0, 1.0),) * MOST_FACTORS
    ramps = np.array(
        [x for term in terms for ramp in (term + padding)[:MOST_FACTORS] for x in ramp]
    )
    return _factors(*ramps.reshape(-1, MOST_FACTORS, 3).transpose(2, 0, 1))


def ramp_factors(inputs: Integers, starts: Floats, ends: Floats) -> Records:
    """Terms of one factor each."""
    return _factors(inputs[:, None], starts[:, None], ends[:, None])


def _factors(inputs: np.ndarray, starts: Floats, ends: Floats) -> Records:
    factors = np.empty(inputs.shape, FACTOR)
    factors["input"], factors["start"], factors["end"] = inputs, starts, ends
    factors["slope"] = 1 / (ends - starts)
    return factors


def term_name(term: Term, vocabulary: Vocabulary) -> str:
    """Such as "amount 250..900 × channel=web"."""
    inputs = [ramp.input for ramp in term]
    factors = zip(term, vocabulary.names(inputs), vocabulary.is_numeric(inputs), strict=True)
    return " × ".join(sorted(_ramp_name(*factor) for factor in factors))  # noqa: RUF001


def _ramp_name(ramp: Ramp, name: str | int, is_numeric: bool) -> str:
    if is_numeric:
        return f"{name} {ramp.start:.15g}..{ramp.end:.15g}"
    return f"{name}" if ramp.end else f"not {name}"
