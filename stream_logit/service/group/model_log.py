"""The topic that holds a group's model: increments in their order, and now and then a snapshot.

Records before the last snapshot but one are deleted, so a new worker reads a bounded amount.
"""

import contextlib
import logging
import struct
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from stream_logit.errors import NewerFormatError, StateError
from stream_logit.persistence import archive
from stream_logit.service.group.ledger import Increment, Ledger, UnusableEvidenceError
from stream_logit.service.group.topic_settings import ensure_model_topic
from stream_logit.streams.kafka.protocols import (
    Admin,
    Client,
    Fetched,
    KafkaError,
    Message,
    OutOfRangeError,
    Partition,
)
from stream_logit.streams.kafka.reader import Position, TruncatedError, read_up_to

CHUNK_BYTES = 512 << 10
INCREMENTS_PER_SNAPSHOT = 200

_MOST_CHUNKS = 1 << 20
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


class _Unfinished(NamedTuple):
    first_offset: int
    cover: Cover
    chunks: list[bytes]


class StaleLedgerError(Exception):
    """The ledger cannot be brought up to date, and must be recovered from the log."""


def own_topic(group: str, role: str) -> str:
    return f"stream-logit.{group}.{role}"


class ModelLog:
    def __init__(self, client: Client, admin: Admin, topic: str) -> None:
        self.partition = Partition(topic, 0)
        self.room = ensure_model_topic(admin, topic).room()
        self._client, self._admin, self._consumer = client, admin, client.consumer()
        self._position, self._is_used = 0, False
        self._unfinished: dict[bytes, _Unfinished] = {}
        self._cover = _INCREMENT
        """That of the last snapshot read."""
        self._increments = self._increment_bytes = self._snapshot_bytes = 0
        self._faults: dict[int, str] = {}
        """Why the evidence of an increment cannot be absorbed, by its offset."""

    def recover(self) -> Ledger | None:
        """Read the whole topic. None if the group is new."""
        start = self._start()
        if self._is_used:  # It might still report its old position, which would end the reading.
            used, self._consumer = self._consumer, self._client.consumer()
            used.close()
        self._is_used = True
        self._position, self._unfinished, self._cover = start, {}, _INCREMENT
        fetches = read_up_to(self._admin, self._consumer, {self.partition: start})
        entries = [entry for fetched in fetches for entry in self._assemble(fetched)]
        increments = [entry for entry in entries if entry.cover == _INCREMENT]
        snapshots = [entry for entry in entries if entry.cover != _INCREMENT]
        # Of snapshots that cover as much, the earliest counts.
        for snapshot in sorted(snapshots, key=lambda entry: entry.cover, reverse=True):
            is_whole = snapshot.cover.needs >= start
            if is_whole and (ledger := self._replay(snapshot, increments)):
                return ledger
        is_used = snapshots or any(entry.data.startswith(archive.SIGNATURE) for entry in increments)
        if is_used or (start and not self._unfinished):
            raise StateError(f"the topic {self.partition.topic!r} has lost the group's model")
        return None

    def read(self, ledger: Ledger, seconds: float) -> bool:
        """Apply new increments, and tell whether there were any."""
        try:
            polled = self._consumer.poll(seconds)
            self._consumer.positions()  # It may be the one to report a truncation.
        except OutOfRangeError:
            if self._start() <= self._position:
                position = Position(self._position)
                raise TruncatedError(self.partition, position, "it has changed since") from None
            raise StaleLedgerError from None
        entries = [
            e for fetched in polled for e in self._assemble(fetched) if e.cover == _INCREMENT
        ]
        for entry in entries:
            self._apply(ledger, entry)
        return bool(entries)

    def end(self) -> int:
        """Past any open transaction, as one may be committed already without its marker yet."""
        return self._admin.offsets([self.partition], end=True, committed=False)[self.partition]

    def has_reached(self, offset: int) -> bool:
        return self._consumer.positions().get(self.partition, self._position) >= offset

    @property
    def is_snapshot_due(self) -> bool:
        is_long = self._increments >= INCREMENTS_PER_SNAPSHOT
        return is_long and self._increment_bytes >= self._snapshot_bytes

    def increment_messages(self, increment: Increment) -> list[Message]:
        return self._messages(increment.to_state(), _INCREMENT)

    def snapshot_messages(self, ledger: Ledger, *, is_first: bool = False) -> list[Message]:
        """The ledger must hold all that has been read. Of first snapshots, the earliest counts."""
        begun = [e.first_offset for e in self._unfinished.values() if e.cover == _INCREMENT]
        needs = min([self._position, *begun])
        return self._messages(
            ledger.to_state(), Cover(0, 0) if is_first else Cover(self._position, needs)
        )

    def trim(self) -> None:
        """Call it after writing a snapshot. Keeping the last one too lets slow workers catch up."""
        if self._cover.needs <= 0:  # Kafka would read -1 as "everything".
            return
        try:
            self._admin.delete_before(self.partition, self._cover.needs)
        except KafkaError as error:
            log.warning("cannot trim %s, so new workers start slower: %s", self.partition, error)

    def close(self) -> None:
        self._consumer.close()

    def _messages(self, state: archive.State, cover: Cover) -> list[Message]:
        data, id = archive.to_bytes(state), uuid.uuid4().bytes
        size = min(CHUNK_BYTES, self.room - _HEADER.size)
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        return [
            Message(self.partition.topic, None, _HEADER.pack(id, i, len(chunks), *cover) + chunk, 0)
            for i, chunk in enumerate(chunks)
        ]

    def _start(self) -> int:
        return self._admin.offsets([self.partition], end=False)[self.partition]

    def _replay(self, snapshot: _Entry, increments: list[_Entry]) -> Ledger | None:
        """None if the snapshot is damaged. Evidence that fails is left out of the next try."""
        while True:
            try:
                ledger = Ledger.from_state(self._decode(snapshot))
            except NewerFormatError:
                raise
            except StateError as error:
                log.warning("%s; trying an earlier snapshot", error)
                return None
            with contextlib.suppress(StaleLedgerError):
                for entry in increments:
                    if entry.last_offset >= snapshot.cover.end:
                        self._apply(ledger, entry)
                return ledger

    def _apply(self, ledger: Ledger, entry: _Entry) -> None:
        offset = entry.last_offset
        try:
            increment = Increment.from_state(self._decode(entry))
        except NewerFormatError:
            raise
        except (StateError, KeyError, TypeError) as error:
            ledger.unusable.append((offset, f"it is not an increment: {error}"))
            return
        if fault := self._faults.get(offset):
            lost = f"the evidence of {increment.counts.learned:,} events is dropped: {fault}"
            ledger.unusable.append((offset, lost))
            increment.evidence, increment.counts.learned = None, 0
        try:
            ledger.apply(increment)
        except UnusableEvidenceError as error:
            self._faults[offset] = str(error)
            raise StaleLedgerError from None
        # The log's own position says how far its dead letters have been sent.
        if sent := (increment.positions or {}).get(str(self.partition)):
            ledger.unusable = [fault for fault in ledger.unusable if fault[0] >= sent.offset]

    def _assemble(self, fetched: Fetched) -> Iterator[_Entry]:
        """The chunks of different workers' entries may be interleaved."""
        for offset, value in zip(fetched.offsets, fetched.values, strict=True):
            value, self._position = value or b"", offset + 1
            id, place, count, *cover = _HEADER.unpack_from(value.ljust(_HEADER.size, b"\xff"))
            if not place < count <= _MOST_CHUNKS:  # No group wrote it, so it will not decode.
                yield _Entry(offset, _INCREMENT, b"")
                continue
            if place == 0:
                self._unfinished[id] = _Unfinished(offset, Cover(*cover), [])
            if begun := self._unfinished.get(id):  # Its start may have been trimmed.
                begun.chunks.append(value[_HEADER.size :])
                if place == count - 1:
                    del self._unfinished[id]
                    entry = _Entry(offset, begun.cover, b"".join(begun.chunks))
                    self._count(entry)
                    yield entry

    def _count(self, entry: _Entry) -> None:
        if entry.cover == _INCREMENT:
            self._increments += 1
            self._increment_bytes += len(entry.data)
        elif entry.cover > self._cover:
            self._cover = entry.cover
            self._increments, self._increment_bytes, self._snapshot_bytes = 0, 0, len(entry.data)
            # Snapshots that were left half done would otherwise stay in memory.
            self._unfinished = {
                id: begun
                for id, begun in self._unfinished.items()
                if begun.cover == _INCREMENT or begun.cover > entry.cover
            }

    def _decode(self, entry: _Entry) -> archive.State:
        return archive.from_bytes(entry.data, f"{self.partition} at offset {entry.last_offset}")
