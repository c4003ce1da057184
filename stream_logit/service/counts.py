"""Counts of what became of records."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from stream_logit.persistence.archive import State


@dataclass
class Counts:
    events: int = 0
    learned: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    label_outcomes: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Counts") -> None:
        self.events += other.events
        self.learned += other.learned
        self.rejected.update(other.rejected)
        self.label_outcomes.update(other.label_outcomes)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        counters: State = {name: Counter(state[name]) for name in ("rejected", "label_outcomes")}
        return cls(**state | counters)
