"""Latency on a real broker, nearly idle and at half load: `python -m benchmarks.latency`."""

import http.client
import itertools
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.payments import json_lines, payments
from benchmarks.processes import cost_of
from benchmarks.timing import print_header, print_row
from benchmarks.topics import draining, filled_topic
from stream_logit.streams.options import LIBRARIES
from tests.support.broker import Broker
from tests.support.service import Service

SECONDS = 10
FIRST_EVENTS = 20_000
"""Learned before the clock starts."""


def ask(address, bodies):
    """The seconds that `POST /predict` takes for each body. It runs in a process of its own."""
    connection, times = http.client.HTTPConnection(address), [[] for _ in bodies]
    stop_at = time.perf_counter() + SECONDS
    for body, own in itertools.cycle(zip(bodies, times, strict=True)):
        if (start := time.perf_counter()) > stop_at:
            break
        connection.request("POST", "/predict", body)
        assert connection.getresponse().read().count(b"probability") == body.count(b"amount")
        own.append(time.perf_counter() - start)
        time.sleep(0.005)
    return times


def latency(broker, lines, library, rate, asker):
    """Seconds from sending an event to reading its score, and at `/predict` for 1 and for 100."""
    events, scores = filled_topic(broker, lines[:FIRST_EVENTS]), broker.create_topic()
    options = ["--output", broker.url(scores), "--kafka-client", library, "--no-state", "--port", 0]
    settings = {"bootstrap.servers": broker.address}
    producer = Producer(settings | {"linger.ms": 0})
    consumer = Consumer(settings | {"group.id": "unused", "fetch.wait.max.ms": 20})
    bodies, unsent = [lines[0], b"[%b]" % b",".join(lines[:100])], itertools.cycle(lines)
    sent_at, scored_at = [], []

    with Service("run", broker.url(events), *options) as service:
        service.wait_for("events_total", FIRST_EVENTS)
        consumer.assign([TopicPartition(scores, 0, OFFSET_BEGINNING)])
        assert len(consumer.consume(FIRST_EVENTS, 30)) == FIRST_EVENTS
        answers = asker.submit(ask, service.url.removeprefix("http://"), bodies)
        start = time.perf_counter()
        while (now := time.perf_counter()) < start + SECONDS or len(scored_at) < len(sent_at):
            assert now < start + 10 * SECONDS, "the scores did not all arrive"
            due = int(min(now - start, SECONDS) * rate) - len(sent_at)
            for line in itertools.islice(unsent, due):
                producer.produce(events, line)
            sent_at += [now] * due
            producer.poll(0)
            count = len(consumer.consume(10_000, 0.002))
            scored_at += [time.perf_counter()] * count
        to_answer = answers.result()
    consumer.close()
    return [np.subtract(scored_at, sent_at), *to_answer]


def main():
    lines = list(json_lines(payments(200_000)))
    kinds = "Event to score", "`POST /predict`, one event", "100 candidates"
    print_header("Client", "Events a second", *(f"{kind}: median, 99%, ms" for kind in kinds))
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        ProcessPoolExecutor(1, get_context("spawn")) as asker,
    ):
        topic = filled_topic(broker, lines)
        asker.submit(time.sleep, 0).result()
        for library in LIBRARIES:
            output = ["--output", broker.url(broker.create_topic())]
            half_load = len(lines) / cost_of(*draining(broker, topic, library, *output)).seconds / 2
            for rate in (50, round(half_load, -3)):
                times = latency(broker, lines, library, rate, asker)
                quantiles = (1000 * np.quantile(own, [0.5, 0.99]) for own in times)
                print_row(library, f"{rate:,.0f}", *(f"{a:.1f}, {b:.1f}" for a, b in quantiles))


if __name__ == "__main__":
    main()
