"""Publishes a file's rows as JSON events that read back exactly as the file does."""

import contextlib
import dataclasses
import logging
import math
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.streams.contract import EventBatch, Fields, Reason, Reject
from stream_logit.streams.decoding.events import DECLARATIONS, JsonObject
from stream_logit.streams.decoding.type_votes import Kind, Look, look_of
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
    fields: Fields,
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
    # Labels travel as they are: what they mean is for the reader of the topic to say.
    fields = dataclasses.replace(fields, multiclass=True, positive=None)
    encoder, pace, events, rejected = _Encoder(fields), _Pace(rate), 0, 0
    with contextlib.ExitStack() as stack:
        source = FileSource(file_address, fields, None, options or SourceOptions())
        stack.callback(source.close)
        sink = TopicSink(address, client or ClientSettings(), partitions)
        stack.callback(sink.close)
        while not source.finished:
            if batch := source.poll():
                for message in encoder.messages(batch, sink.max_row_bytes):
                    pace.wait()
                    sink.send([message])
                    events += 1
                for reject in batch.rejects:
                    log.warning(
                        "%s:%d not sent: %s", reject.partition, reject.offset, reject.detail
                    )
                rejected += len(batch.rejects)
        sink.commit()
    return Sent(events, rejected)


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


class _Encoder:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._first_kinds: dict[str, Kind | None] = {}
        """None once a field has held both kinds."""

    def messages(self, batch: EventBatch, room: int) -> Iterator[tuple[bytes | None, bytes]]:
        """(key, value) pairs. An event too large for Kafka joins the batch's rejects."""
        fields, events = self._fields, batch.events
        ids = [None] * len(batch.offsets) if batch.ids is None else batch.ids.to_list()
        rows = events.iter_rows(named=True) if isinstance(events, pl.DataFrame) else events
        numbers = [(fields.weight, batch.weights), (fields.time, batch.times)]
        roles = {name: column.tolist() for name, column in numbers if name and column is not None}
        for row, (event, key, label) in enumerate(zip(rows, ids, batch.labels, strict=True)):
            if key and label and all(value is None for value in event.values()):
                event = {}  # A late label.
            if declarations := dict(self._declarations(event, "")):
                event[DECLARATIONS] = declarations
            if key:
                event[fields.id] = key
            event.update((name, column[row]) for name, column in roles.items())
            if label:
                event[fields.label] = int(label) if _SMALL_INTEGER.fullmatch(label) else label
            value = msgspec.json.encode(event)
            if len(value) + 4 * len(key or "") <= room:
                yield key.encode() if key else None, value
            else:
                position, detail = int(batch.offsets[row]), "the event is too large for Kafka"
                batch.rejects.append(
                    Reject(batch.partition_of(row), position, Reason.TOO_LARGE, detail, value)
                )

    def _declarations(self, event: JsonObject, prefix: str) -> Iterator[tuple[str, Kind]]:
        """A file is read with a look ahead, a topic is not. So state what it could get wrong."""
        for key, value in event.items():
            if isinstance(value, dict):
                yield from self._declarations(value, f"{prefix}{key}.")
            elif value is not None and not isinstance(value, list):
                name = prefix + key
                kind = Kind.TEXT if isinstance(value, str) else Kind.NUMBER
                if self._first_kinds.setdefault(name, kind) is not kind:
                    self._first_kinds[name] = None
                    yield name, kind
                elif kind is Kind.TEXT and look_of(value) is not Look.WORD:
                    yield name, kind
