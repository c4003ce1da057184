"""Several workers on a real broker."""

import itertools
import json
import signal
from contextlib import ExitStack, closing

import numpy as np
import polars as pl
import pytest
from kafka import KafkaProducer, TopicPartition
from scipy.special import expit

from stream_logit import BayesianLogisticRegression, load
from stream_logit.service.group import model_log
from stream_logit.streams.options import LIBRARIES
from tests.support.service import (
    SHORT_SESSION,
    Service,
    click_stream,
    consume,
    produce,
    until,
    without,
)
from tests.support.simulation import fingerprint, losses


@pytest.fixture
def start(group):
    """Start a worker for each letter of `states`, and wait until they have partitions."""
    with ExitStack() as running:

        def start(states, *arguments):
            command = ["run", *arguments, *group, *SHORT_SESSION, "--state"]
            workers = [running.enter_context(Service(*command, state)) for state in states]
            until(lambda: all(w.url and "info: reading t" in w.log for w in workers), "partitions")
            return workers if len(workers) > 1 else workers[0]

        yield start


def model_version(worker):
    return pl.read_json(worker.request("/predict", [{}])[1].encode())["model_version"][0]


def weights_of(model, names=None):
    table = model.weight_table()
    order = [table.names.index(name) for name in sorted(names or table.names)]
    return table.mean[order], table.std[order]


def test_workers_that_join_leave_die_and_freeze_learn_one_model(broker, start, library):
    events = [without(event, "t") for event in click_stream(30_000)]
    topic, scores = broker.create_topic(6), broker.create_topic(2)
    options = [broker.url(topic), "--output", broker.url(scores), "--kafka-client", library]
    pieces = (events[first : first + 5000] for first in range(0, 30_000, 5000))

    def feed(mishap=lambda: None):
        piece = next(pieces)
        produce(broker, topic, piece[:3000])
        mishap()
        produce(broker, topic, piece[3000:])

    a, b = start("ab", *options)
    feed()
    c = start("c", *options)
    feed(a.kill)
    feed(lambda: b.process.send_signal(signal.SIGSTOP))
    until(lambda: model_version(c) == 15_000, "the last worker to take over")
    feed(lambda: b.process.send_signal(signal.SIGCONT))
    d = start("d", *options)
    feed(c.stop)
    a = start("a", *options)
    feed()
    for worker in (a, b, d):
        until(lambda: model_version(worker) >= 30_000, "the group to finish")  # noqa: B023
    summaries = [worker.stop() for worker in (a, b, d)]

    assert {(s["events"], s["learned"]) for s in summaries} == {(30_000, 30_000)}
    assert len({fingerprint(load(state)) for state in "abd"}) == 1
    rows = consume(broker, scores)
    served = {score["id"]: score["probability"] for score in rows}
    assert len(rows) == len(served) == 30_000

    frame, single = pl.DataFrame(events), BayesianLogisticRegression()
    loss = losses(single, frame.drop("id", "label"), frame["label"]).mean()
    p = np.array([served[id] for id in frame["id"]])
    assert -np.log(np.where(frame["label"], p, 1 - p)).mean() < 1.02 * loss
    # The order of learning varies, and may show a chance term, which shares in some weights.
    shared = {field for fields in load("a").term_fields for field in fields}
    names = [name for name in single.weight_table().names if name.split("=")[0] not in shared]
    names = names[bool(shared) :]
    (mean, std), (single_mean, single_std) = (weights_of(m, names) for m in (load("a"), single))
    assert (abs(mean - single_mean) < 2 * single_std).all()
    np.testing.assert_allclose(std, single_std, rtol=0.25)


def test_waiting_events_follow_their_partition(broker, start, library):
    stream, views, clicks = click_stream(3000), broker.create_topic(4), broker.create_topic(4)
    options = [broker.url(views), "--labels", broker.url(clicks), "--label-wait", "1h"]
    options += ["--kafka-client", library]
    labels = [{"id": event["id"], "label": event["label"]} for event in stream]
    produce(broker, views, [without(event, "label", "t") for event in stream])
    produce(broker, clicks, labels[:1000])
    a = start("a", *options)
    a.wait_for("learned_total", 1000)
    a.wait_for("events_total", 3000)
    b = start("b", *options)
    a.kill()
    produce(broker, clicks, labels[500:])
    until(lambda: b.metric("label_outcomes_total") == 2500, "the labels")
    summary = b.stop()
    assert (summary["events"], summary["learned"], summary["waiting"]) == (3000, 3000, 0)
    assert summary["label_outcomes"]["duplicate"] == 500


def test_a_worker_that_inherits_a_backlog_goes_back_in_event_time(broker, start):
    stream, views, clicks = click_stream(6000), broker.create_topic(2), broker.create_topic(2)
    labels = [{"id": e["id"], "t": e["t"] + 5, "label": 1} for e in stream if e["label"]]
    options = [broker.url(views), "--labels", broker.url(clicks), "--label-wait", "30s"]
    options += ["--time", "t", "--unlabelled", "negative"]
    a, b = start("a", *options), start("b", *options)
    until(lambda: len(a.share) == 2, "the rebalance")
    b.process.send_signal(signal.SIGSTOP)
    produce(broker, clicks, labels)
    produce(broker, views, [without(event, "label") for event in stream])
    until(lambda: a.metric("learned_total") + a.metric("waiting_events") == 6000, "the backlog")
    until(lambda: not a.metric("lag_records"), "the last labels")
    outcomes = a.stop()["label_outcomes"]
    assert outcomes["joined"] == len(labels)


