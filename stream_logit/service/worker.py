"""What the loop drives: a lone process, or a member of a group."""

import abc
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from stream_logit.errors import StreamLogitError
from stream_logit.models.learner import Learner
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.quality import Quality
from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.monitoring.summary import summarize_quality
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import StateFolder
from stream_logit.persistence.history import History, HistoryEntry
from stream_logit.service.counts import Counts
from stream_logit.service.diagnostics import InputDiagnostics
from stream_logit.service.intake import Intake
from stream_logit.service.join.decisions import OUTCOMES
from stream_logit.service.join.entries import Changes
from stream_logit.service.pacer import Pacer
from stream_logit.service.pipeline import Result, process
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import Reason, Reject, Sink
from stream_logit.streams.dead_letters import dead_letters

log = logging.getLogger(__name__)


class Worker(abc.ABC):
    """`step`, `send` and `commit` are the same for all. A subclass says where a commit goes."""

    model: Learner[Any]
    """What is monitored, served and saved."""
    monitor: Monitor
    intake: Intake
    sinks: Mapping[str, Sink]
    diagnostics: InputDiagnostics
    counts: Counts
    identity: State
    earlier_schemas: Sequence[State] = ()

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self.settings = settings
        self.folder, self.saved = None, None
        if settings.state:
            self.folder = StateFolder(settings.state)
            resources.callback(self.folder.close)
            self.saved = self.folder.read()
        self.history = History(settings.state, settings.history_size) if settings.state else None
        self._is_stopping = False
        self._has_news = False
        self._checkpointed_at = time.time()
        self._checkpoints = Pacer(settings.checkpoint_seconds, share=0.1)

    def step(self, model: Learner[Any]) -> Result | None:
        """Take one batch through the model, or wait a moment for one."""
        if (steps := self.intake.next_steps()) is None:
            return None
        self.diagnostics.look_at(steps)
        result = process(model, steps, learn=not self.settings.no_learn)
        if not self.settings.no_learn:
            model.use_schema(self.intake.source.schema)
        return result

    def send(self, result: Result) -> None:
        """Hand a step's scores and dead letters to the sinks."""
        if (sink := self.sinks.get("output")) and result.counts.events:
            table, detail = result.table(), "the event's score is too large for --output"
            places = (table["partition", "offset"].row(row) for row in sink.write(table))
            result.add_rejects([Reject(p, at, Reason.TOO_LARGE, detail, b"") for p, at in places])
        self._send_dead_letters(result.rejects)
        self.monitor.time_batch(time.perf_counter() - result.started_at)

    def catch_up(self) -> None:  # noqa: B027
        """Finish what the last turn of the loop left running."""

    def commit(self) -> None:
        """The order that makes each record count once, wherever it is broken off.

        Until the third step has taken effect, a restart reads the same records again, and what the
        first two wrote is cut, ignored or aborted. After it, all of them stand.
        """
        self.catch_up()
        sinks = {name: sink.commit() for name, sink in self.sinks.items()}
        waiting = self._write_waiting(self.intake.take_changes())
        self._write_model_and_positions(sinks | waiting)
        self._confirm()
        self._clean_up()

    @abc.abstractmethod
    def work(self) -> None:
        """One turn of the loop."""

    @abc.abstractmethod
    def summary(self) -> State: ...

    @property
    @abc.abstractmethod
    def _lifetime(self) -> Quality:
        """Of all scores that the state or its group has given."""

    @abc.abstractmethod
    def _write_waiting(self, changes: Changes) -> State:
        """Returns what the commit needs to find them again."""

    @abc.abstractmethod
    def _write_model_and_positions(self, written: State) -> None:
        """In one atomic step. If it raises, it may still have taken effect."""

    @abc.abstractmethod
    def _confirm(self) -> None:
        """Take note that the commit has taken effect."""

    @abc.abstractmethod
    def _clean_up(self) -> None:
        """Drop what no recovery will need."""

    @abc.abstractmethod
    def _checkpoint(self) -> None:
        """Bring the state folder up to date."""

    @property
    def finished(self) -> bool:
        return self.intake.finished

    def stop(self) -> None:
        self.catch_up()
        self.diagnostics.review(at_end=True)
        self._is_stopping = True
        if self.folder:
            self.folder.double_next()
        self.checkpoint()
        for sink in self.sinks.values():
            sink.release()

    def checkpoint_if_due(self) -> None:
        if self._checkpoints.is_due:
            with self._checkpoints.doing():
                self.checkpoint(only_news=True)

    def checkpoint(self, *, only_news: bool = False) -> None:
        try:
            if self._has_news or not only_news:
                self._checkpoint()
        except OSError as error:
            raise StreamLogitError(
                f"cannot write a checkpoint in {self.settings.state}: {error.strerror}; "
                "the last one stands"
            ) from None
        self._has_news, self._checkpointed_at = False, time.time()

    def lag(self) -> dict[str, int]:
        """Any thread may call it."""
        return {name: lag for source in self.intake.sources for name, lag in source.lag().items()}

    def snapshot(self) -> Snapshot:
        self.catch_up()
        return self.monitor.snapshot(self.progress())

    def progress(self) -> Progress:
        sources, outcomes = self.intake.sources, dict(self.counts.label_outcomes)
        if self.settings.label_wait is not None:
            outcomes = dict.fromkeys(OUTCOMES, 0) | outcomes
        return Progress(
            source=self.settings.source,
            events=self.counts.events,
            learned=self.counts.learned,
            rejected=dict.fromkeys(map(str, Reason), 0) | self.counts.rejected,
            rejected_fields=dict(self.counts.rejected_fields),
            skipped=sum(source.skipped for source in sources),
            deletes=self.counts.deletes,
            odd_values=dict(self.counts.odd_values),
            doubt=self.diagnostics.doubt,
            label_outcomes=outcomes,
            waiting=self.intake.waiting,
            lag=self.lag(),
            checkpointed_at=self._checkpointed_at if self.folder else None,
            problem=next(filter(None, (source.problem() for source in sources)), None),
        )

    def _send_dead_letters(self, rejects: list[Reject]) -> None:
        if rejects and (sink := self.sinks.get("dead_letter")):
            sink.write(dead_letters(rejects, sink.max_row_bytes))

    def _diagnose(self, saved: State | None) -> InputDiagnostics:
        fields = saved["fields"] if saved else []
        return InputDiagnostics(self.settings, self.intake, self.model.n_learned > 0, fields)

    def _save(self, rest: State, note: str = "") -> HistoryEntry | None:
        """Returns its entry if it has joined the history, as one with a note always does."""
        if not (self.folder and self.history):
            return None
        lifetime, model = self._lifetime, self.model
        state = {
            "identity": self.identity,
            "model": model.to_state(),
            "monitor": self.monitor.to_state(),
            "counts": self.counts.to_state(),
            "summary": self.summary(),
            "loss_sums": [float(lifetime["weight"]), float(lifetime["loss"])],
            "fields": self.diagnostics.fields,
            "source_name": self.settings.source,
            "positions": {n: at for s in self.intake.sources for n, at in s.positions().items()},
            "earlier_schemas": self.earlier_schemas,
            "history_bytes": self.settings.history_size,
        } | rest
        self.folder.write(state, is_blank=not model.n_learned)
        is_due = self.history.is_due(model.version, at_stop=self._is_stopping)
        is_kept = note or (is_due and model.n_learned)
        return self.history.add(state, model.version, note) if is_kept else None

    def _restore_monitor(self, saved: State | None, *, is_same_model: bool = True) -> Monitor:
        if not saved:
            return Monitor(self.model, self.settings.reference)
        monitor = Monitor.from_state(self.model, saved["monitor"], is_same_model=is_same_model)
        monitor.posterior_drift.switch(self.settings.reference)
        return monitor

    def _summarize(self, counts: Counts) -> State:
        return {
            "events": counts.events,
            "learned": counts.learned,
            "model_version": self.model.version,
            "rejected": counts.rejected.total(),
            **summarize_quality(self._lifetime, self.monitor.recent),
            "alarms": sum(self.monitor.alarm_counts.values()),
            "rejected_by_reason": dict(counts.rejected),
            "rejected_fields": dict(counts.rejected_fields),
            "odd_values": dict(counts.odd_values),
            "deletes": counts.deletes,
            "skipped": sum(source.skipped for source in self.intake.sources),
            "waiting": self.intake.waiting,
            "label_outcomes": dict(counts.label_outcomes),
            "state": self.folder and str(self.folder.path),
        }


def announce(alarm: Alarm) -> None:
    fields = {"event": alarm.event, "kind": alarm.kind, "feature": alarm.feature}
    log.warning("drift at event %d: %s", alarm.event, alarm.message, extra={"fields": fields})
