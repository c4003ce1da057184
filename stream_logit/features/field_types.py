"""Reads the values of a field by its type, whatever format they came in.

A field's first values vote on its type. A value is read by the votes up to and including its own,
so the result depends on the order of the records but never on how they were batched.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features import dates
from stream_logit.features.schema import Schema
from stream_logit.features.spelling import (
    NOT_A_NUMBER,
    as_category,
    as_text,
    decimal_marks,
    is_missing,
    read_number,
    respelled,
    show,
)
from stream_logit.features.type_votes import (
    SMALL_NUMBER,
    VOTES_TO_SETTLE,
    Kind,
    Scalar,
    Votes,
    look_of,
)

MAX_FIELDS = 10_000
MAX_NAME_LENGTH = 256
NOT_FINITE = "is infinite or too large"
ORDER_IN_DOUBT = "could have the day or the month first; write dates as YYYY-MM-DD"
NUMERIC = frozenset({float, int, bool, type(None)})

Rows = Sequence[int]
OnError = Callable[[int, str], None]
"""Gets the row of a value that cannot be read, and the cause."""

_NO_VOTES = Votes()

log = logging.getLogger(__name__)


class FieldTypes:
    def __init__(self, schema: Schema) -> None:
        self.decimal = schema.decimal
        self.votes: Mapping[str, Votes] = schema.types
        self.plain: dict[str, Kind] = {}
        """The settled fields without a role, whose numbers or categories give nothing else."""
        self.inner: dict[str, list[str]] = defaultdict(list)
        """The fields within each object."""
        self.first_rows: dict[str, int] = {}
        """Where each field that is new in this batch first had a value."""
        self.changed: set[str] = set()
        """The fields whose votes have changed. Whoever needs to know clears it."""
        self.keeps_votes = True
        """If not, each row is read as if it were the next to vote."""
        self.trusts_values = False
        """Whether a value's own type is its field's, as under a registered schema."""
        self._schema, self.roles = schema, schema.roles
        self._own_votes: dict[str, Votes] | None = None
        for name, votes in schema.types.items():
            self._index(name, votes, is_new=True)

    def freeze(self) -> Mapping[str, Votes]:
        """The votes so far. Later ones go to a copy."""
        self._own_votes = None
        return self.votes

    def has_room_for(self, name: str) -> bool:
        return name in self.votes or (len(self.votes) < MAX_FIELDS and len(name) <= MAX_NAME_LENGTH)

    def declare(self, name: str, kind: Kind) -> None:
        """As the producer of the events does, which beats any votes."""
        votes = self.votes.get(name, _NO_VOTES)
        if not (votes.settled and votes.kind is kind) and self.has_room_for(name):
            self._store(name, Votes.settled_as(kind, declared=True))

    def suggest(self, name: str, kind: Kind) -> None:
        """As the type of a column does, for a field that has had no value yet."""
        if name not in self.votes:
            self.declare(name, kind)

    def preview(self, name: str, values: Iterable[Scalar]) -> None:
        """Let all these values vote before any of them is read."""
        votes = self.votes.get(name, _NO_VOTES)
        if not votes.settled and self.has_room_for(name):
            for look, count in Counter(map(look_of, values)).items():
                votes = votes if look is None else votes.plus(look, count)
            if votes.size:
                self._store(name, votes)
                _warn_if_mixed(name, votes)

    def read(
        self, name: str, rows: Rows, values: list[Any], on_error: OnError
    ) -> tuple[list[Any], Floats | None]:
        """Each value as a category, a number or None, and the seconds of any that are dates."""
        results: list[Any] = []
        seconds = None
        for votes, run in self._runs(name, rows, values):
            kind = votes.kind
            if kind is Kind.TEXT:
                results += self.categories(values[run])
                continue
            results += self.read_settled(votes, rows[run], values[run], on_error)
            if kind is Kind.DATE:
                seconds = np.full(len(values), np.nan) if seconds is None else seconds
                seconds[run] = np.array(results[run], np.float64)
        return results, seconds

    def read_times(self, name: str, rows: Rows, values: list[Any], on_error: OnError) -> Floats:
        """Unix seconds."""

        def refuse(row: int, detail: str) -> None:
            on_error(row, detail.replace(NOT_A_NUMBER, "is neither a date nor a number"))

        numbers: list[Any] = []
        for votes, run in self._runs(name, rows, values):
            part = self._numbers(rows[run], values[run], votes, True, refuse)
            if self._schema.calendar and votes.is_compact:
                part = [n and (dates.read_compact_date(n) or n) for n in part]
            numbers += part
        times = dates.in_seconds(np.array(numbers, np.float64))
        for place in np.flatnonzero(np.abs(times) >= dates.LARGEST_SECONDS).tolist():
            on_error(rows[place], "the time is too large to be a Unix time")
            times[place] = np.nan
        return times

    def read_settled(
        self, votes: Votes, rows: Rows, values: list[Any], on_error: OnError
    ) -> list[Any]:
        """Values of a field of numbers or dates, which have voted already or need not."""
        return self._numbers(rows, values, votes, votes.takes_dates, on_error)

    def read_numbers(self, rows: Rows, values: list[Any], on_error: OnError) -> list[Any]:
        return self._numbers(rows, values, _NO_VOTES, False, on_error)

    def categories(self, values: list[Any]) -> list[Any]:
        if not {str}.issuperset(map(type, values)):
            values = [value if isinstance(value, str) else as_text(value) for value in values]
        changes = self.respelled(set(values))
        return list(map(changes.get, values, values, strict=True)) if changes else values

    def respelled(self, texts: Collection[str]) -> dict[str, str | None]:
        return {} if self._schema.verbatim else respelled(texts)

    def is_tidy(self, text: str) -> bool:
        return self._schema.verbatim or as_category(text) == text

    def are_tidy(self, values: list[Any]) -> bool:
        """Whether each is None, or text that is spelled as its category."""
        try:
            texts = set(values)
        except TypeError:
            return False
        texts.discard(None)
        return {str}.issuperset(map(type, texts)) and not self.respelled(texts)

    def count_plain_numbers(self, name: Any, rows: Rows, values: list[Any]) -> bool:
        """A short cut: if these and all votes so far are small numbers, they only need to vote."""
        count = (votes := self.votes.get(name, _NO_VOTES)).numbers
        if type(name) is not str or count != sum(votes) or self.trusts_values:
            return False
        if not (has_finite_sum(values) and max(values) < SMALL_NUMBER) or self.roles.of(name):
            return False
        if self.keeps_votes and count < VOTES_TO_SETTLE and self.has_room_for(name):
            if not count:
                self.first_rows[name] = rows[0]
            self._store(name, Votes(min(count + len(values), VOTES_TO_SETTLE)))
        return True

    def _runs(self, name: str, rows: Rows, values: list[Any]) -> Iterator[tuple[Votes, slice]]:
        """Stretches of values, each with the votes that it is read by."""
        start = 0
        votes = known = self.votes.get(name, _NO_VOTES)
        if self.trusts_values or not votes.settled:
            is_kept, last_row = self.keeps_votes and self.has_room_for(name), None
            for place, (row, value) in enumerate(zip(rows, values, strict=True)):
                before = votes if is_kept or row == last_row else known
                if (after := self._with_vote(before, value)) != votes:
                    if place > start:
                        yield votes, slice(start, place)
                    if is_kept and not votes.size:
                        self.first_rows[name] = row
                    votes, start = after, place
                    if is_kept and votes.settled and not self.trusts_values:
                        break
                last_row = row
            if is_kept and votes != known:
                self._store(name, votes)
                if votes.settled:
                    _warn_if_mixed(name, votes)
        yield votes, slice(start, len(values))

    def _with_vote(self, votes: Votes, value: Scalar) -> Votes:
        if self.trusts_values:
            is_date = isinstance(value, datetime)
            kind = Kind.TEXT if isinstance(value, str) else Kind.DATE if is_date else Kind.NUMBER
            return _DECLARED[kind]
        look = look_of(value)
        return votes if look is None else votes.plus(look)

    def _numbers(
        self, rows: Rows, values: list[Any], votes: Votes, takes_dates: bool, on_error: OnError
    ) -> list[Any]:
        if are_finite(values):
            return values
        numbers = []
        for row, value in zip(rows, values, strict=True):
            try:
                numbers.append(self._number(value, votes, takes_dates))
            except ValueError as error:
                numbers.append(None)
                on_error(row, str(error))
        return numbers

    def _number(self, value: Any, votes: Votes, takes_dates: bool) -> float | None:
        number = value
        if isinstance(value, str):
            if takes_dates and (readings := dates.read_date(value)):
                return _choose(readings, votes, value)
            if is_missing(value):
                return None
            if votes.kind is Kind.DATE and not decimal_marks(value):
                raise ValueError(f"{show(value)} is not a date")
            number = read_number(value, self.decimal)
        elif isinstance(value, datetime):
            return dates.seconds_of(value)
        elif value is None:
            return None
        elif type(value) not in NUMERIC:
            raise ValueError(f"{show(value)} is not a number")
        if not are_finite([number]):
            raise ValueError(f"{show(value)} {NOT_FINITE}")
        return number

    def _store(self, name: str, votes: Votes) -> None:
        if self._own_votes is None:
            self.votes = self._own_votes = dict(self.votes)
        self._index(name, votes, is_new=name not in self.votes)
        self._own_votes[name] = votes
        self.changed.add(name)

    def _index(self, name: str, votes: Votes, is_new: bool) -> None:
        if self.roles.of(name):
            return
        self.plain.pop(name, None)
        if votes.settled and not (votes.kind is Kind.DATE and self._schema.calendar):
            self.plain[name] = Kind.TEXT if votes.kind is Kind.TEXT else Kind.NUMBER
        for outer in outer_names(name) if is_new else ():
            self.inner[outer].append(name)


_DECLARED = {kind: Votes.settled_as(kind, declared=True) for kind in Kind}


def outer_names(name: str) -> list[str]:
    """
    >>> outer_names("user.home.zip")
    ['user.home', 'user']
    """
    names, name = [], name[: MAX_NAME_LENGTH + 1]
    while "." in name:
        names.append(name := name.rpartition(".")[0])
    return names


def has_finite_sum(values: Iterable[Any]) -> bool:
    """A quick proof that all are numbers, and none is infinite or NaN."""
    try:
        total = sum(values, 0.0)
    except TypeError, ValueError, OverflowError:
        return False
    return type(total) is float and math.isfinite(total)


def are_finite(values: list[Any]) -> bool:
    """The same, but None may be among them."""
    return has_finite_sum(values) or (
        NUMERIC.issuperset(map(type, values)) and has_finite_sum(filter(None, values))
    )


def _choose(readings: dates.Readings, votes: Votes, text: str) -> float | None:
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
    if votes.kind is Kind.TEXT and texts <= votes.size / 2:
        message = (
            "field %r is read as categories: %d of its first %d values are text or start with 0"
        )
        log.warning(message, name, texts, votes.size)
