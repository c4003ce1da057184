"""What the keys and values of an event mean. They are read where they are, in Python's objects.

Only the commonest types are known here. For anything else, and for a value that must be refused,
the problem is `UNUSUAL`, and `values.plain` takes over.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.compiling import subroutine
from stream_logit.models.kernels import entries, names, objects
from stream_logit.models.kernels.entries import NEEDS_SCRATCH, TOO_LONG, UNUSUAL, Entries
from stream_logit.models.kernels.lexicon import INTEGER_MARK, NUMBER, Lexicon, spell_digits
from stream_logit.models.kernels.memory import address_of, copy_bytes
from stream_logit.models.kernels.names import Text
from stream_logit.models.kernels.objects import Object
from stream_logit.models.kernels.state import NUMBERS, Columns, Floats

DEEPEST_NESTING = 32
MOST_NAME_BYTES = 2**26
MISSING = "(missing)"

OTHER, REAL, INTEGER, STRING, SPELLED, LIST, DICT, NONE = range(8)

_MISSING = np.frombuffer(f"={MISSING}".encode(), np.uint8)
_HEADROOM = 64  # After a key or value: for digits, a separator or that flag, and the slack.


class Reader(NamedTuple):
    entries: Entries
    limit: float  # on the size of a number
    flags_missing: bool
    kinds: NDArray[np.int64]  # the address of a type and its kind in each row, commonest first
    path: Text  # the name in hand
    parents: NDArray[np.int64]  # for each level of nesting: the dict, its position, its prefix
    columns: Columns  # the row of a single event
    values: Floats


@subroutine
def read_event(
    reader: Reader, lexicon: Lexicon, x: Object, grow: bool, columns: Columns, values: Floats
) -> int:
    """Write a dict's row, and return its size or the problem."""
    entries.begin(reader.entries, lexicon)
    _read_dict(reader, lexicon, x)
    return entries.finish(reader.entries, lexicon, grow, columns, values)


@subroutine
def _read_dict(reader: Reader, lexicon: Lexicon, x: Object) -> None:
    progress = reader.entries.progress[0]
    if kind_of(reader, x) != DICT:
        progress.problem = UNUSUAL
    depth = position = prefix = 0
    while not progress.problem:
        position, key, value = objects.next_item(x, position)
        if not key:
            if not depth:
                return
            depth -= 1
            parent = reader.parents[depth]
            x, position, prefix = parent[0], parent[1], parent[2]
            continue
        end, kind = spell(reader, key, kind_of(reader, key), prefix), kind_of(reader, value)
        if kind != DICT:
            read_value(reader, lexicon, _as_text(reader, end) if depth else end, value, kind)
        elif depth + 1 == DEEPEST_NESTING:
            progress.problem = UNUSUAL
        else:
            parent = reader.parents[depth]
            parent[0], parent[1], parent[2] = x, position, prefix
            x, position, prefix, depth = value, 0, _as_text(reader, end) + 1, depth + 1
            reader.path[prefix - 1] = ord(".")


@subroutine
def read_value(reader: Reader, lexicon: Lexicon, end: int, value: Object, kind: int) -> None:
    """A value of the field whose name is the path up to `end`."""
    progress = reader.entries.progress[0]
    if kind in (REAL, INTEGER, NONE):
        number = math.nan if kind == NONE else objects.as_float(value)
        is_too_large = number == -1 and objects.has_failed()
        read_number(reader, lexicon, end, math.inf if is_too_large else number)
        return
    field_size = _as_text(reader, end)
    reader.path[field_size] = ord("=")
    for i in range(objects.list_size(value) if kind == LIST else 1):
        item = objects.list_item(value, i) if kind == LIST else value
        item_kind = kind_of(reader, item) if kind == LIST else kind
        end = spell(reader, item, OTHER if item_kind == INTEGER else item_kind, field_size + 1)
        if progress.problem:
            return
        entries.add(reader.entries, lexicon, reader.path[:end], field_size, 1.0)


@subroutine
def read_number(reader: Reader, lexicon: Lexicon, end: int, number: float) -> None:
    """A missing number stands at its origin, and that it is missing is a category."""
    field_size = NUMBER
    if math.isnan(number):
        column = names.find(lexicon.features, reader.path[:end])
        if lexicon.groups[column] != NUMBERS:
            return
        entries.add_known(reader.entries, column, number)
        if not reader.flags_missing:
            return
        field_size, number = _as_text(reader, end), 1.0
        end = field_size + len(_MISSING)
        copy_bytes(address_of(reader.path) + field_size, address_of(_MISSING), len(_MISSING))
    if abs(number) > reader.limit:
        reader.entries.progress[0].problem = UNUSUAL
    else:
        entries.add(reader.entries, lexicon, reader.path[:end], field_size, number)


@subroutine
def kind_of(reader: Reader, value: Object) -> int:
    address = objects.type_of(value)
    for i in range(len(reader.kinds)):
        if reader.kinds[i, 0] == address:
            return reader.kinds[i, 1]
    return OTHER


@subroutine
def spell(reader: Reader, word: Object, kind: int, start: int) -> int:
    """Write a key or a category into the path, and return where it ends."""
    progress, source, size, number = reader.entries.progress[0], 0, 0, 0
    if kind == STRING:
        source, size = objects.as_utf8(word)
    elif kind == SPELLED:
        source, size = objects.bytes_start(word), objects.bytes_size(word)
    if not source:
        size, number = 0, objects.as_integer(word) if kind == INTEGER else -1
        if number == -1 and (objects.has_failed() or kind != INTEGER):
            progress.problem = UNUSUAL
    progress.spelled += start + size + 1
    if progress.spelled > MOST_NAME_BYTES:
        progress.problem = TOO_LONG
    elif start + size + _HEADROOM > len(reader.path):
        progress.problem = NEEDS_SCRATCH
    if progress.problem:
        return 0
    if source:
        copy_bytes(address_of(reader.path) + start, source, size)
        return start + size
    end = spell_digits(reader.path, start, number)
    reader.path[end] = INTEGER_MARK
    return end + 1


@subroutine
def _as_text(reader: Reader, end: int) -> int:
    """An integer is plain digits within a longer name."""
    return end - (end > 0 and reader.path[end - 1] == INTEGER_MARK)
