"""Learners that read raw events by a schema."""

import copy
import pickle
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

from stream_logit import (
    BayesianLogisticRegression,
    DriftMonitor,
    Schema,
    SGDLogisticRegression,
    merge,
)
from stream_logit.features.type_votes import Kind, Votes
from tests.support.simulation import learn_each

SCALARS = st.sampled_from(
    [1, 2.5, None, "3", "007", "A1", "NA", "2024-01-01", np.float32(2), np.inf]
)
INNER = st.dictionaries(st.sampled_from("nm"), SCALARS)
EVENTS = st.dictionaries(
    st.sampled_from("abc"), SCALARS | INNER | st.lists(SCALARS | INNER, max_size=3)
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(EVENTS, st.sampled_from([1, 1, 2, 60])), min_size=1, max_size=6))
def test_a_batch_equals_the_loop_and_nothing_given_is_changed(runs):
    events = [event for event, count in runs for _ in range(count)]
    labels, original = [n % 2 for n in range(len(events))], copy.deepcopy(events)
    looped, batched = (BayesianLogisticRegression(schema=Schema(cross="a:b")) for _ in range(2))
    expected = []
    for x, y in zip(events, labels, strict=True):
        expected.append(looped.predict_proba_one(x)[True])
        looped.learn_one(x, y)
    assert batched.score_and_learn(events, labels).probabilities[:, 1] == pytest.approx(expected)
    batched, schema = pickle.loads(pickle.dumps(batched)), looped.schema
    assert (batched.weights, batched.schema.types) == (looped.weights, schema.types)
    singly = [looped.predict_proba_one(x)[True] for x in events]
    assert looped.predict_proba_many(events)[:, 1] == pytest.approx(singly)
    assert (looped.schema is schema, events) == (True, original)


def test_a_call_that_raises_leaves_the_types_as_they_were():
    model = BayesianLogisticRegression(schema=Schema(time="at"))
    with pytest.raises(ValueError, match="row 1: field 'at': 'soon'"):
        model.learn_many([{"a": "x"}, {"a": "y", "at": "soon"}], [0, 1])
    with pytest.raises(ValueError, match="'at'"):
        model.learn_one({"a": "x", "at": "soon"}, 1)
    endless = {"a": "x"}
    endless["b"] = endless["c"] = endless
    with pytest.raises(ValueError, match="nested"):
        model.learn_one(endless, 1)
    with pytest.raises(TypeError, match="dict"):
        model.learn_one([1], 1)
    assert (model.schema.types, model.weights) == ({}, {})


@pytest.mark.parametrize("schema", [None, Schema()])
def test_categorical_columns_and_dates(schema):
    frame = pd.DataFrame(
        {"zip": pd.Categorical([10001, 94107]), "at": pd.to_datetime(["2024-01-01 05:00", None])}
    )
    model = SGDLogisticRegression(schema=schema)
    model.learn_many(frame, [0, 1])
    assert set(model.weights) == {
        "zip=10001",
        "zip=94107",
        "at",
        "at=(missing)",
        "at.hour=5",
        "at.weekday=Mon",
    }
    midnight = [date(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC), np.datetime64("2024-01-01")]
    assert len({model.predict_proba_one({"at": at})[True] for at in midnight}) == 1


def test_without_a_schema_a_value_goes_by_its_own_type():
    model = learn_each(SGDLogisticRegression(), [{"label": 1, "a": "12", "b": " x", "zip": 7}], [1])
    model.learn_many(pd.DataFrame({"zip": pd.Categorical([7])}), [0])
    assert set(model.weights) == {"label", "a=12", "b= x", "zip"}


@pytest.mark.parametrize("feature", ["channel", "amount"])
def test_a_cross_gives_each_tenant_weights_of_its_own_and_costs_little_if_they_are_alike(feature):
    rng, size = np.random.default_rng(0), 12_000
    tenants, z = rng.integers(20, size=size), rng.normal(size=size)
    z = np.sign(z) if feature == "channel" else z
    values = np.where(z > 0, "web", "app") if feature == "channel" else 100 + 20 * z
    events = [
        {"tenant": f"t{t}", feature: v} for t, v in zip(tenants, values.tolist(), strict=True)
    ]
    for spread in (0.0, 1.0):
        truth = expit(z * (0.7 + spread * rng.normal(size=20))[tenants])
        labels = rng.random(size) < truth
        models = (
            BayesianLogisticRegression(schema=Schema(cross=c), max_terms=0)
            for c in ([], [("tenant", feature)])
        )
        shared, crossed = (
            log_loss(
                labels[size // 2 :], m.score_and_learn(events, labels).probabilities[size // 2 :]
            )
            for m in models
        )
        best = log_loss(labels[size // 2 :], truth[size // 2 :])
        assert crossed - best < (0.2 * (shared - best) if spread else 0.005)


def test_a_monitor_and_a_draw_read_by_the_schema():
    events, schema = (
        [{"zip": n % 2, "fee": f"${n % 5}"} for n in range(300)],
        Schema(categorical="zip"),
    )
    monitor = learn_each(
        DriftMonitor(BayesianLogisticRegression(schema=schema)), events, [0, 1] * 150
    )
    assert set(monitor.model.weights) == {"zip=0", "zip=1", "fee"}
    draws = monitor.model.sample_proba_many([{"zip": 0}, {"zip": 1.0}, {"zip": 9}, {"zip": "9"}])[
        :, 1
    ]
    assert (draws[0] < draws[1], draws[2]) == (True, draws[3])


def test_fit_and_merge_keep_the_schema():
    schema, events = Schema(categorical="zip"), [{"zip": 1, "size": "XL"}, {"zip": 2, "size": 12}]
    fitted = BayesianLogisticRegression(schema=schema).fit(events * 60, [0, 1] * 60)
    assert set(fitted.weights) == {"zip=1", "zip=2", "size=XL", "size=12"}
    other = learn_each(BayesianLogisticRegression(schema=schema), [{"age": 3}], [1])
    assert set(merge([other, fitted]).schema.types) == {"age", "size"}
    with pytest.raises(ValueError, match="other schemas"):
        merge([fitted, BayesianLogisticRegression()])


def test_readers_that_disagree_settle_on_text_unless_the_producer_says():
    numbers, text = (Schema(types={"zip": Votes.settled_as(kind)}) for kind in ("number", "text"))
    assert numbers.merged(text).types == text.merged(numbers).types == text.types
    declared = Schema(types={"zip": Votes.settled_as(Kind.NUMBER, declared=True)})
    assert text.merged(declared).types == declared.merged(text).types == declared.types
