"""Group membership and transactions on kafka-python."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor

from stream_logit.streams.kafka.client import (
    CONNECT_SECONDS,
    LARGEST_MESSAGE_BYTES,
    SESSION_SECONDS,
    TRANSACTION_SECONDS,
    KafkaError,
    Message,
    Partition,
)

if TYPE_CHECKING:
    from stream_logit.streams.kafka.kafka_python import KafkaPythonClient


class KafkaPythonMember(ConsumerRebalanceListener):
    def __init__(self, client: "KafkaPythonClient", group: str, topics: Sequence[str]) -> None:
        self.rebalances = 0
        self._translating = client.translating
        self._client, self._group, self._topics = client, group, list(topics)
        self._subscribe()

    def _subscribe(self) -> None:
        self._seconds_outside = 0.0
        self._consumer = self._client.consumer(
            group_id=self._group,
            auto_offset_reset="latest",
            partition_assignment_strategy=[RangePartitionAssignor],
            session_timeout_ms=1000 * SESSION_SECONDS,
            heartbeat_interval_ms=500,
            metadata_max_age_ms=5000,
            retry_backoff_ms=100,
        )
        self._native = self._consumer.native
        self._native.subscribe(self._topics, listener=self)

    # The library calls these three on its own thread, where they may not use the network.
    def on_partitions_assigned(self, assigned: Any) -> None:
        self._native.pause(*assigned)
        self.rebalances += 1 + self.rebalances % 2

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.rebalances += self.rebalances % 2

    on_partitions_lost = on_partitions_revoked

    def poll(self, seconds: float) -> None:
        self._consumer.poll(seconds)
        self._seconds_outside = 0.0 if self.rebalances % 2 else self._seconds_outside + seconds
        # A join that new partitions set off is lost for good if it ends between two polls. No
        # rebalance takes much longer than a session, so after that we start again.
        if self._seconds_outside > self._native.config["session_timeout_ms"] / 1000 + 3:
            lost = self._consumer
            self._subscribe()
            lost.close()

    def partitions(self) -> list[Partition]:
        return [Partition(*partition) for partition in self._native.assignment()]

    def committed(self, partitions: Iterable[Partition]) -> dict[Partition, int | None]:
        ask, patience = self._native.committed, 1000 * CONNECT_SECONDS
        with self._translating():
            return {part: ask(TopicPartition(*part), timeout_ms=patience) for part in partitions}

    def token(self) -> Any:
        return self._native.group_metadata()

    def close(self) -> None:
        self._consumer.close()


class KafkaPythonTransactor:
    def __init__(self, client: "KafkaPythonClient", id: str) -> None:
        self._translating = client.translating
        self._producer = client.producer(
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
        """The library waits for ever while a broker is down."""
        outcome: Future[None] = Future()

        def attempt() -> None:
            try:
                request()
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, name="kafka-transaction", daemon=True).start()
        with self._translating():
            try:
                outcome.result(TRANSACTION_SECONDS + 1)
            except TimeoutError:
                raise KafkaError("Kafka did not answer a transaction in time") from None
