import re

import numpy as np
import pytest

from stream_logit import BayesianLogisticRegression
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.service.counts import Counts
from stream_logit.streams.contract import Reject
from tests.monitoring.streams import watch


class Service:
    """A monitor with a clock of its own, which reports after each step."""

    def __init__(self, monkeypatch, seed=0):
        self.now, self.counts, self.random = 1000.0, Counts(), np.random.default_rng(seed)
        monkeypatch.setattr("time.time", lambda: self.now)
        self.monitor = Monitor(BayesianLogisticRegression(max_terms=0))
        self.step(0)

    def step(self, events=1000, *, seconds=1, weight=1.5, intercept=-1.0, labels=True, **more):
        self.now += seconds
        if events:
            x = self.random.normal(size=(events, 3))
            y = self.random.logistic(size=events) < weight * x[:, 0] + intercept
            if every := more.pop("every", None):
                y = [None if i % every else label for i, label in enumerate(y.tolist())]
            scores = self.monitor.model.score_and_learn(x, y if labels else None)
            served = scores.probabilities[:, :: -1 if more.pop("inverted", False) else 1]
            self.monitor.observe(scores, served=served)
        self.counts.events += events
        reject = Reject("t/0", 0, "bad_label", "field 'label': 'maybe' is no label", b"")
        self.counts.count_rejects([reject] * more.pop("rejects", 0))
        if odd := more.pop("odd", 0):
            self.counts.count_odd("zip", odd, "'3091EW' is not a number")
        counts = {
            name: dict(getattr(self.counts, name))
            for name in ("rejected", "rejected_fields", "odd_values")
        }
        return self.monitor.snapshot(Progress("test", self.counts.events, **counts, **more)).health

    def run(self, steps, **options):
        return [self.step(**options) for _ in range(steps)][-1]


@pytest.fixture
def service(monkeypatch):
    running = Service(monkeypatch)
    assert running.run(5).status == "healthy"
    return running


def failing(health):
    return {failure.check: failure.since for failure in health.failures}


def test_it_starts_until_it_has_labels_enough(monkeypatch):
    service = Service(monkeypatch)
    reasons = [service.step(n, labels=n > 50).reason for n in (0, 50, 100)]
    assert reasons[:2] == ["Waiting for the first event.", "Waiting for the first label."]
    assert reasons[2].startswith("Too few labels to judge the model: 100 so far")


def test_rejects_fail_it_from_when_they_began_until_they_end(service):
    assert service.run(3, rejects=5).status == "healthy"
    began = service.now + 1
    health = service.run(5, events=0, rejects=2000)
    assert (health.status, health.since, failing(health)) == ("failing", began, {"rejects": began})
    assert health.reason.startswith("100.0% of recent records were rejected, as in: field 'label'")
    (problem,) = health.rejects
    assert (problem.field, problem.total, problem.is_ongoing) == ("label", 10_015, True)
    ended = service.now
    health = service.run(11)
    assert (health.status, health.rejects[0].last_at) == ("healthy", ended)
    assert not health.rejects[0].is_ongoing


def test_odd_values_name_their_field_and_an_example(service):
    health = service.run(3, odd=100)
    assert (health.status, [*failing(health)]) == ("degraded", ["odd_values"])
    assert health.reason.endswith("zip: '3091EW' is not a number")


@pytest.mark.parametrize(
    ("check", "change"),
    [("events", {"events": 0}), ("labels", {"labels": False}), ("labels", {"intercept": -99})],
)
def test_a_stop_is_dated_from_the_last_arrival(service, check, change):
    last = service.now
    assert check not in failing(service.run(14, **change))
    health = service.run(3, **change)
    assert (health.status, failing(health)) == ("degraded", {check: last})
    assert check not in failing(service.step())


def test_hourly_batches_become_usual_and_a_missed_one_does_not(service):
    def wait_an_hour():
        verdict = service.step(0, seconds=3600).status
        service.step()
        return verdict

    assert [wait_an_hour() for _ in range(5)] == ["degraded"] * 3 + ["healthy"] * 2
    assert service.step(0, seconds=7300).status == "degraded"


