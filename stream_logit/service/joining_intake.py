"""The steps of a stream whose labels come late."""

import logging
import math
from collections.abc import Iterable, Sequence

import numpy as np

from stream_logit.features.schema import Schema
from stream_logit.persistence.archive import State
from stream_logit.service.earlier_schemas import EarlierSchemas
from stream_logit.service.intake import Intake, Steps, describe_record
from stream_logit.service.join.buffer import Join
from stream_logit.service.join.clocks import EventClock, WallClock
from stream_logit.service.join.decisions import Plan
from stream_logit.service.join.entries import MOST_ADDED_BYTES, Changes, Entries
from stream_logit.service.join.packing import as_blobs, fields_lacking
from stream_logit.service.join.queues import NONE
from stream_logit.service.join.steps import Arrivals, steps_of
from stream_logit.service.join.warm_up import warm_up_join
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import POLL_SECONDS, EventBatch, Reason, Reject, Source

WAITS_PER_STEP = 20_000
"""How many waits may end in one step, besides one for each of its records."""

BATCH_BYTES = 1_500_000
"""How much of a file to take at once. Decoding, joining and scoring each copy a batch."""

log = logging.getLogger(__name__)


class JoiningIntake(Intake):
    """A source of labels is read ahead of the events, and no wait ends with its label unread."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        labels: Source | None,
        saved: Iterable[tuple[int, Entries]],
        clock: State | None,
        max_entry_bytes: int | None = None,
        earlier_schemas: Sequence[State] = (),
    ) -> None:
        super().__init__(source)
        wait, is_negative = settings.label_wait or 0.0, settings.unlabelled == "negative"
        warm_up_join(settings.state)
        self.join = join = Join(wait, is_negative, settings.max_waiting, settings.state)
        join.restore(saved)
        join.status.allowance = 0  # The first step ends any waits that the last run left due.
        # In a group, event time comes back from the records, and the wall clock from the waits.
        if not (clock or settings.schema.time) and join.waiting:
            clock = {"now": join.oldest_wait()}
        self.clock = EventClock(wait, clock) if settings.schema.time else WallClock(clock)
        self.waits_per_step = WAITS_PER_STEP
        self.labels, self._max_entry_bytes = labels, max_entry_bytes
        self._earlier = EarlierSchemas(earlier_schemas, lambda: source.schema)
        self._is_multiclass = settings.model.multiclass
        self.sources += [labels] if labels else []
        self._reached_before = join.latest_match()
        self._labels_to_read: float | None = None
        """Before the events' next turn. None when the labels' turn has not begun."""
        self._is_drained = self._has_warned = False
        self._doubts_label_times = bool(settings.schema.time)

    @property
    def waiting(self) -> int:
        return self.join.waiting

    @property
    def finished(self) -> bool:
        return self._is_drained

    @property
    def change_count(self) -> int:
        return int(self.join.status.n_changed)

    def state(self) -> State:
        return {"clock": self.clock.to_state()}

    def take_changes(self) -> Changes:
        return self.join.take_changes()

    def next_steps(self) -> Steps | None:
        join, status = self.join, self.join.status
        join.forget_unused_texts()
        has_overdue, status.allowance = status.allowance <= 0, self.waits_per_step
        if has_overdue:
            plan = join.pass_time(min(self.clock.now, self._label_horizon()))
            if status.allowance < self.waits_per_step:
                return self._steps(plan)

        if (labels := self.labels) and self._is_labels_turn(labels):
            must_lead = bool(self._labels_to_read)
            if batch := labels.poll(POLL_SECONDS * must_lead):
                self._look_for_other_times(labels.schema, batch)
                return self._read_labels(batch)
            if must_lead:
                return None

        self._labels_to_read = None
        if batch := self.source.poll(POLL_SECONDS):
            return self._read_events(batch)
        if any(source.backlog() or source.problem() for source in self.sources):
            return None
        is_final = all(source.finished for source in self.sources)
        self.clock.catch_up(is_final)
        plan = join.pass_time(min(self.clock.now, self._label_horizon()), is_caught_up=True)
        self._is_drained = bool(is_final and status.allowance > 0)
        return self._steps(plan) if status.allowance < self.waits_per_step else None

    def _is_labels_turn(self, labels: Source) -> bool:
        """A turn covers the backlog at its start, so labels that keep coming starve no events."""
        if self._is_full_of_labels() and self.source.backlog() and not self._is_held_up():
            return False
        backlog = 0 if labels.problem() else labels.backlog()
        if self._labels_to_read is None:
            self._labels_to_read = backlog
            return True
        self._labels_to_read = min(self._labels_to_read, backlog)
        return self._labels_to_read > 0

    def _is_full_of_labels(self) -> bool:
        return self.join.early >= self.join.status.capacity

    def _is_held_up(self) -> bool:
        """Events pile up, and for a whole wait no label has met one: those in hand are orphans."""
        join = self.join
        is_crowded = join.waiting >= join.status.capacity / 2
        return is_crowded and self._label_horizon() < self.clock.now - join.status.wait

    def _label_horizon(self) -> float:
        """No wait may end after this time, as its label may be among those that are unread."""
        labels = self.labels
        if (labels or self.source).problem():
            return -math.inf
        if not labels or labels.finished:
            return math.inf
        behind = [name for name, lag in labels.lag().items() if lag]
        if not behind and labels.backlog():  # A file has no lag.
            behind = list(labels.positions())
        reached = self.join.labels_reached()
        times = (max(reached.get(name, -math.inf), self._reached_before) for name in behind)
        return min(times, default=math.inf)

    def _look_for_other_times(self, schema: Schema, batch: EventBatch) -> None:
        if not (self._doubts_label_times and len(batch.offsets)):
            return
        self._doubts_label_times = False
        dates = [name for name, votes in schema.types.items() if votes.takes_dates]
        if dates and (batch.times is None or np.isnan(batch.times).all()):
            log.warning(
                "the labels have no time in %r, so each counts as on time, and a replay learns it "
                "straight after its event; if %.80r is their time, rename it",
                *(schema.time, dates[0]),
            )

    def _read_labels(self, batch: EventBatch) -> Steps:
        batch.odd_values = []  # Only the ids and labels are of use.
        arrivals = Arrivals(self.join, batch)
        times = arrivals.records["event_time"]
        arrivals.records["label_time"] = np.where(np.isnan(times), -math.inf, times)
        size = len(batch.offsets) + len(batch.rejects)
        self._labels_to_read = max((self._labels_to_read or 0) - size, 0)
        return self._steps(self.join.read_labels(arrivals.records), arrivals)

    def _read_events(self, batch: EventBatch) -> Steps:
        join, horizon, arrivals = self.join, self._label_horizon(), Arrivals(self.join, batch)
        records = arrivals.records
        self.clock.stamp(records)
        if self._max_entry_bytes:  # The id is the message's key too.
            sizes = as_blobs(arrivals.events).sizes + 2 * arrivals.ids.sizes
            records["is_too_large"] = sizes + MOST_ADDED_BYTES > self._max_entry_bytes
        join.status.allowance += len(records)
        # Events that stay only because there is no room to read their labels may pass the capacity.
        is_lenient = bool(self._is_full_of_labels() and join.waiting < 2 * join.status.capacity)
        plan = join.read_events(
            records, self.clock.now, horizon, is_lenient=is_lenient, has_labels=not self.labels
        )
        for place in np.flatnonzero(records["is_too_large"]).tolist():
            partition, offset, record = describe_record(batch, place)
            detail = "the event is too large to wait"
            batch.rejects.append(Reject(partition, offset, Reason.TOO_LARGE, detail, record))
        self._look_for_ambiguity(plan, arrivals)
        return self._steps(plan, arrivals)

    def _look_for_ambiguity(self, plan: Plan, arrivals: Arrivals) -> None:
        """An event is no repeat of a record with other fields, which may have been its label."""
        repeats = plan.steps[plan.steps["labelled_fields"] != NONE]
        for row, code in repeats[["row", "labelled_fields"]].tolist():
            if fields := fields_lacking(arrivals.events[~row], self.join.codes.texts[code]):
                plan.outcomes["repeated_event"] -= 1
                plan.outcomes["ambiguous"] += 1
                self._warn_of_ambiguity(arrivals.ids.text_at(~row), fields)

    def _warn_of_ambiguity(self, id: str, fields: set[str]) -> None:
        if not self._has_warned:
            log.warning(
                "the id %.80r is ambiguous: a record with a label and the fields %.200s was taken "
                "for its event, and then an event came. If those are fields of labels, pass them "
                "to --ignore, or read the labels with --labels",
                id,
                ",".join(sorted(fields)),
            )
            self._has_warned = True

    def _steps(self, plan: Plan, arrivals: Arrivals | None = None) -> Steps:
        return steps_of(
            self.join,
            plan,
            arrivals or Arrivals(self.join, EventBatch.empty()),
            self._earlier,
            is_multiclass=self._is_multiclass,
            has_baselines=bool(self.source.schema.baseline),
        )
