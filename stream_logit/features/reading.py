"""What the keys and values of an event mean. They are read where they are, in Python's objects.

Only the commonest types are known here. For anything else, and for a value that must be refused,
the problem is `UNUSUAL`, and `values.plain` takes over.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers
from stream_logit.features import entries
from stream_logit.features.entries import NEEDS_SCRATCH, TOO_LONG, UNUSUAL, Entries
from stream_logit.features.lexicon import INTEGER_MARK, NUMBER, NUMBERS, Lexicon, spell_digits
from stream_logit.native import objects, strings
from stream_logit.native.compiling import subroutine
from stream_logit.native.objects import Kinds, Object
from stream_logit.native.strings import Text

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
    kinds: Kinds
    path: Text  # the name in hand
    parents: NDArray[np.int64]  # for each level of nesting: the dict, its position, its prefix
    inputs: Integers  # the row of a single event
    values: Floats


@subroutine
def read_event(
    reader: Reader, lexicon: Lexicon, x: Object, room: int, inputs: Integers, values: Floats
) -> int:
    """Write a dict's row, and return its size or the problem."""
    entries.begin(reader.entries, lexicon)
    _read_dict(reader, lexicon, x)
    return entries.finish(reader.entries, lexicon, room, inputs, values)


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
def read_value(reader: Reader, lexicon: Lexicon, end: int, value: Object, kind: int) -> int:
    """A value of the field whose name is the path up to `end`.

    A single category is left spelled in the path. Return where it ends, or 0 for anything else.
    """
    progress = reader.entries.progress[0]
    if kind in (REAL, INTEGER, NONE):
        number = math.nan if kind == NONE else objects.as_float(value)
        is_too_large = number == -1 and objects.has_failed()
        read_number(reader, lexicon, end, math.inf if is_too_large else number)
        return 0
    field_size = _as_text(reader, end)
    reader.path[field_size] = ord("=")
    for i in range(objects.list_size(value) if kind == LIST else 1):
        item = objects.list_item(value, i) if kind == LIST else value
        item_kind = kind_of(reader, item) if kind == LIST else kind
        end = spell(reader, item, OTHER if item_kind == INTEGER else item_kind, field_size + 1)
        if progress.problem:
            return 0
        entries.add(reader.entries, lexicon, reader.path[:end], field_size, 1.0)
    return 0 if kind == LIST else end


@subroutine
def read_number(reader: Reader, lexicon: Lexicon, end: int, number: float) -> None:
    """A missing number stands at its origin, and that it is missing is a category."""
    field_size = NUMBER
    if math.isnan(number):
        index = strings.find(lexicon.features, reader.path[:end])
        if lexicon.groups[index] != NUMBERS:
            return
        entries.add_known(reader.entries, index, number)
        if not reader.flags_missing:
            return
        field_size, number = _as_text(reader, end), 1.0
        end = strings.copy(_MISSING, reader.path, field_size)
    if abs(number) > reader.limit:
        reader.entries.progress[0].problem = UNUSUAL
    else:
        entries.add(reader.entries, lexicon, reader.path[:end], field_size, number)


@subroutine
def kind_of(reader: Reader, value: Object) -> int:
    return objects.kind_of(reader.kinds, value)


@subroutine
def spell(reader: Reader, word: Object, kind: int, start: int) -> int:
    """Write a key or a category into the path, and return where it ends."""
    progress, stop = reader.entries.progress[0], len(reader.path) - _HEADROOM
    is_text, size, number = kind in (STRING, SPELLED), 0, 0
    if is_text:
        size = objects.copy_text(word, kind == SPELLED, reader.path, start, stop)
    elif kind == INTEGER:
        number = objects.as_integer(word)
    if size < 0 or not (is_text or kind == INTEGER) or (number == -1 and objects.has_failed()):
        progress.problem = UNUSUAL
    progress.spelled += start + size + 1
    if progress.spelled > MOST_NAME_BYTES:
        progress.problem = TOO_LONG
    elif start + size > stop:
        progress.problem = NEEDS_SCRATCH
    if progress.problem:
        return 0
    if is_text:
        return start + size
    end = spell_digits(reader.path, start, number)
    reader.path[end] = INTEGER_MARK
    return end + 1


@subroutine
def _as_text(reader: Reader, end: int) -> int:
    """An integer is plain digits within a longer name."""
    return end - (end > 0 and reader.path[end - 1] == INTEGER_MARK)
