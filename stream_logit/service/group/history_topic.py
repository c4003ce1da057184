"""The topic that holds a group's snapshots, so that its history outlives any worker's disk.

Its first partition lists them, and the second has their bytes. Both are compacted.
"""

import collections
import dataclasses
import time
import zlib
from collections.abc import Iterator
from contextlib import closing

import msgspec

from stream_logit.persistence.history import HistoryEntry, thinned
from stream_logit.service.group.model_log import CHUNK_BYTES
from stream_logit.service.group.topic_settings import ensure_compacted_topic
from stream_logit.streams.kafka.protocols import Admin, Client, KafkaError, Partition
from stream_logit.streams.kafka.reader import read_up_to

_KEY_BYTES = 64
_DELIVERY_SECONDS = 60.0


@dataclasses.dataclass(frozen=True)
class Listing:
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


class HistoryTopic:
    def __init__(self, client: Client, name: str, lineage: str) -> None:
        self.client, self._name, self._lineage = client, name, lineage
        self._index, self._chunks = Partition(name, 0), Partition(name, 1)
        self._room = 0

    def open(self, admin: Admin) -> list[Listing]:
        """Create it if it is absent, and list the group's snapshots, oldest first."""
        self._room = ensure_compacted_topic(admin, self._name, 2).room()
        return [listing for listing in self._listings(admin) if listing.lineage == self._lineage]

    def read(self, admin: Admin, wanted: list[Listing]) -> Iterator[tuple[HistoryEntry, bytes]]:
        """Those that are whole."""
        owners = {key: listing for listing in wanted for key in listing.chunk_keys()}
        begun: dict[Listing, list[bytes]] = collections.defaultdict(list)
        start = {self._chunks: min((listing.first_offset for listing in wanted), default=0)}
        with closing(self.client.consumer()) as consumer:
            for fetched in read_up_to(admin, consumer, start) if wanted else ():
                for key, value in zip(fetched.keys, fetched.values, strict=True):
                    if value and (listing := owners.pop(key or b"", None)):
                        begun[listing].append(value)
                        if len(begun[listing]) == listing.chunks:
                            yield listing.entry, zlib.decompress(b"".join(begun.pop(listing)))
                if not owners:
                    return

    def write(
        self, admin: Admin, entry: HistoryEntry, checkpoint: bytes, most_bytes: float
    ) -> None:
        """It is listed first, so that its chunks are deleted in time even if some never come."""
        data, size = zlib.compress(checkpoint, 1), min(CHUNK_BYTES, self._room - _KEY_BYTES)
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        end = admin.offsets([self._chunks], end=True)[self._chunks]
        new = Listing(self._lineage, entry, len(checkpoint), len(chunks), end)
        listings = [*self._listings(admin), new]
        sizes = {each.entry: each.size for each in listings if each.lineage == self._lineage}
        kept = thinned(sizes, entry.milliseconds, most_bytes)

        topic, deadline = self._name, time.monotonic() + _DELIVERY_SECONDS
        with closing(self.client.producer(self._room)) as producer:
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

    def _listings(self, admin: Admin) -> list[Listing]:
        latest: dict[bytes | None, bytes | None] = {}
        with closing(self.client.consumer()) as consumer:
            for fetched in read_up_to(admin, consumer, admin.offsets([self._index], end=False)):
                latest.update(zip(fetched.keys, fetched.values, strict=True))
        try:
            found = [msgspec.json.decode(value, type=Listing) for value in latest.values() if value]
        except msgspec.DecodeError as error:
            raise KafkaError(
                f"{self._index} has a record that lists no snapshot: {error}"
            ) from None
        return sorted(found, key=lambda listing: listing.entry.milliseconds)
