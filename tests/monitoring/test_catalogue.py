import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.json import encode

from stream_logit import BayesianLogisticRegression
from stream_logit.monitoring import history, shortlist
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.catalogue import Catalogue
from stream_logit.monitoring.kernels.moments import PERIOD
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.service.http.dashboard.view import view
from stream_logit.service.http.dashboard.weights_view import Query, WeightsView
from tests.monitoring.streams import LEARNERS, Stream, watch

RUNNING = Progress("test", events=1)


def by_name(monitor):
    return {weight.feature: weight for weight in monitor.snapshot(RUNNING).weights}


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_typical_change_is_the_real_deviation_or_one_for_a_flag(learner):
    stream = Stream(0, length=5000)
    flag, wild = stream.random.random(5000) < 0.6, np.append(stream.x[1:, 0], 1e12)
    events = stream.frame(flag=flag * 1.0, wild=wild, clock=1.78e9 + stream.x[:, 1])
    weights = by_name(watch(events, stream.labels(), model=learner()))
    scales = [weights[f"x{i}"].scale for i in range(10)]
    assert scales == pytest.approx(stream.x.std(axis=0))
    assert weights["clock"].scale == pytest.approx(scales[1], rel=1e-5)
    assert (weights["flag"].scale, weights["wild"].scale) == (1, pytest.approx(1, abs=0.5))


def test_statistics_are_of_recent_values_and_counts_of_the_whole_life():
    random, size = np.random.default_rng(0), 2 * PERIOD + 7000
    x = random.lognormal(size=size) * (random.random(size) < 0.7) * np.linspace(1, 9, size)
    x[1:][random.random(size - 1) < 0.1] = np.nan
    monitor = watch(pl.DataFrame({"x": x}), random.random(size) < 0.5)
    (column,) = columns = monitor.model.vocabulary.find_numbers(["x"])
    (values,), recent = (
        monitor.input_statistics.table().of(columns),
        np.append(x[PERIOD : 2 * PERIOD], x[2 * PERIOD + 6 :: 7]),
    )
    known = recent[~np.isnan(recent)]
    shares = np.isnan(recent).mean(), (recent == 0).mean()
    assert values == pytest.approx(
        (len(recent), *shares, known.mean(), known.std(), 0, known.max())
    )
    assert monitor.input_statistics.nonzero_counts() == {column: np.count_nonzero(x > 0)}
    assert Monitor(monitor.model).input_statistics.nonzero_counts() == {}


def test_a_contrast_matches_the_posterior_and_a_rare_field_has_none():
    random = np.random.default_rng(0)
    shops = random.choice(4, 3000, p=[0.55, 0.25, 0.15, 0.05])
    events = [
        {"shop": f"s{shop}"} | ({"tag": "ab"[i % 2]} if i % 5 < 2 else {})
        for i, shop in enumerate(shops)
    ]
    monitor = watch(
        events, random.logistic(size=3000) < shops, model=BayesianLogisticRegression(max_terms=0)
    )
    posterior, weights = monitor.model.posterior, by_name(monitor)
    places = [posterior.names.index(f"shop=s{k}") for k in range(4)]
    against_mean = np.eye(4) - np.bincount(shops) / 3000
    covariance = against_mean @ posterior.covariance[np.ix_(places, places)] @ against_mean.T
    shown = [(w.shown_mean, w.shown_std) for w in (weights[f"shop=s{k}"] for k in range(4))]
    assert np.transpose(shown) == pytest.approx(
        np.array([against_mean @ posterior.mean[places], np.sqrt(np.diag(covariance))])
    )
    assert weights["tag=a"].shown_mean == monitor.model.weights["tag=a"]


