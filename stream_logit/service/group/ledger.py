"""What a group knows. Every worker applies the same increments in the same order, so all agree."""

import dataclasses
import math
import uuid
from dataclasses import dataclass, field
from typing import Any, Self

from stream_logit.errors import NewerFormatError, StateError
from stream_logit.features.schema import Schema
from stream_logit.models.merge.absorbing import absorb
from stream_logit.models.merge.evidence import Evidence, evidence_since
from stream_logit.models.saving import learner_from_state
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.monitor import KEPT_ALARMS
from stream_logit.monitoring.quality import Quality
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned
from stream_logit.service.counts import Counts
from stream_logit.service.earlier_schemas import with_earlier_schema
from stream_logit.service.identity import Amendment
from stream_logit.streams.kafka.reader import Position

# Within these, the same alarm from another worker is a duplicate.
_DUPLICATE_SECONDS = 3600.0
_DUPLICATE_EVENTS = 50_000
_DUPLICATE_SECONDS_FOR_ANY_WEIGHT = 5.0
_LABEL_KINDS = {"weight", "base_rate"}
_WORKERS_KEPT = 1000
_FAILURE = "failure"
_VERSIONS_UNDER_WAY = 100_000
"""More than a worker learns between two commits."""

UNUSABLE_STATE = "unusable_state"
"""The reason for rejecting a record of a group's own topics."""

Positions = dict[str, Position]
"""By partition. Version 1 has None for these, as it kept them only in the group's offsets."""

IN_OFFSETS = Position(-1)
"""Marks a partition whose position is still only in the group's offsets."""


class UnusableEvidenceError(Exception):
    """The model may have been changed in part, so the ledger must be built again."""


@dataclass
class Proposal:
    """An amendment takes effect once each partition's owner has stopped learning and said so.

    No evidence about the old model can come after that, so none is lost.
    """

    amendment: Amendment
    partitions: list[str]
    """Those that have not been paused yet."""


@dataclass
class Rollback:
    """It takes effect at once. Evidence that was under way is part of what is unlearned."""

    identity: State
    model: State
    note: str


