"""A topic as a sink: one JSON object for each row, at least once."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator

import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.streams.failure_latch import FailureLatch
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.client import DELIVERY_SECONDS, KafkaError
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.survey import OUTAGE_SECONDS, ensure_topic
from stream_logit.streams.options import ClientSettings

MAX_RECORDS_IN_FLIGHT = 20_000
MAX_BYTES_IN_FLIGHT = 16 << 20

log = logging.getLogger(__name__)


def keyed_records(records: pl.DataFrame) -> Iterator[tuple[bytes | None, bytes]]:
    values = records.write_ndjson().encode().splitlines()
    keys = [None] * len(values)
    if "id" in records.columns:
        keys = records["id"].cast(pl.String).cast(pl.Binary).to_list()
    return zip(keys, values, strict=True)


def only_topic(address: Address) -> str:
    if len(address.topics) > 1:
        raise StreamLogitError("records can go to one topic only")
    return address.topics[0]


class TopicSink:
    def __init__(
        self, address: Address, settings: ClientSettings, partitions: int | None = None
    ) -> None:
        """Creates the topic if it is absent, by default with the broker's number of partitions."""
        self._topic = only_topic(address)
        client = connect(address.servers, settings)
        with contextlib.closing(client.admin()) as admin:
            ensure_topic(admin, self._topic, partitions)
        self._producer = client.producer()
        self._records = self._bytes = 0
        self._latch = FailureLatch(f"records did not reach the topic {self._topic!r}", KafkaError)

    def write(self, records: pl.DataFrame) -> None:
        self.send(keyed_records(records))

    def send(self, messages: Iterable[tuple[bytes | None, bytes]]) -> None:
        """Send (key, value) pairs, waiting whenever too many are in flight."""
        with self._latch.guard():
            for key, value in messages:
                self._producer.send(self._topic, key, value)
                self._records += 1
                self._bytes += len(value)
                if self._records >= MAX_RECORDS_IN_FLIGHT or self._bytes >= MAX_BYTES_IN_FLIGHT:
                    self._await_delivery()

    def commit(self) -> State:
        with self._latch.guard():
            self._await_delivery()
        return {}

    def close(self) -> None:
        self._producer.close()

    def _await_delivery(self) -> None:
        start, warned = time.monotonic(), False
        while not self._producer.flush(0.2):
            waited = time.monotonic() - start
            if waited > DELIVERY_SECONDS:
                raise KafkaError(f"no answer for {DELIVERY_SECONDS} seconds")
            if waited > OUTAGE_SECONDS and not warned:
                log.warning("waiting for Kafka to take records for %r", self._topic)
                warned = True
        self._records = self._bytes = 0
