"""kill -9 at random moments, against an unbroken run: `python -m benchmarks.kills`."""

import random
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import print_header, print_row
from stream_logit import load
from tests.support.broker import Broker
from tests.support.service import Service, click_stream, produce, without, write_lines


class Outcome(NamedTuple):
    kills: int
    differences: list[str]


def records(size, late_labels):
    """Events with a bad record now and then. A late label comes 300 events after its own."""
    events = click_stream(size)
    for i, event in enumerate(events):
        yield without(event, "label") if late_labels else event
        if late_labels and i >= 300 and i % 10:
            yield {"id": f"e{i - 300}", "t": event["t"], "label": events[i - 300]["label"]}
        if i % 997 == 0:
            yield b'{"cut": '


def soak(folder, kills, size, late_labels, broker=None):
    """Each kill comes a random moment after the run has scored a random share of the events."""
    if broker:
        produce(broker, topic := broker.create_topic(), records(size, late_labels))
        source = [broker.url(topic), "--exit-at-end", "--port", 0]
    else:
        source = [write_lines(folder / "events.jsonl", records(size, late_labels))]

    def start(name):
        return Service(
            "run", *source, "--time", "t", *["--label-wait", "1m"] * late_labels, "--json",
            "--state", folder / name, "--checkpoint-every", "0s",
            "--output", folder / f"{name}.scores.csv", "--dead-letter", folder / f"{name}.dead.csv",
        )  # fmt: skip

    def scored(name):
        path = folder / f"{name}.scores.csv"
        return path.stat().st_size if path.exists() else 0

    with start("whole") as service:
        expected = service.finish(600)
    chance, landed = random.Random(0), 0
    for share in sorted(chance.uniform(0.05, 0.6) for _ in range(kills)):
        target = max(share * scored("whole"), scored("broken"))
        with start("broken") as service:
            while scored("broken") <= target and service.process.poll() is None:
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.03))
            landed += service.process.poll() is None
    with start("broken") as service:
        summary = service.finish(600)

    checks = {
        "summary": without(summary, "state") == without(expected, "state"),
        "model": load(folder / "broken").weights == load(folder / "whole").weights,
        **{
            name: len({(folder / f"{run}.{name}.csv").read_bytes() for run in ("whole", "broken")})
            == 1
            for name in ("scores", "dead")
        },
    }
    return Outcome(landed, [name for name, is_same in checks.items() if not is_same])


def main():
    print_header("Source", "Labels", "Events", "Kills", "Differences from an unbroken run")
    with tempfile.TemporaryDirectory() as kafka, Broker(Path(kafka)) as broker:
        for source, late_labels, size, kills in [
            ("File", False, 2_000_000, 35),
            ("File", True, 600_000, 35),
            ("One partition", True, 300_000, 30),
        ]:
            with tempfile.TemporaryDirectory() as folder:
                outcome = soak(
                    Path(folder), kills, size, late_labels, None if source == "File" else broker
                )
            labels = "late" if late_labels else "with the event"
            print_row(
                source, labels, f"{size:,}", outcome.kills, ", ".join(outcome.differences) or "none"
            )


if __name__ == "__main__":
    main()
