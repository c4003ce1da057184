"""Questions about topics, and changes to them."""

import contextlib
import uuid
from collections.abc import Iterable, Mapping, Sequence

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec

from stream_logit.streams.kafka.kafka_python.connection import Connection
from stream_logit.streams.kafka.protocols import REQUEST_SECONDS, Partition, Topic


class KafkaPythonAdmin:
    def __init__(self, connection: Connection) -> None:
        # The library asks for leaders at each request, but looks them up in a list of brokers
        # that it keeps for five minutes. One that was down when the list was made is unknown.
        self.native = connection.build(
            KafkaAdminClient, request_timeout_ms=1000 * REQUEST_SECONDS, metadata_max_age_ms=1000
        )
        self._translating = connection.translating

    def broker_count(self) -> int:
        with self._translating():
            return len(self.native.describe_cluster()["brokers"])

    def configs(self, topic: str) -> dict[str, str]:
        """The library gives none, and no error, when the broker refuses."""
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        with self._translating():
            found = self.native.describe_configs([resource], config_filter="all")
        return {name: config["value"] for name, config in found["topic"][topic].items()}

    def topic_names(self) -> list[str]:
        with self._translating():
            return self.native.list_topics()

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        found = {}
        with self._translating():
            for topic in self.native.describe_topics(list(topics)):
                error = errors.for_code(topic["error_code"])
                if error is errors.NoError:
                    identity = uuid.UUID(str(topic.get("topic_id") or uuid.UUID(int=0)))
                    replicas = [partition["replica_nodes"] for partition in topic["partitions"]]
                    found[topic["name"]] = Topic.of(identity.int, replicas)
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(topic["name"])
        return found

    def offsets(
        self, partitions: Iterable[Partition], *, end: bool, committed: bool = True
    ) -> dict[Partition, int]:
        which = OffsetSpec.LATEST if end else OffsetSpec.EARLIEST
        wanted = {TopicPartition(*partition): which for partition in partitions}
        with self._translating():
            found = self.native.list_partition_offsets(
                wanted, "read_committed" if committed else "read_uncommitted"
            )
        return {Partition(*partition): result.offset for partition, result in found.items()}

    def offsets_at(self, partitions: Iterable[Partition], time: float) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): round(1000 * time) for partition in partitions}
        with self._translating():
            found = self.native.list_partition_offsets(wanted, "read_committed")
        return {Partition(*part): at.offset for part, at in found.items() if at.offset >= 0}

    def delete_before(self, partition: Partition, offset: int) -> None:
        with self._translating():
            self.native.delete_records({TopicPartition(*partition): offset})

    def create(
        self, topic: str, partitions: int | None, replicas: int | None, configs: Mapping[str, str]
    ) -> None:
        layout = {"num_partitions": partitions or -1, "configs": dict(configs)}
        with self._translating(), contextlib.suppress(errors.TopicAlreadyExistsError):
            self.native.create_topics({topic: layout | {"replication_factor": replicas or -1}})

    def close(self) -> None:
        self.native.close()
