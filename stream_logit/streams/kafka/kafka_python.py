"""The client interface on kafka-python."""

import contextlib
import json
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import OffsetSpec

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.client import (
    CONNECT_SECONDS,
    DELIVERY_SECONDS,
    FETCH_WAIT_MS,
    REQUEST_SECONDS,
    Fetched,
    KafkaError,
    OutOfRangeError,
    Partition,
    Topic,
)
from stream_logit.streams.kafka.connecting import cannot_connect, redact
from stream_logit.streams.kafka.kafka_python_group import KafkaPythonMember, KafkaPythonTransactor
from stream_logit.streams.kafka.kafka_python_log import connection_failures, most_telling
from stream_logit.streams.options import ClientSettings

_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_DEFAULTS |= KafkaProducer.DEFAULT_CONFIG


class KafkaPythonClient:
    def __init__(self, servers: Sequence[str], settings: ClientSettings) -> None:
        self._servers = servers
        self._settings = settings
        self._extra = dict(_typed_setting(*item) for item in settings.extra.items())

    def admin(self) -> "KafkaPythonAdmin":
        admin = self.build(KafkaAdminClient, request_timeout_ms=1000 * REQUEST_SECONDS)
        return KafkaPythonAdmin(admin, self)

    def consumer(self, **overrides: Any) -> "KafkaPythonConsumer":
        config = {
            "auto_offset_reset": "none",
            "enable_auto_commit": False,
            "isolation_level": "read_committed",
            "max_poll_records": 2000,
            "fetch_max_bytes": 16 << 20,
            "max_partition_fetch_bytes": 2 << 20,
            "fetch_max_wait_ms": FETCH_WAIT_MS,
            # A poll sleeps this long when a fetch completes just as it looks for one.
            "retry_backoff_ms": 10,
        }
        return KafkaPythonConsumer(self.build(KafkaConsumer, **config | overrides), self)

    def producer(self, **overrides: Any) -> "KafkaPythonProducer":
        compression = self._settings.compression
        config = {
            "compression_type": None if compression == "none" else compression,
            "batch_size": 128 << 10,
            "linger_ms": 5,
            "delivery_timeout_ms": 1000 * DELIVERY_SECONDS,
        }
        return KafkaPythonProducer(self.build(KafkaProducer, **config | overrides), self)

    def member(self, group: str, topics: Sequence[str]) -> KafkaPythonMember:
        return KafkaPythonMember(self, group, topics)

    def transactor(self, id: str) -> KafkaPythonTransactor:
        return KafkaPythonTransactor(self, id)

    def build(self, kind: Any, **config: Any) -> Any:
        """Connect one of the library's three clients, with the settings that it knows."""
        config = self._common_config() | config | self._extra
        with connection_failures() as causes:
            try:
                return kind(**{key: config[key] for key in config if key in kind.DEFAULT_CONFIG})
            except (errors.KafkaConfigurationError, ValueError, TypeError) as error:
                said = redact(error, self._settings)
                raise StreamLogitError(f"kafka-python refuses its settings: {said}") from None
            except (errors.KafkaError, OSError) as error:
                cause = most_telling([*causes, error])
                raise cannot_connect(self._servers, self._settings, cause) from None

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        """Turn the library's errors into ours."""
        try:
            yield
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
            raise OutOfRangeError(redact(error, self._settings)) from None
        except (errors.KafkaError, OSError) as error:
            raise KafkaError(redact(error, self._settings)) from None

    def _common_config(self) -> dict[str, Any]:
        settings = self._settings
        return {
            "bootstrap_servers": list(self._servers),
            "client_id": "stream-logit",
            "bootstrap_timeout_ms": 1000 * CONNECT_SECONDS,
            "reconnect_backoff_max_ms": 1000,
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
            "security_protocol": settings.security_protocol,
            "ssl_cafile": settings.tls_ca,
            "ssl_certfile": settings.tls_cert,
            "ssl_keyfile": settings.tls_key,
            "sasl_mechanism": settings.mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password,
        }


class KafkaPythonAdmin:
    def __init__(self, native: KafkaAdminClient, client: KafkaPythonClient) -> None:
        self.native = native
        self._translating = client.translating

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
                    found[topic["name"]] = Topic.of(identity.int, len(topic["partitions"]))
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

    def delete_before(self, partition: Partition, offset: int) -> None:
        with self._translating():
            self.native.delete_records({TopicPartition(*partition): offset})

    def create(
        self, topic: str, partitions: int | None, configs: Mapping[str, str] | None = None
    ) -> None:
        layout = {"num_partitions": partitions or -1, "configs": dict(configs or {})}
        with self._translating(), contextlib.suppress(errors.TopicAlreadyExistsError):
            self.native.create_topics({topic: layout | {"replication_factor": -1}})

    def close(self) -> None:
        self.native.close()


class KafkaPythonConsumer:
    def __init__(self, native: KafkaConsumer, client: KafkaPythonClient) -> None:
        self.native = native
        self._translating = client.translating

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self.native.assign([TopicPartition(*partition) for partition in positions])
        for partition, offset in positions.items():
            self.native.seek(TopicPartition(*partition), offset)

    def poll(self, seconds: float) -> list[Fetched]:
        with self._translating():
            polled = self.native.poll(1000 * seconds)
        return [
            Fetched(
                Partition(*partition),
                [record.offset for record in records],
                [record.value for record in records],
            )
            for partition, records in polled.items()
        ]

    def positions(self) -> dict[Partition, int]:
        with self._translating():
            found = {part: self.native.position(part, 0) for part in self.native.assignment()}
        return {Partition(*part): offset for part, offset in found.items() if offset is not None}

    def close(self) -> None:
        self.native.close(autocommit=False, timeout_ms=1000)


class KafkaPythonProducer:
    def __init__(self, native: KafkaProducer, client: KafkaPythonClient) -> None:
        self.native = native
        self._translating = client.translating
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
            with contextlib.suppress(errors.KafkaTimeoutError):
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


def _typed_setting(name: str, text: str) -> tuple[str, Any]:
    """The library wants each setting in the type of its default."""
    key = name.replace(".", "_")
    if key not in _DEFAULTS:
        raise StreamLogitError(f"kafka-python has no setting {name!r}")
    try:
        if key == "api_version":
            return key, tuple(map(int, text.split(".")))
        if text != "all" and (isinstance(_DEFAULTS[key], int | float) or key.endswith("_bytes")):
            return key, json.loads(text.lower())
    except ValueError:
        raise StreamLogitError(f"the setting {name!r} takes a number, true or false") from None
    return key, text
