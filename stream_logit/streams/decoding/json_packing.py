"""JSON records to MessagePack, in a kernel that knows syntax and nothing else.

It gives up on a record that is invalid or unusual, and leaves it to msgspec to read or refuse.
"""

import math

import numpy as np

from stream_logit.features import messagepack
from stream_logit.features.messagepack import ARRAY_32, DEEPEST, HEAD_BYTES, MAP_32, STRING_32
from stream_logit.features.packed import PackedEvents, Places
from stream_logit.native.compiling import batch_kernel, shared_subroutine, subroutine
from stream_logit.native.decimals import read_float
from stream_logit.native.strings import Text
from stream_logit.streams.contract import MAX_RECORD_BYTES
from stream_logit.streams.decoding.raw_records import FRAME_BYTES, RawRecords

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:-+.0'
_OPEN_OBJECT, _OPEN_ARRAY, _SPACE, _TAB, _NEWLINE, _RETURN, _E, _U = b"{[ \t\n\reu"
_LITERALS = np.array(
    [
        [*b"null\0", messagepack.NIL],
        [*b"true\0", messagepack.TRUE],
        [*b"false", messagepack.FALSE],
    ]
)
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS = np.full(256, -(1 << 20))
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_FULL = 2**63 // 10
"""No digit can be added to an integer of this size."""
_FAILED = -1


def pack_json(records: RawRecords) -> PackedEvents:
    """A record that the kernel gives up on has no bytes."""
    # No byte becomes more than a head, and a string that is cut off may take one more.
    out = np.empty(HEAD_BYTES * (records.n_bytes + 1), np.uint8)
    bounds, open_containers = np.zeros(len(records) + 1, np.int64), np.empty((DEEPEST, 3), np.int64)
    _pack_records(records.data, records.starts, records.stops, out, bounds, open_containers)
    return PackedEvents(out, bounds[:-1], bounds[1:])


@batch_kernel
def _pack_records(
    data: Text, starts: Places, stops: Places, out: Text, bounds: Places, stack: Places
) -> None:
    for i in range(len(starts)):
        text, end = data[starts[i] : stops[i]], _FAILED
        if 0 < len(text) <= MAX_RECORD_BYTES:
            end = _pack_record(text, 0 if text[0] else FRAME_BYTES, out, bounds[i], stack)
        bounds[i + 1] = max(end, bounds[i])


@subroutine
def _pack_record(text: Text, at: int, out: Text, end: int, stack: Places) -> int:
    """`stack` has, for each container that is open: its head's place, its size, its last byte."""
    byte, at = _next(text, at)
    if byte != _OPEN_OBJECT:
        return _FAILED
    depth, wants_key = 0, False
    while True:
        if byte == _QUOTE:
            at, end = _pack_string(text, at, out, end)
        elif wants_key:
            return _FAILED
        elif byte | 32 == _OPEN_OBJECT:  # Either bracket.
            if depth == len(stack):
                return _FAILED
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = end, 0, byte + 2
            depth, end, wants_key = depth + 1, end + HEAD_BYTES, byte == _OPEN_OBJECT
            following, after = _next(text, at)
            if following != byte + 2:
                byte, at = following, after
                continue
            stack[depth - 1, 1], wants_key = -1, False
        elif byte > _COLON:
            at, end = _pack_literal(text, at - 1, out, end)
        else:
            at, end = _pack_number(text, at - 1, out, end)
        if end == _FAILED:
            return _FAILED

        byte, at = _next(text, at)
        while not wants_key:
            stack[depth - 1, 1] += 1
            if byte != stack[depth - 1, 2]:
                break
            depth -= 1
            head = MAP_32 if byte == _OPEN_OBJECT + 2 else ARRAY_32
            messagepack.write_head(out, stack[depth, 0], head, stack[depth, 1])
            byte, at = _next(text, at)
            if not depth:
                return end if at > len(text) else _FAILED
        if byte != (_COLON if wants_key else _COMMA):
            return _FAILED
        wants_key = not wants_key and stack[depth - 1, 2] == _OPEN_OBJECT + 2
        byte, at = _next(text, at)


@subroutine
def _byte(text: Text, at: int) -> int:
    """Zero past the end."""
    return int(np.int64(text[np.uint64(at)])) if at < len(text) else 0


