import numpy as np
import pytest
from river import drift

from benchmarks.drift import MULTINOMIAL, World
from stream_logit import BayesianLogisticRegression, SGDLogisticRegression
from stream_logit.monitoring.kernels.residuals import SLOTS
from stream_logit.monitoring.monitor import Monitor
from stream_logit.service.pipeline import score_with_labels
from tests.monitoring.streams import (
    CHANGE,
    LEARNERS,
    Stream,
    findings,
    watch,
    watch_with_late_labels,
)

SEEDS = range(10)


def mostly(outcomes, expected):
    return outcomes.count(expected) >= 0.9 * len(outcomes)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_moved_weight_is_named_once_within_400_events(learner):
    delays, right = [], []
    for seed in range(20):
        stream, feature, shift = Stream(seed), seed % 10, (-1, 1)[seed // 10]
        monitor = watch(stream.x, stream.labels_after_moving(feature, shift), model=learner())
        right.append(findings(monitor) == [("weight", feature, "up" if shift > 0 else "down")])
        delays.append(monitor.alarms[0].event - CHANGE)
    assert mostly(right, True)
    assert 0 < np.median(delays) <= 400


def test_alarms_come_ten_times_sooner_than_adwins():
    ours, theirs = [], []
    for seed in range(9):
        stream = Stream(seed)
        labels = stream.labels_after_moving(seed, 1)
        ours.append(watch(stream.x, labels).alarms[0].event - CHANGE)
        scores = BayesianLogisticRegression().score_and_learn(stream.x, labels)
        adwin, delay = drift.ADWIN(), stream.length - CHANGE
        for event, p in enumerate(scores.probabilities[np.arange(stream.length), scores.targets]):
            adwin.update(-np.log(p))
            if adwin.drift_detected and event > CHANGE:
                delay = min(delay, event - CHANGE)
        theirs.append(delay)
    assert 10 * np.median(ours) <= np.median(theirs)


@pytest.mark.parametrize("shift", [-1, 2, -4])
def test_the_shift_is_about_the_true_size(shift):
    shifts = [
        watch(stream.x, stream.labels_after_moving(3, shift)).alarms[0].shift
        for stream in (Stream(seed, length=8000) for seed in range(20))
    ]
    assert np.median(shifts) == pytest.approx(shift, rel=0.2)


@pytest.mark.parametrize("shift", [-2, 2])
def test_so_is_that_of_a_rare_base_rate(shift):
    streams = [Stream(seed, change=10_000) for seed in SEEDS]
    shifts = [watch(s.x, s.labels(-4 + shift * s.after)).alarms[0].shift for s in streams]
    assert np.median(shifts) == pytest.approx(shift, rel=0.25)


@pytest.mark.parametrize("shift", [-3, -1, 1, 3])
def test_a_change_of_base_rate_is_reported_as_such(shift):
    found = [findings(watch(s.x, s.labels(shift * s.after))) for s in map(Stream, SEEDS)]
    assert mostly(found, [("base_rate", None, "up" if shift > 0 else "down")])


def correlated(stream):
    stream.x = 0.45 * stream.x + 0.89 * stream.random.normal(size=(stream.length, 1))
    return stream.x, stream.labels_after_moving(3, 1)


def in_odd_units(stream):
    return 1e6 + stream.x * 10.0 ** np.arange(-5, 5), stream.labels_after_moving(3, 1)


def moving_the_base_rate_too(stream):
    return stream.x + 1.5, stream.labels(stream.after * (stream.x[:, 3] + 1.5))


def with_wild_values(stream):
    labels = stream.labels_after_moving(3, 1)
    stream.x[[0, 1500, 5000], 3] = 1e200
    return stream.x, labels


def with_tiny_sample_weights(stream):
    return stream.x, stream.labels_after_moving(3, 1), stream.random.uniform(1, 3, 16_000) / 100


def five_times_as_far(stream):
    return stream.x, stream.labels_after_moving(3, 5)


@pytest.mark.parametrize(
    "variant",
    [
        correlated,
        in_odd_units,
        moving_the_base_rate_too,
        with_wild_values,
        with_tiny_sample_weights,
        five_times_as_far,
    ],
)
def test_the_right_feature_is_named(variant):
    found = [findings(watch(*variant(Stream(seed)))) for seed in SEEDS]
    assert mostly(found, [("weight", 3, "up")])


@pytest.mark.parametrize("forgetting", [None, 1e-3])
def test_one_alarm_whatever_the_forgetting(forgetting):
    found = []
    for stream in map(Stream, SEEDS):
        model = BayesianLogisticRegression(forgetting=forgetting)
        found.append(findings(watch(stream.x, stream.labels_after_moving(3, 2), model=model)))
    assert mostly(found, [("weight", 3, "up")])


@pytest.mark.parametrize("levels", [2, 5])
def test_a_category_is_named(levels):
    found = []
    for stream in map(Stream, SEEDS):
        shop = stream.random.integers(levels, size=stream.length)
        labels = stream.labels(-2 * stream.after * (shop == 1))
        found.append(findings(watch(stream.frame(shop=shop.astype(str)), labels)))
    assert mostly(found, [("weight", "shop=1", "down")])


@pytest.mark.parametrize("learner", MULTINOMIAL)
def test_the_class_is_named(learner):
    x, labels = World(classes=4).stream(0, 16_000, [(CHANGE, 7, -1.5)])
    (alarm,) = watch(x, labels, model=learner()).alarms
    assert (alarm.feature, alarm.label, alarm.direction) == (7, 1, "down")
    assert "for class 1 fell" in alarm.message


def test_a_second_change_gives_a_second_alarm():
    stream = Stream(0, length=24_000)
    moved, later = stream.after * stream.x[:, 3], np.arange(stream.length) >= 14_000
    another = watch(stream.x, stream.labels(moved - later * stream.x[:, 5]))
    assert findings(another) == [("weight", 3, "up"), ("weight", 5, "down")]
    undone = watch(stream.x, stream.labels(moved * ~later))
    assert findings(undone) == [("weight", 3, "up"), ("weight", 3, "down")]


def test_with_rare_positives():
    found = []
    for seed in SEEDS:
        stream = Stream(seed, length=80_000, change=40_000)
        labels = stream.labels(-6 + stream.after * stream.x[:, 3])
        found.append(findings(watch(stream.x, labels)))
    assert mostly(found, [("weight", 3, "up")])


def test_after_only_a_hundred_positives():
    found = []
    for seed in range(20):
        x, labels = World(intercept=-6).stream(1000 + seed, 30_000, [(10_000, 3, (-1) ** seed)])
        found.append(findings(watch(x, labels)) == [("weight", 3, ("up", "down")[seed % 2])])
    assert sum(found) >= 17


@pytest.mark.parametrize("learner", [BayesianLogisticRegression, SGDLogisticRegression])
@pytest.mark.parametrize("history", [1500, 10_000])
def test_a_frozen_model_has_one_alarm_for_as_long_as_it_is_wrong(learner, history):
    stream, model = Stream(1, length=80_000, change=30_000), learner()
    labels = stream.labels_after_moving(3, 1)
    model.learn_many(stream.x[:history], labels[:history])
    alarms = Monitor(model).observe(
        score_with_labels(model, stream.x[history:], labels[history:], None)
    )
    assert [(alarm.feature, alarm.direction) for alarm in alarms] == [(3, "up")]
    assert 0 < history + alarms[0].event - 30_000 < 1000


@pytest.mark.parametrize("learner", [BayesianLogisticRegression, SGDLogisticRegression])
def test_with_late_labels(learner):
    stream = Stream(1)
    monitor, _ = watch_with_late_labels(stream.x, stream.labels_after_moving(3, 1), 500, learner())
    assert findings(monitor) == [("weight", 3, "up")]
    assert CHANGE + 500 < monitor.alarms[0].event <= CHANGE + 1500


def test_a_feature_that_joins_after_a_flood_of_categories_is_watched():
    stream = Stream(0, length=80_000, change=72_000)
    late = np.where(np.arange(stream.length) > 2 * SLOTS, stream.random.normal(size=80_000), np.nan)
    events = stream.frame(user=np.arange(stream.length).astype(str), late=late)
    monitor = watch(events, stream.labels(stream.after * np.nan_to_num(late)))
    assert findings(monitor) == [("weight", "late", "up")]
    assert monitor.to_state()["weights"]["tests"].size == SLOTS


def test_ten_million_steady_events_raise_next_to_no_alarms():
    stream = Stream(0, length=100_000)
    monitor = watch(stream.x, stream.labels())
    for _ in range(99):
        stream.x = stream.random.normal(size=stream.x.shape)
        monitor.observe(monitor.model.score_and_learn(stream.x, stream.labels()))
    assert len(monitor.alarms) <= 2


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_wrong_model_on_heavy_tails_is_not_drift(learner):
    for stream in map(Stream, range(5)):
        stream.x[:, :3] = stream.random.standard_t(2, (stream.length, 3))
        stream.x[:, 3] = stream.random.lognormal(0, 2, stream.length) * (stream.x[:, 4] > 1.5)
        labels = stream.labels(2 * stream.x[:, 5] * stream.x[:, 6] + stream.x[:, 7] ** 2 - 3)
        weights = stream.random.lognormal(0, 1, stream.length)
        assert findings(watch(stream.x, labels, weights, learner())) == []


@pytest.mark.parametrize("seed", [5, 7])
def test_a_lognormal_amount_with_log_linear_risk_is_not_drift(seed):
    random = np.random.default_rng(seed)
    log_amount, x = random.normal(size=200_000), random.normal(size=(200_000, 3))
    labels = random.logistic(size=200_000) < 1.5 * log_amount + x @ [0.5, -0.5, 0] - 4
    assert findings(watch(np.c_[np.exp(3 + 1.5 * log_amount), x], labels)) == []


def each_five_times(stream):
    return np.arange(stream.length) // 5


def half_again_later(stream):
    again = stream.random.integers(stream.length, size=stream.length // 2)
    places = np.r_[np.arange(stream.length), again]
    delays = np.r_[np.zeros(stream.length), stream.random.exponential(200, len(again))]
    return places[np.argsort(places + delays)][: stream.length]


def in_bursts(stream):
    counts = np.where(stream.random.random(stream.length) < 0.001, 30, 1)
    return np.arange(stream.length).repeat(counts)[: stream.length]


@pytest.mark.parametrize("order", [each_five_times, half_again_later, in_bursts])
def test_repeated_events_raise_no_alarm_and_hide_none(order):
    found = []
    for seed in range(5):
        stream = Stream(seed, length=40_000, change=5000)
        places, labels = order(stream), stream.labels_after_moving(3, 2)
        found.append(findings(watch(stream.x[places], labels[places])))
    assert found.count([("weight", 3, "up")]) >= 4


def test_repeats_that_differ_in_their_ids_raise_no_alarm():
    for stream in map(Stream, range(5)):
        places = each_five_times(stream)
        events = stream.frame()[places].with_columns(id=np.arange(stream.length).astype(str))
        assert findings(watch(events, stream.labels()[places])) == []


@pytest.mark.parametrize("strength", [1, 50], ids=["noisy labels", "certain labels"])
def test_rows_that_are_equal_by_chance_all_count(strength):
    stream = Stream(0, length=7000)
    x = np.sign(stream.x[:, :2])
    logit = strength * np.where(stream.after, -x[:, 0], x[:, 0])
    (alarm,) = watch(x, stream.random.logistic(size=stream.length) < logit).alarms
    assert (alarm.feature, alarm.direction) == (0, "down")
    assert alarm.event < CHANGE + 300


@pytest.mark.parametrize("seed", range(3))
def test_inverted_labels_are_reported_as_a_base_rate_that_rose(seed):
    stream = Stream(seed, length=32_000, change=30_000)
    alarm = watch(stream.x, stream.labels(-5.5) ^ stream.after).alarms[0]
    assert "The base rate rose" in alarm.message
