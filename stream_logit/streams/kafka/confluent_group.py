"""Group membership and transactions on confluent-kafka."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from confluent_kafka import TopicPartition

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
    from stream_logit.streams.kafka.confluent import ConfluentClient


class ConfluentMember:
    def __init__(self, client: "ConfluentClient", group: str, topics: Sequence[str]) -> None:
        self.rebalances = 0
        self._translating = client.translating
        self._consumer = client.consumer(
            {
                "group.id": group,
                "auto.offset.reset": "latest",
                "partition.assignment.strategy": "range",
                "session.timeout.ms": 1000 * SESSION_SECONDS,
                "heartbeat.interval.ms": 500,
                "topic.metadata.refresh.interval.ms": 5000,
            }
        )
        self._native = self._consumer.native
        self._native.subscribe(list(topics), self._assigned, self._revoked, self._revoked)

    def _assigned(self, _: Any, partitions: list[TopicPartition]) -> None:
        self._native.assign(partitions)
        self._native.pause(partitions)
        self.rebalances += 1 + self.rebalances % 2

    def _revoked(self, *_: Any) -> None:
        self.rebalances += self.rebalances % 2

    def poll(self, seconds: float) -> None:
        self._consumer.poll(seconds)

    def partitions(self) -> list[Partition]:
        return [Partition(part.topic, part.partition) for part in self._native.assignment()]

    def committed(self, partitions: Iterable[Partition]) -> dict[Partition, int | None]:
        wanted = [TopicPartition(*partition) for partition in partitions]
        with self._translating():
            found = self._native.committed(wanted, CONNECT_SECONDS) if wanted else []
        if failed := [part.error for part in found if part.error]:
            raise KafkaError(f"cannot read the group's offsets: {failed[0].str()}")
        return {Partition(p.topic, p.partition): p.offset if p.offset >= 0 else None for p in found}

    def token(self) -> Any:
        return self._native.consumer_group_metadata()

    def close(self) -> None:
        self._consumer.close()


class ConfluentTransactor:
    def __init__(self, client: "ConfluentClient", id: str) -> None:
        self._translating = client.translating
        self._producer = client.producer(
            {
                "transactional.id": id,
                "transaction.timeout.ms": 1000 * TRANSACTION_SECONDS,
                "message.timeout.ms": 1000 * TRANSACTION_SECONDS,
                "message.max.bytes": LARGEST_MESSAGE_BYTES,
                "retry.backoff.ms": 10,
            }
        )
        with self._translating():
            self._producer.native.init_transactions(TRANSACTION_SECONDS)

    def commit(
        self, messages: Iterable[Message], offsets: Mapping[Partition, int], token: Any
    ) -> None:
        native = self._producer.native
        marks = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        with self._translating():
            native.begin_transaction()
            for message in messages:
                self._producer.send(*message)
            if marks:
                native.send_offsets_to_transaction(marks, token, TRANSACTION_SECONDS)
            native.commit_transaction(TRANSACTION_SECONDS)

    def close(self) -> None:
        self._producer.close()
