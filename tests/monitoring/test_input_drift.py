import itertools
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit import BayesianLogisticRegression, Schema, SGDLogisticRegression
from stream_logit.features import vocabulary
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.monitor import Monitor
from stream_logit.service.group.ledger import Increment, Ledger
from tests.monitoring.streams import CHANGE, LEARNERS, Stream, findings, restored, watch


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


@pytest.mark.parametrize("seed", range(5))
def test_categories_that_late_labels_make_known_are_no_change_of_mix(seed):
    rng, size = np.random.default_rng(seed), 20_000
    codes = {"channel": 3, "country": 12, "shop": 5000}
    events = [{f: f"c{int(n * rng.random() ** 3)}" for f, n in codes.items()} for _ in range(size)]
    events[15_000:] = [
        x | {"channel": "c2"} if x["channel"] == "c1" else x for x in events[15_000:]
    ]
    times = np.concatenate([np.arange(size), np.arange(size) + rng.uniform(0, 50_000, size)])
    steps = np.argsort(times, kind="stable")[: np.count_nonzero(times < size)]
    labels = np.where(steps < size, np.nan, rng.random(len(steps)) < 0.1)
    monitor = Monitor(model := BayesianLogisticRegression())
    scores = model.score_and_learn([events[i % size] for i in steps], labels)
    (alarm,) = monitor.observe(scores, arrived=steps < size)
    assert (alarm.kind, alarm.feature, alarm.event // 1000) == ("category_mix", "channel", 15)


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


def input_alarms(stream, model=None, **fields):
    alarms = watch(stream.frame(**fields), stream.labels(), model=model).alarms
    return [alarm for alarm in alarms if alarm.before is not None]


def shops(stream, before, after):
    old, new = (
        stream.random.choice(len(odds), stream.length, p=np.divide(odds, sum(odds)))
        for odds in (before, after)
    )
    return np.where(stream.after, new, old).astype(str)


@pytest.mark.parametrize("fee", [0, 5])
def test_a_constant_that_jumps_is_sized_exactly(stream, fee):
    (alarm,) = input_alarms(stream, fee=np.where(stream.after, 100, fee))
    assert alarm.message == f"The mean of fee rose from {fee} to about 100."


def test_a_long_stream_is_still_watched():
    stream = Stream(0, length=51_000, change=50_000)
    (alarm,) = input_alarms(stream, amount=stream.random.normal(size=stream.length) + stream.after)
    assert 50_000 < alarm.event < 50_400


@pytest.mark.parametrize("factor", [0, 0.5, 1.5, 10])
def test_a_change_of_spread(stream, factor):
    deviation = np.where(stream.after, 4 * factor, 4)
    (alarm,) = input_alarms(stream, amount=stream.random.normal(50, deviation))
    assert (alarm.kind, alarm.feature) == ("input_spread", "amount")
    assert (alarm.before, alarm.after) == pytest.approx((4, 4 * factor), rel=0.2)
    assert CHANGE < alarm.event < CHANGE + 500


@pytest.mark.parametrize("factor", [0.5, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_long_tailed_amount_that_is_rescaled(seed, factor):
    stream = Stream(seed, length=8000)
    amount = stream.random.lognormal(3.5, 1.3, stream.length) * np.where(stream.after, factor, 1)
    (alarm,) = input_alarms(stream, amount=amount)
    assert (alarm.kind, alarm.feature) == ("input_mean", "amount")
    assert alarm.after / alarm.before == pytest.approx(factor, rel=0.4)
    assert CHANGE < alarm.event < CHANGE + 700


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ([4, 3, 2, 1], [2, 2, 2, 4], 3),
        ([4, 3, 2, 1], [4, 3, 2, 0], 3),
        ([1] * 200, [1] * 199 + [80], 199),
    ],
    ids=["grows", "stops", "one of many surges"],
)
def test_a_change_of_mix_names_its_category(stream, before, after, named):
    (alarm,) = input_alarms(stream, shop=shops(stream, before, after))
    assert (alarm.kind, alarm.feature, alarm.category) == ("category_mix", "shop", f"shop={named}")
    assert alarm.before == pytest.approx(before[named] / sum(before), abs=0.015)
    assert alarm.after == pytest.approx(after[named] / sum(after), abs=0.1)
    assert CHANGE < alarm.event < CHANGE + 1200


def test_a_mix_in_which_every_share_moves_a_little(stream):
    (alarm,) = input_alarms(stream, shop=shops(stream, [1] * 20, [3, 1] * 10))
    assert (alarm.kind, alarm.feature) == ("category_mix", "shop")


def test_inputs_that_move_together_make_one_alarm(stream):
    stream.x[stream.after, :4] += [1, 3, 1, 0.5]
    monitor = watch(stream.frame(shop=shops(stream, [4, 1], [1, 4])), stream.labels())
    (alarm,) = monitor.alarms
    assert alarm.feature == "x1"
    assert {"x0", "x2", "shop"} <= set(alarm.others) <= {"x0", "x2", "x3", "shop"}
    assert all(name in alarm.message for name in alarm.others)


def test_each_input_of_an_alarm_keeps_its_own_kind_and_size(stream):
    stream.x[stream.after, 3] = np.nan
    monitor = watch(stream.frame(fee=np.where(stream.after, 100, 5)), stream.labels(-9))
    (alarm,) = restored(monitor).alarms
    assert alarm.message == (
        "x3 is missing from 100% of events, up from 0%. The mean of fee rose from 5 to about 100."
    )


def test_an_alarm_on_many_inputs_describes_six():
    first, *rest = (Alarm(9, "missing", name, 1.0, before=0.0, after=1.0) for name in "abcdefgh")
    message = first.along_with([*"bcdefghi"], rest).message
    assert message.count("is missing") == 6
    assert message.endswith("At the same time, 3 more changed.")
    assert first.along_with(["b", "i"], rest[:1]).message.endswith("At the same time, i changed.")


def test_inputs_that_move_apart_make_two(stream):
    stream.x[CHANGE:, 0] += 1
    stream.x[CHANGE + 600 :, 1] += 1
    assert [alarm.feature for alarm in input_alarms(stream)] == ["x0", "x1"]


@pytest.mark.parametrize("kind", [int, str])
def test_a_weekday_is_quiet_once_it_has_stepped_twice_but_is_missed_when_it_goes(kind):
    stream = Stream(0, length=51_000)
    events = stream.frame(day=(np.arange(stream.length) // 2400 % 7).astype(kind))
    monitor = watch(events[:50_000], stream.labels()[:50_000])
    assert [alarm.event // 2400 for alarm in monitor.alarms if alarm.feature == "day"] == [1, 2]
    (alarm,) = monitor.observe(monitor.model.score_and_learn(events[50_000:].drop("day")))
    assert (alarm.kind, alarm.feature) == ("vanished", "day")


@pytest.mark.parametrize(("day", "night", "days"), [(2000, 580, 21), (8000, 660, 6)])
@pytest.mark.parametrize("seed", range(3))
def test_a_daily_cycle_is_quiet_once_it_has_repeated(day, night, days, seed):
    stream = Stream(seed, length=days * day)
    stream.after = np.arange(stream.length) % day < night
    alarms = input_alarms(stream, channel=shops(stream, [3, 3, 4], [30, 15, 1]))
    assert 0 < alarms[-1].event < 3 * day


def test_a_daily_cycle_is_not_named_beside_another_change():
    stream = Stream(0, length=40_000)
    place = np.arange(stream.length)
    stream.after = place % 2000 < 580
    stream.x[:, :5] += 3 * (place[:, None] >= 20_000 + 4100 * np.arange(5))
    stream.weights[:5] = 0
    channel = shops(stream, [3, 3, 4], [30, 15, 1])
    alarms = input_alarms(stream, channel=channel)
    assert [alarm.feature for alarm in alarms[:2]] == ["channel"] * 2
    assert [(alarm.feature, alarm.others) for alarm in alarms[2:]] == [
        (f"x{i}", ()) for i in range(5)
    ]


def test_a_fault_that_comes_back_much_later_is_news_again():
    stream = Stream(0, length=24_000)
    place = np.arange(stream.length)
    alarms = input_alarms(stream, fee=np.where(place % 12_000 // 1000 == 6, 100, 5))
    assert [alarm.direction for alarm in alarms] == ["up", "down", "up", "down"]


def test_a_date_is_quiet_however_it_is_written():
    stream = Stream(0, length=40_000)
    days = np.arange(stream.length) // 70
    text = (np.datetime64("2020-01-01") + days).astype(str)
    digits = np.char.replace(text, "-", "").astype(int)
    assert input_alarms(stream, days=days, text=text, digits=digits) == []


def test_the_hour_and_weekday_of_a_time_are_quiet_from_the_start(stream):
    times = (np.datetime64("2024-03-01T22:00:00") + 3 * np.arange(stream.length)).astype(str)
    model = BayesianLogisticRegression(schema=Schema())
    assert input_alarms(stream, model, placed=times) == []
    assert "placed.hour=23" in model.weights


@pytest.mark.parametrize("step", [3, 11, 90])
@pytest.mark.parametrize(
    "schema",
    [None, Schema(), Schema(time="at"), Schema(time="at", cross=["at.weekday:shop"])],
    ids=["no schema", "a date", "the time", "crossed"],
)
def test_what_comes_of_a_date_is_quiet_at_any_rate(schema, step):
    stream = Stream(0, length=4000)
    times = [datetime(2026, 3, 1, 21) + timedelta(seconds=step * i) for i in range(stream.length)]
    model = BayesianLogisticRegression(schema=schema)
    assert input_alarms(stream, model, at=times, shop=shops(stream, [1, 1], [1, 1])) == []
    assert "at.weekday=Mon" in model.weights


def test_a_date_that_goes_missing_is_named_alone():
    stream = Stream(0, length=3000)
    times = [datetime(2026, 3, 1) + timedelta(seconds=i) for i in range(2000)] + [None] * 1000
    (alarm,) = input_alarms(stream, BayesianLogisticRegression(schema=Schema()), at=times)
    assert (alarm.kind, alarm.feature, alarm.others) == ("missing", "at", ())


def test_steady_fields_of_every_shape_are_quiet():
    for seed in range(5):
        stream = Stream(seed, length=10_000)
        random, n = stream.random, stream.length
        sessions = np.arange(n).repeat(random.geometric(0.1, n))[:n]
        fields = {
            "amount": random.lognormal(0, 2, n),
            "ratio": random.standard_cauchy(n),
            "flag": random.random(n) < 0.002,
            "shop": random.zipf(1.2, n).astype(str),
            "session": sessions.astype(str),
            "device": random.integers(8, size=n)[sessions].astype(str),
        }
        assert input_alarms(stream, **fields) == []


def test_a_burst_of_one_event_is_no_change():
    stream = Stream(0, length=30_000)
    place = np.arange(stream.length)
    order = place.repeat(np.where(place % 1000 == 999, 150, 1))
    alarms = watch(stream.x[order], stream.labels()[order]).alarms
    assert [alarm for alarm in alarms if alarm.before is not None] == []


@pytest.mark.parametrize("seed", [3, 10])
@pytest.mark.parametrize("base", [-3, -7])
def test_repeated_events_with_many_users_are_quiet(seed, base):
    stream = Stream(seed, length=2500)
    users = (20_000 * stream.random.random(stream.length) ** 2).astype(int).astype(str)
    order = np.arange(stream.length).repeat(stream.random.choice([1, 1, 2, 5, 20], stream.length))
    alarms = watch(stream.frame(user=users)[order], stream.labels(base)[order]).alarms
    assert [alarm for alarm in alarms if alarm.before is not None] == []


def test_a_common_row_with_a_certain_label_is_no_copy():
    for stream in (Stream(seed, length=8000) for seed in range(5)):
        is_blank = stream.random.random(stream.length) < 0.4
        labels = stream.labels(-3) & ~is_blank
        stream.x[is_blank] = -2
        assert findings(watch(stream.x, labels, model=SGDLogisticRegression())) == []


def test_users_who_come_and_go_are_quiet_when_the_names_run_out(monkeypatch):
    monkeypatch.setattr(vocabulary, "NAMED_COLUMNS", 10_000)
    stream = Stream(0, length=40_000)
    place = np.arange(stream.length)
    user = place // 100 + stream.random.integers(100, size=stream.length)
    assert input_alarms(stream, id=place.astype(str), user=user.astype(str)) == []


@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(seed=st.integers(0, 99), cuts=st.lists(st.integers(0, 9000), max_size=6))
def test_batches_and_restarts_change_no_alarm_while_terms_come_and_go(seed, cuts):
    stream = Stream(seed, length=9000, change=4000)
    place = np.arange(stream.length)
    labels = stream.labels(3 * (stream.x[:, 0] > 0) * (stream.x[:, 1] > 0) - 1)
    stream.x[stream.after, 0] += 10
    stream.x[6500:, 5] *= 2
    shop = shops(stream, [1] * 50, [1] * 49 + [30])
    events = stream.frame(shop=shop, day=place // 700 % 3)
    order = place.repeat(np.where(place % 500 == 9, 40, 1))[: stream.length]
    events, labels = events[order], labels[order]
    whole, pieces = watch(events, labels), Monitor(BayesianLogisticRegression())
    for start, stop in itertools.pairwise([0, *sorted([*cuts, 4500]), stream.length]):
        pieces.observe(pieces.model.score_and_learn(events[start:stop], labels[start:stop]))
        pieces = restored(pieces)
    assert len(whole.alarms) >= 3
    assert pieces.alarms == whole.alarms
    assert pieces.to_state()["weights"]["disturbed"] == whole.to_state()["weights"]["disturbed"]


def test_a_model_tells_which_terms_it_had_earlier_in_a_batch(stream):
    labels = stream.labels(4 * (stream.x[:, 0] > 0) * (stream.x[:, 1] > 0))
    whole, part = BayesianLogisticRegression(), BayesianLogisticRegression()
    whole.learn_many(stream.x, labels)
    for start in range(0, stream.length, 1000):
        assert whole.term_fields_at(start) == part.term_fields
        part.learn_many(stream.x[start : start + 1000], labels[start : start + 1000])
    assert whole.term_fields != whole.term_fields_at(0)


def test_a_stream_that_is_stuck_on_one_event_is_noticed(stream):
    labels = stream.labels()
    stream.x[stream.after], labels[stream.after] = stream.x[CHANGE], labels[CHANGE]
    (alarm,) = watch(stream.x, labels).alarms
    assert len(alarm.others) == 9
    assert CHANGE < alarm.event < CHANGE + 800


def test_a_group_keeps_one_alarm_whichever_input_each_worker_puts_first():
    ledger = Ledger({}, BayesianLogisticRegression())
    alarms = [
        Alarm(9, "input_mean", "amount", 2.0, others=("shop",)),
        Alarm(9, "category_mix", "shop", 0.3, others=("amount",)),
        Alarm(9, "input_mean", "age", 1.0),
    ]
    for worker, alarm in enumerate(alarms):
        ledger.apply(Increment(str(worker), 1, alarms=[alarm]))
    assert [shared.alarm.feature for shared in ledger.alarms] == ["amount", "age"]
