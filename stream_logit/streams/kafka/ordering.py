"""The order in which the fetched records of several partitions become batches."""

import bisect
import itertools
import math
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.features.packed import PackedEvents
from stream_logit.streams.contract import EventBatch
from stream_logit.streams.kafka.protocols import Fetched, Partition
from stream_logit.streams.kafka.reader import Position

Decode = Callable[[Fetched], EventBatch]

_MERGED_EVENTS = 4096
_FEWEST_DECODED = 128
_LOOK_AHEAD = 8
"""A run of fewer records than this with a time far ahead does not put a partition out of order."""
_PAUSE_BYTES = 2 << 20


class Taken(NamedTuple):
    batch: EventBatch
    positions: dict[Partition, Position]


class ArrivalOrder:
    """Each batch is from one partition, in the order of fetching."""

    def __init__(self, decode: Decode) -> None:
        self._decode = decode
        self._fetched: deque[Fetched] = deque()

    def add(self, fetched: Fetched) -> None:
        self._fetched.append(fetched)

    def holding(self) -> set[Partition]:
        return {fetched.partition for fetched in self._fetched}

    def full(self) -> set[Partition]:
        return set()

    def take(self, limit: int, unfetched: Collection[Partition]) -> Taken | None:
        if not self._fetched:
            return None
        records = _pop(self._fetched, limit)
        return Taken(self._decode(records), {records.partition: Position.after(records)})


class TimeOrder:
    """Merges the partitions by event time, and keeps the order within each."""

    def __init__(self, decode: Decode) -> None:
        self._decode = decode
        self._queues: dict[Partition, _Queue] = {}

    def add(self, fetched: Fetched) -> None:
        if fetched.partition not in self._queues:
            self._queues[fetched.partition] = _Queue(fetched.partition)
        self._queues[fetched.partition].add(fetched)

    def holding(self) -> set[Partition]:
        return set(self._queues)

    def full(self) -> set[Partition]:
        """Those that are so far ahead that fetching them should pause."""
        return {part for part, queue in self._queues.items() if queue.raw_bytes > _PAUSE_BYTES}

    def take(self, limit: int, unfetched: Collection[Partition]) -> Taken | None:
        """The events that none still to come from the `unfetched` partitions would precede."""
        queues = self._queues
        if not queues or not all(partition in queues for partition in unfetched):
            return None
        for queue in queues.values():
            queue.decode(self._decode, max(_MERGED_EVENTS // len(queues), _FEWEST_DECODED))
        times = {partition: queue.times() for partition, queue in queues.items()}
        horizon = math.inf
        for partition, own in times.items():
            if queues[partition].raw or partition in unfetched:
                horizon = min(horizon, own[-_LOOK_AHEAD] if len(own) >= _LOOK_AHEAD else -math.inf)

        merged = np.concatenate(list(times.values()))
        order = np.argsort(merged, kind="stable")[: min(np.count_nonzero(merged <= horizon), limit)]
        owners = np.repeat(np.arange(len(times)), list(map(len, times.values())))
        counts = np.bincount(owners[order], minlength=len(times)).tolist()
        parts = [queue.take(n) for queue, n in zip(queues.values(), counts, strict=True)]
        self._queues = {partition: queue for partition, queue in queues.items() if queue}
        if not (taken := [part for part in parts if part]):
            return None
        batch = _concatenate([part.batch for part in taken]).select(np.argsort(np.argsort(order)))
        return Taken(batch, {p: at for part in taken for p, at in part.positions.items()})


class _Queue:
    """One partition's records: some decoded, and the rest as they were fetched."""

    def __init__(self, partition: Partition) -> None:
        self.raw: deque[Fetched] = deque()
        self.raw_bytes = 0
        self._decoded = Fetched(partition, [], [], [], [])
        self._batch = EventBatch.empty()

    def __bool__(self) -> bool:
        return bool(self.raw or self._decoded.offsets)

    def add(self, fetched: Fetched) -> None:
        self.raw.append(fetched)
        self.raw_bytes += _size(fetched)

    def decode(self, decode: Decode, wanted: int) -> None:
        batches, size = [self._batch], len(self._batch.offsets)
        while self.raw and size < wanted:
            records = _pop(self.raw, wanted)
            self.raw_bytes -= _size(records)
            self._decoded.offsets.extend(records.offsets)
            self._decoded.epochs.extend(records.epochs)
            batches.append(decode(records))
            size += len(batches[-1].offsets)
        self._batch = _concatenate(batches)

    def times(self) -> NDArray[np.float64]:
        """Rising: each event counts as no later than those after it."""
        times = np.empty(0) if self._batch.times is None else self._batch.times
        earliest_to_come = np.fmin.accumulate(times[::-1])[::-1]
        return np.maximum.accumulate(np.nan_to_num(earliest_to_come, nan=-math.inf))

    def take(self, count: int) -> Taken | None:
        """The first events, and the rejects that precede the rest."""
        batch, places = self._batch, np.arange(len(self._batch.offsets))
        end = batch.offsets[count] if count < len(places) else math.inf
        if not (size := bisect.bisect_left(self._decoded.offsets, end)):
            return None
        records, self._decoded = self._decoded.sliced(0, size), self._decoded.sliced(size)
        first, self._batch = batch.select(places[:count]), batch.select(places[count:])
        first.rejects = [reject for reject in batch.rejects if reject.offset < end]
        self._batch.rejects = batch.rejects[len(first.rejects) :]
        first.odd_values = [odd for odd in batch.odd_values if odd.offset < end]
        self._batch.odd_values = batch.odd_values[len(first.odd_values) :]
        return Taken(first, {records.partition: Position.after(records)})


def _pop(queue: deque[Fetched], limit: int) -> Fetched:
    records = queue.popleft()
    if len(records.offsets) <= limit:
        return records
    queue.appendleft(records.sliced(limit))
    return records.sliced(0, limit)


def _size(records: Fetched) -> int:
    return sum(map(len, filter(None, records.values))) + len(records.values)


def _concatenate(batches: list[EventBatch]) -> EventBatch:
    """Of batches that were decoded from JSON."""
    rejects = [reject for batch in batches for reject in batch.rejects]
    odd_values = [odd for batch in batches for odd in batch.odd_values]
    batches = [batch for batch in batches if len(batch.offsets)] or batches[-1:]

    def joined(name: str) -> Any:
        parts = [getattr(batch, name) for batch in batches]
        if parts[0] is None:
            return None
        if isinstance(parts[0], PackedEvents):
            return PackedEvents.concatenate(parts)
        return (
            list(itertools.chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
        )

    ids = None
    if any(batch.ids is not None for batch in batches):
        absent = pl.Series("id", [], pl.String)
        ids = pl.concat([absent.clear(len(b.offsets)) if b.ids is None else b.ids for b in batches])
    kept = [batch.kept for batch in batches if batch.kept is not None]
    return EventBatch(
        [name for batch in batches for name in batch.partitions()],
        joined("offsets"),
        joined("events"),
        joined("labels"),
        ids,
        joined("weights"),
        joined("times"),
        joined("baselines"),
        pl.concat(kept) if kept else None,
        rejects,
        odd_values,
    )
