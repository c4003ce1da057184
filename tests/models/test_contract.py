"""What all four learners promise."""

import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import checks, datasets, evaluate, metrics, preprocessing

from stream_logit import load
from tests.support.simulation import (
    LEARNERS,
    fingerprint,
    learn_each,
    linear,
    logistic_stream,
    mixed_stream,
)

pytestmark = pytest.mark.parametrize("learner", LEARNERS)
EVENTS, LABELS = mixed_stream(600)


def test_passes_rivers_checks_with_none_skipped(learner):
    assert not learner()._unit_test_skips()
    checks.check_estimator(learner())


def test_river_measures_the_models_memory_and_not_the_compilers(learner):
    assert learn_each(linear(learner), EVENTS, LABELS)._raw_memory_usage < 500_000


def test_works_in_a_river_pipeline(learner):
    pipeline = preprocessing.MinMaxScaler() | learner()
    accuracy = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.Accuracy())
    assert accuracy.get() > 0.87


@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame])
def test_a_batch_equals_a_loop(learner, container):
    looped, batched = learn_each(learner(), EVENTS, LABELS), learner()
    batched.learn_many(container(EVENTS[:100]), LABELS[:100])
    batched.learn_many(container(EVENTS[100:]), np.array(LABELS[100:]))
    assert fingerprint(batched) == fingerprint(looped)

    fresh, _ = mixed_stream(50, seed=1)
    expected = [list(looped.predict_proba_one(x).values()) for x in fresh]
    np.testing.assert_allclose(batched.predict_proba_many(container(fresh)), expected, rtol=1e-12)
    assert list(batched.predict_many(container(fresh))) == [looped.predict_one(x) for x in fresh]


def test_an_arrays_features_are_its_column_numbers(learner):
    X, y = logistic_stream(300, [1, -1, 2])
    weights, looped, batched = np.arange(300) % 3, learner(), learner()
    for row, label, w in zip(X, y, weights, strict=True):
        looped.learn_one(dict(enumerate(row)), label, w)
    batched.learn_many(np.asfortranarray(X), y, weights)
    assert fingerprint(batched) == fingerprint(looped)


def test_frames_come_back_in_the_callers_library(learner):
    model = learn_each(learner(), EVENTS, LABELS)
    indexed = pd.DataFrame(EVENTS[:3], index=[7, 8, 9])
    assert list(model.predict_proba_many(indexed).index) == [7, 8, 9]
    assert isinstance(model.predict_many(pl.DataFrame(EVENTS[:3])), pl.Series)


@pytest.mark.parametrize("container", [list, pl.DataFrame])
def test_each_event_is_scored_before_it_is_learned(learner, container):
    labels = [None if i % 3 else label for i, label in enumerate(LABELS)]
    model, twin = learner(), learner()
    scores = model.score_and_learn(container(EVENTS), labels)
    for i, (x, y) in enumerate(zip(EVENTS, labels, strict=True)):
        expected = [twin.predict_proba_one(x).get(label, 0) for label in scores.classes]
        np.testing.assert_allclose(scores.probabilities[i], expected, rtol=1e-12)
        assert scores.versions[i] == twin.n_learned
        if y is not None:
            twin.learn_one(x, y)
    assert fingerprint(model) == fingerprint(twin)


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (math.inf, ValueError),
        (-np.inf, ValueError),
        (10**400, ValueError),
        (b"bytes", TypeError),
        (1j, TypeError),
        (["a", 1], TypeError),
        (np.ones(3), TypeError),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(learner, value, error):
    model = learn_each(learner(), EVENTS[:200], LABELS[:200])
    before = fingerprint(model)
    for x in ({"new": "name", "amount": value}, EVENTS[0] | {"amount": value}):
        with pytest.raises(error, match="amount"):
            model.learn_one(x, True)
        with pytest.raises(error, match="amount"):
            model.predict_proba_one(x)
        with pytest.raises(error, match=r"row 1.*amount"):
            model.learn_many([{"other": "name", "n": 1}, x], [True, False])
    assert fingerprint(model) == before


def test_a_refused_row_is_reported_and_its_neighbours_count(learner):
    X, y = logistic_stream(50, [1, -1])
    spoiled, model, twin = X.copy(), learner(), learner()
    spoiled[20, 1] = np.inf
    assert list(model.score_and_learn(spoiled, y).rejected) == [20]
    twin.learn_many(np.delete(X, 20, axis=0), np.delete(y, 20))
    assert fingerprint(model) == fingerprint(twin)


def test_deep_or_huge_events_are_refused(learner):
    loop = {}
    loop["self"] = loop
    with pytest.raises(ValueError, match="nested more than 32"):
        learner().learn_one(loop, True)
    with pytest.raises(ValueError, match="100,000 features"):
        learner().learn_one(dict.fromkeys(range(100_001), 1.0), True)


