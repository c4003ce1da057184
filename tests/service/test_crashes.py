"""kill -9, damaged checkpoints and full disks."""

import resource
from pathlib import Path

import pytest

from benchmarks.kills import soak
from stream_logit import load
from tests.support.service import click_stream, failure, read_lines, write_lines

EVENTS = click_stream(3000)


@pytest.mark.parametrize("late_labels", [False, True])
def test_a_run_that_is_killed_again_and_again_equals_an_unbroken_one(tmp_path, late_labels):
    outcome = soak(tmp_path, kills=3, size=150_000, late_labels=late_labels)
    assert outcome.kills == 3
    assert outcome.differences == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:999] + b"?" + data[1000:],
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_previous_or_stops_the_run(cli, damage):
    command = ["run", "events.jsonl", "--state", "state", "--output", "s.jsonl", "--json"]
    write_lines("events.jsonl", EVENTS)
    whole, latest = cli(*command), Path("state/checkpoint")
    latest.write_bytes(damage(latest.read_bytes()))
    assert load("state").n_learned == 3000
    assert cli(*command) == whole
    assert "using the previous checkpoint" in cli.log
    assert len(read_lines("s.jsonl")) == 3000

    for path in Path("state").glob("checkpoint*"):
        path.write_bytes(damage(path.read_bytes()))
    cli(*command, status=1)
    assert "damaged" in cli.log


@pytest.mark.parametrize(
    ("more", "named"), [([], "checkpoint"), (["--output", "s.jsonl"], "s.jsonl")]
)
def test_a_disk_that_fills_stops_the_run_and_loses_nothing(cli, more, named):
    command = ["run", "events.jsonl", "--state", "state", *more, "--json"]
    write_lines("events.jsonl", EVENTS[:100])
    cli(*command)
    write_lines("events.jsonl", EVENTS[100:], "ab")
    room = Path("state/checkpoint").stat().st_size + 10_000 if more else 1000

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert named in failure(*command, preexec_fn=fill_disk)
    assert load("state").n_learned == 100
    assert cli(*command)["learned"] == 3000
    assert not more or [score["offset"] for score in read_lines("s.jsonl")] == [*range(1, 3001)]
