"""The kernels that Python calls to read batches and names. They hold the GIL."""

import numpy as np
from numpy.typing import NDArray

from stream_logit.compiling import kernel
from stream_logit.models.kernels import entries, names, objects, reading
from stream_logit.models.kernels import lexicon as lexicons
from stream_logit.models.kernels.lexicon import Lexicon
from stream_logit.models.kernels.memory import Pinned, pinned
from stream_logit.models.kernels.names import Text
from stream_logit.models.kernels.objects import Object, list_item
from stream_logit.models.kernels.reading import Reader, kind_of
from stream_logit.models.kernels.state import Columns, Floats
from stream_logit.models.scores import Rows

Mask = NDArray[np.bool_]


@kernel
def read_dicts(
    reader_at: Pinned[Reader],
    lexicon_at: Pinned[Lexicon],
    events: Object,
    grow: Mask,
    rows: Rows,
    first: int,
) -> tuple[int, int]:
    """Write rows for a list of events, from `first` on. Return where that stopped, and why."""
    reader, lexicon = pinned(reader_at), pinned(lexicon_at)
    starts, columns, values = rows
    for i in range(first, len(grow)):
        x, start = list_item(events, i), starts[i]
        size = reading.read_event(reader, lexicon, x, grow[i], columns[start:], values[start:])
        if size < 0:
            return i, size
        starts[i + 1] = start + size
    return len(grow), 0


@kernel
def read_table(
    reader_at: Pinned[Reader],
    lexicon_at: Pinned[Lexicon],
    keys: Object,
    found: Columns,
    numbers: Floats,
    others: Object,
    grow: Mask,
    rows: Rows,
    first: int,
) -> tuple[int, int]:
    """The same for a matrix and a list of other columns, with `keys` naming both in turn.

    `found` has the matrix's columns in the lexicon, as far as they are known.
    """
    reader, lexicon = pinned(reader_at), pinned(lexicon_at)
    starts, columns, values = rows
    for i in range(first, len(grow)):
        entries.begin(reader.entries, lexicon)
        for j in range(objects.list_size(keys) if not reader.entries.progress[0].problem else 0):
            if j < len(found) and found[j] > 0 and abs(numbers[i, j]) <= reader.limit:
                entries.add_known(reader.entries, found[j], numbers[i, j])
                continue
            key = list_item(keys, j)
            end = reading.spell(reader, key, kind_of(reader, key), 0)
            if j < len(found):
                reading.read_number(reader, lexicon, end, numbers[i, j])
            else:
                value = list_item(list_item(others, j - len(found)), i)
                reading.read_value(reader, lexicon, end, value, kind_of(reader, value))
        start = starts[i]
        size = entries.finish(reader.entries, lexicon, grow[i], columns[start:], values[start:])
        if size < 0:
            return i, size
        starts[i + 1] = start + size
    return len(grow), 0


@kernel
def place_names(
    lexicon_at: Pinned[Lexicon],
    text: Text,
    ends: NDArray[np.int64],
    field_sizes: NDArray[np.int64],
    grow: bool,
    out: Columns,
) -> None:
    lexicon = pinned(lexicon_at)
    lexicons.index(lexicon)
    for i in range(len(out)):
        name = text[ends[i] : ends[i + 1]]
        column = names.find(lexicon.features, name)
        out[i] = column if column else lexicons.place(lexicon, name, field_sizes[i], grow)
