"""The steps of a stream whose labels come late."""

import logging
import math
from collections import Counter
from typing import Any

import numpy as np

from stream_logit.persistence.archive import State
from stream_logit.service.intake import Intake, Steps, as_record, is_featureless, plain_labels
from stream_logit.service.join.buffer import Example, Join
from stream_logit.service.join.clocks import EventClock, WallClock
from stream_logit.service.join.entries import Changes, Entry, Stage, fits, waiting_event
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import POLL_SECONDS, EventBatch, Reason, Reject, Source

WAITS_PER_STEP = 20_000
"""How many waits may end in one step, besides one for each of its records."""

log = logging.getLogger(__name__)


class JoiningIntake(Intake):
    """A source of labels is read ahead of the events, and no wait ends with its label unread."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        labels: Source | None,
        entries: list[Entry],
        clock: State | None,
        max_entry_bytes: int | None = None,
    ) -> None:
        super().__init__(source)
        wait = settings.label_wait or 0.0
        self.join = Join(wait, settings.unlabelled == "negative", settings.max_waiting, entries)
        self.join.allowance = 0  # The first step ends any waits that the last run left due.
        self.clock = EventClock(wait, clock) if settings.schema.time else WallClock(clock)
        self.waits_per_step = WAITS_PER_STEP
        self._labels, self._max_entry_bytes = labels, max_entry_bytes
        self.sources += [labels] if labels else []
        self._reached_before = _labels_reached(entries, wait)
        self._labels_to_read: float | None = None
        """Before the events' next turn. None when the labels' turn has not begun."""
        self._is_drained = self._has_warned = False

    @property
    def waiting(self) -> int:
        return self.join.waiting

    @property
    def finished(self) -> bool:
        return self._is_drained

    @property
    def change_count(self) -> int:
        return self.join.change_count

    def state(self) -> State:
        return {"clock": self.clock.to_state()}

    def take_changes(self) -> Changes:
        return self.join.take_changes()

    def refuse(self, entry: Entry) -> None:
        self.join.withdraw(entry)

    def next_steps(self) -> Steps | None:
        plan, join = _Plan(), self.join
        has_overdue, join.allowance = join.allowance <= 0, self.waits_per_step
        if has_overdue:
            plan.learn(join.due(min(self.clock.now, self._label_horizon())))
            if join.allowance < self.waits_per_step:
                return self._finish(plan, EventBatch.empty())

        if (labels := self._labels) and self._is_labels_turn(labels):
            must_lead = bool(self._labels_to_read)
            if batch := labels.poll(POLL_SECONDS * must_lead):
                self._read_labels(batch)
                batch.odd_values = []  # Only the ids and labels are of use.
                return self._finish(plan, batch)
            if must_lead:
                return None

        self._labels_to_read = None
        if batch := self.source.poll(POLL_SECONDS):
            self._read_events(batch, plan)
            return self._finish(plan, batch)
        if any(source.backlog() or source.problem() for source in self.sources):
            return None
        is_final = all(source.finished for source in self.sources)
        self.clock.catch_up(is_final)
        plan.learn(join.catch_up(min(self.clock.now, self._label_horizon())))
        self._is_drained = is_final and join.allowance > 0
        has_changed = join.allowance < self.waits_per_step or join.outcomes
        return self._finish(plan, EventBatch.empty()) if has_changed else None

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
        return self.join.early >= self.join.capacity

    def _is_held_up(self) -> bool:
        """Events pile up, and for a whole wait no label has met one: those in hand are orphans."""
        join = self.join
        is_crowded = join.waiting >= join.capacity / 2
        return is_crowded and self._label_horizon() < self.clock.now - join.wait

    def _label_horizon(self) -> float:
        """No wait may end after this time, as its label may be among those that are unread."""
        labels = self._labels
        if (labels or self.source).problem():
            return -math.inf
        if not labels or labels.finished:
            return math.inf
        behind = [name for name, lag in labels.lag().items() if lag]
        if not behind and labels.backlog():  # A file has no lag.
            behind = list(labels.positions())
        reached = self.join.labels_reached
        times = (max(reached.get(name, -math.inf), self._reached_before) for name in behind)
        return min(times, default=math.inf)

    def _read_labels(self, batch: EventBatch) -> None:
        join = self.join
        join.drop_oldest_labels()
        for partition, id, offset, label, time in zip(*_columns(batch), strict=True):
            if id is None or label is None:
                join.outcomes["no_id" if id is None else "unmatched"] += 1
            else:
                entry = Entry(id, Stage.EARLY, partition, offset, label=label)
                join.add_label(entry, -math.inf if math.isnan(time) else time)
        size = len(batch.offsets) + len(batch.rejects)
        self._labels_to_read = max((self._labels_to_read or 0) - size, 0)

    def _read_events(self, batch: EventBatch, plan: "_Plan") -> None:
        join, clock, horizon = self.join, self.clock, self._label_horizon()
        clock.start_batch()
        join.allowance += len(batch.offsets)
        # Events that stay only because there is no room to read their labels may pass the capacity.
        is_lenient = self._is_full_of_labels() and join.waiting < 2 * join.capacity
        events = batch.events if isinstance(batch.events, list) else batch.events.to_dicts()
        events = events or [{}] * len(batch.offsets)
        weights = [1.0] * len(events) if batch.weights is None else batch.weights.tolist()
        rows = zip(events, weights, is_featureless(batch).tolist(), *_columns(batch), strict=True)
        for place, (x, weight, is_bare, partition, id, offset, label, time) in enumerate(rows):
            is_label = label is not None and (is_bare or join.awaits_label(id))
            time = clock.stamp(time, is_label)
            plan.learn(join.due(clock.now if clock.now < horizon else horizon))
            if id is None:
                join.outcomes["no_id"] += label is None or is_bare
                if not is_label:
                    plan.arrive(place, x, label, weight, None)
            elif is_label:
                join.add_label(Entry(id, Stage.EARLY, partition, offset, label=label), time)
                if not self._labels:
                    join.drop_oldest_labels()
            else:
                entry = waiting_event(id, partition, offset, x, weight)
                entry.label = label
                entry.baseline = None if batch.baselines is None else float(batch.baselines[place])
                if self._max_entry_bytes and not fits(entry, self._max_entry_bytes):
                    detail, record = "the event is too large to wait", as_record(x, id, label)
                    batch.rejects.append(
                        Reject(partition, offset, Reason.TOO_LARGE, detail, record)
                    )
                    continue
                waits = join.add_event(
                    entry, time, past_capacity=is_lenient and horizon < clock.now
                )
                plan.arrive(place, x, None, weight, entry if waits else None)
        plan.learn(join.due(min(clock.now, horizon)))
        self._warn_of_ambiguity()

    def _warn_of_ambiguity(self) -> None:
        if self.join.ambiguity and not self._has_warned:
            id, fields = self.join.ambiguity
            log.warning(
                "the id %.80r is ambiguous: a record with a label and the fields %.200s was taken "
                "for its event, and then an event came. If those are fields of labels, pass them "
                "to --ignore, or read the labels with --labels",
                id,
                ",".join(sorted(fields)),
            )
            self._has_warned = True

    def _finish(self, plan: "_Plan", batch: EventBatch) -> Steps:
        outcomes, self.join.outcomes = +self.join.outcomes, Counter()
        baselines = None
        if self.source.schema.baseline:
            baselines = np.array([entry and entry.baseline for entry in plan.entries], np.float64)
            if batch.baselines is not None:
                baselines[np.array(plan.arrives, np.bool_)] = batch.baselines[plan.places]
        return Steps(
            batch.select(np.array(plan.places, np.intp)),
            plan.events,
            plan.labels,
            np.array(plan.weights, np.float64),
            np.array(plan.arrives, np.bool_),
            plan.entries,
            outcomes,
            baselines,
        )


class _Plan:
    def __init__(self) -> None:
        self.places: list[int] = []
        self.events: list[dict[str, Any]] = []
        self.labels: list[Any] = []
        self.weights: list[float] = []
        self.arrives: list[bool] = []
        self.entries: list[Entry | None] = []

    def arrive(self, place: int, x: Any, label: Any, weight: float, entry: Entry | None) -> None:
        self.places.append(place)
        self._add(x, label, weight, True, entry)

    def learn(self, examples: list[Example]) -> None:
        for entry, label in examples:
            self._add(entry.features(), label, entry.weight, False, entry)

    def _add(self, x: Any, label: Any, weight: float, arrives: bool, entry: Entry | None) -> None:
        self.events.append(x)
        self.labels.append(label)
        self.weights.append(weight)
        self.arrives.append(arrives)
        self.entries.append(entry)


def _columns(batch: EventBatch) -> tuple[list[str], list[Any], list[int], list[Any], list[float]]:
    """Partitions, ids, offsets, labels and times."""
    size = len(batch.offsets)
    ids = [None] * size if batch.ids is None else batch.ids.to_list()
    times = [math.nan] * size if batch.times is None else batch.times.tolist()
    return batch.partitions(), ids, batch.offsets.tolist(), plain_labels(batch), times


def _labels_reached(entries: list[Entry], wait: float) -> float:
    """The time of the latest event whose label an earlier run has read."""
    matched = (e.deadline for e in entries if e.label is not None and e.stage != Stage.EARLY)
    return max(filter(math.isfinite, matched), default=-math.inf) - wait
