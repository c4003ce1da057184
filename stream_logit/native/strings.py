"""Byte strings, numbered from 1 in the order that they came, and found again by a hash table.

Callers ask `has_room` before they `append`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Records
from stream_logit.native.compiling import subroutine
from stream_logit.native.memory import address_of, copy_bytes, prefetch, word_at

Text = NDArray[np.uint8]
"""Read eight bytes at a time, so it lies in an array that goes on for `SLACK` more."""
SLACK = 8

HEADER = np.dtype(
    [
        ("size", "i8"),  # strings, with the unused number 0
        ("indexed", "i8"),  # of which the hash table has so many; `index` adds the rest
        ("secret", "u8"),  # odd and random, so that no one can choose names that collide
    ]
)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)


class StringTable(NamedTuple):
    header: Records
    text: Text
    ends: NDArray[np.int64]  # Name i is text[ends[i - 1] : ends[i]].
    slots: NDArray[np.uint64]  # Half of a hash and a number. There are twice as many as `ends`.


@subroutine
def copy(text: Text, out: Text, start: int) -> int:
    """Write into `out`, which must have room, and return where that ends."""
    copy_bytes(address_of(out) + start, address_of(text), len(text))
    return start + len(text)


@subroutine
def find(table: StringTable, name: Text) -> int:
    """The name's number, or 0."""
    return find_hashed(table, name, hash_of(name, table.header[0].secret))


@subroutine
def find_hashed(table: StringTable, name: Text, code: np.uint64) -> int:
    return int(np.int64(table.slots[_slot(table, name, code)] & _LOW_HALF))


@subroutine
def prefetch_slot(table: StringTable, code: np.uint64) -> None:
    """Finding a name reads its slot, its ends and its text. Each tells where the next is."""
    prefetch(table.slots, _home(table, code))


@subroutine
def prefetch_ends(table: StringTable, code: np.uint64) -> None:
    prefetch(table.ends, table.slots[_home(table, code)] & _LOW_HALF)


@subroutine
def prefetch_text(table: StringTable, code: np.uint64) -> None:
    number = int(np.int64(table.slots[_home(table, code)] & _LOW_HALF))
    prefetch(table.text, table.ends[max(number - 1, 0)])


@subroutine
def is_at(table: StringTable, number: np.uint64, name: Text) -> bool:
    start = table.ends[number - np.uint64(1)]
    if table.ends[number] - start != len(name):
        return False
    ours, theirs, left = address_of(table.text) + start, address_of(name), len(name)
    while left > 0 and _word(ours, left) == _word(theirs, left):
        ours, theirs, left = ours + 8, theirs + 8, left - 8
    return left <= 0


@subroutine
def has_room(table: StringTable, count: int, size: int) -> bool:
    used = table.header[0]["size"]  # By key, as Python runs this too.
    text_end = table.ends[used - 1] + size + SLACK
    return used + count <= len(table.ends) and text_end <= len(table.text)


@subroutine
def append(table: StringTable, name: Text) -> int:
    number = table.header[0].size
    start = table.ends[number - 1]
    table.ends[number] = copy(name, table.text, start)
    table.header[0].size += 1
    index(table)
    return number


@subroutine
def index(table: StringTable) -> None:
    header = table.header[0]
    while header.indexed < header.size:
        name = table.text[table.ends[header.indexed - 1] : table.ends[header.indexed]]
        code = hash_of(name, header.secret)
        table.slots[_slot(table, name, code)] = code & ~_LOW_HALF | np.uint64(header.indexed)
        header.indexed += 1


@subroutine
def _slot(table: StringTable, name: Text, code: np.uint64) -> np.uint64:
    """The slot that holds the name, or else the empty one where it belongs."""
    slot = _home(table, code)
    while table.slots[slot]:
        found = table.slots[slot]
        if found >> _HALF == code >> _HALF and is_at(table, found & _LOW_HALF, name):
            break
        slot = _home(table, slot + np.uint64(1))
    return slot


@subroutine
def _home(table: StringTable, code: np.uint64) -> np.uint64:
    return code & np.uint64(len(table.slots) - 1)


@subroutine
def hash_of(name: Text, secret: np.uint64) -> np.uint64:
    code = secret * np.uint64(len(name) + 1)
    for start in range(0, len(name), 8):
        code ^= _word(address_of(name) + start, len(name) - start)
        for _ in range(2):
            code *= secret
            code ^= code >> _HALF
    return code


@subroutine
def _word(address: int, size: int) -> np.uint64:
    """Up to eight bytes, without those that lie past the end."""
    return word_at(address) << np.uint64(64 - 8 * min(size, 8))
