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
from stream_logit.streams.decoding.type_votes import Kind, Look, Votes, look_of

MAX_FIELDS = 10_000
MAX_NAME_LENGTH = 256
NOT_FINITE = "the number is infinite or too large"
ORDER_IN_DOUBT = "could have the day or the month first; write dates as YYYY-MM-DD"

_NO_VOTES = Votes()

log = logging.getLogger(__name__)


class FieldTypes:
    """One thread may vote while others read: votes are replaced, never changed."""

    def __init__(self, resume: State | None, decimal: str | None) -> None:
        saved = resume or {"decimal": None, "tallies": {}}
        self.decimal: str | None = decimal or saved["decimal"]
        self._votes: dict[str, Votes] = {}
        self.settled: dict[str, Kind] = {}
        for name, counts in saved["tallies"].items():
            self._store(name, Votes(*counts))

    def state(self) -> State:
        return {"decimal": self.decimal, "tallies": self._votes.copy()}

    def votes(self, name: str) -> Votes:
        return self._votes.get(name, _NO_VOTES)

    def takes_votes(self, name: str) -> bool:
        return name not in self.settled and self._has_room_for(name)

    def declare(self, name: str, kind: Kind) -> None:
        if self.settled.get(name) is not kind and self._has_room_for(name):
            self._store(name, Votes.settled_as(kind))

    def preview(self, name: str, values: Iterable[str]) -> None:
        """Let all these values vote before any of them is read."""
        if self.takes_votes(name):
            votes = self.votes(name)
            for look, count in Counter(map(look_of, values)).items():
                votes = votes if look is None else votes.plus(look, count)
            self._store(name, votes)
            _warn_if_mixed(name, votes)

    def read(self, name: str, value: str | float, *, vote: bool) -> str | float | None:
        """A category, a number, or None for a missing one."""
        votes = self._votes_with(name, value, vote)
        if (self.settled.get(name) or votes.kind) is Kind.TEXT:
            return value if isinstance(value, str) else as_text(value)
        if not isinstance(value, str):
            return value
        try:
            return self._number_or_date(value, votes, votes.holds_dates)
        except ValueError as error:
            if look_of(value) is Look.WORD:
                raise ValueError(f"{error}; if it is a category, pass --categorical") from None
            raise

    def read_moment(self, name: str, text: str, *, vote: bool) -> float | None:
        """A number or a date, whatever else the field has held."""
        return self._number_or_date(text, self._votes_with(name, text, vote), allow_date=True)

    def read_number(self, text: str) -> float | None:
        if is_missing(text):
            return None
        number = read_number(text, self.decimal)
        if math.isinf(number):
            raise ValueError(NOT_FINITE)
        return number

    def _number_or_date(self, text: str, votes: Votes, allow_date: bool) -> float | None:
        if allow_date and (readings := read_date(text)):
            return _choose(readings, votes, text)
        return self.read_number(text)

    def _votes_with(self, name: str, value: str | float, vote: bool) -> Votes:
        votes = self.votes(name)
        if name in self.settled or (look := look_of(value)) is None:
            return votes
        if vote and self._has_room_for(name):
            votes = votes.plus(look)
            self._store(name, votes)
            if votes.settled:
                _warn_if_mixed(name, votes)
        elif votes == _NO_VOTES:
            votes = votes.plus(look)
        return votes

    def _has_room_for(self, name: str) -> bool:
        return name in self._votes or (
            len(self._votes) < MAX_FIELDS and len(name) <= MAX_NAME_LENGTH
        )

    def _store(self, name: str, votes: Votes) -> None:
        self._votes[name] = votes
        if votes.settled:
            self.settled[name] = votes.kind


def _choose(readings: Readings, votes: Votes, text: str) -> float | None:
    if readings.day_first == readings.month_first:
        return readings.day_first
    if votes.day_first == votes.month_first:
        raise ValueError(f"{show(text)} {ORDER_IN_DOUBT}")
    seconds = readings.day_first if votes.day_first > votes.month_first else readings.month_first
    if seconds is None:
        raise ValueError(f"{show(text)} has day and month in another order than earlier dates")
    return seconds


def _warn_if_mixed(name: str, votes: Votes) -> None:
    texts = votes.words + votes.codes
    if votes.kind is Kind.TEXT and texts < sum(votes):
        log.log(
            logging.WARNING if texts <= sum(votes) / 2 else logging.INFO,
            "field %r is read as categories: %d of its first %d values are text or start with 0",
            *(name, texts, sum(votes)),
        )
