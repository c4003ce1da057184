"""A broker that dies, a log that loses its tail, and a transaction that stays open."""

import json
import os
import signal
import sys
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaProducer

from stream_logit.streams.kafka import deadline, hanging
from stream_logit.streams.kafka.confluent import producer
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.protocols import KafkaError, Message
from stream_logit.streams.options import LIBRARIES, ClientSettings
from tests.support.service import (
    SHORT_SESSION,
    Service,
    click_stream,
    consume,
    produce,
    until,
    without,
)

EVENTS = [without(event, "t") for event in click_stream(6000)]
IMPATIENT = [
    sys.executable,
    "-c",
    "from stream_logit.streams.kafka import stalls; stalls.STALL_SECONDS = 1;"
    "from stream_logit.cli.main import main; main()",
]


@pytest.fixture
def start():
    """These tests wait on Kafka, so each runs both clients at once."""
    with ExitStack() as running:
        yield lambda *command, **options: running.enter_context(Service(*command, **options))


def command(broker, topic, library, *, in_group, state=""):
    name = f"{topic}-{library}"
    options = ["--kafka-client", library, "--port", 0, "--json", *["--group", name] * in_group]
    return ["run", broker.url(topic), *options, "--state", f"{name}-{in_group}{state}"]


def test_a_group_goes_on_after_its_broker_is_killed_and_can_stop_meanwhile(broker, start):
    topic, scores, workers = broker.create_topic(4), {}, {}
    for library in LIBRARIES:
        scores[library] = broker.create_topic()
        for state in "ab":
            options = command(broker, topic, library, in_group=True, state=state)
            options += ["--output", broker.url(scores[library]), *SHORT_SESSION]
            workers[library, state] = start(*options)
    for worker in workers.values():
        until(lambda: worker.url and "info: reading t" in worker.log, "partitions")  # noqa: B023
    # Kafka 4.3 can lose the marker of a transaction that is open when its only broker dies.
    for worker in workers.values():
        worker.process.send_signal(signal.SIGSTOP)
    produce(broker, topic, EVENTS[:3000])
    until(lambda: not broker.has_open_transactions(), "the last transactions")
    broker.kill()
    try:
        for worker in workers.values():
            worker.process.send_signal(signal.SIGCONT)
        for library in LIBRARIES:
            workers[library, "a"].process.terminate()
        for library in LIBRARIES:
            assert workers[library, "a"].process.wait(60) in (0, 1)
            assert "Traceback" not in workers[library, "a"].log
            until(lambda: workers[library, "b"].request("/readyz")[0] == 503, "the outage")  # noqa: B023
    finally:
        broker.start()
    produce(broker, topic, EVENTS[3000:])
    for library in LIBRARIES:
        worker = workers[library, "b"]
        until(lambda: '"model_version":6000' in worker.request("/predict", {})[1], "the rest")  # noqa: B023
        assert worker.stop()["events"] == 6000
        ids = sorted(score["id"] for score in consume(broker, scores[library]))
        assert ids == sorted(event["id"] for event in EVENTS)


def test_a_commit_in_doubt_ends_quietly_and_the_next_transactor_settles_it(
    broker, library, monkeypatch, recwarn
):
    topic, client = broker.create_topic(), connect([broker.address], ClientSettings(library))
    transactor = client.transactor(topic, 10_000)
    transactor.commit([Message(topic, None, b"0")], {}, None)
    with monkeypatch.context() as patch, broker.frozen():
        for module in (deadline, producer):
            patch.setattr(module, "TRANSACTION_SECONDS", 0.2)
        with pytest.raises(KafkaError):
            transactor.commit([Message(topic, None, b"1")] * 3, {}, None)
    transactor.close()
    client.transactor(topic, 10_000).close()
    assert consume(broker, topic) in ([0], [0, 1, 1, 1])
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_a_log_that_lost_its_tail_stops_its_readers_running_or_not(broker, cli, start):
    topic, intact = broker.create_topic(), broker.create_topic()
    segment = broker.folder / "data" / f"{topic}-0" / f"{0:020}.log"
    produce(broker, intact, EVENTS[:100])
    produce(broker, topic, EVENTS[:500])
    size = segment.stat().st_size
    produce(broker, topic, EVENTS[500:1000])
    cases = [(library, in_group) for library in LIBRARIES for in_group in (False, True)]
    resting = [command(broker, topic, library, in_group=in_group) for library, in_group in cases]
    unharmed = [command(broker, intact, library, in_group=False) for library in LIBRARIES]
    running = [
        start(*command(broker, topic, name, in_group=False, state="live")) for name in LIBRARIES
    ]
    for options in resting + unharmed:
        cli(*options, "--exit-at-end")
    for service in running:
        service.wait_for("learned_total", 1000)
        service.process.send_signal(signal.SIGSTOP)  # So that it never sees the shorter log.

    broker.kill()
    try:
        os.truncate(segment, size)
    finally:
        broker.start()
    produce(broker, topic, EVENTS[1000:2000])
    produce(broker, intact, EVENTS[100:200])
    said = f"{topic}/0 was read up to offset 1000, but the last record that was read is gone"
    for service in running:
        service.process.send_signal(signal.SIGCONT)
    for options in resting:
        cli(*options, "--exit-at-end", status=1)
        assert said in cli.log
    for service in running:
        assert service.process.wait(90) == 1
        assert said in service.log
    for options, other in zip(unharmed, reversed(LIBRARIES), strict=True):
        assert cli(*options, "--exit-at-end", "--kafka-client", other)["learned"] == 200


def test_records_behind_an_open_transaction_show_as_a_stall(broker, start):
    topic = broker.create_topic()
    settings = {"transactional_id": topic, "transaction_timeout_ms": 600_000}
    with closing(KafkaProducer(bootstrap_servers=broker.address, **settings)) as upstream:
        upstream.init_transactions()
        upstream.begin_transaction()
        upstream.send(topic, json.dumps(EVENTS[0]).encode()).get()
        produce(broker, topic, EVENTS[1:5000])
        services = [
            start(*command(broker, topic, library, in_group=in_group), program=IMPATIENT)
            for library in LIBRARIES
            for in_group in (False, True)
        ]
        said = f"{topic}/0 has 5,000 records behind an open transaction"
        for service in services:
            until(lambda: said in service.request("/readyz")[1], "the stall")  # noqa: B023
            until(lambda: said in service.log, "the log")  # noqa: B023
            assert (service.metric("lag_records"), service.metric("ready")) == (5000, 0)
        upstream.commit_transaction()
    for service in services:
        service.wait_for("learned_total", 5000)
        until(lambda: service.request("/readyz")[0] == 200, "readiness")  # noqa: B023


def test_a_transaction_that_hangs_on_an_output_is_reported(broker, library, monkeypatch):
    monkeypatch.setattr(hanging, "HANGING_SECONDS", 0.3)
    monkeypatch.setattr(hanging, "REFRESH_SECONDS", 0.1)
    topic, client = broker.create_topic(), connect([broker.address], ClientSettings(library))
    with (
        closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic)) as writer,
        closing(hanging.HangingTransactions(client.admin(), [topic])) as watch,
    ):
        produce(broker, topic, EVENTS[:3])
        assert watch.problem() is None
        writer.init_transactions()
        writer.begin_transaction()
        writer.send(topic, b"{}").get()
        assert f"{topic}/0 has had a transaction open at offset 3" in until(watch.problem, "it")
        writer.abort_transaction()
        until(lambda: not watch.problem(), "its end")
