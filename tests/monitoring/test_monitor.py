import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression
from stream_logit.monitoring import history, shortlist
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.summary import summarize_quality
from stream_logit.persistence import archive
from tests.monitoring.streams import CHANGE, LEARNERS, Stream, findings, restored, watch

RUNNING = Progress("test", events=1)


def eventful_stream(learner):
    """A weight moves, then an input. Labels are sparse, and a third class comes late."""
    stream = Stream(0, length=7000, change=3000)
    stream.x[5500:, 5] += 2
    labels = stream.labels_after_moving(3, 2).astype(int).tolist()
    labels[::7] = [None] * 1000
    if learner().multiclass:
        labels[6900] = 2
    shop = stream.random.zipf(2, stream.length).astype(str)
    return stream.frame(shop=shop), labels, stream.random.uniform(1, 2, stream.length)


@pytest.mark.parametrize("learner", LEARNERS)
@settings(derandomize=True, max_examples=5, deadline=None, database=None)
@given(cuts=st.lists(st.integers(0, 7000) | st.integers(3000, 3300), max_size=8))
def test_batches_and_restarts_change_nothing(learner, cuts):
    events, labels, weights = eventful_stream(learner)
    whole, pieces = watch(events, labels, weights, learner()), Monitor(learner())
    for start, stop in itertools.pairwise([0, *sorted(cuts), 7000]):
        part = slice(start, stop)
        pieces.observe(pieces.model.score_and_learn(events[part], labels[part], weights[part]))
        pieces = restored(pieces)
    assert findings(whole) == [("weight", "x3", "up"), ("input_mean", "x5", "up")]
    assert pieces.alarms == whole.alarms
    ours, theirs = (summarize_quality(m.lifetime, m.recent) for m in (pieces, whole))
    assert ours == theirs
    assert pieces.snapshot(RUNNING).weights[1].scale == whole.snapshot(RUNNING).weights[1].scale


def test_a_restart_keeps_the_history_the_reference_and_the_times_of_alarms():
    monitor = watch(*eventful_stream(BayesianLogisticRegression))
    monitor.observe(monitor.model.score_and_learn([{"x1": 2.0}], [True]))
    before, after = monitor.snapshot(RUNNING), restored(monitor).snapshot(RUNNING)
    saved = [history.to_state(points) for points in (after.history[:-1], before.history)]
    assert archive.to_bytes(saved[0]) == archive.to_bytes(saved[1])
    assert (after.kl, after.weights) == (before.kl, before.weights)
    assert [alarm.time for alarm in after.alarms] == [alarm.time for alarm in before.alarms]


@pytest.mark.parametrize("learner", LEARNERS)
def test_it_can_start_on_a_trained_model(learner):
    stream, model = Stream(2), learner()
    labels = stream.labels_after_moving(3, 1)
    first = 1000 + int(np.argmax(labels[1000:] != labels[0]))  # Classes come in another order.
    model.learn_many(stream.x[:first], labels[:first])
    assert findings(watch(stream.x[first:], labels[first:], model=model)) == [("weight", 3, "up")]


def test_masks_of_the_wrong_shape_are_refused():
    monitor = Monitor(BayesianLogisticRegression())
    scores = monitor.model.score_and_learn([{"a": 1}], [True])
    with pytest.raises(ValueError, match="arrived"):
        monitor.observe(scores, arrived=np.ones(2, bool))
    with pytest.raises(ValueError, match="served"):
        monitor.observe(scores, served=np.ones((1, 3)))


def test_a_snapshot_does_not_change_as_the_monitor_goes_on():
    stream = Stream(0)
    labels = stream.labels_after_moving(3, 1)
    monitor = watch(stream.x[:CHANGE], labels[:CHANGE])
    snapshot = monitor.snapshot(RUNNING)
    copy = pickle.dumps(snapshot)
    monitor.observe(monitor.model.score_and_learn(stream.x[CHANGE:], labels[CHANGE:]))
    monitor.time_batch(0.1)
    assert monitor.snapshot(RUNNING).alarms
    assert pickle.dumps(snapshot) == copy


def test_many_classes_give_a_bounded_snapshot():
    random = np.random.default_rng(0)
    labels = random.integers(50, size=600)
    monitor = watch(random.normal(size=(600, 60)), labels, model=BayesianSoftmaxRegression())
    assert len(monitor.snapshot(RUNNING).weights) < 1.5 * shortlist.MOST_WEIGHTS


def test_history_is_bounded_spans_the_whole_life_and_is_dense_of_late():
    points = ()
    for i in range(5000):
        points = history.extended(points, history.Point(i, i, 0, *[None] * 5, None))
    events = [point.events for point in points]
    gaps = np.diff(events)
    assert (len(events), events[0], events[-1]) == (history.CAPACITY, 0, 4999)
    assert gaps.max() < 100
    assert gaps[-10:].mean() < gaps[:10].mean() / 4


def test_an_idle_spell_does_not_crowd_out_the_history():
    monitor = watch([{"a": 1}], [True])
    assert [len(monitor.snapshot(RUNNING).history) for _ in range(4)] == [1, 2, 2, 2]
