"""The evidence on whether one field holds numbers, dates or categories."""

import functools
from datetime import datetime
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, Self

from stream_logit.features.dates import read_compact_date, read_date
from stream_logit.features.spelling import decimal_marks, is_code, is_missing

VOTES_TO_SETTLE = 100
SMALL_NUMBER = 1e7
"""No number below this looks like a date or a time."""

Scalar = str | float | datetime


class Kind(StrEnum):
    NUMBER = "number"
    TEXT = "text"
    DATE = "date"


class Look(IntEnum):
    """What one value looks like on its own, as an index into `Votes`."""

    NUMBER, WORD, CODE, DATE, DAY_FIRST, MONTH_FIRST, EITHER_FIRST, UNIX_TIME, COMPACT = range(9)


class Votes(NamedTuple):
    """How many of a field's first values had each look."""

    numbers: int = 0
    words: int = 0
    codes: int = 0
    dates: int = 0
    day_first: int = 0
    month_first: int = 0
    either_first: int = 0
    unix_times: int = 0
    compact_dates: int = 0
    declared: bool = False
    """The producer has stated the type."""

    @classmethod
    def settled_as(cls, kind: Kind, *, declared: bool = False) -> Self:
        look = {Kind.NUMBER: Look.NUMBER, Kind.TEXT: Look.WORD, Kind.DATE: Look.DATE}[kind]
        return cls(declared=declared).plus(look, VOTES_TO_SETTLE)

    def plus(self, look: Look, count: int = 1) -> Self:
        counts: list[Any] = list(self)
        counts[look] += count
        return type(self)(*counts)

    @property
    def size(self) -> int:
        return sum(self) - self.declared

    @property
    def kind(self) -> Kind:
        """One stray value never makes text of a field that has numbers."""
        texts, total = self.words + self.codes, self.size
        if 0 < texts == total or self.codes >= 2 or (texts >= 2 and texts > total / 10):
            return Kind.TEXT
        return Kind.DATE if self._spelled_dates and self.takes_dates else Kind.NUMBER

    @property
    def takes_dates(self) -> bool:
        return self._spelled_dates + self.unix_times > self.numbers + self.compact_dates

    @property
    def is_compact(self) -> bool:
        """Whether its numbers, if they are times, are dates like 20240131."""
        return 2 * self.compact_dates > self.size

    @property
    def order_in_doubt(self) -> bool:
        undecided = self.either_first > 0 and self.day_first == self.month_first
        return undecided and self.kind is Kind.DATE

    @property
    def settled(self) -> bool:
        return self.size >= VOTES_TO_SETTLE and not self.order_in_doubt

    @property
    def _spelled_dates(self) -> int:
        return self.dates + self.day_first + self.month_first + self.either_first


def look_of(value: Scalar) -> Look | None:
    """None for a missing value, which says nothing about its field."""
    if isinstance(value, str):
        return _look_of_short_text(value) if len(value) < 64 else _look_of_text(value)
    if isinstance(value, datetime):
        return Look.DATE
    if value < SMALL_NUMBER:
        return Look.NUMBER
    if 1e8 <= value < 1e10:
        return Look.UNIX_TIME
    return Look.NUMBER if read_compact_date(value) is None else Look.COMPACT


def _look_of_text(text: str) -> Look | None:
    if is_missing(text):
        return None
    if is_code(text):
        return Look.CODE
    if decimal_marks(text):
        digits = text.strip().partition(".")[0]
        return look_of(float(digits)) if digits.isdecimal() else Look.NUMBER
    match read_date(text):
        case None:
            return Look.WORD
        case (_, None):
            return Look.DAY_FIRST
        case (None, _):
            return Look.MONTH_FIRST
        case readings:
            return Look.DATE if readings.day_first == readings.month_first else Look.EITHER_FIRST


_look_of_short_text = functools.lru_cache(4096)(_look_of_text)
