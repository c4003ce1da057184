"""Reads each value by the type of its field.

A field's first values vote on its type. A value is read by the votes up to and including its own,
so the result depends on the order of the records but never on how they were batched.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable

from stream_logit.persistence.archive import State
from stream_logit.streams.decoding.dates import Readings, read_date
from stream_logit.streams.decoding.spelling import as_text, is_missing, read_number, show
from stream_logit.streams.decoding.tally import Kind, Look, Tally, look_of

MAX_FIELDS = 10_000
MAX_NAME_LENGTH = 256
NOT_FINITE = "the number is infinite or too large"
ORDER_IN_DOUBT = "could have the day or the month first; write dates as YYYY-MM-DD"

_NO_VOTES = Tally()

log = logging.getLogger(__name__)


class FieldTypes:
    """One thread may vote while others read: a tally is replaced, never changed."""

    def __init__(self, resume: State | None, decimal: str | None) -> None:
        saved = resume or {"decimal": None, "tallies": {}}
        self.decimal: str | None = decimal or saved["decimal"]
        self._tallies: dict[str, Tally] = {}
        self.settled: dict[str, Kind] = {}
        for name, counts in saved["tallies"].items():
            self._store(name, Tally(*counts))

    def state(self) -> State:
        return {"decimal": self.decimal, "tallies": self._tallies.copy()}

    def tally(self, name: str) -> Tally:
        return self._tallies.get(name, _NO_VOTES)

    def takes_votes(self, name: str) -> bool:
        return name not in self.settled and self._has_room_for(name)

    def declare(self, name: str, kind: Kind) -> None:
        if self.settled.get(name) is not kind and self._has_room_for(name):
            self._store(name, Tally.settled_as(kind))

    def preview(self, name: str, values: Iterable[str]) -> None:
        """Let all these values vote before any of them is read."""
        if self.takes_votes(name):
            tally = self.tally(name)
            for look, count in Counter(map(look_of, values)).items():
                tally = tally if look is None else tally.plus(look, count)
            self._store(name, tally)
            _warn_if_mixed(name, tally)

    def read(self, name: str, value: str | float, *, vote: bool) -> str | float | None:
        """A category, a number, or None for a missing one."""
        tally = self._tally_with(name, value, vote)
        if (self.settled.get(name) or tally.kind) is Kind.TEXT:
            return value if isinstance(value, str) else as_text(value)
        if not isinstance(value, str):
            return value
        try:
            return self._number_or_date(value, tally, tally.holds_dates)
        except ValueError as error:
            if look_of(value) is Look.WORD:
                raise ValueError(f"{error}; if it is a category, pass --categorical") from None
            raise

    def read_moment(self, name: str, text: str, *, vote: bool) -> float | None:
        """A number or a date, whatever else the field has held."""
        return self._number_or_date(text, self._tally_with(name, text, vote), allow_date=True)

    def read_number(self, text: str) -> float | None:
        if is_missing(text):
            return None
        number = read_number(text, self.decimal)
        if math.isinf(number):
            raise ValueError(NOT_FINITE)
        return number

    def _number_or_date(self, text: str, tally: Tally, allow_date: bool) -> float | None:
        if allow_date and (readings := read_date(text)):
            return _choose(readings, tally, text)
        return self.read_number(text)

    def _tally_with(self, name: str, value: str | float, vote: bool) -> Tally:
        tally = self.tally(name)
        if name in self.settled or (look := look_of(value)) is None:
            return tally
        if vote and self._has_room_for(name):
            tally = tally.plus(look)
            self._store(name, tally)
            if tally.settled:
                _warn_if_mixed(name, tally)
        elif tally == _NO_VOTES:
            tally = tally.plus(look)
        return tally

    def _has_room_for(self, name: str) -> bool:
        return name in self._tallies or (
            len(self._tallies) < MAX_FIELDS and len(name) <= MAX_NAME_LENGTH
        )

    def _store(self, name: str, tally: Tally) -> None:
        self._tallies[name] = tally
        if tally.settled:
            self.settled[name] = tally.kind


def _choose(readings: Readings, tally: Tally, text: str) -> float | None:
    if readings.day_first == readings.month_first:
        return readings.day_first
    if tally.day_first == tally.month_first:
        raise ValueError(f"{show(text)} {ORDER_IN_DOUBT}")
    seconds = readings.day_first if tally.day_first > tally.month_first else readings.month_first
    if seconds is None:
        raise ValueError(f"{show(text)} has day and month in another order than earlier dates")
    return seconds


def _warn_if_mixed(name: str, tally: Tally) -> None:
    texts = tally.words + tally.codes
    if tally.kind is Kind.TEXT and texts < sum(tally):
        log.log(
            logging.WARNING if texts <= sum(tally) / 2 else logging.INFO,
            "field %r is read as categories: %d of its first %d values are text or start with 0",
            *(name, texts, sum(tally)),
        )
