"""Reading, and membership of a group."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError as Code
from confluent_kafka import KafkaException, TopicPartition

from stream_logit.streams.kafka import deadline
from stream_logit.streams.kafka.confluent.connection import Connection, our_partition
from stream_logit.streams.kafka.protocols import (
    CONNECT_SECONDS,
    FETCH_WAIT_MS,
    SESSION_SECONDS,
    Fetched,
    KafkaError,
    Partition,
)

_BATCH, _PIECE = 10_000, 500
"""A call holds up the other threads while it makes its messages, so each takes a piece."""
_OUTAGES = (Code.UNKNOWN_TOPIC_OR_PART, Code._UNKNOWN_PARTITION, Code._TRANSPORT)
"""What a consumer reports in an outage, and recovers from."""


class ConfluentConsumer:
    def __init__(self, connection: Connection, overrides: Mapping[str, Any] | None = None) -> None:
        config = {
            "auto.offset.reset": "error",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "queued.max.messages.kbytes": 16 << 10,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": FETCH_WAIT_MS,
            "check.crcs": True,
            **(overrides or {}),
        }
        self.native: kafka.Consumer = connection.build(kafka.Consumer, config)
        # The library looks up a group even if it never joins one, and reads on if that is refused.
        self._harmless = (
            _OUTAGES if "group.id" in config else (*_OUTAGES, Code.GROUP_AUTHORIZATION_FAILED)
        )
        self._translating = connection.translating
        self._error: Code | None = None

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._error = None
        with self._translating():
            self.native.assign([TopicPartition(*part, at) for part, at in positions.items()])

    def pause(self, partitions: Collection[Partition]) -> None:
        with self._translating():
            self.native.pause(_theirs(partitions))

    def resume(self, partitions: Collection[Partition]) -> None:
        with self._translating():
            self.native.resume(_theirs(partitions))

    def poll(self, seconds: float) -> list[Fetched]:
        with self._translating():
            if error := self._error:
                self._error = None
                raise KafkaException(error)
            # A call for many waits out its time, so wait for one and take what else has come.
            first = self.native.poll(seconds)
            messages = [] if first is None else [first]
            while 0 < len(messages) <= _BATCH - _PIECE and (more := self.native.consume(_PIECE, 0)):
                messages += more
        if any(map(kafka.Message.error, messages)):
            errors = filter(None, map(kafka.Message.error, messages))
            self._error = next(
                (error for error in errors if error.code() not in self._harmless), None
            )
            messages = [message for message in messages if not message.error()]
        return list(_by_partition(messages))

    def positions(self) -> dict[Partition, int]:
        if self._error:  # The library may have stepped over what it could not read.
            return {}
        with self._translating():
            found = self.native.position(self.native.assignment())
        return {our_partition(part): part.offset for part in found if part.offset >= 0}

    def close(self) -> None:
        deadline.close_soon(self.native.close)


class ConfluentMember:
    def __init__(self, connection: Connection, group: str, topics: Sequence[str]) -> None:
        self.generation: object | None = None
        self._translating = connection.translating
        self._consumer = ConfluentConsumer(
            connection,
            {
                "group.id": group,
                "auto.offset.reset": "latest",
                "partition.assignment.strategy": "range",
                "session.timeout.ms": 1000 * SESSION_SECONDS,
                "heartbeat.interval.ms": 500,
                "topic.metadata.refresh.interval.ms": 5000,
            },
        )
        self._native = self._consumer.native
        self._native.subscribe(list(topics), self._assigned, self._revoked, self._revoked)

    def _assigned(self, _: Any, partitions: list[TopicPartition]) -> None:
        self._native.assign(partitions)
        self._native.pause(partitions)
        self.generation = object()

    def _revoked(self, *_: Any) -> None:
        self.generation = None

    def poll(self, seconds: float) -> None:
        self._consumer.poll(seconds)

    def partitions(self) -> list[Partition]:
        return list(map(our_partition, self._native.assignment()))

    def committed(self, partitions: Iterable[Partition]) -> dict[Partition, int | None]:
        wanted = _theirs(partitions)
        with self._translating():
            found = self._native.committed(wanted, CONNECT_SECONDS) if wanted else []
        if failed := [part.error for part in found if part.error]:
            raise KafkaError(f"cannot read the group's offsets: {failed[0].str()}")
        return {our_partition(p): p.offset if p.offset >= 0 else None for p in found}

    def token(self) -> Any:
        return self._native.consumer_group_metadata()

    def close(self) -> None:
        self._consumer.close()


def _by_partition(messages: list[kafka.Message]) -> Iterator[Fetched]:
    get: Any = kafka.Message  # Its getters are typed as optional, for messages that are errors.
    for topic, of_topic in groupby(sorted(messages, key=get.topic), get.topic):
        for number, run in groupby(sorted(of_topic, key=get.partition), get.partition):
            partition = Partition(topic, number)
            yield Fetched.of(partition, list(run), get.offset, get.value, get.leader_epoch, get.key)


def _theirs(partitions: Iterable[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]
