"""The client interface on confluent-kafka."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError as Code
from confluent_kafka import KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic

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
from stream_logit.streams.kafka.confluent_group import ConfluentMember, ConfluentTransactor
from stream_logit.streams.kafka.connecting import cannot_connect, redact
from stream_logit.streams.options import ClientSettings

_BATCH = 5000
_HARMLESS = (Code.UNKNOWN_TOPIC_OR_PART, Code._UNKNOWN_PARTITION, Code._TRANSPORT)
"""What a consumer reports in an outage, and recovers from."""

# Without a logger the library writes to standard error.
_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)


class ConfluentClient:
    def __init__(self, servers: Sequence[str], settings: ClientSettings) -> None:
        self._servers = servers
        self._settings = settings

    def admin(self) -> "ConfluentAdmin":
        causes: deque[str] = deque(maxlen=1)

        def note(error: Code) -> None:
            if error.code() not in (Code._ALL_BROKERS_DOWN, Code._TIMED_OUT):
                causes.append(error.str())

        admin = self.build(AdminClient, {"error_cb": note})
        try:
            admin.describe_cluster(request_timeout=CONNECT_SECONDS).result()
        except KafkaException as error:
            admin.poll(0)
            cause = causes[0] if causes else _text(error)
            raise cannot_connect(self._servers, self._settings, cause) from None
        return ConfluentAdmin(admin, self)

    def consumer(self, overrides: Mapping[str, Any] | None = None) -> "ConfluentConsumer":
        config = {
            "group.id": "stream-logit",  # Required, though the group is never joined.
            "auto.offset.reset": "error",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "queued.max.messages.kbytes": 16 << 10,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": FETCH_WAIT_MS,
            "check.crcs": True,
        }
        return ConfluentConsumer(self.build(kafka.Consumer, {**config, **(overrides or {})}), self)

    def producer(self, overrides: Mapping[str, Any] | None = None) -> "ConfluentProducer":
        config = {
            "enable.idempotence": True,
            "compression.type": self._settings.compression or "none",
            "partitioner": "murmur2_random",  # As in Java and kafka-python.
            "message.timeout.ms": 1000 * DELIVERY_SECONDS,
        }
        return ConfluentProducer(self.build(kafka.Producer, {**config, **(overrides or {})}), self)

    def member(self, group: str, topics: Sequence[str]) -> ConfluentMember:
        return ConfluentMember(self, group, topics)

    def transactor(self, id: str) -> ConfluentTransactor:
        return ConfluentTransactor(self, id)

    def build(self, kind: Any, config: Mapping[str, Any]) -> Any:
        """Make one of the library's three clients."""
        extra = {name.replace("_", "."): value for name, value in self._settings.extra.items()}
        try:
            return kind({**self._common_config(), **config, **extra})
        except (KafkaException, ValueError, TypeError) as error:
            said = redact(_text(error), self._settings)
            raise StreamLogitError(f"confluent-kafka refuses its settings: {said}") from None

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        """Turn the library's errors into ours."""
        try:
            yield
        except KafkaException as error:
            lost = _code(error) in (Code._AUTO_OFFSET_RESET, Code._LOG_TRUNCATION)
            kind = OutOfRangeError if lost else KafkaError
            raise kind(redact(_text(error), self._settings)) from None

    def _common_config(self) -> dict[str, Any]:
        settings = self._settings
        security = {
            "ssl.ca.location": settings.tls_ca,
            "ssl.certificate.location": settings.tls_cert,
            "ssl.key.location": settings.tls_key or settings.tls_cert,
            "sasl.mechanism": settings.mechanism,
            "sasl.username": settings.sasl_username,
            "sasl.password": settings.sasl_password,
        }
        return {
            "bootstrap.servers": ",".join(self._servers),
            "client.id": "stream-logit",
            "reconnect.backoff.max.ms": 1000,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "logger": _SILENT,
            "security.protocol": settings.security_protocol,
            **{name: str(value) for name, value in security.items() if value},
        }


