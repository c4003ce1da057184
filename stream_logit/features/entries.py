"""Named amounts in any order, to a sparse row. The row does not depend on that order.

Names that share an index add up. The row has the entries of unseen names first, and then the known
ones by ascending index.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Indices, Integers, Record, Records
from stream_logit.features import lexicon as lexicons
from stream_logit.features.lexicon import Lexicon
from stream_logit.native import strings
from stream_logit.native.compiling import subroutine
from stream_logit.native.memory import trailing_zeros
from stream_logit.native.strings import SLACK, Text

MOST_FEATURES = 100_000

# Why an event was not taken. Python may clear the way and try again.
UNUSUAL, TOO_MANY, TOO_LONG, NEEDS_SCRATCH, NEEDS_ROOM = range(-1, -6, -1)

NO_GROWTH = -1
"""In place of the room for new inputs: new names stay unseen."""

PROGRESS = np.dtype(
    [
        ("problem", "i8"),
        ("turn", "i8"),
        ("known", "i8"),
        ("n_unknown", "i8"),
        ("unknown_bytes", "i8"),
        ("spelled", "i8"),  # bytes of all the names so far
        ("size", "i8"),  # of the finished row
    ]
)
UNKNOWN_NAME = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("field_size", "i8"),
        ("amount", "f8"),
        ("code", "u8"),  # its hash
        ("turn", "u8"),  # its place among the guesses
    ]
)


class Entries(NamedTuple):
    """Room for the event in hand."""

    progress: Records
    guesses: Indices  # the index that each name in turn had last time
    amounts: Floats  # by index
    marks: NDArray[np.uint64]  # a bit for each index that has an amount
    marked_words: NDArray[np.uint64]  # a bit for each word of `marks` that has any
    unknown_names: Records  # yet to be looked up, and then those with no index of their own
    unknown_text: Text
    order: NDArray[np.int64]  # of the unknown names


@subroutine
def begin(entries: Entries, lexicon: Lexicon) -> None:
    progress = entries.progress[0]
    if progress.known:  # The last event was given up halfway.
        entries.marks[:] = 0
        entries.marked_words[:] = 0
    progress.turn = progress.known = progress.n_unknown = 0
    progress.unknown_bytes = progress.spelled = 0
    progress.problem = 0 if len(entries.amounts) >= len(lexicon.groups) else NEEDS_SCRATCH
    lexicons.update_tables(lexicon)


@subroutine
def add(entries: Entries, lexicon: Lexicon, name: Text, field_size: int, amount: float) -> None:
    """A name that is not the one guessed waits among the unknown ones for `finish`."""
    progress = entries.progress[0]
    # Events repeat their keys, and one is learned right after it is scored.
    turn, features = np.uint64(progress.turn & (len(entries.guesses) - 1)), lexicon.features
    progress.turn += 1
    index = entries.guesses[turn]
    if 0 < index < features.header[0].size and strings.is_at(features, index, name):
        add_known(entries, index, amount)
        return
    start, stop = progress.unknown_bytes, progress.unknown_bytes + len(name)
    if progress.n_unknown == len(entries.unknown_names) or stop + SLACK > len(entries.unknown_text):
        progress.problem = NEEDS_SCRATCH
        return
    strings.copy(name, entries.unknown_text, start)
    unknown = entries.unknown_names[progress.n_unknown]
    unknown.start, unknown.stop = start, stop
    unknown.field_size, unknown.amount = field_size, amount
    unknown.code, unknown.turn = strings.hash_of(name, features.header[0].secret), turn
    strings.prefetch_slot(features, unknown.code)
    progress.n_unknown, progress.unknown_bytes = progress.n_unknown + 1, stop


@subroutine
def _look_up(entries: Entries, lexicon: Lexicon) -> None:
    """Find the names that were not guessed. Their waits for memory overlap when done together."""
    progress, names = entries.progress[0], entries.unknown_names[: entries.progress[0].n_unknown]
    for unknown in names:
        strings.prefetch_ends(lexicon.features, unknown.code)
    for unknown in names:
        strings.prefetch_text(lexicon.features, unknown.code)
    progress.n_unknown = progress.unknown_bytes = 0
    for unknown in names:
        name = entries.unknown_text[unknown.start : unknown.stop]
        index = strings.find_hashed(lexicon.features, name, unknown.code)
        entries.guesses[unknown.turn] = index
        if index:
            add_known(entries, index, unknown.amount)
        else:
            names[progress.n_unknown] = unknown
            progress.n_unknown += 1
            progress.unknown_bytes += len(name)


@subroutine
def add_known(entries: Entries, index: int, amount: float) -> None:
    """NaN stands for a missing number, unless the index also has a value."""
    place = np.uint64(index)
    word = place >> np.uint64(6)
    if not entries.marks[word] & _bit(place):
        entries.marks[word] |= _bit(place)
        entries.marked_words[word >> np.uint64(6)] |= _bit(word)
        entries.amounts[place] = amount
        entries.progress[0].known += 1
    elif math.isnan(entries.amounts[place]):
        entries.amounts[place] = amount
    elif not math.isnan(amount):
        entries.amounts[place] += amount


@subroutine
def _bit(place: np.uint64) -> np.uint64:
    return np.uint64(1) << (place & np.uint64(63))


@subroutine
def finish(entries: Entries, lexicon: Lexicon, room: int, inputs: Integers, values: Floats) -> int:
    """Write the row, and return its size or the problem. New names take up `room`."""
    progress = entries.progress[0]
    if progress.problem:
        return progress.problem
    _look_up(entries, lexicon)
    count, grow = _sort_unknown(entries), room != NO_GROWTH
    if progress.known + count > MOST_FEATURES:
        return TOO_MANY
    if progress.known + count > len(inputs):
        return NEEDS_SCRATCH
    if grow and not (count <= room and lexicons.has_room(lexicon, count, progress.unknown_bytes)):
        return NEEDS_ROOM

    unseen = 0
    for i in entries.order[:count]:
        unknown = entries.unknown_names[i]
        name = entries.unknown_text[unknown.start : unknown.stop]
        index = lexicons.place(lexicon, name, unknown.field_size, grow)
        if index > 0:
            add_known(entries, index, unknown.amount)
        else:
            inputs[unseen], values[unseen] = index, unknown.amount
            unseen += 1
    progress.size = unseen + _take_known(entries, inputs[unseen:], values[unseen:])
    return progress.size


@subroutine
def _take_known(entries: Entries, inputs: Integers, values: Floats) -> int:
    progress, one, count = entries.progress[0], np.uint64(1), np.uint64(0)
    for top in range(len(entries.marked_words)):
        words, entries.marked_words[top] = entries.marked_words[top], 0
        while words:
            word = np.uint64(64 * top) + trailing_zeros(words)
            bits, entries.marks[word] = entries.marks[word], 0
            while bits:
                index = np.uint64(64) * word + trailing_zeros(bits)
                inputs[count], values[count] = index, entries.amounts[index]
                bits, count = bits & (bits - one), count + one
            words &= words - one
    progress.known = 0
    return int(np.int64(count))


@subroutine
def _sort_unknown(entries: Entries) -> int:
    """Shell-sort the unknown names, merge repeats, and count those that are left."""
    order, names, count = entries.order, entries.unknown_names, entries.progress[0].n_unknown
    for i in range(count):
        order[i] = i
    gap = 1
    while 12 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            while i >= gap and _compare(entries, names[order[i - gap]], names[order[i]]) > 0:
                order[i - gap], order[i] = order[i], order[i - gap]
                i -= gap
        gap //= 3

    kept = min(count, 1)
    for i in range(1, count):
        last, unknown = names[order[kept - 1]], names[order[i]]
        if _compare(entries, last, unknown):
            order[kept] = order[i]
            kept += 1
        else:
            last.amount += unknown.amount
            last.field_size = max(last.field_size, unknown.field_size)
    return kept


@subroutine
def _compare(entries: Entries, a: Record, b: Record) -> int:
    """Shorter names come first, so that 2 is before 10, and x2 before x10."""
    size, text = a.stop - a.start, entries.unknown_text
    if size != b.stop - b.start:
        return size - (b.stop - b.start)
    for i in range(size):
        if text[a.start + i] != text[b.start + i]:
            return 1 if text[a.start + i] > text[b.start + i] else -1
    return 0
