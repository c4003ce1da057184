"""`run` on a real broker, beside loops with river: `python -m benchmarks.topics [SIZE]`."""

import itertools
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema

from benchmarks.events import COLUMNS, RIVER_LOOP, print_costs
from benchmarks.files import fresh_run
from benchmarks.payments import json_lines, payments
from benchmarks.payments_avro import SCHEMA, avro_records
from benchmarks.processes import cost_of, numeric_frame
from benchmarks.timing import print_header
from stream_logit.streams.options import LIBRARIES
from tests.support.broker import Broker
from tests.support.registry import Registry

_WARM_UP = 20_000


def flat_lines(size):
    return numeric_frame(size, 10).write_ndjson().encode().splitlines()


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


def on_payments(broker, registry, scores, size):
    id = registry.client().register_schema("payments", Schema(json.dumps(SCHEMA), "AVRO"))
    for name, records, options in [
        ("JSON", json_lines(payments(size + _WARM_UP)), []),
        ("Avro", avro_records(payments(size + _WARM_UP), id), ["--schema-registry", registry.url]),
    ]:
        first = filled_topic(broker, itertools.islice(records, _WARM_UP))
        cost_of(*draining(broker, first, "confluent", *options))  # It compiles what is missing.
        topic = filled_topic(broker, records)
        for library in LIBRARIES:
            ours = cost_of(*draining(broker, topic, library, "--output", scores, *options))
            source = library, broker.address, topic, str(size)
            theirs = cost_of(*RIVER_LOOP, name.lower(), *source, scores)
            scores.unlink()
            print_costs(f"Payments in {name}", library, size=size, ours=ours, theirs=theirs)


def on_numbers(broker, size):
    topic = filled_topic(broker, flat_lines(size))
    for library in LIBRARIES:
        ours = cost_of(*draining(broker, topic, library))
        source = library, broker.address, topic, str(size)
        theirs = cost_of(sys.executable, "-m", "benchmarks.users_loop", *source)
        print_costs("Ten numbers in JSON", library, size=size, ours=ours, theirs=theirs)


def main(size=600_000):
    """Whole processes, start-up included."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        closing(Registry()) as registry,
    ):
        print_header("Topic", "Client", *COLUMNS)
        on_payments(broker, registry, Path(folder) / "scores.jsonl", size)
        on_numbers(broker, size)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
