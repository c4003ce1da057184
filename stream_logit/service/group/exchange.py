"""What a worker owes its group, and what it counts once the group has it."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from stream_logit.models.bayesian import BayesianLearner
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.monitor import Monitor
from stream_logit.service.counts import Counts
from stream_logit.service.group.connection import GroupConnection
from stream_logit.service.group.ledger import Increment, Positions, evidence_state
from stream_logit.service.group.renumbering import renumbered
from stream_logit.service.pipeline import Result
from stream_logit.service.worker import announce
from stream_logit.streams.contract import EventBatch


@dataclass
class Round:
    """Work that is not yet committed, on the worker's own copy of the model."""

    model: BayesianLearner
    common_columns: int
    results: list[Result] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    records: int = 0
    sent_positions: Positions = field(default_factory=dict)
    """How far the dead letters of the group's own topics have been sent."""

    def add(self, result: Result) -> None:
        self.results.append(dataclasses.replace(result, batch=EventBatch.empty()))
        self.counts.add(result.counts)
        self.records += len(result.scores.targets) + len(result.rejects)


class Exchange:
    """A round is monitored once it is committed, so its alarms and quality go out with the next.

    The monitor, whose model is the shared one, is passed each time, as a revision replaces it.
    """

    def __init__(self, group: GroupConnection, monitor: Monitor) -> None:
        self.number = 0
        """That of the last increment made."""
        self._group = group
        self._in_doubt: tuple[Increment, Round] | None = None
        self._alarms: list[Alarm] = []
        self._shared_quality, self._alarms_seen = monitor.lifetime, 0
        self._show_alarms(monitor)

    def has_news(self, monitor: Monitor) -> bool:
        return bool(self._alarms) or monitor.evaluated != self._shared_quality.events

    def increment(self, work: Round, monitor: Monitor, **rest: Any) -> Increment:
        """It is in doubt until `settle` finds it in the ledger."""
        self.number += 1
        evidence = evidence_state(monitor.model, work.model) if work.counts.learned else None
        quality, alarms = monitor.lifetime - self._shared_quality, list(self._alarms)
        increment = Increment(
            self._group.worker, self.number, work.counts, evidence, quality, alarms, **rest
        )
        self._in_doubt = increment, work
        return increment

    def settle(self, monitor: Monitor) -> Round | None:
        """Monitor and return the round that was in doubt, if it has reached the ledger."""
        work = None
        if self._in_doubt and self._group.last_number >= self._in_doubt[0].number:
            (increment, work), self._in_doubt = self._in_doubt, None
            self._alarms = self._alarms[len(increment.alarms) :]
            self._shared_quality = monitor.lifetime
            for result in work.results:
                if seen := renumbered(result, work.model, monitor.model, work.common_columns):
                    self._alarms += monitor.prepare(
                        seen.scores, seen.arrived, seen.served, seen.baselines
                    )()
        self._show_alarms(monitor)
        return work

    def _show_alarms(self, monitor: Monitor) -> None:
        ledger = self._group.ledger
        news, self._alarms_seen = ledger.alarm_count - self._alarms_seen, ledger.alarm_count
        if not news:
            return
        shown = {alarm.time for alarm in monitor.alarms}
        for shared in ledger.alarms[-news:]:
            if shared.alarm.time not in shown:
                is_own = shared.workers[0] == self._group.worker
                alarm = dataclasses.replace(shared.alarm, event=monitor.events)
                monitor.record(alarm, is_own=is_own)
                if is_own:
                    announce(shared.alarm)
