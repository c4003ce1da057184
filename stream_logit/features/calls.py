"""The kernels that Python calls to read batches and names. They hold the GIL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers, Mask
from stream_logit.features import entries, reading
from stream_logit.features import lexicon as lexicons
from stream_logit.features.entries import MOST_FEATURES, NO_GROWTH
from stream_logit.features.lexicon import Lexicon
from stream_logit.features.reading import Reader, kind_of
from stream_logit.features.rows import Rows
from stream_logit.native import objects, strings
from stream_logit.native.compiling import kernel, subroutine
from stream_logit.native.objects import borrow, list_item
from stream_logit.native.pins import Pin, pinned
from stream_logit.native.strings import Text


@subroutine
def room_for_batch(grow: bool) -> int:
    """Only the lexicon limits a batch, as a learner makes room for its inputs afterwards."""
    return MOST_FEATURES if grow else NO_GROWTH


@kernel
def read_dicts(
    reader_at: Pin[Reader],
    lexicon_at: Pin[Lexicon],
    events: list[Any],
    grow: Mask,
    rows: Rows,
    first: int,
) -> tuple[int, int]:
    """Write rows for a list of events, from `first` on. Return where that stopped, and why."""
    reader, lexicon = pinned(reader_at), pinned(lexicon_at)
    starts, inputs, values = rows
    for i in range(first, len(grow)):
        x, start, room = list_item(borrow(events), i), starts[i], room_for_batch(grow[i])
        size = reading.read_event(reader, lexicon, x, room, inputs[start:], values[start:])
        if size < 0:
            return i, size
        starts[i + 1] = start + size
    return len(grow), 0


@kernel
def read_table(
    reader_at: Pin[Reader],
    lexicon_at: Pin[Lexicon],
    keys: list[Any],
    found: Integers,
    numbers: Floats,
    others: list[list[Any]],
    codes: Integers,
    known: Integers,
    grow: Mask,
    rows: Rows,
    first: int,
) -> tuple[int, int]:
    """The same for a matrix and other columns, with `keys` naming both in turn.

    Those are each a list of values, and a row of `codes` into it. `found` has the indices of the
    matrix's names, as far as they are known, and `known` gathers those of the values.
    """
    reader, lexicon = pinned(reader_at), pinned(lexicon_at)
    starts, inputs, values = rows
    for i in range(first, len(grow)):
        entries.begin(reader.entries, lexicon)
        width = 0 if reader.entries.progress[0].problem else objects.list_size(borrow(keys))
        for j in range(width):
            other = j - len(found)
            if other < 0:
                index, amount = found[j] * (abs(numbers[i, j]) <= reader.limit), numbers[i, j]
            else:
                index, amount = known[other, codes[other, i]], 1.0
            if index > 0:
                entries.add_known(reader.entries, index, amount)
                continue
            key = list_item(borrow(keys), j)
            end = reading.spell(reader, key, kind_of(reader, key), 0)
            if other < 0:
                reading.read_number(reader, lexicon, end, amount)
            else:
                value = list_item(list_item(borrow(others), other), codes[other, i])
                end = reading.read_value(reader, lexicon, end, value, kind_of(reader, value))
                if end:
                    index = strings.find(lexicon.features, reader.path[:end])
                    known[other, codes[other, i]] = index
        start, room = starts[i], room_for_batch(grow[i])
        size = entries.finish(reader.entries, lexicon, room, inputs[start:], values[start:])
        if size < 0:
            return i, size
        starts[i + 1] = start + size
    return len(grow), 0


@kernel
def place_names(
    lexicon_at: Pin[Lexicon],
    text: Text,
    ends: NDArray[np.int64],
    field_sizes: NDArray[np.int64],
    grow: bool,
    out: Integers,
) -> None:
    lexicon = pinned(lexicon_at)
    lexicons.update_tables(lexicon)
    for i in range(len(out)):
        name = text[ends[i] : ends[i + 1]]
        index = strings.find(lexicon.features, name)
        out[i] = index if index else lexicons.place(lexicon, name, field_sizes[i], grow)
