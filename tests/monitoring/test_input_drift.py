import numpy as np
import pytest

from stream_logit.features import vocabulary
from tests.monitoring.streams import CHANGE, LEARNERS, Stream, findings, watch


@pytest.fixture
def stream():
    return Stream(0, length=12_000)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("shift", [-1, 3, 1000])
def test_a_shifted_mean_is_not_a_weight_change(stream, learner, shift):
    stream.x[stream.after, 3] += shift
    monitor = watch(stream.x, stream.labels(), model=learner())
    assert findings(monitor) == [("input_mean", 3, "up" if shift > 0 else "down")]
    assert CHANGE < monitor.alarms[0].event < CHANGE + 200


def test_a_shift_is_found_and_sized_without_labels(stream):
    monitor = watch(50 + 4 * stream.x[:500], stream.labels()[:500])
    stream.x[stream.after, 3] += 2
    (alarm,) = monitor.observe(monitor.model.score_and_learn(50 + 4 * stream.x))
    assert (alarm.before, alarm.after) == pytest.approx((50, 58), abs=1.5)
    assert alarm.shift == pytest.approx(2, abs=0.4)
    assert alarm.message.startswith("The mean of 3 rose from")


def test_a_second_pass_does_not_count_as_input(stream):
    monitor = watch(stream.x, stream.labels())
    scores = monitor.model.score_and_learn(stream.x + 5)
    assert monitor.observe(scores, arrived=np.zeros(stream.length, bool)) == []
    assert monitor.events == stream.length


def test_values_that_are_held_for_a_session_are_normal():
    stream = Stream(0, length=60_000)
    stream.x[:, 3] = stream.x[::10, 3].repeat(10)
    assert findings(watch(stream.x, stream.labels())) == []


def test_a_rising_missing_rate(stream):
    labels = stream.labels()
    stream.x[stream.random.random(stream.length) < np.where(stream.after, 0.4, 0.05), 3] = np.nan
    monitor = watch(stream.x, labels)
    assert findings(monitor) == [("missing", 3, "up")]
    assert monitor.alarms[0].shift == pytest.approx(0.35, abs=0.15)


def test_a_falling_missing_rate_is_no_alarm(stream):
    labels = stream.labels()
    stream.x[~stream.after & (stream.random.random(stream.length) < 0.4), 3] = np.nan
    assert findings(watch(stream.x, labels)) == []


@pytest.mark.parametrize("field", ["x3", "shop"])
def test_a_vanished_feature(stream, field):
    labels = stream.labels()
    stream.x += 5
    events = stream.frame(shop=stream.random.choice(list("abc"), stream.length)).to_dicts()
    for event in events[CHANGE:]:
        del event[field]
    assert findings(watch(events, labels)) == [("vanished", field, "up")]


@pytest.mark.parametrize("labelled", [12_000, 1000])
def test_a_surge_of_new_categories(stream, labelled):
    place = np.arange(stream.length)
    is_new = stream.after & (stream.random.random(stream.length) < 0.3)
    shop = np.where(is_new, place, place % 5).astype(str)
    labels = np.where(place < labelled, stream.labels(), np.nan)
    assert findings(watch(stream.frame(shop=shop), labels)) == [("new_categories", "shop", "up")]


def test_ids_clocks_and_cycles_are_normal(stream, monkeypatch):
    monkeypatch.setattr(vocabulary, "NAMED_COLUMNS", 5000)  # The ids overflow it halfway.
    place = np.arange(stream.length)
    events = stream.frame(id=place.astype(str), time=1.7e12 + 1000 * place, hour=place % 24)
    assert findings(watch(events, stream.labels())) == []


def test_first_values_that_lie_close_together_do_not_mislead(stream):
    stream.x[:3] = 2 + 1e-4 * stream.x[:3]
    assert findings(watch(stream.x, stream.labels())) == []
