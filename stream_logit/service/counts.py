"""Counts of what became of records."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from stream_logit.persistence.archive import State

MOST_ODD_FIELDS = 100
OTHER_FIELDS = "(other)"


@dataclass
class Counts:
    events: int = 0
    learned: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    label_outcomes: Counter[str] = field(default_factory=Counter)
    deletes: int = 0
    odd_values: dict[str, State] = field(default_factory=dict)
    """By field, their `count` and the latest `example`."""

    def count_odd(self, name: str, count: int, example: str) -> None:
        if name not in self.odd_values and len(self.odd_values) >= MOST_ODD_FIELDS:
            name = OTHER_FIELDS
        count += self.odd_values[name]["count"] if name in self.odd_values else 0
        self.odd_values[name] = {"count": count, "example": example}

    def add(self, other: "Counts") -> None:
        self.events += other.events
        self.learned += other.learned
        self.rejected.update(other.rejected)
        self.label_outcomes.update(other.label_outcomes)
        self.deletes += other.deletes
        for name, odd in other.odd_values.items():
            self.count_odd(name, **odd)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        counters: State = {name: Counter(state[name]) for name in ("rejected", "label_outcomes")}
        return cls(**state | counters)
