"""One process that reads a whole source. Its checkpoint is the truth."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from stream_logit.models.learner import Learner
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.quality import Quality
from stream_logit.persistence.archive import State
from stream_logit.service import label_check
from stream_logit.service.counts import Counts
from stream_logit.service.input_check import InputCheck
from stream_logit.service.intake import Intake
from stream_logit.service.join.entries import Changes
from stream_logit.service.join.journal import Journal
from stream_logit.service.joining_intake import BATCH_BYTES, JoiningIntake
from stream_logit.service.pipeline import Result
from stream_logit.service.revisions import Checkpoint, resumed
from stream_logit.service.settings import Settings
from stream_logit.service.worker import Worker, announce
from stream_logit.streams.contract import Source
from stream_logit.streams.files.source import FileSource
from stream_logit.streams.opening import open_sink, open_source

_FEWEST_TO_GO_AHEAD = 1000
"""After a smaller batch the source has little more, and its alarms should not wait for that."""

log = logging.getLogger(__name__)


class LoneWorker(Worker):
    def __init__(self, settings: Settings, resources: ExitStack, source: Source | None = None):
        """`source` stands in for the one that the settings name."""
        super().__init__(settings, resources)
        self.model, self.identity = self._resume()
        saved, reading = self.saved or {}, settings.reading
        self.counts = Counts.from_state(saved["counts"]) if saved else Counts()
        settings.resume(self.model)
        self.monitor = self._restore_monitor(self.saved)

        self._sources, self._continues_file = {"source": source} if source else {}, False
        self._open_sources(resources)
        is_new = not (self.counts.events or self._continues_file)
        if isinstance(source := self._sources["source"], FileSource) and is_new:
            check = InputCheck(settings, source.decoder, self.model.n_learned > 0)
            batches = source.look_ahead()
            if settings.label_wait is None:
                batches = map(Intake(source).without_late_labels, batches)
            check.look_ahead(batches)
        if isinstance(labels := self._sources.get("labels"), FileSource) and is_new:
            label_check.check_file(settings, labels)
        saved = saved or self._take_over()
        self.earlier_schemas = saved.get("earlier_schemas", [])
        self._journal = self.folder and Journal(self.folder.path, saved.get("journal"))
        self.intake = self._open_intake(saved)
        self.diagnostics = self._diagnose(self.saved)

        self.sinks, partitions = {}, list(self.intake.source.positions())
        for name, address in settings.destinations.items():
            sink = open_sink(
                address, resume=saved.get(name), client=reading.client, source_partitions=partitions
            )
            self.sinks[name] = resources.enter_context(closing(sink))
        self._thread = resources.enter_context(ThreadPoolExecutor(1, "send"))
        self._behind: tuple[Result, Future[list[Alarm]]] | None = None
        has_inherited, self.saved = bool(self.model.n_learned and not self.saved), None
        self._events_before, self._last_output = self.counts.events, saved.get("output", {})
        # A crash before the first batch must find where the sinks and a late start began.
        if self.sinks or reading.start != "earliest" or has_inherited:
            self.checkpoint()

    def work(self) -> None:
        """A thread sends and monitors each batch while the model takes the next."""
        result = self.step(self.model)
        self.catch_up()
        if not result:
            return
        detect = self.monitor.prepare(
            result.scores, result.arrived, result.served, result.baselines
        )
        self._has_news = True
        self._behind = result, self._thread.submit(self._send_and_detect, result, detect)
        if len(result.scores.targets) < _FEWEST_TO_GO_AHEAD:
            self.catch_up()

    def catch_up(self) -> None:
        if not self._behind:
            return
        result, done = self._behind
        alarms, self._behind = done.result(), None
        for alarm in alarms:
            self.monitor.record(alarm)
            announce(alarm)
        self.counts.add(result.counts)
        self.diagnostics.note(result)

    def _send_and_detect(self, result: Result, detect: Callable[[], list[Alarm]]) -> list[Alarm]:
        self.send(result)
        return detect()

    def summary(self) -> State:
        return self._summarize(self.counts)

    def stop(self) -> None:
        super().stop()
        if not (self.finished and 0 < self._events_before == self.counts.events):
            return
        output = self.settings.output
        if output and self._last_output.get("path") != str(Path(output).resolve()):
            log.warning(
                "%s got no score, as the state in %s had read all of the source already; to score "
                "it again, pass that as --initial-model, with --no-learn and --no-state",
                *(output, self.settings.state),
            )
        else:
            log.info("no event is new to the state in %s; its totals follow", self.settings.state)

    @property
    def _lifetime(self) -> Quality:
        return self.monitor.lifetime

    def _checkpoint(self) -> None:
        self.commit()

    def _write_waiting(self, changes: Changes) -> State:
        if not (self._journal and isinstance(self.intake, JoiningIntake)):
            return {}
        return {"journal": self._journal.append(changes, self.intake.join)}

    def _write_model_and_positions(self, written: State) -> None:
        sources = {name: source.state() for name, source in self._sources.items()}
        if labels := self._sources.get("labels"):
            sources["label_schema"] = labels.schema.to_state()
        self._save(written | sources | self.intake.state())

    def _confirm(self) -> None:
        """A checkpoint that was written has taken effect."""

    def _clean_up(self) -> None:
        if self._journal:
            self._journal.sweep()

    def _resume(self) -> tuple[Learner[Any], State]:
        """The model and its identity."""
        settings, checkpoint = self.settings, None
        if self.saved and self.folder and self.history:
            checkpoint = resumed(Checkpoint(self.saved, self.folder, self.history), settings)
        self.saved = checkpoint.state if checkpoint else None
        if checkpoint:
            return checkpoint.model, checkpoint.state["identity"]
        return settings.first_model(), settings.identity()

    def _open_sources(self, resources: ExitStack) -> None:
        """A file of labels goes on from a predecessor's position only if that of events does."""
        settings, saved, reading = self.settings, self.saved or {}, self.settings.reading
        if settings.label_wait is not None:
            reading = replace(reading, batch_bytes=BATCH_BYTES)
        wanted = {}
        if not self._sources:
            wanted["source"] = settings.source, settings.decoder(self.model), reading
        if settings.labels:
            decoder = settings.label_decoder(saved.get("label_schema"))
            wanted["labels"] = settings.labels, decoder, replace(reading, columns=())
        before = None if saved else settings.predecessor
        for name, (address, decoder, options) in wanted.items():
            if rest := before and before.rest_of_file(name, address, decoder, options):
                self._continues_file = True
            else:
                before = None
            source = rest or open_source(address, decoder, resume=saved.get(name), options=options)
            self._sources[name] = resources.enter_context(closing(source))

    def _take_over(self) -> State:
        """What a new state gets from the one whose positions it goes on from."""
        settings, topics = self.settings, self._sources["source"].state().get("topics", {})
        before, ids = settings.predecessor, [topic["id"] for topic in topics.values()]
        if not (before and (self._continues_file or before.has_read(ids))):
            return {}
        folder = None if settings.label_wait is None else settings.state
        return before.hand_over(folder, settings.inherited, self.model.schema)

    def _open_intake(self, saved: State) -> Intake:
        settings, source = self.settings, self._sources["source"]
        if settings.label_wait is None:
            return Intake(source, settings.unlabelled, **saved.get("intake", {}))
        entries = self._journal.read() if self._journal else []
        labels, clock = self._sources.get("labels"), saved.get("clock")
        return JoiningIntake(settings, source, labels, entries, clock, None, self.earlier_schemas)
