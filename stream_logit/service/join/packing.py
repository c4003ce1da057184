"""A batch's features as they wait: each event a map in MessagePack, by name and value."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_logit.features import messagepack
from stream_logit.features.packed import PackedEvents
from stream_logit.native import strings
from stream_logit.native.compiling import batch_kernel
from stream_logit.streams.blobs import Blobs, Bytes, Places, joined
from stream_logit.streams.contract import EventBatch

_FIELDS_KEPT, _LONGEST_FIELD = 3, 100
_FLOAT_64, _STRING_32 = 0xCB, 0xDB

_encode = msgspec.msgpack.Encoder().encode


def pack(batch: EventBatch) -> PackedEvents:
    events, size = batch.events, len(batch.offsets)
    if not isinstance(events, pl.DataFrame):
        return PackedEvents.of(events)
    head = _tokens(b"", np.full(size, messagepack.MAP_32), np.full(size, events.width, ">u4"))
    return as_events(joined(head, *(part for column in events for part in _cells(column))))


def as_events(maps: Blobs) -> PackedEvents:
    return PackedEvents(maps.data, maps.starts, maps.starts + maps.sizes)


def as_blobs(events: PackedEvents) -> Blobs:
    return Blobs(events.data, events.starts, events.stops - events.starts)


def first_fields(events: PackedEvents) -> list[str]:
    """The first few names of each event, each ended by a NUL."""
    out, sizes = np.empty(len(events) * _FIELDS_KEPT * _LONGEST_FIELD, np.uint8), events.starts * 0
    _copy_first_fields(events.data, events.starts, out, sizes, np.empty(2, np.int64))
    return Blobs.end_to_end(out, sizes).to_texts().to_list()


def fields_lacking(event: dict[str, Any], fields: str) -> set[str]:
    return set(fields.split("\0")[:-1]) - set("\0".join(event).split("\0"))


def _cells(column: pl.Series) -> Iterator[Blobs]:
    """The parts of each row's name and value."""
    name, is_null = _encode(column.name), column.is_null().to_numpy()
    if column.dtype == pl.String:
        texts, kinds = Blobs.of_texts(column), np.where(is_null, messagepack.NIL, _STRING_32)
        yield from (_tokens(name, kinds, texts.sizes.astype(">u4")), texts)
    elif column.dtype == pl.Float64:
        kinds = np.where(is_null, messagepack.NIL, _FLOAT_64)
        yield _tokens(name, kinds, column.to_numpy().astype(">f8"))
    else:
        yield Blobs.of_bytes([name + _encode(cell) for cell in column.to_list()])


def _tokens(name: bytes, kinds: Places, values: Any) -> Blobs:
    """The name, a byte for the kind, and the value unless that kind is nil."""
    rows = np.empty(
        len(kinds), [("name", "u1", (len(name),)), ("kind", "u1"), ("value", values.dtype)]
    )
    rows["name"], rows["kind"], rows["value"] = np.frombuffer(name, np.uint8), kinds, values
    tokens = Blobs.of_rows(rows)
    return tokens.split(tokens.sizes - values.itemsize * (kinds == messagepack.NIL))[0]


@batch_kernel
def _copy_first_fields(
    data: Bytes, starts: Places, out: Bytes, sizes: Places, stack: Places
) -> None:
    end = 0
    for i, start in enumerate(starts):
        _, at, count = messagepack.token(data, start)
        for _ in range(min(count, _FIELDS_KEPT)):
            _, at, size = messagepack.token(data, at)
            if size < _LONGEST_FIELD:
                end = strings.copy(data[at - size : at], out, end) + 1
                out[end - 1] = 0
                sizes[i] += size + 1
            at = messagepack.skip(data, at, stack)
