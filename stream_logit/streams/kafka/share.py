"""A group member's share of some topics."""

import time
from collections.abc import Mapping

from stream_logit.persistence.archive import State
from stream_logit.streams.kafka.client import Fetched, Partition
from stream_logit.streams.kafka.source import KIND, TopicSource


class TopicShare(TopicSource):
    """Reads only the partitions that it is given, which at first are none."""

    batch_limit = 10_000
    _owned: frozenset[Partition] = frozenset()

    @staticmethod
    def knowing(field_types: object) -> State:
        """A state to open with, that has read nothing but knows the types of fields."""
        return {"kind": KIND, "topics": {}, "skipped": 0, "decoder": field_types}

    @property
    def offsets(self) -> dict[Partition, int]:
        return dict(self._positions)

    @property
    def partition_counts(self) -> dict[str, int]:
        return {name: topic.partitions for name, topic in self._watcher.latest.topics.items()}

    def unread_partitions(self, committed: Mapping[Partition, int | None]) -> list[Partition]:
        """Those of the whole group that are not committed up to where they ended at the start."""
        starts, ends = self._at_start.starts, self._at_start.ends
        return [p for p, end in ends.items() if (committed.get(p) or starts[p]) < end]

    def take(self, committed: Mapping[Partition, int | None]) -> None:
        """Drop what was fetched, and read our topics' partitions from their committed offsets."""
        latest, late = self._watcher.latest, self._options.start == "latest"
        ours = {p: offset for p, offset in committed.items() if p.topic in latest.topics}
        unread = self._at_start.ends if late else latest.starts
        self._positions = {p: unread.get(p, 0) if at is None else at for p, at in ours.items()}
        self._owned, self._origins = frozenset(ours), dict(self._positions)
        self._fetched.clear()
        if ours:
            # A used consumer may still report positions from before, which would skip records.
            used, self._consumer = self._consumer, self._client.consumer()
            used.close()
        self._align(latest)

    def _ours(self, offsets: dict[Partition, int]) -> dict[Partition, int]:
        return {part: offset for part, offset in offsets.items() if part in self._owned}

    def _fetch(self, seconds: float) -> None:
        if self._owned:
            super()._fetch(seconds)
        else:
            time.sleep(seconds)

    def _next_records(self) -> Fetched:
        partition, offsets, values = self._fetched.popleft()
        size = self.batch_limit
        if len(offsets) > size:
            self._fetched.appendleft(Fetched(partition, offsets[size:], values[size:]))
        return Fetched(partition, offsets[:size], values[:size])
