"""The commit, broken off at each of its steps."""

import contextlib
import itertools
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.kills import records
from stream_logit import load
from stream_logit.service.group.transaction import TransactionSink
from stream_logit.service.group.worker import GroupWorker
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.streams.files import text
from stream_logit.streams.files.sink import FileSink
from stream_logit.streams.kafka.protocols import KafkaError
from tests.support.service import consume, produce, without, write_lines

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
