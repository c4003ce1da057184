"""`--keep` copies fields of an event to its score."""

import csv
import json
from pathlib import Path

import polars as pl
import pytest
from kafka import KafkaProducer

from stream_logit import load
from tests.support.service import click_stream, committed_messages, read_lines, without, write_lines

VALUES = [7, 2**70, "=1+1", 'a "b",\n é', None, True, {"k": [1, {"m": None}]}, 0.1]


def nested_events():
    values = VALUES * 5
    return [
        event | {"User": {"note": value}, "probability": 0.5}
        for event, value in zip(click_stream(len(values)), values, strict=True)
    ]


@pytest.mark.parametrize("is_late", [False, True])
def test_any_value_is_copied_as_it_was_and_an_ignored_one_too(cli, is_late):
    events = nested_events()
    records = [*events[:3], b"not JSON", *events[3:]]
    options = ["--keep", "user.note,id,probability,site", "--ignore", "user", "--state", "state"]
    if is_late:
        labels = [{"id": event["id"], "label": event["label"]} for event in events]
        records = [without(event, "label") for event in events] + labels
        options += ["--label-wait", "1h"]
    cli("run", write_lines("in.jsonl", records), "--output", "out.jsonl", *options)
    scores = read_lines("out.jsonl")
    assert [json.dumps(score["user.note"]) for score in scores] == [*map(json.dumps, VALUES * 5)]
    assert [(s["id"], s["site"], s["event.probability"]) for s in scores] == [
        (event["id"], event["site"], 0.5) for event in events
    ]
    assert "site=s1" in load("state").weights
    assert not any("note" in name for name in load("state").weights)


def test_a_spreadsheet_gets_text_as_text(cli):
    source = write_lines("in.jsonl", nested_events())
    cli("run", source, "--output", "out.csv", "--keep", "User.note", "--ignore", "user")
    with Path("out.csv").open(newline="") as file:
        cells = [row["User.note"] for row in csv.DictReader(file)][: len(VALUES)]
    objects = '{"k":[1,{"m":null}]}'
    assert cells == ["7", str(2**70), "'=1+1", VALUES[3], "", "true", objects, "0.1"]


def test_a_tables_cells_keep_their_digits(cli):
    rows = [f"{i % 2},0{i},{10**19 + i},{i}.50" for i in range(3000)]
    Path("in.csv").write_text("\n".join(["label,zip,account,amount", *rows]))
    options = ["--keep", "zip,account,amount", "--ignore", "zip"]
    cli("run", "in.csv", "--output", "out.jsonl", *options)
    kept = [(s["zip"], s["account"], s["amount"]) for s in read_lines("out.jsonl")]
    assert kept == [(f"0{i}", 10**19 + i, i + 0.5) for i in range(3000)]


def test_an_object_of_a_parquet_file_is_kept_whole(cli):
    events = [{"label": i % 2, "user": {"age": i, "plan": "gold"}} for i in range(30)]
    pl.DataFrame(events).write_parquet("in.parquet")
    cli("run", "in.parquet", "--output", "out.jsonl", "--keep", "user")
    assert [score["user"] for score in read_lines("out.jsonl")] == [e["user"] for e in events]


def test_a_mistyped_field_is_named(cli):
    source = write_lines("in.jsonl", click_stream(50))
    cli("run", source, "--output", "out.jsonl", "--keep", "sites", status=1)
    assert "--keep names 'sites'" in cli.log
    assert "the nearest is 'site'" in cli.log


@pytest.mark.parametrize("is_group", [False, True])
def test_a_score_keeps_the_key_of_its_record(cli, broker, group, library, is_group):
    source, scores, events = broker.create_topic(2), broker.create_topic(2), click_stream(60)
    keys = {event["id"]: b"\xff" + event["site"].encode() for event in events}
    producer = KafkaProducer(bootstrap_servers=broker.address)
    for event in events:
        producer.send(source, json.dumps(event).encode(), keys[event["id"]])
    producer.close()
    options = ["--exit-at-end", "--time", "t", "--kafka-client", library, "--keep", "$key,price"]
    options += group if is_group else ["--port", 0]
    cli("run", broker.url(source), "--output", broker.url(scores), *options)
    sent = [(m.key, json.loads(m.value)) for m in committed_messages(broker, scores)]
    assert {score["id"]: key for key, score in sent} == keys
    assert sorted(score["price"] for _, score in sent) == sorted(e["price"] for e in events)
