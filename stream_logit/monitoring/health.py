"""Whether the service is working. The page, the metrics and the alerts all report these checks."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.arrivals import Arrivals
from stream_logit.monitoring.data_problems import DataProblem, DataProblems
from stream_logit.monitoring.estimates import DEVIATIONS
from stream_logit.monitoring.label_share import LabelShare
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.quality import Quality

Status = Literal["starting", "healthy", "drifting", "degraded", "failing"]
Check = Literal["ready", "rejects", "fields", "events", "labels", "odd_values", "loss", "gain"]
STATUSES: tuple[Status, ...] = get_args(Status)
CHECKS: tuple[Check, ...] = get_args(Check)

_BAD_SHARE, _FEWEST_BAD = 0.01, 5
_ENOUGH_LABELS, _ENOUGH_RARE_LABELS = 200, 30
_MISSED_ARRIVALS = 30
"""How many labels, or rare labels, must have been due before their absence counts."""
_CLEAR_NATS = 5.0
"""A model that knows nothing gains this much over the base rate with a chance below e⁻⁵."""
_TOLERATED_LOSS = 0.02
_CLEAR_FALL = 4.0
"""In standard errors. It is strict, as every tail of the window is tried at every call."""
# A change is news until both of these have passed.
_NEWS_EVENTS, _NEWS_SECONDS = 5000, 15.0


class Failure(NamedTuple):
    check: Check
    reason: str
    since: float


class Health(NamedTuple):
    status: Status
    reason: str
    since: float
    failures: tuple[Failure, ...] = ()
    """The gravest first."""
    rejects: tuple[DataProblem, ...] = ()
    odd_values: tuple[DataProblem, ...] = ()
    labelled_at: float | None = None
    """When this process last evaluated a label."""

    def not_ready(self, reason: str, since: float) -> Health:
        earlier = [failure for failure in self.failures if failure.check == "ready"]
        ready = Failure("ready", reason, earlier[0].since if earlier else since)
        failures = ready, *self.failures[len(earlier) :]
        return self._replace(status="failing", reason=reason, since=ready.since, failures=failures)


class HealthChecks:
    """It goes by how the totals change from one call of `assess` to the next."""

    def __init__(self, progress: Progress, lifetime: Quality, now: float) -> None:
        self._rejects = DataProblems(progress.rejected_fields, progress.records, now)
        self._odd_values = DataProblems(progress.odd_values, progress.events, now)
        self._events = Arrivals(progress.events, now)
        self._labels = Arrivals(lifetime.events, now)
        self._rare_labels = Arrivals(lifetime.rare_events, now)
        self._label_share = LabelShare(progress, lifetime.events, now)
        self._events_at_label, self._labels_at_rare_label = progress.events, lifetime.events
        self._labelled_at: float | None = None
        self._last = Health("starting", "", now)

    def assess(
        self,
        progress: Progress,
        lifetime: Quality,
        tails: Sequence[Quality],
        news: Sequence[Alarm],
        now: float,
    ) -> Health:
        """`tails` are ever longer runs of the latest labels. The last is the whole window."""
        self._note(progress, lifetime, now)
        rejects, odd_values = self._rejects.listed(now), self._odd_values.listed(now)
        stops = list(self._stops(progress, now))
        found = [
            *self._faults_of_service(progress, rejects, now),
            *(stops or self._scarce_labels(now)),
            *self._oddities(odd_values, now),
            *(() if stops else _shortfalls(tails, now)),  # An old loss says nothing of now.
        ]
        began = {failure.check: failure.since for failure in self._last.failures}
        failures = [
            failure._replace(since=began.get(failure.check, failure.since)) for failure in found
        ]
        status, reason, since = self._verdict(progress, tails[-1], failures, news)
        self._last = Health(
            status,
            reason,
            since or (self._last.since if status == self._last.status else now),
            tuple(failures),
            tuple(rejects),
            tuple(odd_values),
            self._labelled_at,
        )
        return self._last

    def _note(self, progress: Progress, lifetime: Quality, now: float) -> None:
        self._rejects.note(progress.rejected_fields, progress.records, now)
        self._odd_values.note(progress.odd_values, progress.events, now)
        self._events.note(progress.events, now)
        self._label_share.note(progress, lifetime.events, now)
        if self._labels.note(lifetime.events, now):
            self._events_at_label, self._labelled_at = progress.events, now
        if self._rare_labels.note(lifetime.rare_events, now):
            self._labels_at_rare_label = lifetime.events

    def _verdict(
        self, progress: Progress, recent: Quality, failures: list[Failure], news: Sequence[Alarm]
    ) -> tuple[Status, str, float | None]:
        """An alarm comes before a poor loss, as it may be the cause."""
        if news and all(failure.check in ("loss", "gain") for failure in failures):
            return "drifting", news[-1].message, news[-1].time
        if failures:
            check, reason, since = failures[0]
            rejected, records = self._rejects.recent()
            is_grave = check == "ready" or (check == "rejects" and 2 * rejected >= records)
            return "failing" if is_grave else "degraded", reason, since
        if not progress.events:
            return "starting", "Waiting for the first event.", None
        if not recent.events:
            return "starting", "Waiting for the first label.", None
        if not _beats_base_rate(recent):
            counted = f"{recent.events:,} so far{_positives(recent)}"
            return "starting", f"Too few labels to judge the model: {counted}.", None
        reason = f"Events and labels arrive, and the model {_compared(recent, 'beats')}"
        return "healthy", reason, None

    def _faults_of_service(
        self, progress: Progress, rejects: list[DataProblem], now: float
    ) -> Iterator[Failure]:
        if progress.problem:
            yield Failure("ready", progress.problem, now)
        if progress.records and not progress.events:
            yield Failure("rejects", f"Every record so far was rejected{_cause(rejects)}", now)
        elif share := _high_share(self._rejects, rejects):
            reason = f"{share:.1%} of recent records were rejected{_cause(rejects)}"
            yield Failure("rejects", reason, now)
        if progress.doubt:
            yield Failure("fields", f"{progress.doubt[:1].upper()}{progress.doubt[1:]}.", now)

    def _stops(self, progress: Progress, now: float) -> Iterator[Failure]:
        events, labels, rare = self._events, self._labels, self._rare_labels
        unlabelled = events.count - self._events_at_label
        common = labels.count - self._labels_at_rare_label
        has_expired = progress.label_outcomes.get("expired")
        is_first_wait = progress.waiting and not (labels.count or has_expired)
        is_due = not labels.count or _is_overdue(unlabelled, self._events_at_label, labels.count)
        if events.have_stopped(now):
            yield Failure("events", "No events are arriving.", events.last_at)
        elif labels.have_stopped(now) and is_due and not is_first_wait:
            reason = f"No labels are arriving: none for the last {unlabelled:,} events."
            yield Failure("labels", reason, labels.last_at)
        elif rare.have_stopped(now) and _is_overdue(common, self._labels_at_rare_label, rare.count):
            yield Failure("labels", f"The last {common:,} labels were all alike.", rare.last_at)

    def _scarce_labels(self, now: float) -> Iterator[Failure]:
        if collapse := self._label_share.collapse(now):
            share, usual = (f"{100 * part:.3g}%" for part in (collapse.share, collapse.usual))
            reason = f"Only {share} of events get a label, down from {usual}."
            yield Failure("labels", reason, collapse.since)

    def _oddities(self, odd_values: list[DataProblem], now: float) -> Iterator[Failure]:
        if share := _high_share(self._odd_values, odd_values):
            field, example = odd_values[0].field, odd_values[0].example
            reason = f"{min(share, 1):.1%} of recent events have an odd value, as in {field}"
            yield Failure("odd_values", f"{reason}: {example}", now)


def is_news(alarm: Alarm, events: int, now: float) -> bool:
    return events - alarm.event < _NEWS_EVENTS or now - alarm.time < _NEWS_SECONDS


def _high_share(problems: DataProblems, listed: list[DataProblem]) -> float | None:
    bad, records = problems.recent()
    is_high = bad >= _FEWEST_BAD and bad > _BAD_SHARE * records and listed[0].is_ongoing
    return bad / max(records, 1) if is_high else None


def _cause(rejects: list[DataProblem]) -> str:
    """An example names its field, if one is at fault."""
    return f", as in: {rejects[0].example}" if rejects else "."


def _is_overdue(trials_since: int, trials_before: int, hits_before: int) -> bool:
    """By the share of hits so far, which without any is taken to be at least 1 in 200."""
    usual_gap = trials_before / hits_before if hits_before else _ENOUGH_LABELS
    return trials_since >= _MISSED_ARRIVALS * max(usual_gap, 1)


def _shortfalls(tails: Sequence[Quality], now: float) -> Iterator[Failure]:
    """A long window is slow to show a fall, so its newest labels are also judged by themselves."""
    window = tails[-1]
    # Once newer labels show a clear gain, a dip before them is over.
    doubtful = itertools.takewhile(lambda tail: not _beats_base_rate(tail), tails[:-1])
    suspects = [*filter(_has_enough, [*doubtful, window])]
    if worse := [tail for tail in suspects if tail.gain and tail.gain.high < -_TOLERATED_LOSS]:
        yield Failure("loss", _judged(worse[-1], "is worse than"), now)
    elif _has_enough(window) and (gain := window.gain) and not _beats_base_rate(window):
        how = "does not clearly beat" if gain.value > _TOLERATED_LOSS else "is no better than"
        yield Failure("gain", _judged(window, how), now)
    elif fallen := [tail for tail in suspects if _has_fallen(tail, window - tail)]:
        yield Failure("gain", _judged(fallen[-1], "no longer beats"), now)


def _has_enough(labels: Quality) -> bool:
    return labels.events >= _ENOUGH_LABELS and labels.rare_events >= _ENOUGH_RARE_LABELS


def _has_fallen(tail: Quality, rest: Quality) -> bool:
    if not (_has_enough(rest) and (new := tail.gain) and (old := rest.gain)):
        return False
    error = math.hypot(new.high - new.value, old.high - old.value) / DEVIATIONS
    return new.low <= 0 and old.value - new.value > _CLEAR_FALL * error


def _beats_base_rate(recent: Quality) -> bool:
    if recent.events < _ENOUGH_LABELS or not (gain := recent.gain):
        return False
    return gain.low > 0 and recent.saved_nats >= _CLEAR_NATS


def _positives(labels: Quality) -> str:
    return "" if labels.positives is None else f", {labels.positives:,} of them positive"


def _judged(labels: Quality, how: str) -> str:
    which = f"On the last {labels.events:,} labels{_positives(labels)}"
    return f"{which}, the model {_compared(labels, how)}"


def _compared(recent: Quality, how: str) -> str:
    assert recent.gain
    side = "lower" if recent.gain.value >= 0 else "higher"
    return f"{how} the base rate: its log loss is {abs(recent.gain.value):.1%} {side}."
