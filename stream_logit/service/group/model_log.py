"""The topic that holds a group's model: increments in their order, and now and then a snapshot.

Records before the last snapshot but one are deleted, so a new worker reads a bounded amount.
"""

import logging
import struct
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from stream_logit.errors import StateError
from stream_logit.persistence import archive
from stream_logit.service.group.ledger import Increment, Ledger
from stream_logit.streams.kafka.client import (
    LARGEST_MESSAGE_BYTES,
    Admin,
    Consumer,
    KafkaError,
    Message,
    Partition,
)
from stream_logit.streams.kafka.reading import read_up_to
from stream_logit.streams.kafka.survey import ensure_topic

CHUNK_BYTES = 512 << 10
INCREMENTS_PER_SNAPSHOT = 200

_CONFIGS = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "segment.bytes": str(64 << 20),
    "max.message.bytes": str(LARGEST_MESSAGE_BYTES),
}
# An entry's id, the chunk's place and their number, and for a snapshot its `Cover`.
_HEADER = struct.Struct("<16sIIqq")

log = logging.getLogger(__name__)


class Cover(NamedTuple):
    """A snapshot has the increments that end before `end`. The others start at `needs` or later."""

    end: int
    needs: int


_INCREMENT = Cover(-1, -1)


class _Entry(NamedTuple):
    last_offset: int
    cover: Cover
    data: bytes


class ModelLog:
    def __init__(self, admin: Admin, consumer: Consumer, topic: str) -> None:
        ensure_topic(admin, topic, 1, _CONFIGS)
        self._admin, self._consumer, self._partition = admin, consumer, Partition(topic, 0)
        self._position = 0
        self._unfinished: dict[bytes, tuple[int, list[bytes]]] = {}
        self._cover = _INCREMENT
        """That of the last snapshot read."""
        self._increments = self._increment_bytes = self._snapshot_bytes = 0

    def recover(self) -> Ledger | None:
        """Read the whole topic. None if the group is new."""
        start = self._admin.offsets([self._partition], end=False)[self._partition]
        self._position, self._unfinished = start, {}
        self._cover = _INCREMENT
        snapshot, increments = None, []
        for fetched in read_up_to(self._admin, self._consumer, {self._partition: start}):
            for entry in self._assemble(fetched.offsets, fetched.values):
                if entry.cover == _INCREMENT:
                    increments.append(entry)
                elif not snapshot or entry.cover > snapshot.cover:
                    snapshot = entry
        if snapshot is None:
            if increments or (start and not self._unfinished):
                raise StateError(f"the topic {self._partition.topic!r} has lost the group's model")
            return None
        ledger = Ledger.from_state(self._decode(snapshot))
        for entry in increments:
            if entry.last_offset >= snapshot.cover.end:
                ledger.apply(Increment.from_state(self._decode(entry)))
        return ledger

    def read(self, seconds: float) -> list[Increment]:
        """New increments. Raises OutOfRangeError if some were deleted first: then `recover`."""
        return [
            Increment.from_state(self._decode(entry))
            for fetched in self._consumer.poll(seconds)
            for entry in self._assemble(fetched.offsets, fetched.values)
            if entry.cover == _INCREMENT
        ]

    def is_read_to_its_end(self) -> bool:
        end = self._admin.offsets([self._partition], end=True)[self._partition]
        return self._consumer.positions().get(self._partition, self._position) >= end

    @property
    def is_snapshot_due(self) -> bool:
        is_long = self._increments >= INCREMENTS_PER_SNAPSHOT
        return is_long and self._increment_bytes >= self._snapshot_bytes

    def increment_messages(self, increment: Increment) -> list[Message]:
        return self._messages(increment.to_state(), _INCREMENT)

    def snapshot_messages(self, ledger: Ledger, *, is_first: bool = False) -> list[Message]:
        """The ledger must hold all that has been read. Of first snapshots, the earliest counts."""
        needs = min([self._position, *(first for first, _ in self._unfinished.values())])
        return self._messages(
            ledger.to_state(), Cover(0, 0) if is_first else Cover(self._position, needs)
        )

    def trim(self) -> None:
        """Call it after writing a snapshot. Keeping the last one too lets slow workers catch up."""
        try:
            self._admin.delete_before(self._partition, self._cover.needs)
        except KafkaError as error:
            log.warning("cannot trim %s, so new workers start slower: %s", self._partition, error)

    def _messages(self, state: archive.State, cover: Cover) -> list[Message]:
        data, id = archive.to_bytes(state), uuid.uuid4().bytes
        chunks = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
        return [
            Message(
                self._partition.topic, None, _HEADER.pack(id, i, len(chunks), *cover) + chunk, 0
            )
            for i, chunk in enumerate(chunks)
        ]

    def _assemble(self, offsets: list[int], values: list[bytes | None]) -> Iterator[_Entry]:
        """The chunks of different workers' entries may be interleaved."""
        for offset, value in zip(offsets, values, strict=True):
            if not value or len(value) < _HEADER.size:
                raise StateError(f"{self._partition} holds a record that is not a group's")
            id, place, count, *cover = _HEADER.unpack_from(value)
            self._position = offset + 1
            if place == 0:
                self._unfinished[id] = offset, []
            if id in self._unfinished:  # Its start may have been trimmed.
                self._unfinished[id][1].append(value[_HEADER.size :])
                if place == count - 1:
                    entry = _Entry(offset, Cover(*cover), b"".join(self._unfinished.pop(id)[1]))
                    self._count(entry)
                    yield entry

    def _count(self, entry: _Entry) -> None:
        if entry.cover == _INCREMENT:
            self._increments += 1
            self._increment_bytes += len(entry.data)
        elif entry.cover > self._cover:
            self._cover = entry.cover
            self._increments, self._increment_bytes, self._snapshot_bytes = 0, 0, len(entry.data)

    def _decode(self, entry: _Entry) -> archive.State:
        return archive.from_bytes(entry.data, f"{self._partition} at offset {entry.last_offset}")
