"""`run` on a real broker: throughput, latency and groups. `python -m benchmarks.topics`."""

import http.client
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.files import fresh_run
from benchmarks.processes import best_costs, cost_of, numeric_frame
from benchmarks.timing import print_header, print_row
from stream_logit.streams.options import LIBRARIES
from tests.support.broker import Broker
from tests.support.service import Service

SIZE = 1_000_000


def filled_topic(broker, lines, partitions=1):
    topic = broker.create_topic(partitions)
    producer = Producer({"bootstrap.servers": broker.address, "queue.buffering.max.messages": 0})
    for i, line in enumerate(lines):
        producer.produce(topic, line, partition=i % partitions)
        producer.poll(0)
    producer.flush()
    return topic


def draining(broker, topic, library, *options):
    arguments = ["--exit-at-end", "--port", "0", "--kafka-client", library, *options]
    return fresh_run(broker.url(topic), *arguments)


def throughput(broker, lines):
    """Whole processes, start-up included."""
    print_header("Client", "Events", "Ours, s", "The users' loop, s", "Speed-up", "Our peak, MB")
    for size in (50_000, len(lines)):
        topic = filled_topic(broker, lines[:size])
        for library in LIBRARIES:
            loop = [
                sys.executable,
                "-m",
                "benchmarks.users_loop",
                library,
                broker.address,
                topic,
                str(size),
            ]
            ours, theirs = best_costs(draining(broker, topic, library), loop, repeats=2)
            times = [f"{cost.seconds:.1f}" for cost in (ours, theirs)]
            ratio = f"{theirs.seconds / ours.seconds:.1f}x"
            print_row(library, f"{size:,}", *times, ratio, f"{ours.peak_megabytes:.0f}")


def group_cost(broker, lines):
    """Start-up is taken off. Once warm means after the first 300,000 of 2 million events."""
    print_header("Client", "Stage", "One process, µs of CPU an event", "Three workers", "Ratio")
    sizes = 0, 300_000, 2 * len(lines)
    topics = [filled_topic(broker, (2 * lines)[:size], 6) for size in sizes]

    def cpu(topic, library, workers):
        group = ["--group", uuid.uuid4().hex] if workers > 1 else []
        with ThreadPoolExecutor(workers) as pool:
            runs = [
                pool.submit(cost_of, *draining(broker, topic, library, *group))
                for _ in range(workers)
            ]
        return sum(run.result().cpu_seconds for run in runs)

    for library in LIBRARIES:
        costs = np.array([[cpu(topic, library, workers) for workers in (1, 3)] for topic in topics])
        for stage, first in {"From a cold start": 0, "Once warm": 1}.items():
            alone, together = (costs[-1] - costs[first]) / (sizes[-1] - sizes[first]) * 1e6
            print_row(library, stage, f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.2f}")


def latency(broker, lines, library, rate):
    """Milliseconds from sending an event to reading its score, and for `POST /predict`."""
    events, scores, seconds = broker.create_topic(), broker.create_topic(), 8
    options = ["--output", broker.url(scores), "--kafka-client", library, "--no-state", "--port", 0]
    settings = {"bootstrap.servers": broker.address}
    producer = Producer(settings | {"linger.ms": 0})
    consumer = Consumer(settings | {"group.id": "unused", "fetch.wait.max.ms": 20})
    consumer.assign([TopicPartition(scores, 0, OFFSET_BEGINNING)])
    sent_at, to_score, to_answer = [], [], []

    def send():
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            for line in lines[len(sent_at) : int(elapsed * rate)]:
                sent_at.append(time.perf_counter())
                producer.produce(events, line)
            producer.poll(0)
            time.sleep(0.002)

    def ask(connection):
        while sender.is_alive():
            start = time.perf_counter()
            connection.request("POST", "/predict", lines[0])
            connection.getresponse().read()
            to_answer.append(time.perf_counter() - start)
            time.sleep(0.01)

    with Service("run", broker.url(events), *options) as service:
        producer.produce(events, lines[0])
        sent_at.append(0.0)
        service.wait_for("events_total", 1)
        connection = http.client.HTTPConnection(service.url.removeprefix("http://"))
        sender, asker = (
            threading.Thread(target=send),
            threading.Thread(target=ask, args=[connection]),
        )
        sender.start()
        asker.start()
        deadline = time.monotonic() + 10 * seconds
        while sender.is_alive() or len(to_score) < len(sent_at):
            assert time.monotonic() < deadline, "the scores did not all arrive"
            first = consumer.poll(0.1)
            for message in [first, *consumer.consume(10_000, 0)] if first else []:
                to_score.append(time.perf_counter() - sent_at[message.offset()])
        asker.join()
    producer.flush()
    consumer.close()
    return [
        f"{1000 * q:.1f}"
        for times in (to_score[1:], to_answer)
        for q in np.quantile(times, [0.5, 0.99])
    ]


def main():
    lines = numeric_frame(SIZE, 10).write_ndjson().encode().splitlines()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        throughput(broker, lines)
        group_cost(broker, lines)
        print_header(
            "Client",
            "Events a second",
            "Event to score, median ms",
            "99%",
            "`POST /predict`, median ms",
            "99%",
        )
        topic = filled_topic(broker, lines[:300_000])
        for library in LIBRARIES:
            output = ["--output", broker.url(broker.create_topic())]
            half_load = 300_000 / cost_of(*draining(broker, topic, library, *output)).seconds / 2
            for rate in (50, round(half_load, -3)):
                print_row(library, f"{rate:,.0f}", *latency(broker, lines, library, rate))


if __name__ == "__main__":
    main()