def test_bad_labels_and_weights_change_nothing(learner):
    model = learn_each(learner(), EVENTS[:20], LABELS[:20])
    before = fingerprint(model)
    for w in (-10, math.nan, math.inf, "1"):
        with pytest.raises(ValueError, match="sample weight"):
            model.learn_one({"new": 1}, True, w)
    for y in [None, math.nan, 0.5, []] + ([] if model.multiclass else [2, "maybe"]):
        with pytest.raises(ValueError, match="label"):
            model.learn_one({"new": 1}, y)
        with pytest.raises(ValueError, match="label"):
            model.learn_many([{"new": 1}, {}], [True, y])
        with pytest.raises(ValueError, match="label"):
            model.learn_many([{"new": 1}, {}], [True, y], [1, 0])
    for y in (None, np.ma.masked_array([1, 0], [False, True])):
        with pytest.raises(ValueError, match="label"):
            model.learn_many([{"new": 1}, {}], y)
    with pytest.raises(ValueError, match="2 events"):
        model.learn_many([{}, {}], [True])
    model.learn_one({"new": 1}, 3 if model.multiclass else True, w=0)
    assert fingerprint(model) == before


@pytest.mark.parametrize(
    "labels",
    [[1, np.float32("nan")], pd.Series([True, None], dtype="boolean"), pl.Series([1, None])],
)
def test_a_missing_label_means_only_to_score(learner, labels):
    scores = learner().score_and_learn([{"a": 1}, {"a": 2}], labels)
    assert not scores.rejected
    assert list(scores.targets >= 0) == [True, False]


values = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(allow_infinity=False),
    st.sampled_from([0, 1, 1e-200, 1e200, "x", "y", "b=x"]),
    st.lists(st.sampled_from("xyz"), max_size=3),
    st.dictionaries(st.just("a"), st.integers(-5, 5)),
)
events = st.dictionaries(st.sampled_from(["a", "b", "c", "a=b", "a.a", "a=x", 1]), values)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(events, st.booleans()), min_size=1, max_size=40))
def test_any_stream_stays_finite_and_ignores_key_order(learner, stream):
    model, twin = learner(), learner()
    for x, y in stream:
        model.learn_one(x, y)
        twin.learn_one(dict(reversed(x.items())), y)
        probabilities = model.predict_proba_one(x)
        assert probabilities == pytest.approx(twin.predict_proba_one(x))
        assert sum(probabilities.values()) == pytest.approx(1)
        assert all(0 < p < 1 for p in probabilities.values()) or len(probabilities) == 1
    table = model.weight_table()
    assert np.isfinite(table.mean).all()
    assert table.std is None or (np.isfinite(table.std).all() and (table.std[1:] > 0).all())


def test_looking_changes_nothing(learner, tmp_path):
    busy = learner()
    for i, (x, y) in enumerate(zip(EVENTS[:100], LABELS, strict=False)):
        outlier = {"amount": 1e30, f"name{i}": 3, "country": f"c{i}", "age": None}
        busy.predict_proba_one(outlier)
        busy.explain_one(outlier)
        busy.predict_proba_many(pd.DataFrame([outlier]))
        busy.save(tmp_path / "model")
        busy.learn_one(x, y)
    assert fingerprint(busy) == fingerprint(learn_each(learner(), EVENTS[:100], LABELS[:100]))


def test_a_dict_that_is_changed_between_calls_is_read_again(learner):
    model = learn_each(learner(), EVENTS, LABELS)
    for x in (dict(EVENTS[0]), {"amount": 0.0}):
        x["amount"] = 300.0
        low = model.predict_proba_one(x)[True]
        x["amount"] = 700.0
        assert model.predict_proba_one(x)[True] > low


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.copy(),
        lambda model: model.clone(include_attributes=True),
    ],
)
def test_a_duplicate_continues_identically_and_alone(learner, duplicate):
    model = learn_each(learner(), EVENTS[:300], LABELS[:300])
    twin, halfway = duplicate(model), fingerprint(model)
    learn_each(twin, EVENTS[300:], LABELS[300:])
    assert fingerprint(model) == halfway
    assert fingerprint(twin) == fingerprint(learn_each(model, EVENTS[300:], LABELS[300:]))


def test_continues_identically_in_a_process_with_another_hash_seed(learner, tmp_path):
    path, labels = tmp_path / "model", [int(label) for label in LABELS[:20]]
    learn_each(learner(), EVENTS[:10], labels[:10]).save(path)
    script = (
        f"import stream_logit; model = stream_logit.load({str(path)!r});"
        f"model.learn_many({EVENTS[10:20]!r}, {labels[10:]!r}); model.save({str(path)!r})"
    )
    subprocess.run(["env", "PYTHONHASHSEED=123", sys.executable, "-c", script], check=True)
    straight = learn_each(learner(), EVENTS[:20], labels)
    assert (load(path).weights, load(path).classes) == (straight.weights, straight.classes)


def test_shares_add_up_to_the_logit_in_the_users_units(learner):
    model = learn_each(learner(), EVENTS, LABELS)
    parts = model.explain_one({"amount": 640, "age": 35, "country": "NO"})
    parts, weights, intercept = (
        part[True] if model.multiclass else part for part in (parts, model.weights, model.intercept)
    )
    logit = intercept + 640 * weights["amount"] + 35 * weights["age"] + weights["country=NO"]
    assert sum(parts.values()) == pytest.approx(logit)
    assert max(parts, key=parts.get) == "amount"


def test_threads_may_score_at_once(learner):
    model, frame = learn_each(learner(), EVENTS, LABELS), pl.DataFrame(EVENTS * 20)
    expected = model.predict_proba_many(frame)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(model.predict_proba_many, [frame] * 8)
    assert all(result.equals(expected) for result in results)