NAMES = st.text("abAé=.\n", min_size=1, max_size=5)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(NAMES, min_size=1, max_size=20, unique=True), NAMES)
def test_a_search_finds_just_the_names_that_hold_the_text(names, text):
    monitor = watch([dict.fromkeys(names, 1.0)], [True])
    catalogue = Catalogue(monitor.model, monitor.input_statistics.table(), None)
    columns, count = catalogue.search(text, 50)
    found = [weight.feature for weight in catalogue.weights(columns)[1:]]
    assert sorted(found) == sorted(name for name in names if text.lower() in name.lower())
    assert count == len(found)


def test_a_feature_lists_its_terms():
    stream = Stream(0, length=6000)
    monitor = watch(stream.frame(), stream.labels(3 * (stream.x[:, 2] > 0) * (stream.x[:, 7] > 0)))
    column = by_name(monitor)["x7"].column
    weights = WeightsView(monitor.snapshot(RUNNING), monitor.model, Query(opened=column)).as_json()
    listed = [term["name"] for term in weights["opened"]["terms"]]
    assert listed == [name for name in monitor.model.terms if "x7" in name]
    assert any("x2" in name for name in listed)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_weak_weight_among_many_names_has_a_history_from_before_its_alarm(
    monkeypatch, is_recorded
):
    monkeypatch.setattr(shortlist, "MOST_WEIGHTS", 40)
    if not is_recorded:
        monkeypatch.setattr(shortlist.Shortlist, "columns", lambda _: [])
    stream, monitor = Stream(0, length=8000), Monitor(BayesianLogisticRegression(max_terms=0))
    stream.weights[3] = 0
    events = stream.frame(user=stream.random.integers(3000, size=8000).astype(str))
    labels = stream.labels_after_moving(3, 1.5)
    for start in range(0, 8000, 500):
        part = slice(start, start + 500)
        monitor.observe(monitor.model.score_and_learn(events[part], labels[part]))
        snapshot = monitor.snapshot(RUNNING)
    (alarm,), weight = (
        snapshot.alarms,
        WeightsView(snapshot, monitor.model, Query()).as_json()["charted"][0],
    )
    (first_event, first_mean, _), (_, last_mean, _) = weight["past"][0], weight["past"][-1]
    assert weight["name"] == alarm.feature == "x3"
    assert first_event == 500 if is_recorded else first_event < 6000
    assert abs(first_mean) < 0.3 < 0.4 < last_mean
    assert len(history.to_state(snapshot.history)["bands"]) <= 16 * 42


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("size", [0, 1, 600])
def test_every_column_of_every_learner_can_be_opened(learner, size):
    random = np.random.default_rng(0)
    events = [
        {"x": x, "zero": 0, "same": 5, "gap": None if i else 1, "huge": 1e300 * (-1) ** i, 7: x}
        | {"lone\ud800": "a", "long" * 99: 1, "tags": ["ab"[i % 2], "c"], "shop": "st"[x > 0]}
        for i, x in enumerate(random.normal(size=size).tolist())
    ]
    labels = random.integers(40 if learner.multiclass else 2, size=size)
    monitor = watch(events, labels, model=learner())
    snapshot, names = monitor.snapshot(RUNNING), set()
    for column in {weight.column for weight in snapshot.weights}:
        weights = WeightsView(snapshot, monitor.model, Query("a", opened=column)).as_json()
        names.add(json.loads(encode(view(snapshot) | weights))["opened"]["name"])
    assert names >= ({"x", "7", "huge", "tags=c", "lone\\ud800=a"} if size else set())


def test_an_alarm_does_not_lead_to_a_feature_that_took_its_column():
    monitor = watch([{"a": 1.0, "b": "x"}], [True])
    a, b = monitor.model.vocabulary.find_numbers(["a", "b=x"]).tolist()
    for feature, column in ("gone", a), ("a", a), ("b", b):
        monitor.record(Alarm(1, "missing", feature, 1.0, before=0.0, after=1.0, column=column))
    assert [alarm["column"] for alarm in view(monitor.snapshot(RUNNING))["alarms"]] == [b, a, None]