class ConfluentAdmin:
    def __init__(self, native: AdminClient, client: ConfluentClient) -> None:
        self.native = native
        self._translating = client.translating

    def topic_names(self) -> list[str]:
        with self._translating():
            return list(self.native.list_topics(timeout=REQUEST_SECONDS).topics)

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        self.native.poll(0)  # Its errors and log lines queue up until they are served.
        wanted, found = kafka.TopicCollection(list(topics)), {}
        answers = self.native.describe_topics(wanted, request_timeout=REQUEST_SECONDS)
        for name, answer in answers.items():
            with self._translating(), _ignoring(Code.UNKNOWN_TOPIC_OR_PART):
                topic = answer.result()
                high = topic.topic_id.get_most_significant_bits() % 2**64
                low = topic.topic_id.get_least_significant_bits() % 2**64
                found[name] = Topic.of(high << 64 | low, len(topic.partitions))
        return found

    def offsets(
        self, partitions: Iterable[Partition], *, end: bool, committed: bool = True
    ) -> dict[Partition, int]:
        which = OffsetSpec.latest() if end else OffsetSpec.earliest()
        levels = kafka.IsolationLevel
        with self._translating():
            answers = self.native.list_offsets(
                {TopicPartition(*partition): which for partition in partitions},
                isolation_level=levels.READ_COMMITTED if committed else levels.READ_UNCOMMITTED,
                request_timeout=REQUEST_SECONDS,
            )
            return {_ours(part): answer.result().offset for part, answer in answers.items()}

    def delete_before(self, partition: Partition, offset: int) -> None:
        before = [TopicPartition(*partition, offset)]
        with self._translating():
            answers = self.native.delete_records(before, request_timeout=REQUEST_SECONDS)
            for answer in answers.values():
                answer.result()

    def create(
        self, topic: str, partitions: int | None, configs: Mapping[str, str] | None = None
    ) -> None:
        new = NewTopic(topic, partitions or -1, -1, config=dict(configs or {}))
        with self._translating(), _ignoring(Code.TOPIC_ALREADY_EXISTS):
            self.native.create_topics([new], request_timeout=CONNECT_SECONDS)[topic].result()

    def close(self) -> None:
        self.native.__exit__(None, None, None)


class ConfluentConsumer:
    def __init__(self, native: kafka.Consumer, client: ConfluentClient) -> None:
        self.native = native
        self._translating = client.translating
        self._error: Code | None = None

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._error = None
        with self._translating():
            self.native.assign([TopicPartition(*part, at) for part, at in positions.items()])

    def poll(self, seconds: float) -> list[Fetched]:
        with self._translating():
            if error := self._error:
                self._error = None
                raise KafkaException(error)
            # A call for many waits out its time, so wait for one and take what else has come.
            first = self.native.poll(seconds)
            messages = [] if first is None else [first, *self.native.consume(_BATCH, 0)]
        if any(map(Message.error, messages)):
            errors = filter(None, map(Message.error, messages))
            self._error = next((error for error in errors if error.code() not in _HARMLESS), None)
            messages = [message for message in messages if not message.error()]
        return list(_by_partition(messages))

    def positions(self) -> dict[Partition, int]:
        if self._error:  # The library may have stepped over what it could not read.
            return {}
        with self._translating():
            found = self.native.position(self.native.assignment())
        return {_ours(part): part.offset for part in found if part.offset >= 0}

    def close(self) -> None:
        self.native.close()


class ConfluentProducer:
    def __init__(self, native: kafka.Producer, client: ConfluentClient) -> None:
        self.native = native
        self._translating = client.translating
        self._error: Code | None = None

    def send(
        self, topic: str, key: bytes | None, value: bytes | None, partition: int | None = None
    ) -> None:
        deadline, number = None, -1 if partition is None else partition
        while True:
            try:
                return self.native.produce(topic, value, key, number, on_delivery=self._delivered)
            except KafkaException:
                with self._translating():
                    raise
            except BufferError:
                deadline = deadline or time.monotonic() + DELIVERY_SECONDS
                if time.monotonic() > deadline:
                    raise KafkaError("the producer's queue stays full") from None
                self.native.poll(0.1)

    def flush(self, seconds: float) -> bool:
        with self._translating():
            waiting = self.native.flush(seconds)
            if self._error:
                raise KafkaException(self._error)
        return not waiting

    def close(self) -> None:
        with contextlib.suppress(KafkaException):
            self.native.flush(1)
            self.native.purge()
            self.native.close()

    def _delivered(self, error: Code | None, _: Message) -> None:
        self._error = self._error or error


def _by_partition(messages: list[Message]) -> Iterator[Fetched]:
    get: Any = Message  # Its getters are typed as optional, for messages that are errors.
    for topic, of_topic in groupby(sorted(messages, key=get.topic), get.topic):
        for number, run in groupby(sorted(of_topic, key=get.partition), get.partition):
            records = list(run)
            offsets, values = list(map(get.offset, records)), list(map(get.value, records))
            yield Fetched(Partition(topic, number), offsets, values)


def _ours(partition: TopicPartition) -> Partition:
    return Partition(partition.topic, partition.partition)


def _code(error: Exception) -> int | None:
    return error.args[0].code() if error.args and isinstance(error.args[0], Code) else None


def _text(error: Exception) -> str:
    return str(error) if _code(error) is None else error.args[0].str()


@contextlib.contextmanager
def _ignoring(code: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        if _code(error) != code:
            raise
