"""What merging and `fit` need of terms: a posterior over another set, and events from elsewhere."""

from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Integers, Records, times
from stream_logit.models.kernels import window
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.definitions import Term, as_factors
from stream_logit.models.terms.linearisation import Linearisation, inverse
from stream_logit.models.terms.refit import bordered
from stream_logit.models.terms.sample import Sample, grams

_ENOUGH_EVENTS = 200


class Events(NamedTuple):
    """Part of a window, oldest first, with a column of values for each of some inputs."""

    rows: Records
    values: Floats
    offsets: Floats

    def latest(self, count: int) -> Events:
        return Events._make(array[-count:] for array in self)


def latest_events(state: Bayes, inputs: Integers, count: int) -> Events:
    ring, at = state.window, window.latest(state, count)
    places = state.core.terms.watched_places[inputs] if len(at) else inputs[:0]
    return Events(
        ring.window_rows[at],
        ring.window_values[at[:, None], places] * (places > 0),
        ring.window_offsets[at, : state.core.totals["outputs"][0]],
    )


def add_events(state: Bayes, events: Events, inputs: Integers, outputs: Integers) -> None:
    """`inputs` and `outputs` are what the events' own are in this learner."""
    ring, core = state.window, state.core
    if len(events.rows) and len(ring.window_rows):
        ring.search["kept"] += len(events.rows)
        at = window.latest(state, len(events.rows))
        ring.window_rows[at] = events.rows
        for name in ("target", "expected") if core.totals["softmax"][0] else ():
            ring.window_rows[name][at] = outputs[events.rows[name]]
        ring.window_values[at], ring.window_offsets[at] = 0.0, window.UNKNOWN_CLASS
        ring.window_values[at[:, None], core.terms.watched_places[inputs]] = events.values
        ring.window_offsets[at[:, None], outputs] = events.offsets


def with_terms(state: Bayes, terms: list[Term]) -> Block:
    """The same evidence, as a posterior over these terms in place of the learner's own."""
    at = _linearise(state)
    block, new = at.block, [term for term in terms if term not in at.block.terms]
    F = at.sample.heights(as_factors(new))
    A, _ = at.regress(F)
    precision, gradient, prior = bordered(block, A, np.ones(len(block.mean)))
    covariance = inverse(precision)
    mean = np.pad(block.mean, [(0, 0), (0, len(new))]) + times(covariance, gradient)
    block = block.extended(new, F, prior, mean, covariance)
    for term in at.block.terms:
        block = block if term in terms else block.without(term)
    return block


def stand_ins(
    state: Bayes, ours: list[Term], inputs: Integers, units: Records, theirs: list[Term]
) -> Floats:
    """For each of our terms, the mix of another learner's columns that comes nearest to it."""
    at = _linearise(state)
    Z, h = at.sample.design(inputs, units, theirs), at.h.sum(axis=0, keepdims=True)
    Z[: len(inputs)][(inputs > 0) & (at.sample.places[inputs] == 0)] = 0.0  # Not in our window.
    cross = grams(Z, at.sample.heights(as_factors(ours)), h)
    return (inverse(grams(Z, Z, h) + 0.1 * np.eye(len(Z))) @ cross)[0]


def _linearise(state: Bayes) -> Linearisation:
    """A model may have been saved without its window."""
    sample = Sample.of(state)
    is_enough = len(sample) >= min(_ENOUGH_EVENTS, state.core.totals["learned"][0])
    return Linearisation(state, sample if is_enough else Sample.simulated(state))
