"""The commit, broken off at each of its steps."""

import contextlib
import itertools
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.kills import records
from stream_logit import load
from stream_logit.models.saving import read_state
from stream_logit.service.group.transaction import TransactionSink
from stream_logit.service.group.worker import GroupWorker
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.streams.files import text
from stream_logit.streams.files.sink import FileSink
from stream_logit.streams.kafka.protocols import KafkaError
from tests.support.service import click_stream, consume, produce, without, write_lines

SIZE = 3000
RECORDS = list(records(SIZE, late_labels=True))
BAD_RECORDS = sum(isinstance(record, bytes) for record in RECORDS)
LABELS = len(RECORDS) - SIZE - BAD_RECORDS
WAIT = ["--label-wait", "1h", "--time", "t", "--json"]
STEPS = ["sinks", "_write_waiting", "_write_model_and_positions", "_confirm", "_clean_up"]
"""A break after the third leaves the commit in doubt: it stands, and the worker does not know."""


class Crash(BaseException):
    pass


def break_after(patch, step, worker, sink, error, turn):
    """Returns a list that the break is noted in."""
    owner, name = (sink, "commit") if step == "sinks" else (worker, step)
    original, calls, breaks = getattr(owner, name), itertools.count(1), []

    def broken(*arguments):
        result = original(*arguments)
        if next(calls) == turn:
            breaks.append(step)
            raise error
        return result

    patch.setattr(owner, name, broken)
    return breaks


@pytest.mark.parametrize("step", STEPS)
def test_a_lone_worker_that_crashes_in_a_commit_equals_an_unbroken_one(cli, monkeypatch, step):
    def run(name):
        outputs = ["--output", f"{name}.csv", "--dead-letter", f"{name}.jsonl"]
        summary = cli("run", source, *WAIT, *outputs, "--state", name, "--checkpoint-every", "0s")
        files = [Path(f"{name}.{kind}").read_bytes() for kind in ("csv", "jsonl")]
        return without(summary, "state"), load(name).weights, files

    monkeypatch.setattr(text, "JSON_ROWS", 500)
    monkeypatch.setattr("stream_logit.service.pacer.Pacer.is_due", True)
    source = write_lines("events.jsonl", RECORDS)
    with monkeypatch.context() as patch:
        break_after(patch, step, LoneWorker, FileSink, Crash(), turn=5)
        with pytest.raises(Crash):
            run("broken")
    assert run("broken") == run("whole")


@pytest.mark.parametrize("model", ["bayes", "sgd"])
def test_sending_beside_learning_changes_nothing_and_no_commit_passes_its_failure(
    cli, monkeypatch, model
):
    def run(name, rows):
        monkeypatch.setattr(text, "JSON_ROWS", rows)
        options = ["--model", model, "--output", f"{name}.csv", "--state", name, "--json"]
        summary = cli("run", source, *options)
        alarms = read_state(Path(name))["monitor"]["alarms"]
        findings = [(alarm["event"], alarm["feature"], alarm["shift"]) for alarm in alarms]
        return without(summary, "state"), findings, Path(f"{name}.csv").read_bytes()

    events = [without(event, "t") | {"user": event["id"]} for event in click_stream(16_000)]
    events[6000:] = [event | {"b": -event["b"]} for event in events[6000:]]
    events[12_000:] = [event | {"c": event["c"] + 3} for event in events[12_000:]]
    source = write_lines("events.jsonl", events)
    with monkeypatch.context() as patch:
        turns, calls = itertools.cycle([False] * 6 + [True]), itertools.count()
        write = FileSink.write
        patch.setattr("stream_logit.service.pacer.Pacer.is_due", property(lambda _: next(turns)))
        patch.setattr(FileSink, "write", lambda *a: 1 / 0 if next(calls) == 7 else write(*a))
        with pytest.raises(ZeroDivisionError):
            run("ahead", 1100)
    assert 0 < load("ahead").n_learned <= 7 * 1100
    in_turn = run("in_turn", 900)
    assert run("ahead", 1100) == in_turn
    assert len(in_turn[1]) >= 2


@pytest.mark.parametrize(
    ("library", "error"), [("kafka-python", Crash()), ("confluent", KafkaError("it timed out"))]
)
def test_a_group_counts_each_record_once_wherever_commits_break(
    broker, cli, group, library, monkeypatch, error
):
    topic, scores, dead = broker.create_topic(2), broker.create_topic(), broker.create_topic()
    command = ["run", broker.url(topic), *WAIT, *group, "--kafka-client", library, "--exit-at-end"]
    command += ["--output", broker.url(scores), "--dead-letter", broker.url(dead), "--state", "s"]
    monkeypatch.setattr(
        "stream_logit.service.group.assignment.events_per_exchange", lambda *_: SIZE
    )
    size = len(RECORDS) // len(STEPS) + 1
    for first, step in zip(range(0, len(RECORDS), size), STEPS, strict=True):
        produce(broker, topic, RECORDS[first : first + size])
        with monkeypatch.context() as patch:
            breaks = break_after(patch, step, GroupWorker, TransactionSink, error, turn=1)
            with contextlib.suppress(Crash):
                cli(*command)
        assert breaks == [step]

    summary = cli(*command)
    assert (summary["events"], summary["learned"]) == (SIZE, LABELS)
    assert (summary["waiting"], summary["rejected"]) == (SIZE - LABELS, BAD_RECORDS)
    assert load("s").n_learned == LABELS
    assert Counter(s["id"] for s in consume(broker, scores)) == {f"e{i}": 1 for i in range(SIZE)}
    assert len(consume(broker, dead)) == BAD_RECORDS
    if isinstance(error, KafkaError):  # It lived on, so its own counts are whole too.
        assert summary["this_worker"] == {"events": SIZE, "learned": LABELS}
