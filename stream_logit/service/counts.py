"""Counts of what became of records."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from stream_logit.monitoring.names import printable
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import Reject

MOST_FIELDS = 100
OTHER_FIELDS = "(other)"

_NAMED_FIELD = re.compile(r"""field (['"])(.*?)\1: """)
_LONGEST_EXAMPLE = 300


@dataclass
class Counts:
    events: int = 0
    learned: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    label_outcomes: Counter[str] = field(default_factory=Counter)
    deletes: int = 0
    odd_values: dict[str, State] = field(default_factory=dict)
    """By field, their `count` and the latest `example`."""
    rejected_fields: dict[str, State] = field(default_factory=dict)
    """The same for rejects. One with no field at fault goes by its reason, in brackets."""

    def count_odd(self, name: str, count: int, example: str) -> None:
        _count(self.odd_values, name, count, example)

    def count_rejects(self, rejects: Iterable[Reject]) -> None:
        for reject in rejects:
            named = _NAMED_FIELD.match(reject.detail)
            name = printable(named[2]) if named else f"({reject.reason})"
            self.rejected[str(reject.reason)] += 1
            _count(self.rejected_fields, name, 1, reject.detail[:_LONGEST_EXAMPLE])

    def add(self, other: Counts) -> None:
        self.events += other.events
        self.learned += other.learned
        self.rejected.update(other.rejected)
        self.label_outcomes.update(other.label_outcomes)
        self.deletes += other.deletes
        for name, odd in other.odd_values.items():
            self.count_odd(name, **odd)
        for name, rejects in other.rejected_fields.items():
            _count(self.rejected_fields, name, **rejects)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        counters: State = {name: Counter(state[name]) for name in ("rejected", "label_outcomes")}
        return cls(**state | counters)


def _count(by_field: dict[str, State], name: str, count: int, example: str) -> None:
    if name not in by_field and len(by_field) >= MOST_FIELDS:
        name = OTHER_FIELDS
    count += by_field[name]["count"] if name in by_field else 0
    by_field[name] = {"count": count, "example": example}
