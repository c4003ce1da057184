"""Byte strings, numbered from 1 in the order that they came, and found again by a hash table."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.memory import address_of, copy_bytes, word_at
from stream_logit.models.kernels.state import Records

Text = NDArray[np.uint8]
"""Read eight bytes at a time, so it lies in an array that goes on for `SLACK` more."""
SLACK = 8

CENSUS = np.dtype(
    [
        ("size", "i8"),  # names, with the unused number 0
        ("indexed", "i8"),  # of which the hash table has so many; `index` adds the rest
        ("secret", "u8"),  # odd and random, so that no one can choose names that collide
    ]
)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)


class Names(NamedTuple):
    census: Records
    text: Text
    ends: NDArray[np.int64]  # Name i is text[ends[i - 1] : ends[i]].
    slots: NDArray[np.uint64]  # Half of a hash and a number. There are twice as many as `ends`.


@subroutine
def find(names: Names, name: Text) -> int:
    """The name's number, or 0."""
    return int(np.int64(names.slots[_slot(names, name, _hash(names, name))] & _LOW_HALF))


@subroutine
def is_named(names: Names, number: np.uint64, name: Text) -> bool:
    start = names.ends[number - np.uint64(1)]
    if names.ends[number] - start != len(name):
        return False
    ours, theirs, left = address_of(names.text) + start, address_of(name), len(name)
    while left > 0 and _word(ours, left) == _word(theirs, left):
        ours, theirs, left = ours + 8, theirs + 8, left - 8
    return left <= 0


@subroutine
def has_room(names: Names, count: int, size: int) -> bool:
    used = names.census[0]["size"]  # By key, as Python runs this too.
    text_end = names.ends[used - 1] + size + SLACK
    return used + count <= len(names.ends) and text_end <= len(names.text)


@subroutine
def append(names: Names, name: Text) -> int:
    number = names.census[0].size
    start = names.ends[number - 1]
    copy_bytes(address_of(names.text) + start, address_of(name), len(name))
    names.ends[number] = start + len(name)
    names.census[0].size += 1
    index(names)
    return number


@subroutine
def index(names: Names) -> None:
    census = names.census[0]
    while census.indexed < census.size:
        name = names.text[names.ends[census.indexed - 1] : names.ends[census.indexed]]
        code = _hash(names, name)
        names.slots[_slot(names, name, code)] = code & ~_LOW_HALF | np.uint64(census.indexed)
        census.indexed += 1


@subroutine
def _slot(names: Names, name: Text, code: np.uint64) -> np.uint64:
    """The slot that holds the name, or else the empty one where it belongs."""
    last = np.uint64(len(names.slots) - 1)
    slot = code & last
    while names.slots[slot]:
        found = names.slots[slot]
        if found >> _HALF == code >> _HALF and is_named(names, found & _LOW_HALF, name):
            break
        slot = (slot + np.uint64(1)) & last
    return slot


@subroutine
def _hash(names: Names, name: Text) -> np.uint64:
    secret = names.census[0].secret
    code = secret + np.uint64(len(name))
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
