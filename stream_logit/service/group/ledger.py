"""What a group knows. Every worker applies the same increments in the same order, so all agree."""

import dataclasses
import uuid
from dataclasses import dataclass, field
from typing import Any, Self

from stream_logit.models.merging import Evidence, absorb
from stream_logit.models.saving import learner_from_state
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.monitor import KEPT_ALARMS
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned
from stream_logit.service.counts import Counts

# Within these, the same alarm from another worker is an echo.
_ECHO_SECONDS = 3600.0
_ECHO_EVENTS = 50_000
_ECHO_SECONDS_FOR_ANY_WEIGHT = 5.0
_LABEL_KINDS = {"weight", "base_rate"}


@dataclass
class Increment:
    """What one transaction adds."""

    worker: str
    number: int
    counts: Counts = field(default_factory=Counts)
    evidence: Evidence | None = None
    quality: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    """Sums of weight, log loss and correct predictions."""
    alarms: list[Alarm] = field(default_factory=list)

    def to_state(self) -> State:
        return versioned("increment", vars(self)) | {
            "counts": self.counts.to_state(),
            "evidence": self.evidence and self.evidence.to_state(),
            "alarms": [dataclasses.asdict(alarm) for alarm in self.alarms],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = migrated("increment", state)
        evidence = state["evidence"] and Evidence.from_state(state["evidence"])
        alarms = [Alarm(**alarm) for alarm in state["alarms"]]
        counts = Counts.from_state(state["counts"])
        return cls(state["worker"], state["number"], counts, evidence, state["quality"], alarms)


@dataclass
class GroupAlarm:
    alarm: Alarm
    workers: list[str]
    """Those that raised it. It counts for the first."""
    group_events: int


@dataclass
class Ledger:
    identity: State
    model: Any
    lineage: str = field(default_factory=lambda: uuid.uuid4().hex)
    counts: Counts = field(default_factory=Counts)
    quality: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    alarms: list[GroupAlarm] = field(default_factory=list)
    alarm_count: int = 0
    field_types: State | None = None
    """So that a new worker reads fields as the others do."""

    def apply(self, increment: Increment) -> None:
        if increment.evidence:
            absorb(self.model, increment.evidence)
        self.counts.add(increment.counts)
        self.quality = [a + b for a, b in zip(self.quality, increment.quality, strict=True)]
        for alarm in increment.alarms:
            self._hear(alarm, increment.worker)

    def to_state(self) -> State:
        return versioned("snapshot", vars(self)) | {
            "model": self.model.to_state(),
            "counts": self.counts.to_state(),
            "alarms": [dataclasses.asdict(alarm) for alarm in self.alarms],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = migrated("snapshot", state)
        parts: State = {
            "model": learner_from_state(state["model"]),
            "counts": Counts.from_state(state["counts"]),
            "alarms": [GroupAlarm(**a | {"alarm": Alarm(**a["alarm"])}) for a in state["alarms"]],
        }
        return cls(**state | parts)

    def _hear(self, alarm: Alarm, worker: str) -> None:
        """Each worker tests its own events, so each may notice the same change."""
        for known in reversed(self.alarms):
            if worker not in known.workers and self._is_echo(alarm, known):
                known.workers.append(worker)
                return
        self.alarms = [*self.alarms, GroupAlarm(alarm, [worker], self.counts.events)][-KEPT_ALARMS:]
        self.alarm_count += 1

    def _is_echo(self, alarm: Alarm, known: GroupAlarm) -> bool:
        first, seconds = known.alarm, abs(alarm.time - known.alarm.time)
        if alarm.feature != first.feature:
            are_of_labels = {alarm.kind, first.kind} <= _LABEL_KINDS
            return are_of_labels and seconds < _ECHO_SECONDS_FOR_ANY_WEIGHT
        is_recent = (
            seconds < _ECHO_SECONDS or self.counts.events - known.group_events < _ECHO_EVENTS
        )
        return is_recent and alarm.kind == first.kind
