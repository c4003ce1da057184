"""The command line, driven as users drive it."""

import itertools
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from scipy.special import expit

COMMAND = [sys.executable, "-m", "stream_logit"]
SHORT_SESSION = ["--kafka-setting", "session.timeout.ms=3000"]


def until(attempt, what, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Service:
    """`stream-logit` in the background."""

    def __init__(self, *arguments, program=COMMAND, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*program, *map(str, arguments)],
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": self._log}
            | options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def url(self):
        def find():
            assert self.process.poll() is None, self.log
            return re.search(r"http://[\d.]+:\d+", self.log)

        return until(find, "the server")[0]

    @property
    def share(self):
        """The partitions that a group last gave it."""
        lines = re.findall(r"info: reading (no partition|\S+/\d.*)", self.log)
        return re.findall(r"[\w.-]+/\d+", lines[-1]) if lines else []

    def request(self, path, body=None):
        """The status and the text of the answer."""
        body = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(self.url + path, body, timeout=60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, labels=".*"):
        """The sum over a metric's series."""
        line = rf"^stream_logit_{name}(?:{{{labels}}})? (\S+)$"
        return sum(map(float, re.findall(line, self.request("/metrics")[1], re.M)))

    def wait_for(self, name, at_least):
        until(lambda: self.metric(name) >= at_least, f"{name} to reach {at_least}")

    def finish(self, timeout=120):
        """The summary of a run with --json that ends well."""
        output, _ = self.process.communicate(timeout=timeout)
        assert self.process.returncode == 0, self.log
        return json.loads(output)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.finish()

    def kill(self):
        self.process.kill()
        self.process.wait()


def run(*arguments, **options):
    with Service("run", *arguments, "--json", **options) as service:
        return service.finish()


def failure(*arguments, **options):
    """The one line that a command leaves when it fails."""
    with Service(*arguments, **options) as service:
        assert service.process.wait(90) == 1, service.log
        assert "Traceback" not in service.log
        (line,) = [line for line in service.log.splitlines() if " info: " not in line]
        return line


def click_stream(size, seed=0, intercept=-1.0):
    """Labelled events with ids and a time, ten to the second."""
    rng = np.random.default_rng(seed)
    Z, sites = rng.normal(size=(size, 3)), rng.integers(5, size=size)
    labels = rng.random(size) < expit(Z @ [1.0, -1.0, 0.5] + 0.4 * (sites - 2) + intercept)
    rows = zip(
        (Z * [20, 1, 1] + [100, 0, 0]).round(4).tolist(),
        sites.tolist(),
        labels.tolist(),
        strict=True,
    )
    return [
        {
            "id": f"e{i}",
            "t": 1.7e9 + i / 10,
            "price": a,
            "b": b,
            "c": c,
            "site": f"s{site}",
            "label": y,
        }
        for i, ((a, b, c), site, y) in enumerate(rows)
    ]


def without(event, *names):
    return {name: value for name, value in event.items() if name not in names}


def write_lines(path, records, mode="wb"):
    with Path(path).open(mode) as file:
        file.writelines(_encoded(record) + b"\n" for record in records)
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def produce(broker, topic, records, keyed=True, partition=None):
    producer = KafkaProducer(bootstrap_servers=broker.address, linger_ms=20, batch_size=1 << 17)
    for record in records:
        key = (
            record["id"].encode() if keyed and isinstance(record, dict) and "id" in record else None
        )
        producer.send(topic, _encoded(record), key, partition=partition)
    producer.close()


def consume(broker, topic):
    """Every committed record of a topic."""
    return [json.loads(message.value) for message in committed_messages(broker, topic)]


def committed_messages(broker, topic):
    consumer = KafkaConsumer(bootstrap_servers=broker.address, isolation_level="read_committed")
    partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
    consumer.assign(partitions)
    consumer.seek_to_beginning()
    with broker.admin() as admin:
        ends = admin.list_partition_offsets(dict.fromkeys(partitions, -1), "read_uncommitted")
    messages, deadline = [], time.monotonic() + 120
    while any(consumer.position(part) < end.offset for part, end in ends.items()):
        assert time.monotonic() < deadline, f"a transaction on {topic} stays open"
        messages += itertools.chain(*consumer.poll(200).values())
    consumer.close()
    return messages


def _encoded(record):
    return record if isinstance(record, bytes) else json.dumps(record).encode()
