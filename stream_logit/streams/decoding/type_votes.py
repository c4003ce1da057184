"""The evidence on whether one field holds numbers or categories."""

import functools
from enum import IntEnum, StrEnum
from typing import NamedTuple, Self

from stream_logit.streams.decoding.dates import read_date
from stream_logit.streams.decoding.spelling import decimal_marks, is_code, is_missing

VOTES_TO_SETTLE = 100


class Kind(StrEnum):
    NUMBER = "number"
    TEXT = "text"


class Look(IntEnum):
    """What one value looks like on its own, as an index into `Votes`."""

    NUMBER, WORD, CODE, MOMENT, DAY_FIRST, MONTH_FIRST, EITHER_FIRST = range(7)


class Votes(NamedTuple):
    """How many of a field's first values had each look."""

    numbers: int = 0
    words: int = 0
    codes: int = 0
    moments: int = 0
    day_first: int = 0
    month_first: int = 0
    either_first: int = 0

    @classmethod
    def settled_as(cls, kind: Kind) -> Self:
        return cls(words=VOTES_TO_SETTLE) if kind is Kind.TEXT else cls(numbers=VOTES_TO_SETTLE)

    def plus(self, look: Look, count: int = 1) -> Self:
        return self._replace(**{self._fields[look]: self[look] + count})

    @property
    def kind(self) -> Kind:
        """One stray value never makes text of a field that has numbers."""
        texts, total = self.words + self.codes, sum(self)
        if 0 < texts == total or self.codes >= 2 or (texts >= 2 and texts > total / 10):
            return Kind.TEXT
        return Kind.NUMBER

    @property
    def holds_dates(self) -> bool:
        return self.moments + self.day_first + self.month_first + self.either_first > self.numbers

    @property
    def order_in_doubt(self) -> bool:
        undecided = self.either_first > 0 and self.day_first == self.month_first
        return undecided and self.holds_dates and self.kind is Kind.NUMBER

    @property
    def settled(self) -> bool:
        return sum(self) >= VOTES_TO_SETTLE and not self.order_in_doubt


def look_of(value: str | float) -> Look | None:
    """None for a missing value, which says nothing about its field."""
    if isinstance(value, str):
        return _look_of_short_text(value) if len(value) < 64 else _look_of_text(value)
    is_recent_unix_time = 1e8 <= value < 1e10
    return Look.MOMENT if is_recent_unix_time else Look.NUMBER


def _look_of_text(text: str) -> Look | None:
    if is_missing(text):
        return None
    if is_code(text):
        return Look.CODE
    if decimal_marks(text):
        return Look.NUMBER
    match read_date(text):
        case None:
            return Look.WORD
        case (_, None):
            return Look.DAY_FIRST
        case (None, _):
            return Look.MONTH_FIRST
        case readings:
            return Look.MOMENT if readings.day_first == readings.month_first else Look.EITHER_FIRST


_look_of_short_text = functools.lru_cache(4096)(_look_of_text)
