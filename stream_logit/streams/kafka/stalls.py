"""Noticing partitions that are behind and do not advance."""

import time
from collections.abc import Collection, Mapping

from stream_logit.streams.kafka.protocols import Partition
from stream_logit.streams.kafka.survey import Survey

STALL_SECONDS = 15.0


class StallDetector:
    def __init__(self) -> None:
        self.stalled: dict[Partition, str] = {}
        """Each with its cause."""
        self._since: dict[Partition, tuple[int, float]] = {}

    def note_poll(
        self,
        offsets: Mapping[Partition, int],
        paused: Collection[Partition],
        found: Survey,
        is_empty: bool,
    ) -> None:
        """`offsets` are the next to fetch. A partition may wait its turn while others deliver."""
        now, since, self._since, stalled = time.monotonic(), self._since, {}, {}
        for partition, offset in offsets.items():
            lag = found.high_watermarks.get(partition, 0) - offset
            is_hidden = offset >= found.ends.get(partition, 0)
            if lag <= 0 or partition in paused or not (is_hidden or is_empty):
                continue
            before, start = since.get(partition, (offset, now))
            self._since[partition] = offset, (start if before == offset else now)
            if now - self._since[partition][1] > STALL_SECONDS:
                cause = "behind an open transaction" if is_hidden else "that Kafka does not deliver"
                stalled[partition] = f"{partition} has {lag:,} records {cause}"
        self.stalled = stalled  # In one step, as another thread reads it.
