"""The little that we ask of a Kafka client library."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from stream_logit.errors import StreamLogitError

CONNECT_SECONDS = 6
REQUEST_SECONDS = 3
DELIVERY_SECONDS = 300
SESSION_SECONDS = 10
"""A member of a group that is silent for this long loses its partitions."""
TRANSACTION_SECONDS = 10
DEFAULT_MESSAGE_BYTES = 1_000_000
"""What both libraries and a broker with default settings accept, with its framing."""
LARGEST_MESSAGE_BYTES = 4 << 20
FETCH_WAIT_MS = 50
"""Short, because a fetch that waits on idle partitions holds up a busy one on the same broker."""


class KafkaError(StreamLogitError):
    """A request failed, in either library. The message holds no secret."""


class OutOfRangeError(KafkaError):
    """A consumer's position has left its partition's log, by retention or by truncation."""


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"


@dataclass(frozen=True)
class Topic:
    id: str | None
    """It changes when the topic is recreated. Kafka before 2.8 has none."""
    partitions: int
    replicas: int = field(compare=False)

    @classmethod
    def of(cls, uuid: int, replicas: Sequence[Sequence[object]]) -> Topic:
        """`replicas` has those of each partition."""
        return cls(
            f"{uuid:032x}" if uuid else None, len(replicas), min(map(len, replicas), default=0)
        )


class Fetched(NamedTuple):
    partition: Partition
    offsets: list[int]
    values: list[bytes | None]
    epochs: list[int]
    """The leader epoch in which each was written, or -1."""
    keys: list[bytes | None]

    def sliced(self, start: int, stop: int | None = None) -> Fetched:
        columns: list[Any] = [column[start:stop] for column in self[1:]]
        return Fetched(self.partition, *columns)

    @classmethod
    def of(
        cls,
        partition: Partition,
        records: Sequence[Any],
        offset: Callable[[Any], int],
        value: Callable[[Any], bytes | None],
        epoch: Callable[[Any], int | None],
        key: Callable[[Any], bytes | None],
    ) -> Fetched:
        """From a library's records, and its getters for them."""
        is_one_epoch = epoch(records[0]) == epoch(records[-1])
        known = [
            -1 if e is None else e for e in map(epoch, records[:1] if is_one_epoch else records)
        ]
        epochs = known * len(records) if is_one_epoch else known
        offsets, values = list(map(offset, records)), list(map(value, records))
        return cls(partition, offsets, values, epochs, list(map(key, records)))


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None


class Admin(Protocol):
    """Every request ends within seconds."""

    def broker_count(self) -> int: ...

    def configs(self, topic: str) -> dict[str, str]:
        """All its settings, or none if we may not read them."""

    def topic_names(self) -> list[str]: ...

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        """Those that exist."""

    def offsets(
        self, partitions: Iterable[Partition], *, end: bool, committed: bool = True
    ) -> dict[Partition, int]:
        """The first offset of each, or the one after its last record, committed or not."""

    def offsets_at(self, partitions: Iterable[Partition], time: float) -> dict[Partition, int]:
        """That of the first record from this Unix time on, where a partition has one."""

    def delete_before(self, partition: Partition, offset: int) -> None: ...

    def create(
        self, topic: str, partitions: int | None, replicas: int | None, configs: Mapping[str, str]
    ) -> None:
        """It may exist already. None leaves a number to the broker."""

    def close(self) -> None: ...


class Consumer(Protocol):
    """Reads committed records as bytes. It commits nothing and never moves by itself."""

    def assign(self, positions: Mapping[Partition, int]) -> None:
        """Read exactly these partitions, from these offsets."""

    def pause(self, partitions: Collection[Partition]) -> None: ...

    def resume(self, partitions: Collection[Partition]) -> None: ...

    def poll(self, seconds: float) -> list[Fetched]: ...

    def positions(self) -> dict[Partition, int]:
        """The next offsets where known, past any transaction markers. It never blocks."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Keeps records in order, and retries each for DELIVERY_SECONDS without duplicating it."""

    def send(
        self, topic: str, key: bytes | None, value: bytes | None, partition: int | None = None
    ) -> None: ...

    def flush(self, seconds: float) -> bool:
        """Whether every record has been delivered. Raises if one has failed."""

    def close(self) -> None: ...


class Member(Protocol):
    """A place in a consumer group, which holds partitions but reads none of them."""

    generation: object | None
    """A new object whenever partitions are assigned, and None during a rebalance."""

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


class Client(NamedTuple):
    """One cluster through one library."""

    admin: Callable[[], Admin]
    """Connects, or raises within seconds with the cause."""
    consumer: Callable[[], Consumer]
    producer: Callable[[int], Producer]
    """Takes the most bytes in a batch, as a topic's limit on a message applies to batches."""
    member: Callable[[str, Sequence[str]], Member]
    """Takes a group and its topics. Partitions of the same number go to the same member."""
    transactor: Callable[[str, int], Transactor]
    """Takes an id and the most bytes in a batch. It ends what was left open under that id."""
