"""Fetching records: from positions that are checked against the log, or up to its present end."""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from stream_logit.errors import StateError
from stream_logit.streams.contract import POLL_SECONDS
from stream_logit.streams.kafka.protocols import (
    TRANSACTION_SECONDS,
    Admin,
    Consumer,
    Fetched,
    KafkaError,
    Partition,
)

ABORT_SECONDS = 3 * TRANSACTION_SECONDS
"""Long enough for Kafka to abort a transaction that a dead worker left open."""


class Position(NamedTuple):
    """Where to go on in a partition, and which record was read last."""

    offset: int
    last_offset: int = -1
    """Transaction markers and aborted records may lie between this and `offset`."""
    last_epoch: int = -1

    @classmethod
    def after(cls, records: Fetched) -> Position:
        return cls(records.offsets[-1] + 1, records.offsets[-1], records.epochs[-1])


class TruncatedError(StateError):
    def __init__(self, partition: Partition, position: Position, finding: str) -> None:
        super().__init__(
            f"{partition} was read up to offset {position.offset}, but {finding}: Kafka has lost "
            "records and truncated the log, as after an unclean leader election; start another "
            "--state or --group, with --initial-model to keep what was learned"
        )


class PartitionReader:
    """Reads the last record of each position again, to see that the log still holds it.

    A log that was truncated and has grown again has a record of a later leader epoch at that
    offset. The libraries detect this only once they have read a record themselves.
    """

    def __init__(
        self,
        consumer: Consumer,
        positions: Mapping[Partition, Position],
        starts: Mapping[Partition, int],
        gapless_topics: Collection[str],
    ) -> None:
        """`gapless_topics` are known not to be compacted."""
        self.next_offsets = {partition: at.offset for partition, at in positions.items()}
        """Past what `poll` has returned, and any markers after that."""
        self._consumer, self._gapless_topics = consumer, gapless_topics
        self._paused: set[Partition] = set()
        self._unchecked = {
            partition: at
            for partition, at in positions.items()
            if at.last_epoch >= 0 and at.last_offset >= starts.get(partition, 0)
        }
        consumer.assign(
            self.next_offsets | {p: at.last_offset for p, at in self._unchecked.items()}
        )

    def poll(self, seconds: float, paused: set[Partition]) -> list[Fetched]:
        if paused != self._paused:
            self._consumer.pause(paused - self._paused)
            self._consumer.resume(self._paused - paused)
            self._paused = paused
        polled = self._consumer.poll(seconds)
        reached = self._consumer.positions()  # It may raise, and then `polled` is not to be used.
        if self._unchecked:
            polled = [rest for rest in map(self._check, polled) if rest.offsets]
        for fetched in polled:
            self.next_offsets[fetched.partition] = fetched.offsets[-1] + 1
        for partition, offset in reached.items():
            if partition in self._unchecked and offset > self._unchecked[partition].last_offset:
                self._check(Fetched(partition, [], [], [], []))
            self.next_offsets[partition] = max(self.next_offsets[partition], offset)
        return polled

    def close(self) -> None:
        self._consumer.close()

    def _check(self, fetched: Fetched) -> Fetched:
        """The records without the one that was read again."""
        partition = fetched.partition
        if not (position := self._unchecked.pop(partition, None)):
            return fetched
        if fetched.offsets[:1] == [position.last_offset]:
            if fetched.epochs[0] in (position.last_epoch, -1):
                return fetched.sliced(1)
        elif partition.topic not in self._gapless_topics:
            return fetched
        raise TruncatedError(partition, position, "the last record that was read is gone")


def read_up_to(admin: Admin, consumer: Consumer, starts: dict[Partition, int]) -> Iterator[Fetched]:
    """It waits for open transactions, as one may be committed already without its marker yet."""
    ends = admin.offsets(starts, end=True, committed=False)
    consumer.assign(starts)
    deadline = time.monotonic() + ABORT_SECONDS
    while any((starts | consumer.positions())[part] < end for part, end in ends.items()):
        if fetched := consumer.poll(POLL_SECONDS):
            yield from fetched
            deadline = time.monotonic() + ABORT_SECONDS
        elif time.monotonic() > deadline:
            raise KafkaError(f"Kafka does not deliver {', '.join(map(str, starts))}")