def test_the_first_wait_for_labels_is_no_failure_until_an_event_expires(monkeypatch):
    service = Service(monkeypatch)
    assert service.run(30, labels=False, waiting=9).status == "starting"
    assert "labels" in failing(service.step(labels=False, waiting=9, label_outcomes={"expired": 1}))


@pytest.mark.parametrize("seed", range(6))
def test_with_rare_positives_noise_is_never_healthy_and_a_signal_is(monkeypatch, seed):
    service = Service(monkeypatch, seed)
    verdicts = [service.step(5000, weight=0, intercept=-5.3) for _ in range(30)]
    assert "healthy" not in {health.status for health in verdicts}
    assert [*failing(verdicts[-1])] == ["gain"]
    service = Service(monkeypatch, seed)
    service.run(4, events=5000, intercept=-6.4)
    assert {service.step(5000, intercept=-6.4).status for _ in range(26)} == {"healthy"}


@pytest.mark.parametrize("seed", range(3))
def test_noise_shows_while_the_window_is_mostly_good_labels_and_so_does_its_end(monkeypatch, seed):
    service = Service(monkeypatch, seed)
    assert service.run(12, events=5000, intercept=-6.4).status == "healthy"
    verdicts = [service.step(3000, weight=0, intercept=-5.3) for _ in range(16)]
    assert all(failing(health).keys() & {"loss", "gain"} for health in verdicts[4:])
    named = re.match(r"On the last ([\d,]+) labels, \d+ of them", verdicts[4].failures[0].reason)
    assert int(named[1].replace(",", "")) < service.monitor.recent.events / 2
    assert not service.run(16, events=5000, intercept=-6.4).failures


def test_a_collapse_in_the_share_of_labels_fails_until_it_ends_or_has_lasted_a_day(service):
    assert service.run(20, every=3).status == "healthy"
    service.run(100)
    last = service.now
    health = service.run(20, every=500)
    assert failing(health) == {"labels": last}
    assert health.reason.startswith("Only 0.2% of events get a label, down from ")
    assert not service.step().failures
    hours = [failing(service.step(seconds=3600, every=50)) for _ in range(30)]
    assert ["labels" in checks for checks in hours] == [True] * 24 + [False] * 6


def test_the_few_labels_that_remain_still_judge_the_model(service):
    assert [*failing(service.run(25, every=10, inverted=True))] == ["labels", "loss"]


def test_hourly_labels_on_top_of_a_trickle_become_usual(service):
    def wait_an_hour():
        health = service.run(4, events=200, seconds=900, every=100)
        service.step()
        return "labels" in failing(health)

    assert [wait_an_hour() for _ in range(5)] == [True] * 3 + [False] * 2


def test_events_that_still_wait_for_labels_are_no_collapse_until_they_expire(service):
    surge = [service.step(every=50, waiting=980 * step) for step in range(1, 31)]
    assert not any(map(failing, surge))
    assert "labels" in failing(service.run(20, every=50, waiting=980 * 30))


def test_sampled_negatives_do_not_hide_a_gain_and_no_positives_prove_none():
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.5
    model = BayesianLogisticRegression(negative_rate=1e-4, max_terms=0)
    sampled = watch(random.normal(size=(4000, 1)) + y[:, None], y, model=model)
    negative = watch(random.normal(size=(4000, 1)), [False] * 4000)
    verdicts = [monitor.snapshot(Progress("test", 1)).health for monitor in (sampled, negative)]
    assert [health.status for health in verdicts] == ["healthy", "starting"]


def test_scores_that_are_worse_than_the_base_rate_say_so(service):
    health = service.run(3, inverted=True)
    assert (health.status, [*failing(health)]) == ("degraded", ["loss"])


def test_an_alarm_is_news_for_a_while(service):
    assert "weight of 0 fell" in service.run(3, weight=-1.5).reason
    service.monitor.alarms[-1].__dict__["time"] = service.now
    assert service.run(10, weight=-1.5).status == "drifting"
    assert service.run(10, weight=-1.5).status == "healthy"


def test_not_being_ready_comes_first_and_keeps_its_time(service):
    began = service.now + 1
    health = service.run(20, events=0, problem="No broker")
    assert health[:3] == ("failing", "No broker", began)
    assert failing(health.not_ready("held up", service.now)) == failing(health)
