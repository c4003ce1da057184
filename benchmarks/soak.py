"""A group on three brokers with ACLs, while both fail: `python -m benchmarks.soak`."""

import argparse
import itertools
import json
import random
import signal
import statistics
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import Producer
from kafka import TopicPartition

from benchmarks.timing import print_header, print_row
from stream_logit import load
from stream_logit.streams.options import LIBRARIES
from tests.support.cluster import LOGIN, Cluster
from tests.support.service import Service, click_stream, committed_messages, consume, until, without
from tests.support.simulation import fingerprint

ROUNDS = 2
RATE = 200
LABEL_DELAY_EVENTS = 5 * RATE
FREEZE_SECONDS = 15
PAUSE_SECONDS = 8


class Feed(threading.Thread):
    """Events, late labels for nine in ten, and a bad record after every 50."""

    def __init__(self, cluster, views, clicks):
        super().__init__(daemon=True)
        self.sent, self.failures, self.done = Counter(), [], threading.Event()
        self.sent_at = {}
        self._views, self._clicks = views, clicks
        self._producer = Producer(
            {"bootstrap.servers": cluster.address, "enable.idempotence": True, "log_level": 0}
        )

    def run(self):
        stream, start = click_stream(10_000), time.monotonic()
        for i in itertools.takewhile(lambda _: not self.done.is_set(), itertools.count()):
            event = without(stream[i % len(stream)], "label", "t") | {"id": f"e{i}"}
            self.sent_at[event["id"]] = time.time()
            self._send("events", self._views, event["id"], json.dumps(event))
            if (late := i - LABEL_DELAY_EVENTS) >= 0 and late % 10:
                label = {"id": f"e{late}", "label": stream[late % len(stream)]["label"]}
                self._send("learned", self._clicks, label["id"], json.dumps(label))
            if i % 50 == 0:
                self._send("rejected", self._views, f"bad{i}", f"bad {i}")
            time.sleep(max(start + i / RATE - time.monotonic(), 0))
        self._producer.flush()

    def _send(self, kind, topic, key, value):
        self.sent[kind] += 1
        self._producer.produce(topic, value, key, on_delivery=self._note)
        self._producer.poll(0)

    def _note(self, error, _):
        self.failures += [error] if error else []


