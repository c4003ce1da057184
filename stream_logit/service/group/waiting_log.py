"""The compacted topic that lets waiting events follow their partition to another worker."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from stream_logit.errors import NewerFormatError, StreamLogitError
from stream_logit.service.group.ledger import UNUSABLE_STATE
from stream_logit.service.group.topic_settings import ensure_compacted_topic
from stream_logit.service.join.buffer import Join, partition_number
from stream_logit.service.join.entries import (
    Changes,
    Entries,
    Entry,
    by_columns,
    entry_from_bytes,
    entry_to_bytes,
    one_by_one,
)
from stream_logit.service.join.table import FORGOTTEN
from stream_logit.streams.contract import Reject
from stream_logit.streams.kafka.protocols import (
    LARGEST_MESSAGE_BYTES,
    Admin,
    Client,
    Fetched,
    Message,
    Partition,
)
from stream_logit.streams.kafka.reader import read_up_to

_ALIKE = "to join labels in a group, key events and labels by id, on as many partitions"
_ENOUGH_MISPLACED = 20
_SEGMENT = 1
"""To the join, the whole topic is one."""


class WaitingLog:
    """Partition n holds what waits from partition n of the events and labels, keyed by id."""

    def __init__(self, client: Client, admin: Admin, topic: str, counts: dict[str, int]) -> None:
        self._client, self._admin, self._topic = client, admin, topic
        self._partitions = max(counts.values())
        self.check_counts(counts)
        found = ensure_compacted_topic(admin, topic, self._partitions)
        self._partitions, self.room = found.partitions, found.room(LARGEST_MESSAGE_BYTES)
        self.check_counts(counts)

    def check_counts(self, counts: dict[str, int]) -> None:
        if len(set(counts.values())) > 1:
            said = ", ".join(f"{name!r} has {count} partitions" for name, count in counts.items())
            raise StreamLogitError(f"the topics are not partitioned alike: {said}; {_ALIKE}")
        if max(counts.values()) != self._partitions:
            raise StreamLogitError(
                f"this group's events have waited on {self._partitions} partitions, and now there "
                f"are {max(counts.values())}, which parts them from their labels; start a new "
                "group, with --initial-model to keep what was learned"
            )

    def check_pairs(self, join: Join) -> None:
        """An event that meets its label by luck, on another partition, shows that most do not."""
        if (misplaced := join.status.misplaced) >= max(_ENOUGH_MISPLACED, join.status.pairs / 10):
            raise StreamLogitError(
                f"events and labels are not partitioned alike: {misplaced} labels were on another "
                f"partition than their event; {_ALIKE}, with one partitioner"
            )

    def read(self, numbers: Iterable[int], rejects: list[Reject]) -> Iterator[tuple[int, Entries]]:
        """What was saved in these partitions. The records that are no entries join `rejects`."""

        def entries(fetched: Fetched) -> Iterator[Entry]:
            for offset, value in zip(fetched.offsets, fetched.values, strict=True):
                try:
                    if value:
                        yield entry_from_bytes(value)
                except NewerFormatError:
                    raise
                except ValueError as error:
                    name, detail = str(fetched.partition), f"it is not a waiting event: {error}"
                    rejects.append(Reject(name, offset, UNUSABLE_STATE, detail, value or b""))

        if partitions := [Partition(self._topic, number) for number in numbers]:
            starts = self._admin.offsets(partitions, end=False)
            with closing(self._client.consumer()) as consumer:
                for fetched in read_up_to(self._admin, consumer, starts):
                    yield _SEGMENT, by_columns(entries(fetched))

    def messages(self, changes: Changes, join: Join) -> list[Message]:
        messages = []
        for entry in one_by_one(join.save(changes, _SEGMENT)):
            partition = partition_number(entry.partition)
            messages.append(Message(self._topic, entry.id, entry_to_bytes(entry), partition))
            if entry.stage == FORGOTTEN:  # A tombstone has Kafka drop the id.
                messages.append(messages[-1]._replace(value=None))
        return messages