@dataclass
class Increment:
    """What one transaction adds."""

    worker: str
    number: int
    counts: Counts = field(default_factory=Counts)
    evidence: State | None = None
    """As it is saved, so that the rest is of use even if this is not."""
    quality: Quality = field(default_factory=Quality)
    alarms: list[Alarm] = field(default_factory=list)
    positions: Positions | None = field(default_factory=dict)
    schema: State | None = None
    """What the worker has learned of the fields since its last copy of the model."""
    revision: int = 0
    """That of the ledger which the worker had."""
    proposal: Proposal | None = None
    paused: list[str] = field(default_factory=list)
    rollback: Rollback | None = None

    def to_state(self) -> State:
        return versioned("increment", vars(self)) | {
            "counts": self.counts.to_state(),
            "quality": self.quality.to_state(),
            "positions": _positions_to_state(self.positions),
            "alarms": [dataclasses.asdict(alarm) for alarm in self.alarms],
            "proposal": self.proposal and dataclasses.asdict(self.proposal),
            "rollback": self.rollback and vars(self.rollback),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = migrated("increment", state)
        parts: State = {
            "proposal": _proposal_from_state(state.get("proposal")),
            "rollback": state.get("rollback") and Rollback(**state["rollback"]),
            "counts": Counts.from_state(state["counts"]),
            "quality": Quality.from_state(state["quality"]),
            "alarms": [Alarm(**alarm) for alarm in state["alarms"]],
            "positions": _positions_from_state(state["positions"]),
        }
        return cls(**state | parts)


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
    quality: Quality = field(default_factory=Quality)
    alarms: list[GroupAlarm] = field(default_factory=list)
    alarm_count: int = 0
    positions: Positions | None = field(default_factory=dict)
    last_numbers: dict[str, int] = field(default_factory=dict)
    """That of the latest increment of each recent worker."""
    unusable: list[tuple[int, str]] = field(default_factory=list)
    """The offset and the fault of each record of the log that has no dead letter yet."""
    revision: int = 0
    """How many amendments and rollbacks there have been. Each may give a new `model` object."""
    note: str = ""
    """On the last of those."""
    proposal: Proposal | None = None
    earlier_schemas: list[State] = field(default_factory=list)

    def apply(self, increment: Increment) -> None:
        is_current = increment.revision == self.revision
        if increment.evidence and is_current:
            self._absorb(increment.evidence)
        if increment.schema and is_current:
            self.model.use_schema(self.model.schema.merged(Schema.from_state(increment.schema)))
        self._advance(increment.positions)
        self.last_numbers.pop(increment.worker, None)
        self.last_numbers[increment.worker] = increment.number
        if len(self.last_numbers) > _WORKERS_KEPT:
            del self.last_numbers[next(iter(self.last_numbers))]
        self.counts.add(increment.counts)
        self.quality += increment.quality
        for alarm in increment.alarms:
            self._add_alarm(alarm, increment.worker)
        if increment.rollback:
            self._roll_back(increment.rollback)
        elif is_current:
            self.proposal = self.proposal or increment.proposal
            self._amend_once_paused(increment.paused)

    def to_state(self) -> State:
        return versioned("snapshot", vars(self)) | {
            "proposal": self.proposal and dataclasses.asdict(self.proposal),
            "model": self.model.to_state(),
            "positions": _positions_to_state(self.positions),
            "counts": self.counts.to_state(),
            "quality": self.quality.to_state(),
            "alarms": [dataclasses.asdict(alarm) for alarm in self.alarms],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = migrated("snapshot", state)
        parts: State = {
            "model": learner_from_state(state["model"]),
            "proposal": _proposal_from_state(state.get("proposal")),
            "positions": _positions_from_state(state["positions"]),
            "counts": Counts.from_state(state["counts"]),
            "quality": Quality.from_state(state["quality"]),
            "alarms": [GroupAlarm(**a | {"alarm": Alarm(**a["alarm"])}) for a in state["alarms"]],
        }
        return cls(**state | parts)

    def _amend_once_paused(self, paused: list[str]) -> None:
        if not (proposal := self.proposal):
            return
        proposal.partitions = [name for name in proposal.partitions if name not in paused]
        if not proposal.partitions:
            change = proposal.amendment
            try:
                self._revise(
                    change.applied(self.model), change.identity, f"amended to {change.note}"
                )
            except StateError as error:  # It would fail again for every worker, at every start.
                self._revise(self.model, self.identity, f"not amended, as {error}")

    def _roll_back(self, rollback: Rollback) -> None:
        model = learner_from_state(rollback.model)
        model.set_version(self.model.version + _VERSIONS_UNDER_WAY)
        self._revise(model, rollback.identity, rollback.note)

    def _revise(self, model: Any, identity: State, note: str) -> None:
        offsets = {name: at.offset for name, at in (self.positions or {}).items()}
        self.earlier_schemas = with_earlier_schema(
            self.earlier_schemas, self.model.schema, model.schema, offsets
        )
        self.model, self.identity, self.note, self.proposal = model, identity, note, None
        self.revision += 1

    def _absorb(self, evidence: State) -> None:
        if _FAILURE in evidence:
            raise UnusableEvidenceError(evidence[_FAILURE])
        try:
            absorb(self.model, Evidence.from_state(evidence))
            if not all(map(math.isfinite, self.model.predict_proba_one({}).values())):
                raise ValueError("it leaves the model without a finite score")
        except NewerFormatError, MemoryError:
            raise
        except Exception as error:
            raise UnusableEvidenceError(f"{type(error).__name__}: {error}") from error

    def _advance(self, positions: Positions | None) -> None:
        if positions is None:
            self.positions = None
            return
        self.positions = self.positions or {}
        for partition, position in positions.items():
            if position != IN_OFFSETS or partition not in self.positions:
                self.positions[partition] = position

    def _add_alarm(self, alarm: Alarm, worker: str) -> None:
        """Each worker tests its own events, so each may notice the same change."""
        for known in reversed(self.alarms):
            if worker not in known.workers and self._is_duplicate(alarm, known):
                known.workers.append(worker)
                return
        self.alarms = [*self.alarms, GroupAlarm(alarm, [worker], self.counts.events)][-KEPT_ALARMS:]
        self.alarm_count += 1

    def _is_duplicate(self, alarm: Alarm, known: GroupAlarm) -> bool:
        first, seconds = known.alarm, abs(alarm.time - known.alarm.time)
        # Of inputs that moved together, each worker may have put another first.
        are_joint = alarm.feature in first.others or first.feature in alarm.others
        if alarm.feature != first.feature and not are_joint:
            are_of_labels = {alarm.kind, first.kind} <= _LABEL_KINDS
            return are_of_labels and seconds < _DUPLICATE_SECONDS_FOR_ANY_WEIGHT
        is_recent = (
            seconds < _DUPLICATE_SECONDS
            or self.counts.events - known.group_events < _DUPLICATE_EVENTS
        )
        return is_recent and (are_joint or alarm.kind == first.kind)


def evidence_state(base: Any, part: Any) -> State:
    """A failure is committed in place of the evidence, as the same events would fail again."""
    try:
        return evidence_since(base, part).to_state()
    except (ArithmeticError, ValueError) as error:
        return {_FAILURE: f"{type(error).__name__}: {error}"}


def _proposal_from_state(state: State | None) -> Proposal | None:
    return Proposal(Amendment(**state["amendment"]), state["partitions"]) if state else None


def _positions_to_state(positions: Positions | None) -> State | None:
    return positions and {name: position._asdict() for name, position in positions.items()}


def _positions_from_state(state: State | None) -> Positions | None:
    return state and {name: Position(**position) for name, position in state.items()}
