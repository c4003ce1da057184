"""A group member's share of some topics."""

from collections.abc import Mapping

from stream_logit.streams.kafka.protocols import Partition
from stream_logit.streams.kafka.reader import Position
from stream_logit.streams.kafka.source import TopicSource
from stream_logit.streams.kafka.survey import Survey


class TopicShare(TopicSource):
    """Reads only the partitions that it is given, which at first are none."""

    _owned: frozenset[Partition] = frozenset()

    @property
    def own_positions(self) -> dict[Partition, Position]:
        return dict(self._positions)

    @property
    def first_survey(self) -> Survey:
        return self._at_start

    @property
    def latest_survey(self) -> Survey:
        return self._watcher.latest

    def assign(self, positions: Mapping[Partition, Position | None]) -> None:
        """Drop what was fetched, and read those of our topics. None stands for the log's start."""
        latest = self._watcher.latest
        self._positions = {
            partition: position or Position(latest.starts.get(partition, 0))
            for partition, position in positions.items()
            if partition.topic in latest.topics
        }
        self._owned, self._origins = frozenset(self._positions), dict(self._positions)
        self._seek(latest, is_fresh=False)

    def _ours(self, offsets: dict[Partition, int]) -> dict[Partition, int]:
        return {part: offset for part, offset in offsets.items() if part in self._owned}
