import contextlib
import itertools
import json
import re
import signal
import subprocess
import sys

import pytest
from kafka import KafkaConsumer, TopicPartition
from playwright.sync_api import expect

from stream_logit import BayesianLogisticRegression, DriftMonitor, Schema
from stream_logit.demo.feed import Feed
from stream_logit.demo.payments import BETWEEN_CHANGES, FIRST_CHANGE, payments
from stream_logit.streams.kafka.address import Address
from tests.support.browser import chromium, watched_page

DEMO = [sys.executable, "-m", "stream_logit", "demo"]


def demo(*options):
    return subprocess.run([*DEMO, *options], capture_output=True, text=True, timeout=300)


@contextlib.contextmanager
def running_demo(folder, *options):
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*DEMO, *options], cwd=folder, stdout=pipe, stderr=pipe, text=True
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def log_until(run, words):
    log = ""
    while words not in log:
        line = run.stderr.readline()
        assert line, log
        log += line
    return log


def test_the_interaction_is_found_one_alarm_names_each_change_and_the_model_recovers():
    monitor, stream = DriftMonitor(BayesianLogisticRegression(schema=Schema())), payments()
    model = monitor.model

    def learn(count):
        events = list(itertools.islice(stream, count))
        labels = [event.pop("label") for event in events]
        monitor.learn_many(events, labels)
        return sum(labels) / count

    learn(1000)
    early_std = model.weights_std["amount"]
    learn(2000)
    assert [sorted(fields) for fields in model.term_fields] == [["abroad", "device.new"]]
    assert 0.02 < learn(FIRST_CHANGE - 3000) < 0.05
    assert model.weights_std["amount"] < early_std / 2
    assert model.weights["amount"] == pytest.approx(0.014, rel=0.3)
    assert not monitor.alarms

    learn(1000)
    assert [(alarm.feature, alarm.direction) for alarm in monitor.alarms] == [("amount", "down")]
    learn(9000)
    assert model.weights["amount"] < -0.005

    learn(2 * BETWEEN_CHANGES - 8000)
    named = [alarm.feature for alarm in monitor.alarms]
    assert named == ["amount", "user.account_age_days", "device.failed_attempts"]


def test_feed_gives_rate_times_duration_events():
    feed, taken = Feed(rate=1000, duration=0.25), []
    while not feed.finished:
        taken += feed.take()
    assert taken == list(itertools.islice(payments(), 250))


def test_demo_shows_its_alarm_live_and_sums_up_on_ctrl_c(tmp_path):
    with (
        chromium() as browser,
        watched_page(browser) as page,
        running_demo(tmp_path, "--port", "0", "--rate", "3000", "--json") as run,
    ):
        log = log_until(run, "dashboard at")
        assert "simulated" in log
        page.goto(re.search(r"dashboard at (\S+)", log)[1])
        expect(page.locator("#source")).to_have_text("simulated payments")
        expect(page.locator("#alarms li").last).to_contain_text("The weight of amount fell")
        expect(page.locator("#weights-chart .annotation-text").first).to_contain_text("▼")
        run.send_signal(signal.SIGINT)
        summary = json.loads(run.stdout.read())
        assert run.wait() == 0
    assert summary["learned"] == summary["events"] > FIRST_CHANGE
    assert not list(tmp_path.iterdir())


def test_send_publishes_the_same_stream_keyed_by_id(broker):
    topic = broker.url("demo-payments")
    result = demo("--send", topic, "--partitions", "3", "--duration", "0.5s", "--json")
    sent = json.loads(result.stdout)["events"]
    assert sent == 500
    servers = list(Address.parse(topic).servers)
    consumer = KafkaConsumer(bootstrap_servers=servers, consumer_timeout_ms=30_000)
    with contextlib.closing(consumer):
        consumer.assign([TopicPartition("demo-payments", number) for number in range(3)])
        consumer.seek_to_beginning()
        records = list(itertools.islice(consumer, sent))
    assert {record.partition for record in records} == {0, 1, 2}
    assert {record.key.decode(): json.loads(record.value) for record in records} == {
        event["id"]: event for event in itertools.islice(payments(), sent)
    }


@pytest.mark.parametrize("options", [("--send", "events.csv"), ("--rate", "nan")])
def test_a_bad_option_is_refused_in_one_line(options):
    result = demo(*options)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert options[0] in line
