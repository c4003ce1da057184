"""Packed events to sparse rows. One that stops the kernel is read as a dict instead."""

import math

from stream_logit.arrays import Mask
from stream_logit.features import entries, messagepack, reading
from stream_logit.features.calls import room_for_batch
from stream_logit.features.entries import UNUSUAL
from stream_logit.features.lexicon import Lexicon
from stream_logit.features.messagepack import ARRAY, MAP, NULL, STRING, token
from stream_logit.features.packed import Places
from stream_logit.features.reading import MOST_NAME_BYTES, Reader
from stream_logit.features.rows import Rows
from stream_logit.native import strings
from stream_logit.native.compiling import batch_kernel, subroutine
from stream_logit.native.pins import Pin, pinned
from stream_logit.native.strings import Text


@batch_kernel
def read_packed(
    reader_at: Pin[Reader],
    lexicon_at: Pin[Lexicon],
    data: Text,
    starts: Places,
    stops: Places,
    grow: Mask,
    rows: Rows,
    first: int,
) -> tuple[int, int]:
    """Write rows for the events from `first` on. Return where that stopped, and why."""
    reader, lexicon = pinned(reader_at), pinned(lexicon_at)
    ends, inputs, values = rows
    for i in range(first, len(grow)):
        entries.begin(reader.entries, lexicon)
        if not _read_map(reader, lexicon, data[starts[i] : stops[i]]):
            return i, UNUSUAL
        start, room = ends[i], room_for_batch(grow[i])
        size = entries.finish(reader.entries, lexicon, room, inputs[start:], values[start:])
        if size < 0:
            return i, size
        ends[i + 1] = start + size
    return len(grow), 0


@subroutine
def _read_map(reader: Reader, lexicon: Lexicon, event: Text) -> bool:
    path, progress = reader.path, reader.entries.progress[0]
    longest = len(path) // 4  # of a name or a category, so that both fit with room to spare
    kind, at, count = token(event, 0)
    if kind != MAP:
        return False
    for _ in range(count):
        kind, at, size = token(event, at)
        if kind != STRING or size > longest or progress.problem:
            return False
        field_size = strings.copy(event[at - size : at], path, 0)
        kind, at, value = token(event, at)
        if kind == NULL or messagepack.is_number(kind):
            number = math.nan if kind == NULL else messagepack.as_number(kind, value)
            reading.read_number(reader, lexicon, field_size, number)
            continue
        path[field_size], is_bag = ord("="), kind == ARRAY
        for _ in range(value if is_bag else 1):
            if is_bag:
                kind, at, value = token(event, at)
            progress.spelled += field_size + value + 2
            if kind != STRING or value > longest or 2 * progress.spelled > MOST_NAME_BYTES:
                return False
            end = strings.copy(event[at - value : at], path, field_size + 1)
            entries.add(reader.entries, lexicon, path[:end], field_size, 1.0)
    return True
