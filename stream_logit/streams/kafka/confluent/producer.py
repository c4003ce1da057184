"""Writing, with or without transactions."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError as Code
from confluent_kafka import KafkaException, TopicPartition

from stream_logit.streams.kafka import deadline
from stream_logit.streams.kafka.confluent.connection import Connection
from stream_logit.streams.kafka.protocols import (
    DELIVERY_SECONDS,
    LARGEST_MESSAGE_BYTES,
    TRANSACTION_SECONDS,
    KafkaError,
    Message,
    Partition,
)


class ConfluentProducer:
    def __init__(
        self, connection: Connection, batch_bytes: int, overrides: Mapping[str, Any] | None = None
    ) -> None:
        config = {
            "enable.idempotence": True,
            "compression.type": connection.settings.compression or "none",
            "partitioner": "murmur2_random",  # As in Java and kafka-python.
            "message.timeout.ms": 1000 * DELIVERY_SECONDS,
            "batch.size": batch_bytes,
            **(overrides or {}),
        }
        self.native: kafka.Producer = connection.build(kafka.Producer, config)
        self._translating = connection.translating
        self._error: Code | None = None

    def send(
        self, topic: str, key: bytes | None, value: bytes | None, partition: int | None = None
    ) -> None:
        give_up_at, number = None, -1 if partition is None else partition
        while True:
            try:
                return self.native.produce(topic, value, key, number, on_delivery=self._delivered)
            except KafkaException:
                with self._translating():
                    raise
            except BufferError:
                give_up_at = give_up_at or time.monotonic() + DELIVERY_SECONDS
                if time.monotonic() > give_up_at:
                    raise KafkaError("the producer's queue stays full") from None
                self.native.poll(0.1)

    def flush(self, seconds: float) -> bool:
        with self._translating():
            waiting = self.native.flush(seconds)
            if self._error:
                raise KafkaException(self._error)
        return not waiting

    def close(self) -> None:
        deadline.close_soon(self._close)

    def _close(self) -> None:
        self.native.flush(1)
        self.native.purge()
        self.native.close()

    def _delivered(self, error: Code | None, _: kafka.Message) -> None:
        self._error = self._error or error


class ConfluentTransactor:
    def __init__(self, connection: Connection, id: str, batch_bytes: int) -> None:
        # Closing cannot abort a commit that timed out, and need not: the next transactor ends it.
        warnings.filterwarnings("ignore", "Producer abort_transaction failed", RuntimeWarning)
        self._translating = connection.translating
        self._producer = ConfluentProducer(
            connection,
            batch_bytes,
            {
                "transactional.id": id,
                "transaction.timeout.ms": 1000 * TRANSACTION_SECONDS,
                "message.timeout.ms": 1000 * TRANSACTION_SECONDS,
                "message.max.bytes": LARGEST_MESSAGE_BYTES,
                "retry.backoff.ms": 10,
            },
        )
        try:
            self._in_time(lambda: self._producer.native.init_transactions(TRANSACTION_SECONDS))
        except KafkaError:
            self.close()
            raise

    def commit(
        self, messages: Iterable[Message], offsets: Mapping[Partition, int], token: Any
    ) -> None:
        native = self._producer.native
        marks = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]

        def transact() -> None:
            native.begin_transaction()
            for message in messages:
                self._producer.send(*message)
            if marks:
                native.send_offsets_to_transaction(marks, token, TRANSACTION_SECONDS)
            native.commit_transaction(TRANSACTION_SECONDS)

        self._in_time(transact)

    def close(self) -> None:
        """Not while a call hangs, as that would free what the call is using."""
        self._call.add_done_callback(lambda _: self._producer.close())

    def _in_time(self, request: Callable[[], None]) -> None:
        self._call = deadline.start(request)
        with self._translating():
            deadline.await_transaction(self._call)