def test_partitions_that_are_added_are_read(broker, group):
    topic, events = broker.create_topic(1), click_stream(1200)
    with ExitStack() as running:
        workers = []
        for library in LIBRARIES:  # A group of each at once, as both only wait.
            options = [*group, "--group", f"{group[1]}-{library}", "--kafka-client", library]
            workers.append(
                running.enter_context(Service("run", broker.url(topic), *options, *SHORT_SESSION))
            )
        for worker in workers:
            until(lambda: worker.url and "info: reading t" in worker.log, "partitions")  # noqa: B023
        for total in (2, 3):
            broker.add_partitions(topic, total)
            produce(broker, topic, events[600 * (total - 2) : 600 * (total - 1)])
            for worker in workers:
                worker.wait_for("learned_total", 600 * (total - 1))
        assert [worker.stop()["learned"] for worker in workers] == [1200, 1200]


def test_one_change_raises_one_alarm_and_nothing_is_counted_twice(broker, start):
    rng, topic = np.random.default_rng(0), broker.create_topic(6)
    X = rng.normal(size=(24_000, 2))
    X_signed = X * np.where(np.arange(24_000) < 16_000, 1, [[-1], [1]]).T
    y = rng.random(24_000) < expit(X_signed.sum(axis=1))
    events = [
        {"id": str(i), "a": a, "b": b, "label": int(y[i])} for i, (a, b) in enumerate(X.tolist())
    ]
    workers = start("ab", broker.url(topic))
    for first, end in itertools.pairwise([0, *range(16_000, 24_001, 2000)]):
        produce(broker, topic, events[first:end])
        until(lambda: sum(w.metric("learned_total") for w in workers) == end, "them")  # noqa: B023
    for worker in workers:
        until(lambda: 'feature="a",kind="weight"' in worker.request("/metrics")[1], "the alarm")  # noqa: B023
    assert sum(worker.metric("drift_alarms_total") for worker in workers) == 1


def test_a_new_worker_recovers_a_large_model_from_a_bounded_log(broker, cli, group, monkeypatch):
    monkeypatch.setattr(model_log, "INCREMENTS_PER_SNAPSHOT", 3)
    topic = broker.create_topic(2)
    events = [e | {"tags": [f"{e['id']}.{i}" for i in range(10)]} for e in click_stream(3000)]
    produce(broker, topic, events)
    command = ["run", broker.url(topic), *group, "--exit-at-end", "--ignore", "t"]
    first, second = cli(*command, "--state", "first"), cli(*command, "--state", "empty")
    assert second["this_worker"] == {"events": 0, "learned": 0}
    assert (second["learned"], second["log_loss"]) == (3000, first["log_loss"])
    assert fingerprint(load("empty")) == fingerprint(load("first"))
    assert len(fingerprint(load("empty"))) > 2 << 20
    assert len(cli("inspect", "empty", "--json")["weights"]) > 30_000

    log = TopicPartition(f"stream-logit.{group[1]}.model", 0)
    with broker.admin() as admin:
        assert admin.list_partition_offsets({log: -2})[log].offset > 0


def test_classes_that_workers_meet_in_another_order_line_up(broker, start, cli, group):
    rng, topic = np.random.default_rng(0), broker.create_topic(4)
    X = rng.normal(size=(4000, 3))
    y = (2 * X + rng.gumbel(size=X.shape)).argmax(axis=1)
    workers = start("ab", broker.url(topic), "--model", "bayes-softmax")
    produce(
        broker,
        topic,
        pl.DataFrame(X).with_columns(id=pl.int_range(4000).cast(str), label=y).to_dicts(),
    )
    for worker in workers:
        until(lambda: model_version(worker) == 4000, "the group to finish")  # noqa: B023
    assert max(worker.stop()["log_loss"] for worker in workers) < 0.65
    assert load("a").predict_one({"column_2": 2}) == "2"


def test_what_cannot_join_a_group_is_refused_with_the_reason(broker, cli, group):
    url, other = broker.url(broker.create_topic(2)), broker.url(broker.create_topic(3))
    cli("run", url, *group, "--exit-at-end")
    for options, named in [
        (["--model", "sgd"], "posteriors add"),
        (["--model-option", "forgetting=none"], "forgetting=auto"),
        (["--output", "scores.csv"], "one transaction"),
        (
            ["--group", f"{group[1]}2", "--labels", other, "--label-wait", "1m"],
            "not partitioned alike",
        ),
    ]:
        cli("run", url, *group, *options, status=1)
        assert named in cli.log


def test_labels_that_are_not_keyed_like_their_events_are_refused(broker, cli, group):
    stream, views, clicks = click_stream(500), broker.create_topic(2), broker.create_topic(2)
    produce(broker, views, [without(event, "label") for event in stream])
    labels = [{"id": event["id"], "label": event["label"]} for event in stream]
    produce(broker, clicks, labels, keyed=False)
    options = ["--labels", broker.url(clicks), "--label-wait", "1m", "--exit-at-end"]
    cli("run", broker.url(views), *group, *options, status=1)
    assert "on another partition than their event" in cli.log


def test_a_new_group_scores_its_events_while_labels_keep_coming(broker, start, library):
    stream, views, clicks = click_stream(8240), broker.create_topic(6), broker.create_topic(6)
    options = [broker.url(views), "--labels", broker.url(clicks), "--label-wait", "1h"]
    workers = start("abc", *options, "--kafka-client", library)
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        ids = itertools.count()

        def send_labels_and_count():
            for id in map("e{}".format, itertools.islice(ids, 20)):
                producer.send(clicks, json.dumps({"id": id, "label": 1}).encode(), id.encode())
            return sum(worker.metric("events_total") for worker in workers)

        send_labels_and_count()
        produce(broker, views, [without(event, "label", "t") for event in stream])
        until(lambda: send_labels_and_count() >= 8240, "every score")
    assert workers[0].stop()["events"] == 8240
