"""The topic that holds a group's snapshots, so that its history outlives any worker's disk.

Its first partition lists them, and the second has their bytes. Both are compacted. The work is
done by a thread, and a failure costs only that snapshot's copy.
"""

import collections
import dataclasses
import logging
import queue
import threading
import time
import zlib
from contextlib import closing
from typing import NamedTuple

import msgspec

from stream_logit.errors import StreamLogitError
from stream_logit.persistence.history import History, HistoryEntry, thinned
from stream_logit.service.group.model_log import CHUNK_BYTES
from stream_logit.service.group.topic_settings import ensure_compacted_topic
from stream_logit.streams.kafka.protocols import Admin, Client, KafkaError, Partition
from stream_logit.streams.kafka.reader import read_up_to

_KEY_BYTES = 64
_DELIVERY_SECONDS = 60.0
_STOP_SECONDS = 5.0

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Listing:
    lineage: str
    entry: HistoryEntry
    size: int
    chunks: int
    first_offset: int
    """Its chunks are no earlier."""

    @property
    def key(self) -> bytes:
        return b"%d" % self.entry.milliseconds

    def chunk_keys(self) -> list[bytes]:
        return [b"%b/%d" % (self.key, number) for number in range(self.chunks)]


class _Snapshot(NamedTuple):
    entry: HistoryEntry
    data: bytes


class HistoryLog:
    """It first gives the folder the snapshots that are later than its own."""

    def __init__(self, client: Client, topic: str, lineage: str, history: History) -> None:
        self._client, self._lineage, self._history = client, lineage, history
        self._index, self._chunks = Partition(topic, 0), Partition(topic, 1)
        self._known = max((entry.milliseconds for entry in history.entries), default=0)
        self._queue: queue.SimpleQueue[_Snapshot | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="history", daemon=True)
        self._thread.start()

    def publish(self, entry: HistoryEntry) -> None:
        """In an outage, only the snapshots with a note pile up."""
        is_wanted = entry.note or self._queue.empty()
        if is_wanted and self._thread.is_alive() and entry in self._history.entries:
            self._queue.put(_Snapshot(entry, self._history.path(entry).read_bytes()))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(_STOP_SECONDS)

    def _work(self) -> None:
        try:
            with closing(self._client.admin()) as admin:
                room = ensure_compacted_topic(admin, self._index.topic, 2).room()
                self._fetch(admin)
                while snapshot := self._queue.get():
                    try:
                        self._send(admin, snapshot, room)
                    except KafkaError as error:
                        log.warning("a snapshot is only in this worker's folder: %s", error)
        except (StreamLogitError, OSError) as error:
            log.warning("this worker does not share the group's history: %s", error)

    def _listings(self, admin: Admin) -> list[_Listing]:
        """Oldest first."""
        latest: dict[bytes | None, bytes | None] = {}
        with closing(self._client.consumer()) as consumer:
            for fetched in read_up_to(admin, consumer, admin.offsets([self._index], end=False)):
                latest.update(zip(fetched.keys, fetched.values, strict=True))
        try:
            found = [
                msgspec.json.decode(value, type=_Listing) for value in latest.values() if value
            ]
        except msgspec.DecodeError as error:
            raise KafkaError(
                f"{self._index} has a record that lists no snapshot: {error}"
            ) from None
        return sorted(found, key=lambda listing: listing.entry.milliseconds)

    def _fetch(self, admin: Admin) -> None:
        ours = (listing for listing in self._listings(admin) if listing.lineage == self._lineage)
        wanted = [listing for listing in ours if listing.entry.milliseconds > self._known]
        if not wanted:
            return
        owners = {key: listing for listing in wanted for key in listing.chunk_keys()}
        begun: dict[_Listing, list[bytes]] = collections.defaultdict(list)
        start = {self._chunks: min(listing.first_offset for listing in wanted)}
        with closing(self._client.consumer()) as consumer:
            for fetched in read_up_to(admin, consumer, start):
                for key, value in zip(fetched.keys, fetched.values, strict=True):
                    if value and (listing := owners.get(key or b"")):
                        begun[listing].append(value)
                        if len(begun[listing]) == listing.chunks:
                            data = zlib.decompress(b"".join(begun.pop(listing)))
                            self._history.insert(listing.entry, data)

    def _send(self, admin: Admin, snapshot: _Snapshot, room: int) -> None:
        """It is listed first, so that its chunks are deleted in time even if some never come."""
        data, size = zlib.compress(snapshot.data, 1), min(CHUNK_BYTES, room - _KEY_BYTES)
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        end = admin.offsets([self._chunks], end=True)[self._chunks]
        new = _Listing(self._lineage, snapshot.entry, len(snapshot.data), len(chunks), end)
        listings = [*self._listings(admin), new]
        sizes = {each.entry: each.size for each in listings if each.lineage == self._lineage}
        kept = thinned(sizes, new.entry.milliseconds, self._history.most_bytes)

        topic, deadline = self._index.topic, time.monotonic() + _DELIVERY_SECONDS
        with closing(self._client.producer(room)) as producer:
            producer.send(topic, new.key, msgspec.json.encode(new), self._index.number)
            for key, chunk in zip(new.chunk_keys(), chunks, strict=True):
                producer.send(topic, key, chunk, self._chunks.number)
            for dropped in (listing for listing in listings if listing.entry not in kept):
                for key in dropped.chunk_keys():
                    producer.send(topic, key, None, self._chunks.number)
                producer.send(topic, dropped.key, None, self._index.number)
            while not producer.flush(0.2):
                if time.monotonic() > deadline:
                    raise KafkaError("Kafka does not take it")
