"""Publishes a file's rows as JSON events that read back exactly as the file does."""

import contextlib
import dataclasses
import logging
import math
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.features.columns import Event
from stream_logit.features.events import DECLARATIONS
from stream_logit.features.schema import Schema
from stream_logit.features.type_votes import Kind, Look, look_of
from stream_logit.streams.contract import DELETE, EventBatch, Reason, Reject
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.source import FileSource
from stream_logit.streams.kafka.address import Address, is_kafka
from stream_logit.streams.kafka.sink import TopicSink
from stream_logit.streams.options import ClientSettings, SourceOptions

_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")

log = logging.getLogger(__name__)


class Sent(NamedTuple):
    events: int
    rejected: int


def send(
    file_address: str,
    kafka_address: str,
    schema: Schema,
    *,
    client: ClientSettings | None = None,
    partitions: int = 1,
    rate: float | None = None,
    options: SourceOptions | None = None,
) -> Sent:
    """Publish in order, at most `rate` events a second. Each bad row is logged with its line."""
    if is_kafka(file_address) or not is_kafka(kafka_address):
        raise StreamLogitError("send goes from a file or - to kafka://host:port/topic")
    if partitions < 1 or (rate is not None and not rate > 0):
        raise StreamLogitError("--partitions and --rate must be above 0")
    address = Address.parse(kafka_address)
    # Labels, text and dates travel as they are: what they mean is for the topic's reader to say.
    required = [pair for pair in schema.named_fields() if pair not in Schema().named_fields()]
    schema = dataclasses.replace(
        schema.amended(categorical=schema.text), positive=None, text=(), cross=(), calendar=False
    )
    decoder = (EventDecoder if schema.ignore else _RecordKeeper)(
        schema, multiclass=True, required=required
    )
    encoder, pace, events, rejected = _Encoder(), _Pace(rate), 0, 0
    with contextlib.ExitStack() as stack:
        source = FileSource(file_address, decoder, None, options or SourceOptions())
        stack.callback(source.close)
        sink = TopicSink(address, client or ClientSettings(), partitions)
        stack.callback(sink.close)
        try:
            while not source.finished:
                if batch := source.poll():
                    for message in encoder.messages(batch, source.schema, sink.max_row_bytes):
                        pace.wait()
                        sink.send([message])
                        events += 1
                    _log_faults(batch)
                    rejected += sum(reject.reason != DELETE for reject in batch.rejects)
        except KeyboardInterrupt:
            sink.commit()
            raise StreamLogitError(
                f"interrupted; the topic has the first {events:,} events"
            ) from None
        sink.commit()
    return Sent(events, rejected)


def _log_faults(batch: EventBatch) -> None:
    for odd in batch.odd_values:
        where = odd.partition, odd.offset, odd.field
        log.warning("%s:%d has %.80r sent as null: %s", *where, odd.detail)
    for reject in batch.rejects:
        log.warning("%s:%d not sent: %s", reject.partition, reject.offset, reject.detail)


class _Pace:
    def __init__(self, rate: float | None) -> None:
        self._interval = 1 / rate if rate else 0.0
        self._due = -math.inf

    def wait(self) -> None:
        if self._interval:
            now = time.monotonic()
            # Make up for oversleeping, but not with a burst after a pause in the input.
            self._due = now if now > self._due + 1 else self._due + self._interval
            time.sleep(max(0.0, self._due - now))


@dataclasses.dataclass
class _Records(EventBatch):
    records: list[bytes] = dataclasses.field(default_factory=list)


class _RecordKeeper(EventDecoder):
    """JSON records are sent as they are."""

    def decode(self, partition: str, offsets: Any, records: Any, *more: Any) -> EventBatch:
        batch = super().decode(partition, offsets, records, *more)
        by_offset = dict(zip(offsets, records, strict=True))
        batch.odd_values = []
        return _Records(**vars(batch), records=[by_offset[offset] for offset in batch.offsets])


class _Encoder:
    def __init__(self) -> None:
        self._first_kinds: dict[str, Kind | None] = {}
        """None once a field has held two kinds."""

    def messages(
        self, batch: EventBatch, schema: Schema, room: int
    ) -> Iterator[tuple[bytes | None, bytes]]:
        """(key, value) pairs. An event too large for Kafka joins the batch's rejects."""
        ids = [None] * len(batch.offsets) if batch.ids is None else batch.ids.to_list()
        values = batch.records if isinstance(batch, _Records) else self._values(batch, ids, schema)
        for row, (key, value) in enumerate(zip(ids, values, strict=True)):
            if len(value) + 4 * len(key or "") <= room:
                yield key.encode() if key else None, value
            else:
                position, detail = int(batch.offsets[row]), "the event is too large for Kafka"
                batch.rejects.append(
                    Reject(batch.partition_of(row), position, Reason.TOO_LARGE, detail, value)
                )

    def _values(self, batch: EventBatch, ids: list[Any], schema: Schema) -> Iterator[bytes]:
        events = batch.events
        rows = events.iter_rows(named=True) if isinstance(events, pl.DataFrame) else events
        numbers = [(schema.weight, batch.weights), (schema.time, batch.times)]
        roles = {name: column.tolist() for name, column in numbers if name and column is not None}
        dates = {name for name, votes in schema.types.items() if votes.kind is Kind.DATE}
        for row, (event, key, label) in enumerate(zip(rows, ids, batch.labels, strict=True)):
            if key and label and all(value is None for value in event.values()):
                event = {}  # A late label.
            if declarations := dict(self._declarations(event, dates)):
                event[DECLARATIONS] = declarations
            if key:
                event[schema.id] = key
            event.update((name, column[row]) for name, column in roles.items())
            if label:
                event[schema.label] = int(label) if _SMALL_INTEGER.fullmatch(label) else label
            for name in reversed(schema.root.split(".")) if schema.root else ():
                event = {name: event}
            yield msgspec.json.encode(event)

    def _declarations(self, event: Event, dates: set[str]) -> Iterator[tuple[str, Kind]]:
        """A file is read with a look ahead, a topic is not. So state what it could get wrong."""
        for name, value in event.items():
            if value is not None and not isinstance(value, list):
                is_text = isinstance(value, str)
                kind = Kind.TEXT if is_text else Kind.DATE if name in dates else Kind.NUMBER
                if self._first_kinds.setdefault(name, kind) is not kind:
                    self._first_kinds[name] = None
                    yield name, kind
                elif kind is Kind.DATE or (is_text and look_of(value) is not Look.WORD):
                    yield name, kind
