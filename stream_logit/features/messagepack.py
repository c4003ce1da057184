"""MessagePack in kernels, a token at a time. Writers assume room, and return where they end."""

import numpy as np
from numpy.typing import NDArray

from stream_logit.native import strings
from stream_logit.native.compiling import shared_subroutine, subroutine
from stream_logit.native.strings import Text

INVALID, NULL, BOOLEAN, INTEGER, REAL, STRING, ARRAY, MAP, TIMESTAMP, BINARY = range(10)

NIL, FALSE, TRUE = 0xC0, 0xC2, 0xC3
EMPTY_MAP, STRING_32, ARRAY_32, MAP_32 = 0x80, 0xDB, 0xDD, 0xDF
HEAD_BYTES = 5
"""Of a container or a string whose size is written in 32 bits."""
DEEPEST = 12
"""Kernels leave what is nested deeper to Python."""

_FLOAT_64, _UINT_16, _INT_64, _SHORT_STRING, _BINARY_32 = b"\xcb\xcd\xd3\xa0\xc6"
_TIMESTAMP_96 = 0xC7_0C_FF
_SMALLEST_CODES = np.array([0, 0x80, 0x800, 0x10000])


def _heads() -> np.ndarray:
    """For each first byte: the kind, the bytes of its value, and the value's leading bits."""
    heads = np.zeros((256, 3), np.int64)
    for kind, first, count in (
        (INTEGER, 0, 128),
        (MAP, 128, 16),
        (ARRAY, 144, 16),
        (STRING, 160, 32),
    ):
        heads[first : first + count] = [(kind, 0, value) for value in range(count)]
    heads[-32:] = [(INTEGER, 0, value) for value in range(-32, 0)]
    heads[[NIL, FALSE, TRUE]] = (NULL, 0, 0), (BOOLEAN, 0, 0), (BOOLEAN, 0, 1)
    for kind, first, widths in [
        (BINARY, 0xC4, [1, 2, 4]),
        (TIMESTAMP, 0xC7, [2]),
        (REAL, _FLOAT_64, [8]),
        (INTEGER, 0xCC, [1, 2, 4, 8, 1, 2, 4, 8]),
        (STRING, 0xD9, [1, 2, 4]),
        (ARRAY, 0xDC, [2, 4]),
        (MAP, 0xDE, [2, 4]),
    ]:
        heads[first : first + len(widths)] = [(kind, width, 0) for width in widths]
    return heads


_HEADS = _heads()


@subroutine
def token(data: Text, at: int) -> tuple[int, int, int]:
    """Its kind, where it ends, and its value.

    The value is a string's size in bytes, a container's in members, a float's bits or a time's
    microseconds. A container ends before its first member. Anything cut off is invalid.
    """
    if not 0 <= at < len(data):
        return INVALID, at, 0
    first = data[np.uint64(at)]
    kind, end, value = _HEADS[first, 0], at + 1, _HEADS[first, 2]
    if _HEADS[first, 1]:
        kind, end, value = _long_head(data, at)
    if kind == STRING or kind == BINARY:  # noqa: SIM109 (a tuple is slower to compile)
        end += value
    return kind if end <= len(data) else INVALID, end, value


@shared_subroutine
def _long_head(data: Text, at: int) -> tuple[int, int, int]:
    first = data[np.uint64(at)]
    kind, width = _HEADS[first, 0], _HEADS[first, 1]
    end = at + 1 + width
    if end + 12 * (kind == TIMESTAMP) > len(data):
        return INVALID, at, 0
    value = _read(data, at + 1, 8) if width == 8 else _read(data, at + 1, width)  # One is unrolled.
    if 0xD0 <= first <= _INT_64:
        return kind, end, value << 64 - 8 * width >> 64 - 8 * width
    if kind == TIMESTAMP and value == _TIMESTAMP_96 & 0xFFFF:
        return kind, end + 12, _read(data, end, 4) // 1000 + _read(data, end + 4, 8) * 1_000_000
    return INVALID if kind == TIMESTAMP or (kind == INTEGER and value < 0) else kind, end, value


@shared_subroutine
def skip(data: Text, at: int, stack: NDArray[np.int64]) -> int:
    """Where a whole value ends, or -1 if it is invalid or nested deeper than the stack is long."""
    depth, left = 0, 1
    while left or depth:
        if not left:
            depth, left = depth - 1, stack[depth - 1]
            continue
        kind, at, size = token(data, at)
        if kind == INVALID or depth == len(stack):
            return -1
        left -= 1
        if kind in (MAP, ARRAY):
            stack[depth], depth, left = left, depth + 1, 2 * size if kind == MAP else size
    return at


@shared_subroutine
def is_utf8(text: Text) -> bool:
    """As the bytes of a string must be."""
    at = 0
    while at < len(text):
        code = _read(text, at, 1)
        at, more = at + 1, (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0)
        if code < 0x80:
            continue
        if not more or at + more > len(text):
            return False
        code &= 0x7F >> more
        for byte in text[at : at + more]:
            code = code << 6 | byte & 0x3F if byte >> 6 == 2 else 1 << 24
        if not _SMALLEST_CODES[more] <= code < 0x110000 or code >> 11 == 0x1B:  # A surrogate.
            return False
        at += more
    return True


@subroutine
def is_number(kind: int) -> bool:
    return BOOLEAN <= kind <= REAL


@subroutine
def as_number(kind: int, value: int) -> float:
    return np.int64(value).view(np.float64) if kind == REAL else float(value)


@subroutine
def write_head(out: Text, at: int, first: int, size: int) -> int:
    """With a size of 32 bits."""
    return _write(out, at, first << 32 | size, HEAD_BYTES)


@subroutine
def write_integer(out: Text, at: int, value: int) -> int:
    if 0 <= value < 128:
        return _write(out, at, value, 1)
    if 0 <= value < 1 << 16:
        return _write(out, at, _UINT_16 << 16 | value, 3)
    out[at] = _INT_64
    return _write(out, at + 1, value, 8)


@subroutine
def write_real(out: Text, at: int, value: float) -> int:
    out[at] = _FLOAT_64
    return _write(out, at + 1, int(np.float64(value).view(np.int64)), 8)


@subroutine
def write_timestamp(out: Text, at: int, microseconds: int) -> int:
    at = _write(out, at, _TIMESTAMP_96 << 32 | microseconds % 1_000_000 * 1000, 7)
    return _write(out, at, microseconds // 1_000_000, 8)


@subroutine
def write_binary(out: Text, at: int, content: Text) -> int:
    return strings.copy(content, out, write_head(out, at, _BINARY_32, len(content)))


@subroutine
def write_string(out: Text, at: int, text: Text) -> int:
    return strings.copy(text, out, write_string_head(out, at, len(text)))


@subroutine
def write_string_head(out: Text, at: int, size: int) -> int:
    if size < 32:
        return _write(out, at, _SHORT_STRING | size, 1)
    return write_head(out, at, STRING_32, size)


@subroutine
def _read(data: Text, at: int, width: int) -> int:
    value = 0
    for i in range(width):
        value = value << 8 | int(np.int64(data[np.uint64(at + i)]))
    return value


@subroutine
def _write(out: Text, at: int, value: int, width: int) -> int:
    for i in range(width):
        out[np.uint64(at + i)] = value >> 8 * (width - 1 - i) & 0xFF
    return at + width
