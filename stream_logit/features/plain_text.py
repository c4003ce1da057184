"""Text in its commonest spellings, for kernels.

Each function declines all that it is not sure of. `spelling.py` and `dates.py` have the rules.
"""

import math

import numpy as np

from stream_logit.features import messagepack
from stream_logit.features.packed import Places
from stream_logit.features.spelling import SPECIAL
from stream_logit.native.compiling import shared_subroutine, subroutine
from stream_logit.native.decimals import read_float
from stream_logit.native.strings import Text

MOST_WORDS = 512

_SPACE, _ZERO, _POINT, _COMMA, _PLUS, _MINUS, _COLON, _T, _Z = b" 0.,+-:TZ"
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_IS_WORD = np.array([bytes([byte]).isalnum() or byte == ord("_") for byte in range(256)])
_IS_STABLE = np.isin(np.arange(256), [*range(0xC0), *range(0xC3, 0xCC), 0xD0, 0xD1])
_IS_STABLE[0xE4:0xEA] = True
"""The bytes of Latin, Cyrillic and Chinese letters, none of which is changed by composing."""
_SPECIAL = np.array(sorted(int.from_bytes(word.encode()) for word in SPECIAL))
_LONGEST_SPECIAL = max(map(len, SPECIAL))
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@shared_subroutine
def is_tidy(text: Text) -> bool:
    """Whether it is spelled as its category."""
    if not len(text) or min(text[0], text[-1]) <= _SPACE:
        return False
    code = 0
    for byte in text:
        if not _IS_STABLE[byte]:
            return False
        code = code << 8 | _LOWER[byte]
    for special in _SPECIAL if len(text) <= _LONGEST_SPECIAL else _SPECIAL[:0]:
        if code == special:
            return False
    at = 1
    while at < len(text) and _ZERO <= text[at] <= _ZERO + 9:
        at += 1
    return not (text[-1] == _ZERO and at < len(text) and text[at] in (_POINT, _COMMA))


@shared_subroutine
def decimal(text: Text, spare: Text) -> float:
    """Of digits with perhaps a minus and a point, or NaN. `spare` has room for one more byte."""
    for i, byte in enumerate(text):
        if not (_ZERO <= byte <= _ZERO + 9 or byte in (_POINT, _MINUS)):
            return math.nan
        spare[i] = byte
    spare[len(text)] = 0
    number, end = read_float(spare, 0)
    return number if 0 < end == len(text) else math.nan


@shared_subroutine
def write_words(out: Text, head: int, text: Text, found: Places) -> int:
    """The set of words in ASCII text, as a sorted array. Returns where it ends, or -1.

    `found` is room for the key, start and stop of `MOST_WORDS`.
    """
    start, stop, count = 0, len(text), 0
    while start < stop and text[start] <= _SPACE:
        start += 1
    while start < stop and text[stop - 1] <= _SPACE:
        stop -= 1
    if start < stop and not is_tidy(text[start:stop]):
        return -1
    while start < stop:
        at = start
        while at < stop and _IS_WORD[text[at]]:
            at += 1
        if (at < stop and text[at] > 127) or count == len(found):
            return -1
        if at > start:
            count = _insert(text, found, count, start, at)
        start = at + 1
    end = messagepack.write_head(out, head, messagepack.ARRAY_32, count)
    for k in range(count):
        end = messagepack.write_string_head(out, end, found[k, 2] - found[k, 1])
        for at in range(found[k, 1], found[k, 2]):
            out[end], end = _LOWER[text[at]], end + 1
    return end


@subroutine
def _insert(text: Text, found: Places, count: int, start: int, stop: int) -> int:
    """Put a word in its place unless it is there. Its first letters, as a number, are its key."""
    key, place, order = 0, count, 1
    for at in range(start, start + 8):
        key = key << 8 | (_LOWER[text[at]] if at < stop else 0)
    while place:
        order = found[place - 1, 0] - key
        if not order:
            order = _compare(text[found[place - 1, 1] : found[place - 1, 2]], text[start:stop])
        if order <= 0:
            break
        place -= 1
    if not order:
        return count
    for k in range(count, place, -1):
        found[k, 0], found[k, 1], found[k, 2] = found[k - 1, 0], found[k - 1, 1], found[k - 1, 2]
    found[place, 0], found[place, 1], found[place, 2] = key, start, stop
    return count + 1


@subroutine
def are_equal(a: Text, b: Text) -> bool:
    same = 0
    while same < min(len(a), len(b)) and a[same] == b[same]:
        same += 1
    return same == len(a) == len(b)


@subroutine
def _compare(a: Text, b: Text) -> int:
    for i in range(min(len(a), len(b))):
        if _LOWER[a[i]] != _LOWER[b[i]]:
            return 1 if _LOWER[a[i]] > _LOWER[b[i]] else -1
    return len(a) - len(b)


@shared_subroutine
def iso_seconds(text: Text) -> float:
    """Of a time like 2024-01-31T10:00:00.5+01:00, with or without its later parts, or NaN."""
    year = 100 * _pair(text, 0, 0, 99) + _pair(text, 2, 0, 99)
    month, day = _pair(text, 5, _MINUS, 12), _pair(text, 8, _MINUS, 31)
    if min(year, month, day) < 1:
        return math.nan
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    days = _DAYS_BEFORE[month - 1] + (is_leap and month > 2) + day - 1
    if days >= _DAYS_BEFORE[month] + (is_leap and month > 1):
        return math.nan
    past = year - 1
    days += 365 * past + past // 4 - past // 100 + past // 400 - 719_162

    clock = zone = micros = 0
    at, sign = 10, 1
    if len(text) > at:
        hour = _pair(text, 11, _SPACE if text[at] == _SPACE else _T, 23)
        clock, at, unit = 3600 * hour + 60 * _pair(text, 14, _COLON, 59), 16, 100_000
        if at < len(text) and text[at] == _COLON:
            clock, at = clock + _pair(text, 17, _COLON, 59), 19
        if 19 <= at < len(text) - 1 and text[at] == _POINT and _ZERO <= text[at + 1] <= _ZERO + 9:
            at += 1
            while at < len(text) and _ZERO <= text[at] <= _ZERO + 9:
                micros, unit, at = micros + unit * (text[at] & 15), unit // 10, at + 1
        if at < len(text) and text[at] == _Z:
            at += 1
        elif at < len(text):
            sign = -1 if text[at] == _MINUS else 1
            hour = _pair(text, at + 1, _MINUS if sign < 0 else _PLUS, 23)
            zone, at = 3600 * hour, at + 3
            if at < len(text):
                at += text[at] == _COLON
                zone, at = zone + 60 * _pair(text, at, 0, 59), at + 2
    if at != len(text) or min(clock, zone) < 0:
        return math.nan
    return exact_seconds((86400 * days + clock - sign * zone) * 1_000_000 + micros)


@subroutine
def exact_seconds(microseconds: int) -> float:
    """NaN if they are too many for a float to hold, some 285 years from 1970."""
    return microseconds / 1e6 if abs(microseconds) < 2**53 else math.nan


@shared_subroutine
def _pair(text: Text, at: int, before: int, largest: int) -> int:
    """Two digits that follow a given byte, if any. Where they do not, it is far below zero."""
    if at + 2 <= len(text) and (not before or text[at - 1] == before):
        tens, ones = np.int64(text[at]) - _ZERO, np.int64(text[at + 1]) - _ZERO
        if min(tens, ones) >= 0 and ones <= 9 and 10 * tens + ones <= largest:
            return int(10 * tens + ones)
    return -1_000_000
