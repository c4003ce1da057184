"""Packed events give what their dicts give."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit import BayesianLogisticRegression
from stream_logit.features.frames import Prepared
from stream_logit.features.packed import PackedEvents

TEXTS = st.sampled_from(["a", "b", "é", "", "x" * 40, "y" * 300, "z" * 70_000])
VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.sampled_from([s * 2**n - d for s in (1, -1) for n in (5, 7, 15, 31, 63) for d in (0, 1)]),
    st.floats(),
    TEXTS,
    st.lists(TEXTS, max_size=20),
)
EVENTS = st.lists(st.dictionaries(TEXTS, VALUES), max_size=12)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(EVENTS)
def test_a_learner_reads_them_as_it_reads_dicts(events):
    labels = [[0, 1, None][i % 3] for i in range(2 * len(events))]
    packed = PackedEvents.of(events[::-1])[np.arange(len(events))[::-1]]
    ours, expected = (
        BayesianLogisticRegression().score_and_learn(Prepared(batch), labels)
        for batch in (PackedEvents.concatenate([packed, packed]), 2 * events)
    )
    assert ours.rejected.keys() == expected.rejected.keys()
    np.testing.assert_equal(ours.rows, expected.rows)
    assert packed.is_empty().tolist() == [not event for event in events]


def test_bytes_that_are_cut_off_are_refused():
    whole = PackedEvents.of([{"amount": 1.5, "tags": ["a", "bc"], "n": 70_000}])
    stops = np.arange(whole.stops[0] + 1)
    events = PackedEvents(whole.data, 0 * stops, stops)
    scores = BayesianLogisticRegression().score_and_learn(Prepared(events))
    assert list(scores.rejected) == stops[:-1].tolist()
