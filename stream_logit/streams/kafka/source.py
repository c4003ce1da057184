"""Reads every partition of some topics, without a consumer group."""

import contextlib
import logging
import time
from collections import deque

from stream_logit.errors import StateError
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import POLL_SECONDS, EventBatch, Fields
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.client import (
    Consumer,
    Fetched,
    KafkaError,
    OutOfRangeError,
    Partition,
)
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.survey import Survey, Watcher, patiently, require_topics, survey
from stream_logit.streams.options import SourceOptions

KIND = "Kafka topic"
_AFRESH = "start afresh with another --state folder"

log = logging.getLogger(__name__)


class TopicSource:
    def __init__(
        self, address: Address, fields: Fields, resume: State | None, options: SourceOptions
    ) -> None:
        if resume and resume["kind"] != KIND:
            raise StateError(f"this state has read a {resume['kind']}, not a topic; {_AFRESH}")
        saved = resume or {"topics": {}, "skipped": 0, "decoder": None}
        self.decoder = EventDecoder(fields, saved["decoder"], decimal=options.decimal)
        self.skipped: int = saved["skipped"]
        self._options = options
        self._ids = {name: topic["id"] for name, topic in saved["topics"].items()}
        self._positions = {
            Partition(name, number): offset
            for name, topic in saved["topics"].items()
            for number, offset in enumerate(topic["offsets"])
        }
        """The offset after the last record returned. These, not the client's, are the truth."""
        self._fetched: deque[Fetched] = deque()
        self._out_of_range_at: float | None = None
        if dropped := sorted(self._ids.keys() - address.topics):
            raise StateError(f"this state has also read the topic {dropped[0]!r}; {_AFRESH}")

        self._client = client = connect(address.servers, options.client)
        with contextlib.ExitStack() as on_failure:
            admin = client.admin()
            on_failure.callback(admin.close)
            require_topics(admin, address.topics)
            self._survey = self._at_start = patiently(lambda: survey(admin, address.topics))
            self._consumer: Consumer = client.consumer()
            on_failure.callback(self._consumer.close)
            if options.start == "latest":
                ends = self._ours(self._survey.ends).items()
                self._positions |= {part: end for part, end in ends if part.topic not in self._ids}
            self._align(self._survey, is_opening=True)
            self._origins = self._positions.copy()
            self._watcher = Watcher(admin, address.topics, self._survey)
            on_failure.pop_all()

    @property
    def fields_seen(self) -> list[str]:
        return self.decoder.fields_seen

    @property
    def finished(self) -> bool:
        """The end is where the topics ended when they were opened."""
        return self._options.exit_at_end and not self._left_to_read()

    def poll(self, seconds: float = POLL_SECONDS) -> EventBatch | None:
        if not self._fetched:
            self._fetch(seconds)
        if not self._fetched:
            return None
        partition, offsets, values = self._next_records()
        batch = self.decoder.decode(str(partition), offsets, values)
        self._positions[partition] = offsets[-1] + 1
        return batch

    def state(self) -> State:
        topics: State = {name: {"id": topic, "offsets": []} for name, topic in self._ids.items()}
        for partition, offset in sorted(self._positions.items()):
            topics[partition.topic]["offsets"].append(offset)
        decoder = self.decoder.state()
        return {"kind": KIND, "topics": topics, "skipped": self.skipped, "decoder": decoder}

    def positions(self) -> dict[str, int]:
        return {str(partition): offset for partition, offset in sorted(self._positions.items())}

    def lag(self) -> dict[str, int]:
        ends, positions = self._watcher.latest.ends, self._positions
        return {str(p): max(0, end - positions[p]) for p, end in ends.items() if p in positions}

    def fraction_done(self) -> float | None:
        if not self._options.exit_at_end:
            return None
        total = sum(end - self._origins[partition] for partition, end in self._ends().items())
        return 1 - self._left_to_read() / total if total > 0 else 1.0

    def problem(self) -> str | None:
        return self._watcher.problem()

    def close(self) -> None:
        self._watcher.close()
        self._consumer.close()

    def _ours(self, offsets: dict[Partition, int]) -> dict[Partition, int]:
        return offsets

    def _ends(self) -> dict[Partition, int]:
        return self._ours(self._at_start.ends)

    def _left_to_read(self) -> int:
        return sum(max(0, end - self._positions[p]) for p, end in self._ends().items())

    def _next_records(self) -> Fetched:
        return self._fetched.popleft()

    def _fetch(self, seconds: float) -> None:
        latest = self._watcher.latest
        explained = self._out_of_range_at and latest.asked_at > self._out_of_range_at
        if explained or latest.topics != self._survey.topics:
            self._align(latest)
        if self._out_of_range_at:
            time.sleep(seconds)
            return
        try:
            self._fetched.extend(self._consumer.poll(seconds))
            self._pass_markers()
        except OutOfRangeError:
            self._out_of_range_at = time.monotonic()  # The next survey says why.
        except KafkaError as error:
            raise KafkaError(f"cannot read from Kafka: {error}") from None

    def _pass_markers(self) -> None:
        """Transaction markers and aborted records take up offsets, but are never returned."""
        waiting = {fetched.partition for fetched in self._fetched}
        for partition, offset in self._consumer.positions().items():
            if partition not in waiting and offset > self._positions[partition]:
                self._positions[partition] = offset

    def _align(self, found: Survey, *, is_opening: bool = False) -> None:
        """Check the positions against the cluster, and point the consumer at them."""
        for name, topic in found.topics.items():
            if topic.id and self._ids.get(name) not in (None, topic.id):
                raise StateError(
                    f"the topic {name!r} was recreated, or is in another cluster than the one "
                    f"that this state has read; {_AFRESH}"
                )
            self._ids[name] = topic.id
        # While records flow, the consumer may well be ahead of the last survey.
        standing_still = self._out_of_range_at or is_opening
        for partition, start in self._ours(found.starts).items():
            position = self._positions.setdefault(partition, start)
            if position < start:
                self._skip(partition, position, start)
            elif position > found.ends[partition] and standing_still:
                raise StateError(
                    f"this state has read {partition} up to offset {position}, but it now ends at "
                    f"{found.ends[partition]}: Kafka has lost records; {_AFRESH}"
                )
        if self._positions:
            self._consumer.assign(self._positions)
        self._survey, self._out_of_range_at = found, None

    def _skip(self, partition: Partition, position: int, start: int) -> None:
        gap = f"offsets {position} to {start - 1} of {partition} were deleted before they were read"
        if not self._options.skip_gaps:
            raise StateError(f"{gap}; pass --skip-gaps to go on without them")
        log.warning("%s; skipping them", gap)
        self.skipped += start - position
        self._positions[partition] = start
