"""Questions about topics, and changes to them."""

import contextlib
import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future

import confluent_kafka as kafka
from confluent_kafka import KafkaError as Code
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from stream_logit.streams.kafka import deadline
from stream_logit.streams.kafka.confluent.connection import (
    Connection,
    error_code,
    error_text,
    our_partition,
)
from stream_logit.streams.kafka.failures import cannot_connect
from stream_logit.streams.kafka.protocols import (
    CONNECT_SECONDS,
    REQUEST_SECONDS,
    KafkaError,
    Partition,
    Topic,
)


class ConfluentAdmin:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._causes: deque[str] = deque(maxlen=1)
        self.native = self._build()
        try:
            _await(self.native.describe_cluster(request_timeout=CONNECT_SECONDS), CONNECT_SECONDS)
        except KafkaException as error:
            # That request goes to one broker, which may just have died. This one goes to any.
            with contextlib.suppress(KafkaException):
                self.native.list_topics(timeout=1)
                return
            self.native.poll(0)
            cause = self._causes[0] if self._causes else error_text(error)
            raise cannot_connect(connection.servers, connection.settings, cause) from None

    def broker_count(self) -> int:
        with self._asking():
            return len(_await(self.native.describe_cluster(request_timeout=REQUEST_SECONDS)).nodes)

    def configs(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._asking(), _ignoring(Code.TOPIC_AUTHORIZATION_FAILED):
            answers = self.native.describe_configs([resource], request_timeout=REQUEST_SECONDS)
            return {name: entry.value for name, entry in _await(answers[resource]).items()}
        return {}

    def topic_names(self) -> list[str]:
        with self._asking():
            return list(self.native.list_topics(timeout=REQUEST_SECONDS).topics)

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        wanted, found = kafka.TopicCollection(list(topics)), {}
        with self._asking():
            answers = self.native.describe_topics(wanted, request_timeout=REQUEST_SECONDS)
            for name, answer in answers.items():
                with _ignoring(Code.UNKNOWN_TOPIC_OR_PART):
                    topic = _await(answer)
                    high = topic.topic_id.get_most_significant_bits() % 2**64
                    low = topic.topic_id.get_least_significant_bits() % 2**64
                    replicas = [partition.replicas for partition in topic.partitions]
                    found[name] = Topic.of(high << 64 | low, replicas)
        return found

    def offsets(
        self, partitions: Iterable[Partition], *, end: bool, committed: bool = True
    ) -> dict[Partition, int]:
        which = OffsetSpec.latest() if end else OffsetSpec.earliest()
        levels = kafka.IsolationLevel
        level = levels.READ_COMMITTED if committed else levels.READ_UNCOMMITTED
        asked = list(partitions)

        def ask() -> dict[Partition, int]:
            found = self._list_offsets(asked, which, level)
            # A leader that does not answer yields an invalid offset, and no error.
            if unknown := [partition for partition, offset in found.items() if offset < 0]:
                raise KafkaError(f"the leader of {unknown[0]} does not answer")
            return found

        return self._ask_leaders(ask)

    def offsets_at(self, partitions: Iterable[Partition], time: float) -> dict[Partition, int]:
        asked, which = list(partitions), OffsetSpec.for_timestamp(round(1000 * time))
        level = kafka.IsolationLevel.READ_COMMITTED
        found = self._ask_leaders(lambda: self._list_offsets(asked, which, level))
        self.offsets(asked, end=True)  # It tells a silent leader from a lack of later records.
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def delete_before(self, partition: Partition, offset: int) -> None:
        def ask() -> None:
            before = [TopicPartition(*partition, offset)]
            (answer,) = self.native.delete_records(before, request_timeout=REQUEST_SECONDS).values()
            _await(answer)

        self._ask_leaders(ask)

    def create(
        self, topic: str, partitions: int | None, replicas: int | None, configs: Mapping[str, str]
    ) -> None:
        new = NewTopic(topic, partitions or -1, replicas or -1, config=dict(configs))
        with self._asking(), _ignoring(Code.TOPIC_ALREADY_EXISTS):
            answers = self.native.create_topics([new], request_timeout=CONNECT_SECONDS)
            _await(answers[topic], CONNECT_SECONDS)

    def close(self) -> None:
        deadline.close_soon(functools.partial(self.native.__exit__, None, None, None))

    def _list_offsets(
        self, partitions: list[Partition], which: OffsetSpec, level: kafka.IsolationLevel
    ) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): which for partition in partitions}
        answers = self.native.list_offsets(
            wanted, isolation_level=level, request_timeout=REQUEST_SECONDS
        )
        return {our_partition(part): _await(answer).offset for part, answer in answers.items()}

    def _build(self) -> AdminClient:
        def note(error: Code) -> None:
            if error.code() not in (Code._ALL_BROKERS_DOWN, Code._TIMED_OUT):
                causes.append(error.str())

        causes = self._causes
        return self._connection.build(AdminClient, {"error_cb": note})

    def _ask_leaders[Answer](self, ask: Callable[[], Answer]) -> Answer:
        """The first request after a change of leaders is refused at once, so ask a new client."""
        start = time.monotonic()
        try:
            with self._asking():
                return ask()
        except KafkaError:
            if time.monotonic() - start > REQUEST_SECONDS / 2:
                raise
        with self._asking():
            return ask()

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        """A client that has failed is replaced, as it keeps the leaders that it last heard of."""
        self.native.poll(0)  # Its errors and log lines queue up until they are served.
        try:
            with self._connection.translating():
                yield
        except KafkaError:
            self.close()
            self.native = self._build()
            raise


def _await[Answer](answer: Future[Answer], seconds: float = REQUEST_SECONDS) -> Answer:
    """The library never answers a request for offsets that it began while no broker was up."""
    try:
        return answer.result(seconds + 1)
    except TimeoutError:
        raise KafkaException(Code(Code._TIMED_OUT)) from None


@contextlib.contextmanager
def _ignoring(code: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        if error_code(error) != code:
            raise
