"""Reading, and membership of a group."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor

from stream_logit.streams.kafka.kafka_python.connection import Connection
from stream_logit.streams.kafka.protocols import (
    CONNECT_SECONDS,
    FETCH_WAIT_MS,
    SESSION_SECONDS,
    Fetched,
    Partition,
)

_GETTERS = [attrgetter(name) for name in ("offset", "value", "leader_epoch", "key")]


class KafkaPythonConsumer:
    def __init__(self, connection: Connection, **overrides: Any) -> None:
        config = {
            "auto_offset_reset": "none",
            "enable_auto_commit": False,
            "isolation_level": "read_committed",
            "max_poll_records": 10_000,
            "fetch_max_bytes": 16 << 20,
            "max_partition_fetch_bytes": 2 << 20,
            "fetch_max_wait_ms": FETCH_WAIT_MS,
            # A poll sleeps this long when a fetch completes just as it looks for one.
            "retry_backoff_ms": 10,
        }
        self.native = connection.build(KafkaConsumer, **config | overrides)
        self._translating = connection.translating

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self.native.assign([TopicPartition(*partition) for partition in positions])
        for partition, offset in positions.items():
            self.native.seek(TopicPartition(*partition), offset)

    def pause(self, partitions: Collection[Partition]) -> None:
        self.native.pause(*(TopicPartition(*partition) for partition in partitions))

    def resume(self, partitions: Collection[Partition]) -> None:
        self.native.resume(*(TopicPartition(*partition) for partition in partitions))

    def poll(self, seconds: float) -> list[Fetched]:
        with self._translating():
            polled = self.native.poll(1000 * seconds)
        return [
            Fetched.of(Partition(*part), records, *_GETTERS) for part, records in polled.items()
        ]

    def positions(self) -> dict[Partition, int]:
        with self._translating():
            found = {part: self.native.position(part, 0) for part in self.native.assignment()}
        return {Partition(*part): offset for part, offset in found.items() if offset is not None}

    def close(self) -> None:
        self.native.close(autocommit=False, timeout_ms=1000)


class KafkaPythonMember(ConsumerRebalanceListener):
    def __init__(self, connection: Connection, group: str, topics: Sequence[str]) -> None:
        self.generation: object | None = None
        self._translating = connection.translating
        self._connection, self._group, self._topics = connection, group, list(topics)
        self._subscribe()

    def _subscribe(self) -> None:
        self._seconds_outside = 0.0
        self._consumer = KafkaPythonConsumer(
            self._connection,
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
        self.generation = object()

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.generation = None

    on_partitions_lost = on_partitions_revoked

    def poll(self, seconds: float) -> None:
        self._consumer.poll(seconds)
        self._seconds_outside = 0.0 if self.generation else self._seconds_outside + seconds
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