@subroutine
def _next(text: Text, at: int) -> tuple[int, int]:
    """The next byte that is no white space, and the place after it."""
    byte = _byte(text, at)
    while byte <= _SPACE and byte in (_SPACE, _TAB, _NEWLINE, _RETURN):
        at += 1
        byte = _byte(text, at)
    return byte, at + 1


@subroutine
def _pack_literal(text: Text, at: int, out: Text, end: int) -> tuple[int, int]:
    for k in range(len(_LITERALS)):
        size = 0
        while size < 5 and _LITERALS[k, size] and _LITERALS[k, size] == _byte(text, at + size):
            size += 1
        if size == 5 or not _LITERALS[k, size]:
            out[end] = _LITERALS[k, 5]
            return at + size, end + 1
    return at, _FAILED


@subroutine
def _pack_number(text: Text, start: int, out: Text, end: int) -> tuple[int, int]:
    is_negative = _byte(text, start) == _MINUS
    first = start + is_negative
    digits, at = _digits(text, first, 0)
    if at == first or (at > first + 1 and _byte(text, first) == _ZERO):
        return at, _FAILED
    whole_end = at
    if _byte(text, at) == _POINT:
        first = at + 1
        at = _digits(text, first, 0)[1]
        if at == first:
            return at, _FAILED
    if _byte(text, at) | 32 == _E:
        first = at + 1 + (_byte(text, at + 1) in (_PLUS, _MINUS))
        at = _digits(text, first, 0)[1]
    if at in (first, len(text)) or (at == whole_end and digits == _FAILED):
        return at, _FAILED
    if at == whole_end:
        return at, messagepack.write_integer(out, end, -digits if is_negative else digits)
    number, read_to = read_float(text, start)
    if read_to != at or math.isinf(number):
        return at, _FAILED
    return at, messagepack.write_real(out, end, number)


@subroutine
def _digits(text: Text, at: int, number: int) -> tuple[int, int]:
    """Add those that follow to a number, which fails if it gets too large."""
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        number = 10 * number + _byte(text, at) - _ZERO if 0 <= number < _FULL else _FAILED
        at += 1
    return number, at


@subroutine
def _pack_string(text: Text, start: int, out: Text, end: int) -> tuple[int, int]:
    at, byte = start, _byte(text, start)
    while _SPACE <= byte < 128 and byte != _QUOTE and byte != _BACKSLASH:
        at += 1
        byte = _byte(text, at)
    if byte == _QUOTE:
        return at + 1, messagepack.write_string(out, end, text[start:at])
    return _pack_any_string(text, start, out, end)


@shared_subroutine
def _pack_any_string(text: Text, at: int, out: Text, head: int) -> tuple[int, int]:
    start = end = head + HEAD_BYTES
    while _byte(text, at) != _QUOTE:
        byte = _byte(text, at)
        if byte != _BACKSLASH or _byte(text, at + 1) != _U:
            is_escape = byte == _BACKSLASH
            out[end] = _ESCAPES[_byte(text, at + 1)] if is_escape else byte
            if byte < _SPACE or not out[end]:
                return at, _FAILED
            at, end = at + 1 + is_escape, end + 1
            continue
        code, at = _code_unit(text, at), at + 6
        if code >> 10 == 0x36 and _code_unit(text, at) >> 10 == 0x37:  # A surrogate pair.
            code, at = 0x10000 + ((code & 0x3FF) << 10) + (_code_unit(text, at) & 0x3FF), at + 6
        if code < 0:
            return at, _FAILED
        more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        out[end] = (0xFF80 >> more | code >> 6 * more) & 0xFF if more else code
        for k in range(more):
            out[end + more - k] = 0x80 | code >> 6 * k & 0x3F
        end += 1 + more
    messagepack.write_head(out, head, STRING_32, end - start)
    return at + 1, end if messagepack.is_utf8(out[start:end]) else _FAILED


@subroutine
def _code_unit(text: Text, at: int) -> int:
    r"""Of an escape such as \u00e9. It is negative for anything else."""
    code = 0 if _byte(text, at) == _BACKSLASH and _byte(text, at + 1) == _U else -(1 << 20)
    for k in range(2, 6):
        code = 16 * code + _HEX_DIGITS[_byte(text, at + k)]
    return code
