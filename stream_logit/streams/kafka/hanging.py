"""Noticing a transaction that stays open on a topic that we write, and so blocks its readers."""

from collections.abc import Sequence

from stream_logit.streams.kafka.protocols import Admin, Partition
from stream_logit.streams.kafka.survey import Watcher, patiently, survey

HANGING_SECONDS = 60.0
"""Far longer than Kafka takes to abort a transaction of ours."""
REFRESH_SECONDS = 10.0


class HangingTransactions:
    def __init__(self, admin: Admin, topics: Sequence[str]) -> None:
        first = patiently(lambda: survey(admin, topics))
        self._watcher = Watcher(admin, topics, first, REFRESH_SECONDS)
        self._open_since: dict[tuple[Partition, int], float] = {}

    def problem(self) -> str | None:
        """Call it regularly."""
        found = self._watcher.latest
        self._open_since = {
            (partition, end): self._open_since.get((partition, end), found.asked_at)
            for partition, end in found.ends.items()
            if end < found.high_watermarks[partition]
        }
        for (partition, offset), since in self._open_since.items():
            if found.asked_at - since > HANGING_SECONDS:
                return (
                    f"{partition} has had a transaction open at offset {offset} for over "
                    f"{HANGING_SECONDS:g} seconds, which blocks its readers; "
                    "see kafka-transactions.sh find-hanging"
                )
        return None

    def close(self) -> None:
        self._watcher.close()
