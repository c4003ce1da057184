"""Reads every partition of some topics, without a consumer group."""

import contextlib
import logging
import time
from typing import TYPE_CHECKING, NamedTuple

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.features.schema import Schema
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import POLL_SECONDS, EventBatch
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.ordering import ArrivalOrder, Taken, TimeOrder
from stream_logit.streams.kafka.protocols import Fetched, KafkaError, OutOfRangeError, Partition
from stream_logit.streams.kafka.reader import PartitionReader, Position, TruncatedError
from stream_logit.streams.kafka.stalls import StallDetector
from stream_logit.streams.kafka.survey import Survey, Watcher, first_offsets, patiently, survey
from stream_logit.streams.kafka.topics import is_compacted, require_topics
from stream_logit.streams.options import SourceOptions

if TYPE_CHECKING:
    from stream_logit.streams.registry.client import Registry

KIND = "Kafka topic"
_FIRST_BATCH = 1000
"""Python reads it, as no field is known yet."""
_AFRESH = "start afresh with another --state folder"

log = logging.getLogger(__name__)


class Progress(NamedTuple):
    """How far a source has come."""

    positions: dict[Partition, Position]
    topic_ids: dict[str, str | None]
    skipped: int


class TopicSource:
    batch_limit = 10_000

    def __init__(
        self, address: Address, decoder: EventDecoder, resume: State | None, options: SourceOptions
    ) -> None:
        if resume and resume["kind"] != KIND:
            raise StateError(f"this state has read a {resume['kind']}, not a topic; {_AFRESH}")
        saved = resume or {"topics": {}, "skipped": 0}
        self.decoder = decoder
        self._skipped: int = saved["skipped"]
        self._options = options
        self._registry = (
            _open_registry(options.schema_registry) if options.schema_registry else None
        )
        self._held: list[Fetched] = []
        """Fetched, and waiting for their schemas."""
        self._ids = {name: topic["id"] for name, topic in saved["topics"].items()}
        self._positions = {
            Partition(name, number): Position(**position)
            for name, topic in saved["topics"].items()
            for number, position in enumerate(topic["positions"])
        }
        """After the last record that was put in a batch. The consumer is further on."""
        self._reader: PartitionReader | None = None
        self._out_of_range_at: float | None = None
        if dropped := sorted(self._ids.keys() - address.topics):
            raise StateError(f"this state has also read the topic {dropped[0]!r}; {_AFRESH}")

        self._client = connect(address.servers, options.client)
        with contextlib.ExitStack() as on_failure:
            admin = self._client.admin()
            on_failure.callback(admin.close)
            require_topics(admin, address.topics)
            configs = patiently(lambda: {name: admin.configs(name) for name in address.topics})
            self._gapless = {name for name, own in configs.items() if own and not is_compacted(own)}
            self._at_start = patiently(lambda: survey(admin, address.topics))
            first = first_offsets(admin, self._at_start, options)
            for partition, offset in self._ours(first).items():
                if partition.topic not in self._ids:
                    self._positions[partition] = Position(offset)
            self._seek(self._at_start, is_fresh=True)
            self._origins = self._positions.copy()
            self._watcher = Watcher(admin, address.topics, self._at_start)
            on_failure.pop_all()

    @property
    def schema(self) -> Schema:
        return self.decoder.schema

    @property
    def progress(self) -> Progress:
        """After the last batch returned."""
        return Progress(self._positions, self._ids, self._skipped)

    @property
    def skipped(self) -> int:
        return self.progress.skipped

    @property
    def finished(self) -> bool:
        """The end is where the topics ended when they were opened."""
        return self._options.exit_at_end and not self._left_to_read()

    def poll(self, seconds: float = POLL_SECONDS) -> EventBatch | None:
        if not (taken := self._take()):
            self._fetch(seconds)
            taken = self._take()
        self._positions |= taken.positions if taken else {}
        self._pass_markers()
        return taken.batch if taken else None

    def state(self) -> State:
        positions, ids, skipped = self.progress
        topics: State = {name: {"id": id, "positions": []} for name, id in ids.items()}
        for partition, position in sorted(positions.items()):
            topics[partition.topic]["positions"].append(position._asdict())
        return {"kind": KIND, "topics": topics, "skipped": skipped}

    def positions(self) -> dict[str, int]:
        return {str(part): at.offset for part, at in sorted(self.progress.positions.items())}

    def lag(self) -> dict[str, int]:
        return self._distances(self._watcher.latest.high_watermarks)

    def backlog(self) -> float:
        return 0 if self.finished else sum(self._distances(self._watcher.latest.ends).values())

    def fraction_done(self) -> float | None:
        if not self._options.exit_at_end:
            return None
        total = sum(end - self._origins[part].offset for part, end in self._ends().items())
        return 1 - self._left_to_read() / total if total > 0 else 1.0

    def problem(self) -> str | None:
        stalled = {} if self.finished else self._stalls.stalled
        outage = self._registry.problem if self._registry and self._held else None
        return self._watcher.problem() or outage or next(iter(stalled.values()), None)

    def close(self) -> None:
        self._watcher.close()
        self._close_reader()

    def _ours(self, offsets: dict[Partition, int]) -> dict[Partition, int]:
        return offsets

    def _ends(self) -> dict[Partition, int]:
        return self._ours(self._at_start.ends)

    def _left_to_read(self) -> int:
        return sum(self._distances(self._ends()).values())

    def _distances(self, ends: dict[Partition, int]) -> dict[str, int]:
        at = self.progress.positions
        return {
            str(part): max(0, end - at[part].offset) for part, end in ends.items() if part in at
        }

    def _decode(self, records: Fetched) -> EventBatch:
        return self.decoder.decode(
            str(records.partition), records.offsets, records.values, self._registry, records.keys
        )

    def _take(self) -> Taken | None:
        if not self._reader:
            return None
        ends, stalled = self._watcher.latest.ends, self._stalls.stalled
        offsets = self._reader.next_offsets.items()
        unfetched = [p for p, offset in offsets if offset < ends.get(p, 0) and p not in stalled]
        limit = self.batch_limit if self.decoder.names_seen else min(self.batch_limit, _FIRST_BATCH)
        return self._fetched.take(limit, unfetched + [f.partition for f in self._held])

    def _fetch(self, seconds: float) -> None:
        latest, lost_at = self._watcher.latest, self._out_of_range_at
        try:
            if (lost_at and latest.asked_at > lost_at) or latest.topics != self._sought.topics:
                self._seek(latest, is_fresh=bool(lost_at))
        except KafkaError as error:
            log.debug("Kafka went away again: %s", error)
            self._out_of_range_at = time.monotonic()
        if self._held and self._release():
            return
        if self._held or not self._reader:
            time.sleep(seconds)
            return
        paused = self._fetched.full()
        try:
            polled = self._reader.poll(seconds, paused)
        except OutOfRangeError:
            self._close_reader()
            self._out_of_range_at = time.monotonic()  # The next survey says why.
            return
        except KafkaError as error:
            raise KafkaError(f"cannot read from Kafka: {error}") from None
        self._held = list(polled)
        self._release()
        self._stalls.note_poll(self._reader.next_offsets, paused, latest, is_empty=not polled)

    def _release(self) -> bool:
        """Pass the held records on, if their schemas can be had."""
        values = (value for fetched in self._held for value in fetched.values)
        if self._registry and not self._registry.prepare(values):
            return False
        for fetched in self._held:
            self._fetched.add(fetched)
        self._held = []
        return True

    def _pass_markers(self) -> None:
        """Transaction markers and aborted records take up offsets, but are never returned."""
        holding = self._fetched.holding() | {fetched.partition for fetched in self._held}
        for partition, offset in self._reader.next_offsets.items() if self._reader else ():
            if partition not in holding and offset > self._positions[partition].offset:
                self._positions[partition] = self._positions[partition]._replace(offset=offset)

    def _seek(self, found: Survey, *, is_fresh: bool) -> None:
        """Check the positions against the cluster, and read on from them with a new consumer.

        A survey that is not fresh may be older than a position. A used consumer may report
        positions from before, which would skip records.
        """
        self._close_reader()
        for name, topic in found.topics.items():
            if topic.id and self._ids.get(name) not in (None, topic.id):
                raise StateError(
                    f"the topic {name!r} was recreated, or is in another cluster than the one "
                    f"that this state has read; {_AFRESH}"
                )
            self._ids[name] = topic.id
        for partition, start in self._ours(found.starts).items():
            position = self._positions.setdefault(partition, Position(start))
            end = found.high_watermarks[partition]
            if position.offset < start:
                self._skip(partition, position.offset, start)
            elif position.offset > end and is_fresh:
                raise TruncatedError(partition, position, f"it now ends at {end}")
        is_merged = self.decoder.schema.time and len(self._positions) > 1
        self._fetched = (TimeOrder if is_merged else ArrivalOrder)(self._decode)
        self._sought, self._stalls, self._out_of_range_at = found, StallDetector(), None
        if self._positions:
            consumer = self._client.consumer()
            self._reader = PartitionReader(consumer, self._positions, found.starts, self._gapless)

    def _skip(self, partition: Partition, position: int, start: int) -> None:
        gap = f"offsets {position} to {start - 1} of {partition} were deleted before they were read"
        if not self._options.skip_gaps:
            raise StateError(f"{gap}; pass --skip-gaps to go on without them")
        log.warning("%s; skipping them", gap)
        self._skipped += start - position
        self._positions[partition] = Position(start)

    def _close_reader(self) -> None:
        reader, self._reader, self._held = self._reader, None, []
        if reader:
            reader.close()


def _open_registry(url: str) -> Registry:
    try:
        from stream_logit.streams.registry.client import Registry
    except ImportError:
        fix = "pip install 'stream-logit[registry]'"
        raise StreamLogitError(f"--schema-registry needs more packages: {fix}") from None
    return Registry(url)