class Soak:
    def __init__(self, cluster, library, folder, running):
        self.cluster, self.faults, self.exits = cluster, Counter(), 0
        self._folder, self._running, self._chance = folder, running, random.Random(0)
        views, clicks = cluster.create_topic(6), cluster.create_topic(6)
        self.scores, self.dead = f"{library}-scores", f"{library}-dead"
        self.own = [f"stream-logit.{library}.{role}" for role in ("model", "waiting")]
        cluster.allow_as_documented([views, clicks], [self.scores, self.dead], library)
        self._command = [
            "run", cluster.url(views), "--labels", cluster.url(clicks), "--label-wait", "1d",
            "--output", cluster.url(self.scores), "--dead-letter", cluster.url(self.dead),
            "--group", library, "--kafka-client", library, "--port", 0, "--json", *LOGIN,
        ]  # fmt: skip
        self.workers = [self._start(n) for n in range(3)]
        for worker in self.workers:
            until(lambda: worker.url and "info: reading t" in worker.log, "a start", 600)  # noqa: B023
        self.feed = Feed(cluster, views, clicks)
        self._led_topics = itertools.cycle([self.own[0], self.dead, views, "__transaction_state"])

    def run(self, rounds):
        self.feed.start()
        faults = [self.kill_leader, self.kill_worker, self.kill_leader, self.freeze_worker]
        for fault in [*faults, self.restart_brokers] * rounds:
            time.sleep(PAUSE_SECONDS + self._chance.random())
            fault()
            self._replace_exited_workers()
        self.feed.done.set()
        self.feed.join()
        assert not self.feed.failures, self.feed.failures
        version = f'"model_version":{self.feed.sent["learned"]}'
        for worker in self.workers:
            until(lambda: version in worker.request("/predict", {})[1], "the labels", 180)  # noqa: B023
            until(lambda: not worker.metric("lag_records"), "the events", 180)  # noqa: B023
        return [worker.stop() for worker in self.workers]

    def kill_leader(self):
        leader = self.cluster.leader(next(self._led_topics))
        leader.kill()
        self.faults["leaders killed"] += 1
        time.sleep(PAUSE_SECONDS)
        self._revive(leader)

    def restart_brokers(self):
        for node in self.cluster.nodes:
            node.stop()
            self.faults["brokers restarted"] += 1
            self._revive(node)

    def kill_worker(self):
        number = self._chance.randrange(3)
        self.workers[number].kill()
        self.faults["workers killed"] += 1
        self.workers[number] = self._start(number)

    def freeze_worker(self):
        process = self._chance.choice(self.workers).process
        process.send_signal(signal.SIGSTOP)
        self.faults["workers frozen"] += 1
        time.sleep(FREEZE_SECONDS)
        process.send_signal(signal.SIGCONT)

    def open_transactions(self):
        """Partitions whose readers are held back by a transaction."""
        with self.cluster.admin() as admin:
            latest = {
                TopicPartition(topic["name"], partition["partition_index"]): -1
                for topic in admin.describe_topics([self.scores, self.dead, *self.own])
                for partition in topic["partitions"]
            }
            stable, high = (
                admin.list_partition_offsets(latest, level)
                for level in ("read_committed", "read_uncommitted")
            )
        return [part for part in latest if stable[part].offset < high[part].offset]

    def _start(self, number):
        return self._running.enter_context(
            Service(*self._command, "--state", self._folder / str(number))
        )

    def _revive(self, node):
        def is_in_sync():
            with self.cluster.admin() as admin:
                partitions = [p for topic in admin.describe_topics() for p in topic["partitions"]]
            return all(node.number in partition["isr_nodes"] for partition in partitions)

        node.start()
        until(is_in_sync, "the broker to catch up")

    def _replace_exited_workers(self):
        for number, worker in enumerate(self.workers):
            if worker.process.poll() is not None:
                print(f"A worker exited: {worker.log.splitlines()[-1]}")
                self.exits += 1
                self.workers[number] = self._start(number)


def miscounts(found, count):
    """How many of `count` distinct things are missing, and how many are there twice."""
    return f"{count - len(set(found))} / {len(found) - len(set(found))}"


def delays(scores, sent_at):
    """The median and the longest time from an event to the transaction that holds its score."""
    seconds = [score.timestamp / 1000 - sent_at[score.key.decode()] for score in scores]
    return f"{statistics.median(seconds):.1f} / {max(seconds):.0f}"


def main(libraries=LIBRARIES, rounds=ROUNDS):
    print_header(
        "Client", "Faults", "Events / labels / bad records", "The group's totals differ by",
        "Scores lost / doubled", "Dead letters lost / doubled", "Models", "Exits",
        "Open transactions", "Median / longest delay, s",
    )  # fmt: skip
    for library in libraries:
        with ExitStack() as running:
            folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
            cluster = running.enter_context(Cluster(folder / "kafka"))
            soak = Soak(cluster, library, folder, running)
            summary, sent = soak.run(rounds)[-1], soak.feed.sent
            time.sleep(2)  # The last markers follow the last commit.
            if not (held := soak.open_transactions()):
                scores = committed_messages(cluster, soak.scores)
                letters = [letter["record"] for letter in consume(cluster, soak.dead)]
            kinds = ("events", "learned", "rejected")
            print_row(
                library,
                ", ".join(f"{count} {fault}" for fault, count in soak.faults.items()),
                " / ".join(f"{sent[kind]:,}" for kind in kinds),
                " / ".join(str(summary[kind] - sent[kind]) for kind in kinds),
                "unread" if held else miscounts([score.key for score in scores], sent["events"]),
                "unread" if held else miscounts(letters, sent["rejected"]),
                len({fingerprint(load(folder / str(number))) for number in range(3)}),
                soak.exits,
                ", ".join(f"{part.topic}/{part.partition}" for part in held) or "none",
                "unread" if held else delays(scores, soak.feed.sent_at),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", choices=LIBRARIES, action="append")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    main(arguments.client or LIBRARIES, arguments.rounds)
