"""Which index a name has among the inputs.

Indices are handed out in turn from 1, and never reused. Memory is bounded by one rule: a name that
is too long, or that comes after the named inputs have run out, takes the shared one of its CRC-32.
"""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Records
from stream_logit.native import strings
from stream_logit.native.compiling import subroutine
from stream_logit.native.strings import StringTable, Text

NUMBERS, FIRST_FIELD = 1, 2
"""Inputs come in groups: the numbers, and the categories of each field."""

LONGEST_NAME = 256
"""In characters."""
RESERVED_FOR_NUMBERS = 10_000

# A category's name starts with its field. Other names have one of these for the size of that.
NUMBER, SHARED = -1, -2
INTEGER_MARK = 0xFF
"""No UTF-8 has this byte. It follows the digits of a name that is an integer."""
LONGEST_SHARED_NAME = 24

COUNTS = np.dtype([("named", "i8"), ("numbers", "i8"), ("most_named", "i8"), ("most_shared", "i8")])

_SHARED_PREFIX = np.frombuffer(b"(shared ", np.uint8)
_ALL_ONES = 2**32 - 1
_CRC_STEPS = np.array([zlib.crc32(bytes([byte]), _ALL_ONES) ^ _ALL_ONES for byte in range(256)])


class Lexicon(NamedTuple):
    counts: Records
    features: StringTable  # by index
    fields: StringTable
    groups: NDArray[np.int32]  # Of each input. Shared ones are of field 0.
    spare: Text


@subroutine
def update_tables(lexicon: Lexicon) -> None:
    strings.index(lexicon.features)
    strings.index(lexicon.fields)


@subroutine
def has_room(lexicon: Lexicon, count: int, size: int) -> bool:
    """For so many new names, of this many bytes in all."""
    size += LONGEST_SHARED_NAME * count
    return strings.has_room(lexicon.features, count, size) and strings.has_room(
        lexicon.fields, count, size
    )


@subroutine
def place(lexicon: Lexicon, name: Text, field_size: int, grow: bool) -> int:
    """For a name that has no index of its own: a shared or a new one, or else minus its group."""
    if field_size != SHARED and _must_share(lexicon, name, field_size):
        shared = lexicon.spare[: _spell_shared(lexicon, name)]
        index = strings.find(lexicon.features, shared)
        if index:
            return index
        if grow or field_size == NUMBER:  # A new number is scored as it will be learned.
            name, field_size = shared, SHARED

    group = NUMBERS if field_size == NUMBER else FIRST_FIELD
    if field_size >= 0:
        field = strings.find(lexicon.fields, name[:field_size])
        group += strings.append(lexicon.fields, name[:field_size]) if grow and not field else field
    if not grow:
        return -group
    index = strings.append(lexicon.features, name)
    lexicon.groups[index] = group
    lexicon.counts[0].named += field_size != SHARED
    lexicon.counts[0].numbers += field_size == NUMBER
    return index


@subroutine
def _must_share(lexicon: Lexicon, name: Text, field_size: int) -> bool:
    counts, characters = lexicon.counts[0], 0
    if len(name) > LONGEST_NAME and name[-1] != INTEGER_MARK:
        for byte in name:
            characters += byte & 0xC0 != 0x80
    reserve = RESERVED_FOR_NUMBERS if field_size == NUMBER else 0
    return counts.named >= counts.most_named + reserve or characters > LONGEST_NAME


@subroutine
def _spell_shared(lexicon: Lexicon, name: Text) -> int:
    crc = _ALL_ONES
    for byte in name:
        if byte != INTEGER_MARK:
            crc = _CRC_STEPS[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    for i, byte in enumerate(_SHARED_PREFIX):
        lexicon.spare[i] = byte
    number = (crc ^ _ALL_ONES) % lexicon.counts[0].most_shared
    end = spell_digits(lexicon.spare, len(_SHARED_PREFIX), number)
    lexicon.spare[end] = ord(")")
    return end + 1


@subroutine
def spell_digits(text: Text, start: int, number: int) -> int:
    """Write an integer, and return where it ends."""
    text[start] = ord("-")
    start += number < 0
    ten, left = np.uint64(10), np.uint64(abs(number))
    end, rest = start + 1, left // ten
    while rest:
        end, rest = end + 1, rest // ten
    for i in range(end - 1, start - 1, -1):
        text[i], left = np.uint64(ord("0")) + left % ten, left // ten
    return end
