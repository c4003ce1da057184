"""A topic as a sink: one JSON object for each row, at least once."""

import contextlib
import logging
import time
from collections.abc import Iterable
from itertools import compress

import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.streams.failure_latch import FailureLatch
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.protocols import DELIVERY_SECONDS, KafkaError
from stream_logit.streams.kafka.survey import OUTAGE_SECONDS
from stream_logit.streams.kafka.topics import OutputTopic, ensure_topic, is_compacted
from stream_logit.streams.kept import KEY, json_lines
from stream_logit.streams.options import ClientSettings

MAX_RECORDS_IN_FLIGHT = 20_000
MAX_BYTES_IN_FLIGHT = 16 << 20

KeyedValue = tuple[bytes | None, bytes]

log = logging.getLogger(__name__)


def encode_rows(rows: pl.DataFrame, topic: OutputTopic) -> tuple[list[KeyedValue], list[int]]:
    """The messages that fit in the topic, and the places of the rows that do not."""
    values, room = json_lines(rows).splitlines(), topic.room()
    key = next((pl.col(name) for name in (KEY, "id") if name in rows.columns), pl.lit(None))
    key = key.cast(pl.Binary)
    if is_compacted(topic.configs):  # It refuses a message without a key.
        key = pl.coalesce(key, pl.format("{}:{}", "partition", "offset").cast(pl.Binary))
    keys = rows.with_columns(id=key)["id"].to_list()
    messages = list(zip(keys, values, strict=True))
    if 2 * max(map(len, values), default=0) <= room:  # A key is shorter than its value.
        return messages, []
    fits = [len(key or b"") + len(value) <= room for key, value in messages]
    return list(compress(messages, fits)), [place for place, fit in enumerate(fits) if not fit]


def only_topic(address: Address) -> str:
    if len(address.topics) > 1:
        raise StreamLogitError("records can go to one topic only")
    return address.topics[0]


class TopicSink:
    def __init__(
        self, address: Address, settings: ClientSettings, partitions: int | None = None
    ) -> None:
        """Creates the topic if it is absent, by default with the broker's number of partitions."""
        name, client = only_topic(address), connect(address.servers, settings)
        with contextlib.closing(client.admin()) as admin:
            self._topic = ensure_topic(admin, name, partitions)
        self.max_row_bytes = self._topic.room()
        self._producer = client.producer(self.max_row_bytes)
        self._records = self._bytes = 0
        self._latch = FailureLatch(f"records did not reach the topic {name!r}", KafkaError)

    def write(self, records: pl.DataFrame) -> list[int]:
        messages, too_large = encode_rows(records, self._topic)
        self.send(messages)
        return too_large

    def send(self, messages: Iterable[KeyedValue]) -> None:
        """Send (key, value) pairs, waiting whenever too many are in flight."""
        with self._latch.guard():
            for key, value in messages:
                self._producer.send(self._topic.name, key, value)
                self._records += 1
                self._bytes += len(value)
                if self._records >= MAX_RECORDS_IN_FLIGHT or self._bytes >= MAX_BYTES_IN_FLIGHT:
                    self._await_delivery()

    def commit(self) -> State:
        with self._latch.guard():
            self._await_delivery()
        return {}

    def release(self) -> None:
        """It holds no claim on its topic."""

    def close(self) -> None:
        self._producer.close()

    def _await_delivery(self) -> None:
        start, warned = time.monotonic(), False
        while not self._producer.flush(0.2):
            waited = time.monotonic() - start
            if waited > DELIVERY_SECONDS:
                raise KafkaError(f"no answer for {DELIVERY_SECONDS} seconds")
            if waited > OUTAGE_SECONDS and not warned:
                log.warning("waiting for Kafka to take records for %r", self._topic.name)
                warned = True
        self._records = self._bytes = 0
