"""Quality and drift of one learner, from the scores that it hands over."""

import collections
import dataclasses
import time
from collections.abc import Callable

import numpy as np

from stream_logit.arrays import Floats, Mask
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores
from stream_logit.monitoring import health, history
from stream_logit.monitoring.alarm import KINDS, Alarm
from stream_logit.monitoring.catalogue import Catalogue
from stream_logit.monitoring.copies import CopyFilter
from stream_logit.monitoring.input_drift import InputDrift
from stream_logit.monitoring.input_statistics import InputStatistics
from stream_logit.monitoring.latency import Latency
from stream_logit.monitoring.names import printable
from stream_logit.monitoring.posterior_drift import PosteriorDrift, ReferenceMode
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.quality import Quality
from stream_logit.monitoring.scorecard import Scorecard
from stream_logit.monitoring.shortlist import Shortlist, latest_alarmed
from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.monitoring.weight_drift import WeightDrift
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned

KEPT_ALARMS = 100


class Monitor:
    """Hand `observe` every `Scores` that the model returns, in order, and from one thread.

    Alarms and totals depend on the events alone, not on how they were cut into batches.
    """

    def __init__(self, model: Learner, reference: ReferenceMode = "rolling") -> None:
        self.model = model
        self.events = 0
        self.alarms: collections.deque[Alarm] = collections.deque(maxlen=KEPT_ALARMS)
        self.alarm_counts = dict.fromkeys(KINDS, 0)
        self.posterior_drift = PosteriorDrift(model, reference)
        self.input_statistics = InputStatistics(model)
        self._scorecard = Scorecard(model)
        self._copies = CopyFilter()
        self._inputs = InputDrift(model)
        self._weights = WeightDrift(model)
        self._shortlist = Shortlist(model)
        self._history: history.History = ()
        self._latency = Latency()
        self._checks: health.HealthChecks | None = None
        self._last_snapshot: Snapshot | None = None
        self._model_size = (-1, -1)

    @property
    def lifetime(self) -> Quality:
        return self._scorecard.lifetime()

    @property
    def recent(self) -> Quality:
        return self._scorecard.recent()

    @property
    def evaluated(self) -> int:
        """The same as `lifetime.events`, at no cost."""
        return self._scorecard.events

    def observe(
        self,
        scores: Scores,
        *,
        arrived: Mask | None = None,
        served: Floats | None = None,
        incumbents: Floats | None = None,
    ) -> list[Alarm]:
        """Take in a batch, and return the alarms that it raised.

        With late labels an event passes the learner twice. `arrived` marks the first passes, and
        `served` has the probabilities that each event got on its first. `incumbents` has another
        model's probability of the positive class for each pass, or NaN.
        """
        alarms = self.prepare(scores, arrived, served, incumbents)()
        for alarm in alarms:
            self.record(alarm)
        return alarms

    def prepare(
        self,
        scores: Scores,
        arrived: Mask | None,
        served: Floats | None,
        incumbents: Floats | None,
    ) -> Callable[[], list[Alarm]]:
        """`observe` in two parts, for a caller that records the alarms itself.

        Call the result before any other method. Another thread may do so while the model learns on.
        """
        arrived = _arrivals(scores, arrived)
        served, incumbents = _served(scores, served), _incumbents(scores, incumbents)
        self._make_room()
        self.posterior_drift.roll()
        tested, originals = self._copies.originals(scores, arrived)
        probabilities = self._weights.probabilities(tested)

        def detect() -> list[Alarm]:
            self._scorecard.add(scores, served, incumbents)
            self.input_statistics.add(scores)
            alarms = self._test(tested, probabilities, arrived, originals)
            self.events += int(np.count_nonzero(arrived))
            return alarms

        return detect

    def record(self, alarm: Alarm, *, is_own: bool = True) -> None:
        """Another worker's alarm is shown, but not counted a second time."""
        self.alarms.append(alarm)
        self.alarm_counts[alarm.kind] += is_own

    def time_batch(self, seconds: float) -> None:
        self._latency = self._latency.including(seconds)

    def snapshot(self, progress: Progress) -> Snapshot:
        """The present state of things, which also joins the history."""
        now = time.time()
        lifetime, recent = self.lifetime, self.recent
        news = tuple(alarm for alarm in self.alarms if health.is_news(alarm, self.events, now))
        self._checks = self._checks or health.HealthChecks(progress, lifetime, now)
        drift = self.posterior_drift
        catalogue = Catalogue(self.model, self.input_statistics.table(), drift.reference_weights)
        columns = [*self._shortlist.columns(), *latest_alarmed(self.alarms)]
        snapshot = Snapshot(
            time=now,
            model=type(self.model).__name__,
            classes=tuple(map(printable, self.model.classes)),
            features=self.model.n_features,
            events=self.events,
            progress=progress,
            health=self._checks.assess(progress, lifetime, self._scorecard.tails(), news, now),
            events_per_second=self._pace(now),
            latency=self._latency,
            lifetime=lifetime,
            recent=recent,
            weights=tuple(catalogue.weights(columns)),
            inputs=catalogue.inputs,
            reference_weights=catalogue.reference,
            kl=drift.kl(),
            uncertainty=drift.uncertainty(),
            reference_age=drift.reference_age,
            forgetting_rate=getattr(self.model, "forgetting_rate", None),
            alarms=tuple(self.alarms),
            news=news,
            alarm_counts=dict(self.alarm_counts),
            gaps=self._inputs.gaps(),
            history=(),
        )
        self._history = history.extended(self._history, snapshot.as_point())
        self._last_snapshot = dataclasses.replace(snapshot, history=self._history)
        return self._last_snapshot

    def to_state(self) -> State:
        state = {
            "events": self.events,
            "alarms": [dataclasses.asdict(alarm) for alarm in self.alarms],
            "alarm_counts": dict(self.alarm_counts),
            "history": history.to_state(self._history),
            "posterior_drift": self.posterior_drift.to_state(),
            "input_statistics": self.input_statistics.to_state(),
            "scorecard": self._scorecard.to_state(),
            "copies": self._copies.to_state(),
            "inputs": self._inputs.to_state(),
            "weights": self._weights.to_state(),
        }
        return versioned("monitor", state)

    @classmethod
    def from_state(cls, model: Learner, state: State, *, is_same_model: bool = True) -> Monitor:
        """For another model than the one that was saved with it, only the totals go on."""
        monitor, state = cls(model), migrated("monitor", state)
        monitor.events = state["events"]
        monitor.alarms.extend(Alarm(**alarm) for alarm in state["alarms"])
        monitor.alarm_counts.update(state["alarm_counts"])
        monitor._history = history.from_state(state["history"])
        monitor._scorecard.restore(state["scorecard"])
        if not is_same_model:
            monitor._scorecard.start_window()
            return monitor
        monitor.posterior_drift.restore(state["posterior_drift"])
        monitor.input_statistics.restore(state["input_statistics"])
        monitor._copies.restore(state["copies"])
        monitor._inputs.restore(state["inputs"])
        monitor._weights.restore(state["weights"])
        return monitor

    def _make_room(self) -> None:
        size = len(self.model.vocabulary), len(self.model.classes)
        if size != self._model_size:
            self._model_size = size
            self.input_statistics.make_room()
            self._inputs.make_room()
            self._weights.make_room()

    def _test(
        self, scores: Scores, probabilities: Floats, arrived: Mask, originals: Mask
    ) -> list[Alarm]:
        """Run both kinds of test, and judge their pauses in the order of the events."""

        def event_at(place: int) -> int:
            return self.events + int(np.count_nonzero(arrived[:place]))

        alarms, start = [], 0
        while True:
            input_pause = self._inputs.scan(scores, originals, start)
            stop = input_pause if input_pause >= 0 else len(arrived)
            while (start := self._weights.scan(scores, probabilities, start, stop)) >= 0:
                with self.model.lock:
                    alarms += self._weights.judge(event_at(start), int(scores.versions[start - 1]))
            if input_pause < 0:
                return alarms
            with self.model.lock:
                raised, changed = self._inputs.judge(event_at(stop))
                self._weights.expect_errors_from(changed, int(scores.versions[stop - 1]))
            alarms += raised
            start = stop

    def _pace(self, now: float) -> float:
        last = self._last_snapshot
        return (self.events - last.events) / (now - last.time) if last and now > last.time else 0.0


def _arrivals(scores: Scores, arrived: Mask | None) -> Mask:
    size = len(scores.targets)
    mask = np.ones(size, np.bool_) if arrived is None else np.array(arrived, np.bool_)
    if mask.shape != (size,):
        raise ValueError(f"arrived has shape {mask.shape}, but there are {size} events")
    if scores.rejected:
        mask[list(scores.rejected)] = False
    return mask


def _served(scores: Scores, served: Floats | None) -> Floats:
    if served is None:
        return scores.probabilities
    if served.shape != scores.probabilities.shape:
        raise ValueError(f"served has shape {served.shape}, not {scores.probabilities.shape}")
    return np.ascontiguousarray(served, np.float64)


def _incumbents(scores: Scores, incumbents: Floats | None) -> Floats | None:
    if incumbents is not None and incumbents.shape != scores.targets.shape:
        raise ValueError(f"incumbents has shape {incumbents.shape}, not {scores.targets.shape}")
    return None if incumbents is None else np.array(incumbents, np.float64)
