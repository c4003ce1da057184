"""Whether the share of events that get a label has collapsed, judged by its own past."""

import math
from typing import NamedTuple

from stream_logit.monitoring.arrivals import Arrivals
from stream_logit.monitoring.progress import Progress

_SPAN_LABELS = 30
"""A span is judged once this many labels have come in it, or were due."""
_COLLAPSE = 5
_MEMORY_SECONDS = 86_400.0


class Collapse(NamedTuple):
    share: float
    usual: float
    since: float


class _Totals(NamedTuple):
    events: int
    waiting: int
    labels: int

    def since(self, earlier: _Totals) -> tuple[int, int]:
        """Labels, and the events that could have had one. Those that still wait could not."""
        events = self.events - earlier.events - max(self.waiting - earlier.waiting, 0)
        return self.labels - earlier.labels, events


class LabelShare:
    """A span with its usual labels counts as an arrival, so lean spells can become a habit."""

    def __init__(self, progress: Progress, labels: int, now: float) -> None:
        self._span_start = self._last_usual = _Totals(progress.events, progress.waiting, labels)
        self._usual_spans = Arrivals(0, now)
        self._past_labels = self._past_events = self._usual = 0.0

    def note(self, progress: Progress, labels: int, now: float) -> None:
        totals = _Totals(progress.events, progress.waiting, labels)
        came, events = totals.since(self._span_start)
        due = self._usual * events
        if max(came, due) < _SPAN_LABELS:
            return
        self._span_start, age = totals, now - self._usual_spans.last_at
        if _COLLAPSE * came >= due:
            self._take_as_usual(math.exp(-age / _MEMORY_SECONDS), now)
        elif age > _MEMORY_SECONDS:
            self._take_as_usual(0.0, now)

    def collapse(self, now: float) -> Collapse | None:
        came, events = self._span_start.since(self._last_usual)
        if not (came and events > 0 and self._usual_spans.have_stopped(now)):
            return None
        return Collapse(came / events, self._usual, self._usual_spans.last_at)

    def _take_as_usual(self, keep: float, now: float) -> None:
        totals, earlier = self._span_start, self._last_usual
        self._past_labels = keep * self._past_labels + totals.labels - earlier.labels
        self._past_events = keep * self._past_events + totals.events - earlier.events
        # The lifetime's share is a cap, as a process may begin with a backlog of labels.
        lifetime = totals.labels / max(totals.events, 1)
        self._usual = min(self._past_labels / max(self._past_events, 1), lifetime)
        self._last_usual = totals
        self._usual_spans.note(self._usual_spans.count + 1, now)
