"""Writing, with or without transactions."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from stream_logit.streams.kafka import deadline
from stream_logit.streams.kafka.kafka_python.connection import Connection
from stream_logit.streams.kafka.protocols import (
    DELIVERY_SECONDS,
    LARGEST_MESSAGE_BYTES,
    TRANSACTION_SECONDS,
    KafkaError,
    Message,
    Partition,
)


class _Producer(KafkaProducer):
    """The library's `close` gives up if a flush times out, and its thread then sends for ever."""

    def flush(self, timeout: float | None = None) -> None:
        with contextlib.suppress(errors.KafkaTimeoutError):
            super().flush(timeout)


class KafkaPythonProducer:
    def __init__(self, connection: Connection, batch_bytes: int, **overrides: Any) -> None:
        compression = connection.settings.compression
        config = {
            "compression_type": None if compression == "none" else compression,
            "batch_size": min(128 << 10, batch_bytes),
            "linger_ms": 5,
            "delivery_timeout_ms": 1000 * DELIVERY_SECONDS,
        }
        self.native = connection.build(_Producer, **config | overrides)
        self._translating = connection.translating
        self._sends: deque[Any] = deque()

    def send(
        self, topic: str, key: bytes | None, value: bytes | None, partition: int | None = None
    ) -> None:
        try:
            self._sends.append(self.native.send(topic, value, key, partition=partition))
        except errors.KafkaError:
            with self._translating():
                raise

    def flush(self, seconds: float) -> bool:
        with self._translating():
            self.native.flush(seconds)
            # The library's flush succeeds even when a send has expired.
            while self._sends and self._sends[0].is_done:
                if self._sends[0].failed():
                    raise self._sends[0].exception
                self._sends.popleft()
        return not self._sends

    def close(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            self.native.close(timeout=1)


class KafkaPythonTransactor:
    def __init__(self, connection: Connection, id: str, batch_bytes: int) -> None:
        self._translating = connection.translating
        self._producer = KafkaPythonProducer(
            connection,
            batch_bytes,
            transactional_id=id,
            transaction_timeout_ms=1000 * TRANSACTION_SECONDS,
            max_block_ms=1000 * TRANSACTION_SECONDS,
            max_request_size=LARGEST_MESSAGE_BYTES,
            retry_backoff_ms=10,
        )
        try:
            self._in_time(self._producer.native.init_transactions)
        except KafkaError:
            self.close()
            raise

    def commit(
        self, messages: Iterable[Message], offsets: Mapping[Partition, int], token: Any
    ) -> None:
        producer, native = self._producer, self._producer.native
        marks = {
            TopicPartition(*part): OffsetAndMetadata(at, "", -1) for part, at in offsets.items()
        }

        def transact() -> None:
            native.begin_transaction()
            for message in messages:
                producer.send(*message)
            # The library would commit without a record that it failed to send.
            if not producer.flush(TRANSACTION_SECONDS):
                raise KafkaError("the records of a transaction were not acknowledged")
            if marks:
                native.send_offsets_to_transaction(marks, token)
            native.commit_transaction()

        self._in_time(transact)

    def close(self) -> None:
        self._producer.close()

    def _in_time(self, request: Callable[[], None]) -> None:
        with self._translating():
            deadline.await_transaction(deadline.start(request))
