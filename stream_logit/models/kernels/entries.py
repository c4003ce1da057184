"""Named amounts in any order, to a sparse row. The row does not depend on that order.

Names that share a column add up. The row has the entries of unseen names first, and then the known
columns in ascending order.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from stream_logit.compiling import subroutine
from stream_logit.models.kernels import lexicon as lexicons
from stream_logit.models.kernels import names
from stream_logit.models.kernels.lexicon import Lexicon
from stream_logit.models.kernels.memory import address_of, copy_bytes
from stream_logit.models.kernels.names import SLACK, Text
from stream_logit.models.kernels.state import Columns, Floats, Indices, Record, Records

MOST_FEATURES = 100_000

# Why an event was not taken. Python may clear the way and try again.
UNUSUAL, TOO_MANY, TOO_LONG, NEEDS_SCRATCH, NEEDS_COLUMNS, NEEDS_WEIGHTS = range(-1, -7, -1)

PROGRESS = np.dtype(
    [
        ("problem", "i8"),
        ("turn", "i8"),
        ("known", "i8"),
        ("strangers", "i8"),
        ("strange_bytes", "i8"),
        ("spelled", "i8"),  # bytes of all the names so far
        ("size", "i8"),  # of the finished row
    ]
)
STRANGER = np.dtype([("start", "i8"), ("stop", "i8"), ("field_size", "i8"), ("amount", "f8")])


class Entries(NamedTuple):
    """Room for the event in hand."""

    progress: Records
    guesses: Indices  # the column that each name in turn had last time
    amounts: Floats  # by column
    marks: NDArray[np.uint64]  # a bit for each column that has an amount
    marked_words: NDArray[np.uint64]  # a bit for each word of `marks` that has any
    strangers: Records  # names that have no column of their own
    strange_text: Text
    order: NDArray[np.int64]  # of the strangers


@subroutine
def begin(entries: Entries, lexicon: Lexicon) -> None:
    progress = entries.progress[0]
    if progress.known:  # The last event was given up halfway.
        entries.marks[:] = 0
        entries.marked_words[:] = 0
    progress.turn = progress.known = progress.strangers = 0
    progress.strange_bytes = progress.spelled = 0
    progress.problem = 0 if len(entries.amounts) >= len(lexicon.groups) else NEEDS_SCRATCH
    lexicons.index(lexicon)


@subroutine
def add(entries: Entries, lexicon: Lexicon, name: Text, field_size: int, amount: float) -> None:
    progress = entries.progress[0]
    # Events repeat their keys, and one is learned right after it is scored.
    turn, features = np.uint64(progress.turn & (len(entries.guesses) - 1)), lexicon.features
    progress.turn += 1
    column = entries.guesses[turn]
    if not (0 < column < features.census[0].size and names.is_named(features, column, name)):
        column = entries.guesses[turn] = np.uint32(names.find(features, name))
    if column:
        add_known(entries, column, amount)
        return
    start, stop = progress.strange_bytes, progress.strange_bytes + len(name)
    if progress.strangers == len(entries.strangers) or stop + SLACK > len(entries.strange_text):
        progress.problem = NEEDS_SCRATCH
        return
    copy_bytes(address_of(entries.strange_text) + start, address_of(name), len(name))
    stranger = entries.strangers[progress.strangers]
    stranger.start, stranger.stop = start, stop
    stranger.field_size, stranger.amount = field_size, amount
    progress.strangers, progress.strange_bytes = progress.strangers + 1, stop


@subroutine
def add_known(entries: Entries, column: int, amount: float) -> None:
    """NaN stands for a missing number, unless the column also has a value."""
    place = np.uint64(column)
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
def finish(entries: Entries, lexicon: Lexicon, grow: bool, columns: Columns, values: Floats) -> int:
    """Write the row, and return its size or the problem. With `grow`, new names get columns."""
    progress = entries.progress[0]
    if progress.problem:
        return progress.problem
    strangers = _line_up(entries)
    if progress.known + strangers > MOST_FEATURES:
        return TOO_MANY
    if progress.known + strangers > len(columns):
        return NEEDS_SCRATCH
    if grow and not lexicons.has_room(lexicon, strangers, progress.strange_bytes):
        return NEEDS_COLUMNS

    unseen = 0
    for i in entries.order[:strangers]:
        stranger = entries.strangers[i]
        name = entries.strange_text[stranger.start : stranger.stop]
        column = lexicons.place(lexicon, name, stranger.field_size, grow)
        if column > 0:
            add_known(entries, column, stranger.amount)
        else:
            columns[unseen], values[unseen] = column, stranger.amount
            unseen += 1
    progress.size = unseen + _take_known(entries, columns[unseen:], values[unseen:])
    return progress.size


@subroutine
def _take_known(entries: Entries, columns: Columns, values: Floats) -> int:
    progress, one, count = entries.progress[0], np.uint64(1), np.uint64(0)
    for top in range(len(entries.marked_words)):
        words, entries.marked_words[top] = entries.marked_words[top], 0
        while words:
            word = np.uint64(64 * top) + trailing_zeros(words)
            bits, entries.marks[word] = entries.marks[word], 0
            while bits:
                column = np.uint64(64) * word + trailing_zeros(bits)
                columns[count], values[count] = column, entries.amounts[column]
                bits, count = bits & (bits - one), count + one
            words &= words - one
    progress.known = 0
    return int(np.int64(count))


@subroutine
def _line_up(entries: Entries) -> int:
    """Put the strangers in order by a Shell sort, merge repeats, and count those that are left."""
    order, strangers, count = entries.order, entries.strangers, entries.progress[0].strangers
    for i in range(count):
        order[i] = i
    gap = 1
    while 12 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            while (
                i >= gap and _compare(entries, strangers[order[i - gap]], strangers[order[i]]) > 0
            ):
                order[i - gap], order[i] = order[i], order[i - gap]
                i -= gap
        gap //= 3

    kept = min(count, 1)
    for i in range(1, count):
        last, stranger = strangers[order[kept - 1]], strangers[order[i]]
        if _compare(entries, last, stranger):
            order[kept] = order[i]
            kept += 1
        else:
            last.amount += stranger.amount
            last.field_size = max(last.field_size, stranger.field_size)
    return kept


@subroutine
def _compare(entries: Entries, a: Record, b: Record) -> int:
    """Shorter names come first, so that 2 is before 10, and x2 before x10."""
    size, text = a.stop - a.start, entries.strange_text
    if size != b.stop - b.start:
        return size - (b.stop - b.start)
    for i in range(size):
        if text[a.start + i] != text[b.start + i]:
            return 1 if text[a.start + i] > text[b.start + i] else -1
    return 0
