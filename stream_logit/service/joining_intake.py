"""The steps of a stream whose labels come late."""

import math
from collections import Counter
from typing import Any

import numpy as np

from stream_logit.persistence.archive import State
from stream_logit.service.intake import Intake, Steps, is_featureless, plain_labels
from stream_logit.service.join.buffer import Example, Join
from stream_logit.service.join.clocks import EventClock, WallClock
from stream_logit.service.join.entries import Entry, Stage, waiting_event
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import POLL_SECONDS, EventBatch, Source


class JoiningIntake(Intake):
    """A source of labels is read ahead of the events, so no wait ends with its label unread."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        labels: Source | None,
        entries: list[Entry],
        clock: State | None,
    ) -> None:
        super().__init__(source)
        wait = settings.label_wait or 0.0
        self.join = Join(wait, settings.unlabelled == "negative", settings.max_waiting, entries)
        self.clock = EventClock(wait, clock) if settings.fields.time else WallClock(clock)
        self._labels = labels
        self.sources += [labels] if labels else []
        self._is_drained = self._are_labels_next = False

    @property
    def waiting(self) -> int:  # type: ignore[override]
        return self.join.waiting

    @property
    def finished(self) -> bool:
        return self._is_drained

    def refuse(self, entry: Entry) -> None:
        self.join.withdraw(entry)

    def next_steps(self) -> Steps | None:
        plan, labels = _Plan(), self._labels
        is_behind = _has_backlog(self.source)
        if labels and not (is_behind and self.join.is_full_of_labels):
            must_lead = _has_backlog(labels)
            # Labels that keep trickling in must not starve the events.
            self._are_labels_next = must_lead or not self._are_labels_next
            if self._are_labels_next and (batch := labels.poll(POLL_SECONDS * must_lead)):
                self._read_labels(batch)
                return self._finish(plan, batch)
            if must_lead and not labels.finished and not labels.problem():
                return None

        batch = self.source.poll(POLL_SECONDS)
        if batch is not None:
            self._read_events(batch, plan)
            return self._finish(plan, batch)
        if any(map(_has_backlog, self.sources)):
            return None
        self._is_drained = all(source.finished for source in self.sources)
        self.clock.catch_up(is_final=self._is_drained)
        plan.learn(self.join.catch_up(self.clock.now))
        return self._finish(plan, EventBatch.empty()) if plan.events or self.join.outcomes else None

    def _read_labels(self, batch: EventBatch) -> None:
        for id, offset, label, time in zip(*_columns(batch), strict=True):
            if id is None or label is None:
                self.join.outcomes["no_id" if id is None else "unmatched"] += 1
                continue
            entry = Entry(id, Stage.EARLY, batch.partition, offset, label=label)
            self.join.add_label(entry, self.clock.stamp_ahead(batch.partition, time))

    def _read_events(self, batch: EventBatch, plan: "_Plan") -> None:
        join, clock, partition = self.join, self.clock, batch.partition
        clock.start_batch(partition, self._backlogs())
        events = batch.events if isinstance(batch.events, list) else batch.events.to_dicts()
        events = events or [{}] * len(batch.offsets)
        weights = [1.0] * len(events) if batch.weights is None else batch.weights.tolist()
        labels_are_cut_off = self._labels and self._labels.problem()
        rows = zip(events, weights, is_featureless(batch).tolist(), *_columns(batch), strict=True)
        for place, (x, weight, is_bare, id, offset, label, time) in enumerate(rows):
            is_label = label is not None and (is_bare or join.awaits_label(id))
            time = clock.stamp(time, is_label)
            now = -math.inf if labels_are_cut_off else clock.now
            plan.learn(join.due(now))
            if id is None:
                join.outcomes["no_id"] += label is None or is_bare
                if not is_label:
                    plan.arrive(place, x, label, weight, None)
            elif is_label:
                entry = Entry(id, Stage.EARLY, partition, offset, label=label)
                join.add_label(entry, time)
            else:
                entry = waiting_event(id, partition, offset, x, weight)
                entry.label = label
                plan.arrive(place, x, None, weight, entry if join.add_event(entry, time) else None)
        if not labels_are_cut_off:
            plan.learn(join.due(clock.now))

    def _backlogs(self) -> list[str]:
        return [name for source in self.sources for name, lag in source.lag().items() if lag]

    def _finish(self, plan: "_Plan", batch: EventBatch) -> Steps:
        outcomes, self.join.outcomes = +self.join.outcomes, Counter()
        return Steps(
            batch.select(np.array(plan.places, np.intp)),
            plan.events,
            plan.labels,
            np.array(plan.weights, np.float64),
            np.array(plan.arrives, np.bool_),
            plan.entries,
            outcomes,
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


def _columns(batch: EventBatch) -> tuple[list[Any], list[int], list[Any], list[float]]:
    """Ids, offsets, labels and times."""
    size = len(batch.offsets)
    ids = [None] * size if batch.ids is None else batch.ids.to_list()
    times = [math.nan] * size if batch.times is None else batch.times.tolist()
    return ids, batch.offsets.tolist(), plain_labels(batch), times


def _has_backlog(source: Source) -> bool:
    """Whether there may be records that are written but not yet read."""
    if source.finished:
        return False
    has_end = source.fraction_done() is not None
    return has_end or source.problem() is not None or any(source.lag().values())
