"""Amending, rolling back and freezing a group, whose workers go on running."""

import threading
import time
from pathlib import Path

import numpy as np
import pytest

from stream_logit import load
from tests.service.test_lifecycle import flipped, leaking, with_late_labels
from tests.support.service import SHORT_SESSION, Service, click_stream, consume, produce, until


def score_of(worker, event):
    status, text = worker.request("/predict", event)
    return status == 200 and text


def slope(state, feature):
    """Its own weight would leave out any term, which the order of learning may bring by chance."""
    low, high = load(state).effect(feature, [-1, 1]).logit
    return (high - low) / 2


def test_an_amendment_under_load_loses_nothing_and_reaches_every_worker(broker, group, cli):
    topic, scores, events = broker.create_topic(4), broker.create_topic(), leaking(12_000)
    options = [broker.url(topic), *group, *SHORT_SESSION, "--output", broker.url(scores)]
    options += ["--time", "t", "--label-wait", "1h"]  # No wait ends, however partitions arrive.
    produce(broker, topic, with_late_labels(events, 0, 6000))
    amended, sent = threading.Event(), [6000]

    def trickle():
        while not amended.is_set() and sent[0] < 11_000:
            produce(broker, topic, with_late_labels(events, sent[0], sent[0] + 20))
            sent[0] += 20

    with Service("run", *options, "--state", "old") as old:
        old.wait_for("events_total", 6000)
        cli("run", *options, "--ignore", "review", "--no-state", status=1)
        assert "pass --amend" in cli.log
        (sender := threading.Thread(target=trickle)).start()
        with Service("run", *options, "--ignore", "review", "--amend", "--state", "new") as new:
            try:
                until(lambda: all("amended to" in w.log for w in (old, new)), "the amendment")
            finally:
                amended.set()
                sender.join()
            produce(broker, topic, with_late_labels(events, sent[0], 12_000))
            totals = {"events_total": 12_000, "learned_total": 11_500, "waiting_events": 500}
            until(lambda: {n: old.metric(n) + new.metric(n) for n in totals} == totals, "all")
            plain, flagged = ({"price": 100, "review": review} for review in (5, 9))
            until(lambda: score_of(old, plain) == score_of(old, flagged), "/predict to follow")
            old.stop()
            summary = new.stop()

    model = load("new")
    assert model.n_learned == summary["learned"] == 11_500
    assert not any("review" in name for state in ("old", "new") for name in load(state).weights)
    rows = consume(broker, scores)
    assert sorted(row["id"] for row in rows) == sorted(event["id"] for event in events)
    mean = np.mean([row["probability"] for row in rows if int(row["id"][1:]) >= sent[0]])
    assert mean == pytest.approx(np.mean([event["label"] for event in events]), rel=0.35)
    notes = [snapshot["note"] for snapshot in cli("history", "old", "--json")["snapshots"]]
    assert [*filter(None, notes)] == [
        "before an amendment",
        "amended to --ignore review (was no --ignore)",
    ]
    cli("run", *options, "--state", "old", status=1)
    assert "pass --amend" in cli.log


def test_a_rollback_reaches_running_and_stopped_workers_and_can_be_undone(
    broker, group, cli, library
):
    topic, scores, events = broker.create_topic(2), broker.create_topic(), click_stream(6000)
    client = ["--kafka-client", library]
    options = [broker.url(topic), *group, *client, "--output", broker.url(scores)]
    produce(broker, topic, events[:2000])
    cli("run", *options, "--state", "a", "--exit-at-end")
    good, then = load("a"), time.time()
    produce(broker, topic, flipped(events[2000:4000]))
    with Service("run", *options, "--state", "b") as running:
        running.wait_for("events_total", 2000)
        report = cli("rollback", "a", "--to", then, *client, "--json")
        assert load("a").weights == good.weights
        until(lambda: "rolled back" in running.log, "the rollback")
        produce(broker, topic, events[4000:])
        running.wait_for("events_total", 4000)
        assert running.stop()["events"] == 6000
    assert load("b").n_learned == 4000
    assert slope("b", "b") == pytest.approx(-1, abs=0.2)
    versions = {int(row["id"][1:]): row["model_version"] for row in consume(broker, scores)}
    assert sorted(versions) == list(range(6000))
    assert min(versions[i] for i in range(4000, 6000)) == report["model_version"] > 4000

    cli("rollback", "a", "--to", report["undo"], *client)
    cli("run", *options, "--state", "b", "--exit-at-end")
    assert load("b").weights == load("a", at=report["undo"]).weights
    assert slope("b", "b") > -0.3


def test_a_worker_with_an_empty_disk_has_the_groups_history(
    broker, group, cli, library, monkeypatch
):
    monkeypatch.setattr("stream_logit.service.group.history_sharing._STOP_SECONDS", 60)
    topic, events = broker.create_topic(), click_stream(900)
    options = [broker.url(topic), *group, "--kafka-client", library, "--exit-at-end"]
    for start in (0, 300, 600):
        produce(broker, topic, events[start : start + 300])
        size = 1e9 if start < 600 else 2.5 * Path("300/checkpoint").stat().st_size
        cli("run", *options, "--state", start, "--history-size", size)
    cli("run", *options, "--state", "new")
    kept, fetched = (cli("history", state, "--json")["snapshots"] for state in (600, "new"))
    assert [row["time"] for row in fetched][: len(kept)] == [row["time"] for row in kept]
    assert len(kept) == 2
    cli("rollback", "new", "--to", kept[0]["time"], "--kafka-client", library)
    assert load("new").weights == load(kept[0]["path"]).weights
    assert load("new").n_learned < 900
    report = cli("rollback", 0, "--to", kept[-1]["time"], "--json")  # That folder is far behind.
    assert (report["restored"], load("0").n_learned) == (kept[-1]["time"], 900)


def test_a_group_is_frozen_and_thawed_by_the_worker_that_starts_last(broker, group, cli):
    topic, events = broker.create_topic(2), click_stream(3000)
    options = [broker.url(topic), *group, "--state", "state", "--exit-at-end"]
    produce(broker, topic, events[:1000])
    cli("run", *options)
    trained = load("state").weights
    produce(broker, topic, events[1000:2000])
    summary = cli("run", *options, "--no-learn")
    assert [summary[n] for n in ("events", "evaluated", "learned")] == [2000, 2000, 1000]
    assert load("state").weights == trained
    produce(broker, topic, events[2000:])
    assert cli("run", *options)["learned"] == 2000
