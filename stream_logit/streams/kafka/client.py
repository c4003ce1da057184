"""The little that we ask of a Kafka client library."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stream_logit.errors import StreamLogitError

CONNECT_SECONDS = 6
REQUEST_SECONDS = 3
DELIVERY_SECONDS = 300
SESSION_SECONDS = 10
"""A member of a group that is silent for this long loses its partitions."""
TRANSACTION_SECONDS = 10
LARGEST_MESSAGE_BYTES = 4 << 20
FETCH_WAIT_MS = 50
"""Short, because a fetch that waits on idle partitions holds up a busy one on the same broker."""


class KafkaError(StreamLogitError):
    """A request failed, in either library. The message holds no secret."""


class OutOfRangeError(KafkaError):
    """A consumer's position is not in its partition's log."""


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"


class Topic(NamedTuple):
    id: str | None
    """It changes when the topic is recreated. Kafka before 2.8 has none."""
    partitions: int

    @classmethod
    def of(cls, uuid: int, partitions: int) -> "Topic":
        return cls(f"{uuid:032x}" if uuid else None, partitions)


class Fetched(NamedTuple):
    partition: Partition
    offsets: list[int]
    values: list[bytes | None]


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None


class Admin(Protocol):
    def topic_names(self) -> list[str]: ...

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        """Those that exist."""

    def offsets(
        self, partitions: Iterable[Partition], *, end: bool, committed: bool = True
    ) -> dict[Partition, int]:
        """The first offset of each, or the one after its last record, committed or not."""

    def delete_before(self, partition: Partition, offset: int) -> None: ...

    def create(
        self, topic: str, partitions: int | None, configs: Mapping[str, str] | None = None
    ) -> None:
        """It may exist already. None leaves the number of partitions to the broker."""

    def close(self) -> None: ...


class Consumer(Protocol):
    """Reads committed records as bytes. It commits nothing and never moves by itself."""

    def assign(self, positions: Mapping[Partition, int]) -> None:
        """Read exactly these partitions, from these offsets."""

    def poll(self, seconds: float) -> list[Fetched]: ...

    def positions(self) -> dict[Partition, int]:
        """The next offsets where known, past any transaction markers. It never blocks."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Keeps records in order, and retries each for DELIVERY_SECONDS without duplicating it."""

    def send(self, topic: str, key: bytes | None, value: bytes | None) -> None: ...

    def flush(self, seconds: float) -> bool:
        """Whether every record has been delivered. Raises if one has failed."""

    def close(self) -> None: ...


class Member(Protocol):
    """A place in a consumer group, which holds partitions but reads none of them."""

    rebalances: int
    """It goes up whenever partitions are given or taken, and is odd while it holds its share."""

    def poll(self, seconds: float) -> None: ...

    def partitions(self) -> list[Partition]: ...

    def committed(self, partitions: Iterable[Partition]) -> dict[Partition, int | None]:
        """It waits for transactions that are committing these."""

    def token(self) -> Any:
        """Proof of membership, which Kafka refuses after the next rebalance."""

    def close(self) -> None: ...


class Transactor(Protocol):
    def commit(
        self, messages: Iterable[Message], offsets: Mapping[Partition, int], token: Any
    ) -> None:
        """All or nothing. After a failure the outcome is unknown, and the transactor is spent."""

    def close(self) -> None: ...


class Client(Protocol):
    """One cluster through one library."""

    def admin(self) -> Admin:
        """Connect, or raise within seconds with the cause."""

    def consumer(self) -> Consumer: ...

    def producer(self) -> Producer: ...

    def member(self, group: str, topics: Sequence[str]) -> Member:
        """Partitions of the same number go to the same member."""

    def transactor(self, id: str) -> Transactor:
        """It ends any transaction that an earlier one with this id left open."""
