"""A group's own topics: its positions, its settings, and records that cannot be used."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from kafka import KafkaProducer, TopicPartition

from stream_logit import load
from stream_logit.persistence import archive
from stream_logit.service.group import connection, ledger, model_log, readiness, transaction
from stream_logit.streams.kafka.protocols import TRANSACTION_SECONDS, KafkaError, Message
from tests.support.service import click_stream, consume, produce, until, without
from tests.support.simulation import fingerprint

EVENTS = [without(event, "t") for event in click_stream(1500)]
one_client = pytest.mark.parametrize("library", ["confluent"])


@pytest.fixture
def topic(broker):
    return broker.create_topic(2)


@pytest.fixture
def drain(broker, cli, topic, group, library):
    """Runs a worker with no disk until the group has caught up."""

    def drain(*options, status=0):
        command = ["run", broker.url(topic), *group, "--kafka-client", library, "--exit-at-end"]
        state = [] if "--state" in options else ["--no-state"]
        return cli(*command, *state, *options, status=status)

    return drain


def own_topic(group, role):
    return f"stream-logit.{group[1]}.{role}"


def drop_offsets(broker, name):
    """What Kafka does to a group that has been empty for `offsets.retention.minutes`."""
    with broker.admin() as admin:

        def is_dropped():
            admin.delete_groups([name])
            return not admin.list_group_offsets(name)[name]

        assert admin.list_group_offsets(name)[name]
        until(is_dropped, "the group to be empty")


@pytest.mark.parametrize(
    ("library", "start"), [("kafka-python", "latest"), ("confluent", "earliest")]
)
def test_a_group_outlives_its_offsets(broker, topic, group, drain, start):
    scores = f"{topic}-scores"
    options = ["--start", start, "--output", broker.url(scores)]
    produce(broker, topic, EVENTS[:100])
    drain(*options)
    produce(broker, topic, EVENTS[100:200])
    drain(*options)
    drop_offsets(broker, group[1])
    produce(broker, topic, EVENTS[200:300])
    ids = [event["id"] for event in EVENTS[100 * (start == "latest") : 300]]
    assert drain(*options)["learned"] == len(ids)
    assert sorted(score["id"] for score in consume(broker, scores)) == sorted(ids)
    with broker.admin() as admin:
        assert len(admin.describe_topics([scores])[0]["partitions"]) == 2


def test_groups_stay_apart_whatever_group_id_is_set(broker, topic, group, drain):
    produce(broker, topic, EVENTS[:50])
    for name in (group[1], f"{group[1]}-second"):
        assert drain("--group", name, "--kafka-setting", "group.id=shared")["learned"] == 50
        with broker.admin() as admin:
            assert sum(at.offset for at in admin.list_group_offsets(name)[name].values()) == 50


@pytest.mark.parametrize(
    ("role", "configs", "needed"),
    [
        ("model", {}, "cleanup.policy=delete, retention.ms=-1, retention.bytes=-1"),
        ("model", {"retention.ms": "-1", "cleanup.policy": "compact"}, "cleanup.policy=delete"),
        ("waiting", {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact"),
    ],
)
def test_a_topic_that_would_lose_the_state_is_refused(
    broker, cli, group, drain, role, configs, needed
):
    broker.create_topic(1 if role == "model" else 2, configs, own_topic(group, role))
    drain("--label-wait", "1m", status=1)
    assert f"it needs {needed}" in cli.log


@one_client
def test_evidence_that_cannot_be_absorbed_costs_only_itself(broker, cli, topic, drain, monkeypatch):
    """It is committed, and then fails halfway in every worker that reads it."""

    def absorb(model, evidence):
        real_absorb(model, evidence)
        if "poison" in model.weights:
            raise np.linalg.LinAlgError("Matrix is not positive definite")

    real_absorb, dead = ledger.absorb, broker.create_topic()
    monkeypatch.setattr(ledger, "absorb", absorb)
    options = ["--dead-letter", broker.url(dead)]
    for events in (EVENTS[:500], [EVENTS[500] | {"poison": 1}], EVENTS[501:600]):
        produce(broker, topic, events)
        drain(*options)
    summary = drain(*options, "--state", "fresh")
    assert (summary["events"], summary["learned"], load("fresh").n_learned) == (600, 599, 599)
    assert "poison" not in load("fresh").weights
    assert summary["rejected_by_reason"] == {"unusable_state": 1}
    (letter,) = consume(broker, dead)
    assert "the evidence of 1 events is dropped: LinAlgError" in letter["detail"]


@one_client
def test_evidence_that_cannot_be_taken_costs_only_itself(broker, topic, drain, monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError("Singular matrix")

    produce(broker, topic, EVENTS[:20])
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "evidence_since", fail)
        assert drain("--model", "bayes-softmax")["learned"] == 0
    produce(broker, topic, EVENTS[20:50])
    summary = drain("--model", "bayes-softmax")
    assert (summary["events"], summary["learned"]) == (50, 30)


@one_client
def test_foreign_records_in_its_topics_become_dead_letters_once(broker, topic, group, drain):
    dead, junk = broker.create_topic(), [b"", b"\0\1", {"id": "x", "text": "y" * 99}]
    options = ["--label-wait", "1h", "--dead-letter", broker.url(dead)]
    produce(broker, topic, [without(event, "label") for event in EVENTS[:50]])
    drain(*options)
    produce(broker, own_topic(group, "model"), junk)
    # Protobuf starts with a byte that could pass for a version.
    protobuf = b"\x0a\x02e1"
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        for key, value in [(b"json", b'{"id": "x"}'), (b"protobuf", protobuf)]:
            producer.send(own_topic(group, "waiting"), value, key)
    produce(broker, topic, [{"id": e["id"], "label": e["label"]} for e in EVENTS[:50]])
    for _ in range(2):
        summary = drain(*options)
        assert (summary["learned"], summary["rejected_by_reason"]) == (50, {"unusable_state": 5})
    assert len(consume(broker, dead)) == 5


@one_client
def test_a_worker_stops_at_a_newer_workers_records(broker, cli, topic, drain, monkeypatch):
    drain()
    produce(broker, topic, EVENTS[:10])
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        drain()
    drain(status=1)
    assert "needs a newer stream_logit" in cli.log


@one_client
def test_an_event_too_large_to_wait_is_a_dead_letter(broker, topic, group, drain):
    configs = {"cleanup.policy": "compact", "max.message.bytes": "100000"}
    broker.create_topic(2, configs, own_topic(group, "waiting"))
    events = [without(event, "label") for event in EVENTS]
    produce(broker, topic, [{"id": "large", "text": "x" * 200_000}, *events])
    summary = drain("--label-wait", "1h")
    assert (summary["waiting"], summary["rejected_by_reason"]) == (1500, {"too_large": 1})


def test_waits_that_end_at_once_are_spread_over_transactions(broker, topic, drain, monkeypatch):
    sizes, note_duration = [], transaction.Transaction.note_duration

    def note(self, seconds):
        sizes.append(len(self.messages))
        note_duration(self, seconds)

    monkeypatch.setattr(transaction, "MOST_MESSAGES", 1000)
    monkeypatch.setattr(transaction.Transaction, "note_duration", note)
    events = [without(event, "label") for event in click_stream(6000)]
    produce(broker, topic, [*events, events[0] | {"id": "last", "t": 1.71e9}])
    summary = drain("--label-wait", "1h", "--time", "t", "--unlabelled", "negative")
    assert (summary["learned"], summary["waiting"]) == (6000, 1)
    assert sum(sizes) >= 12_000
    assert max(sizes) <= 2000


def test_a_snapshot_spans_transactions_and_may_be_left_half_done(
    broker, topic, group, drain, monkeypatch
):
    sizes, abandoned_at = [], []
    log, real_connect = TopicPartition(own_topic(group, "model"), 0), connection.connect

    def log_offset(which):
        with broker.admin() as admin:
            return admin.list_partition_offsets({log: which})[log].offset

    def connect(*arguments):
        client = real_connect(*arguments)
        return client._replace(transactor=lambda *given: watched(client.transactor(*given)))

    def watched(transactor):
        def commit(messages, offsets, token):
            real_commit(messages, offsets, token)
            if token is None:  # Only snapshots are written without one.
                sizes.append(len(messages))
                if is_breaking and not abandoned_at:
                    abandoned_at.append(log_offset(-1))
                    raise KafkaError("it timed out")

        real_commit, transactor.commit = transactor.commit, commit
        return transactor

    monkeypatch.setattr(connection, "connect", connect)
    monkeypatch.setattr(connection, "SNAPSHOT_CHUNKS_PER_TRANSACTION", 2)
    monkeypatch.setattr(model_log, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(model_log, "INCREMENTS_PER_SNAPSHOT", 2)
    is_breaking = False
    drain()
    assert len(sizes) > 1

    is_breaking = True
    produce(broker, topic, EVENTS)
    assert drain("--state", "first")["learned"] == 1500
    assert max(sizes) == 2
    assert log_offset(-2) > abandoned_at[0]
    assert drain("--state", "second")["learned"] == 1500
    assert fingerprint(load("second")) == fingerprint(load("first"))


def test_a_slow_transaction_makes_the_next_smaller():
    pending = transaction.Transaction()
    full_size = pending.step_size
    pending.add([Message("t", None, b"x")] * 1000)
    assert not pending.is_full(0)
    pending.note_duration(TRANSACTION_SECONDS)
    assert pending.is_full(0)
    assert pending.step_size < full_size
    for _ in range(20):
        pending.note_duration(0.0)
    assert pending.step_size == full_size


def test_a_rebalance_is_overdue_by_its_own_time_and_not_that_of_a_slow_start(monkeypatch):
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(readiness, "time", clock)
    state = readiness.Readiness(SimpleNamespace(failure=None), SimpleNamespace(problem=str))
    found = []
    for has_lease in (False, False, True, False):
        clock.now += readiness.REBALANCE_SECONDS + 1
        found.append(state.problem(has_lease=has_lease))
    assert found == [None, "the group has not finished rebalancing", None, None]
