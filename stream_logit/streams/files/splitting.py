"""Finds where each record of a text file ends, and whether it is whole.

Polars parses the cells, but it cannot name a bad row's line or go on past an unclosed quote.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.native.compiling import batch_kernel, subroutine
from stream_logit.streams.contract import MAX_RECORD_BYTES

GOOD, BLANK, LOOSE_QUOTES, WRONG_WIDTH, BAD_QUOTES, TOO_LARGE, _INCOMPLETE = range(7)

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE = b'\t\n\r "'
_NO_BYTE = -1
_STRIDE = 32


@dataclass(frozen=True)
class Records:
    """Record i is data[bounds[i] : bounds[i + 1]], line ending included."""

    data: bytes
    bounds: NDArray[np.int64]
    lines: NDArray[np.int64]
    """The line that each record starts on, then the line after the last."""
    flaws: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.flaws)

    def __getitem__(self, index: int | np.integer) -> bytes:
        start, end = self.bounds[index : index + 2]
        return self.data[start : min(end, start + MAX_RECORD_BYTES + 1)].rstrip(b"\r\n")


def split(
    data: bytes, first_line: int, separator: str | None, width: int, *, limit: int, final: bool
) -> Records:
    """Up to `limit` records: rows of `width` cells, or plain lines if there is no separator."""
    bounds, lines = np.empty((2, limit + 1), np.int64)
    flaws = np.empty(limit, np.uint8)
    bounds[0], lines[0] = 0, first_line
    marks = (ord(separator), _QUOTE) if separator else (_NO_BYTE, _NO_BYTE)
    count = _split(np.frombuffer(data, np.uint8), *marks, width, final, bounds, lines, flaws)
    return Records(data, bounds[: count + 1], lines[: count + 1], flaws[:count])


@batch_kernel
def _split(
    data: Any,
    separator: int,
    quote: int,
    width: int,
    final: bool,
    bounds: Any,
    lines: Any,
    flaws: Any,
) -> int:
    count = 0
    while count < len(flaws) and bounds[count] < len(data):
        start = bounds[count]
        end, inner_lines, flaw = _scan(data, start, separator, quote, width, final)
        if flaw == _INCOMPLETE:
            break
        if flaw >= WRONG_WIDTH:
            # Give up one line only: the lines that an unclosed quote swallowed may be good rows.
            end, inner_lines = start, 0
            while end < len(data) and data[end] != _NEWLINE:
                end += 1
            if end == len(data) and not final:
                break
            if end - start > MAX_RECORD_BYTES:
                flaw = TOO_LARGE
        if flaw <= WRONG_WIDTH and _is_blank(data, start, end, separator, quote):
            flaw = BLANK
        flaws[count] = flaw
        bounds[count + 1] = min(end + 1, len(data))
        lines[count + 1] = lines[count] + inner_lines + (end < len(data))
        count += 1
    return count


@subroutine
def _scan(
    data: Any, start: int, separator: int, quote: int, width: int, final: bool
) -> tuple[int, int, int]:
    """The record's end, the line breaks in its quoted cells, and its flaw."""
    stop = min(len(data), start + MAX_RECORD_BYTES + 1)
    at, cells, inner_lines, flaw = start, 1, 0, GOOD
    while at + _STRIDE <= stop:  # Skip whole strides without a quote or a line break.
        stoppers, separators = _count(data, at, separator, quote)
        if stoppers:
            break
        at, cells = at + _STRIDE, cells + separators
    while at < stop:
        byte = data[np.uint64(at)]
        if byte == _NEWLINE:
            break
        if byte != quote:
            cells += byte == separator
            at += 1
            continue
        before = at
        while before > start and data[before - 1] == _SPACE:
            before -= 1
        if before > start and data[before - 1] != separator:  # As in: 5" disk
            at, flaw = at + 1, LOOSE_QUOTES
            continue
        closing, breaks = _closing_quote(data, at + 1, stop)
        after = closing + 1
        while after < stop and (data[after] == _SPACE or data[after] == _RETURN):
            after += 1
        if closing == stop:
            at, flaw = stop, BAD_QUOTES
            break
        if after < stop and data[after] != separator and data[after] != _NEWLINE:
            return after, 0, BAD_QUOTES
        crlf = after == closing + 2 and data[after - 1] == _RETURN
        crlf = crlf and after < stop and data[after] == _NEWLINE
        if before < at or (after > closing + 1 and not crlf):
            flaw = LOOSE_QUOTES
        at, inner_lines = after, inner_lines + breaks
    if at - start > MAX_RECORD_BYTES:
        flaw = BAD_QUOTES
    elif at == stop and not final:
        flaw = _INCOMPLETE
    elif cells != width and flaw != BAD_QUOTES:
        flaw = BAD_QUOTES if inner_lines else WRONG_WIDTH
    return at, inner_lines, flaw


@subroutine
def _count(data: Any, at: int, separator: int, quote: int) -> tuple[int, int]:
    """Whether a stride has a line break or a quote, and how many separators."""
    stoppers = separators = 0
    for i in range(_STRIDE):
        byte = data[np.uint64(at + i)]
        stoppers |= (byte == _NEWLINE) | (byte == quote)
        separators += byte == separator
    return stoppers, separators


@subroutine
def _closing_quote(data: Any, at: int, stop: int) -> tuple[int, int]:
    breaks = 0
    while at < stop:
        if data[at] == _QUOTE:
            if at + 1 == stop or data[at + 1] != _QUOTE:
                break
            at += 1
        breaks += data[at] == _NEWLINE
        at += 1
    return at, breaks


@subroutine
def _is_blank(data: Any, start: int, end: int, separator: int, quote: int) -> bool:
    for at in range(start, end):  # noqa: SIM110 (Numba has no `all` for generators)
        if data[at] not in (_SPACE, _TAB, _RETURN, separator, quote):
            return False
    return True
