"""No record can block a sink, and no run can take another's rows."""

import csv
from pathlib import Path

import pytest

from tests.support.service import click_stream, consume, produce, without, write_lines

EVENTS = [without(event, "t") for event in click_stream(400)]


@pytest.fixture(params=["alone", "group"])
def drain(request, broker, cli, group, library):
    def drain(records, *options, limit=None):
        configs = {"cleanup.policy": "compact", "max.message.bytes": str(limit)} if limit else {}
        topic, scores, dead = (
            broker.create_topic(),
            *(broker.create_topic(1, configs) for _ in "ab"),
        )
        produce(broker, topic, records, keyed=False)
        mode = group if request.param == "group" else group[2:]
        outputs = ["--output", broker.url(scores), "--dead-letter", broker.url(dead)]
        cli(
            "run",
            broker.url(topic),
            *mode,
            *outputs,
            *options,
            "--exit-at-end",
            "--kafka-client",
            library,
        )
        return consume(broker, scores), consume(broker, dead)

    return drain


def test_a_huge_id_or_class_is_a_dead_letter(drain):
    huge = [EVENTS[0] | {name: "x" * 600_000} for name in ("id", "label")]
    scores, dead = drain([*huge, *EVENTS[:20]], "--model", "bayes-softmax")
    assert [score["id"] for score in scores] == [event["id"] for event in EVENTS[:20]]
    assert [(letter["offset"], letter["reason"]) for letter in dead] == [
        (0, "bad_id"),
        (1, "bad_label"),
    ]


def test_topics_that_take_only_small_keyed_messages_block_nothing(drain):
    records = [EVENTS[0] | {"id": "x" * 5000}, b"\1" * 50_000, without(EVENTS[0], "id"), *EVENTS]
    scores, dead = drain(records, limit=4000)
    assert [score["offset"] for score in scores] == list(range(2, 403))
    reasons = sorted((letter["offset"], letter["reason"]) for letter in dead)
    assert reasons == [(0, "too_large"), (1, "malformed")]


def ids_in(path):
    with Path(path).open() as file:
        return [row["id"] for row in csv.DictReader(file)]


@pytest.mark.parametrize("first_size", [0, 100])
def test_runs_that_share_an_output_file_keep_each_others_rows(cli, first_size):
    for name, events in [
        ("a", EVENTS[:first_size]),
        ("b", EVENTS[first_size:200]),
        ("a", []),
        ("a", EVENTS[200:300]),
        ("b", EVENTS[300:]),
    ]:
        cli("run", write_lines(f"{name}.jsonl", events, "ab"), "--output", "s.csv")
    assert ids_in("s.csv") == [event["id"] for event in EVENTS]
    assert not list(Path().glob(".s.csv*"))
