"""One process that reads a whole source. Its checkpoint is the truth."""

import logging
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from stream_logit.errors import StateError
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state
from stream_logit.monitoring.quality import Quality
from stream_logit.persistence.archive import State
from stream_logit.service import revisions
from stream_logit.service.counts import Counts
from stream_logit.service.identity import Existing, amendment
from stream_logit.service.input_check import InputCheck
from stream_logit.service.intake import Intake
from stream_logit.service.join.entries import Changes
from stream_logit.service.join.journal import Journal
from stream_logit.service.joining_intake import BATCH_BYTES, JoiningIntake
from stream_logit.service.pipeline import Result
from stream_logit.service.settings import Settings
from stream_logit.service.worker import Worker, announce
from stream_logit.streams.contract import Source
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.source import FileSource
from stream_logit.streams.opening import open_sink, open_source
from stream_logit.streams.options import SourceOptions

log = logging.getLogger(__name__)


class LoneWorker(Worker):
    def __init__(self, settings: Settings, resources: ExitStack, source: Source | None = None):
        """`source` stands in for the one that the settings name."""
        super().__init__(settings, resources)
        self.model, self.identity = self._resume() or (settings.first_model(), settings.identity())
        saved, reading = self.saved or {}, settings.reading
        self.counts = Counts.from_state(saved["counts"]) if saved else Counts()
        settings.resume(self.model)
        self.monitor = self._restore_monitor(self.saved)

        if settings.label_wait is not None:
            reading = replace(reading, batch_bytes=BATCH_BYTES)
        self._sources, self._continues_file = {"source": source} if source else {}, False
        if not source:
            self._open("source", settings.source, settings.decoder(self.model), reading, resources)
        if settings.labels:
            decoder = settings.label_decoder(saved.get("label_schema"))
            self._open("labels", settings.labels, decoder, replace(reading, columns=()), resources)
        is_new = not (self.counts.events or self._continues_file)
        if isinstance(source := self._sources["source"], FileSource) and is_new:
            check = InputCheck(settings, source.decoder, self.model.n_learned > 0)
            check.look_ahead(source.look_ahead())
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
        has_inherited, self.saved = bool(self.model.n_learned and not self.saved), None
        self._events_before, self._last_output = self.counts.events, saved.get("output", {})
        # A crash before the first batch must find where the sinks and a late start began.
        if self.sinks or reading.start != "earliest" or has_inherited:
            self.checkpoint()

    def work(self) -> None:
        self.step(self.model)

    def summary(self) -> State:
        return self._summarize(self.counts)

    def stop(self) -> None:
        super().stop()
        output = self.settings.output
        is_new_output = output and self._last_output.get("path") != str(Path(output).resolve())
        if is_new_output and self.finished and 0 < self._events_before == self.counts.events:
            log.warning(
                "%s got no score, as the state in %s had read all of the source already; to score "
                "it again, pass that as --initial-model, with --no-learn and --no-state",
                *(output, self.settings.state),
            )

    @property
    def _lifetime(self) -> Quality:
        return self.monitor.lifetime

    def _accept(self, result: Result) -> None:
        alarms = self.monitor.observe(
            result.scores, arrived=result.arrived, served=result.served, incumbents=result.baselines
        )
        for alarm in alarms:
            announce(alarm)
        self.counts.add(result.counts)
        self.diagnostics.note(result)
        self._has_news = True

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

    def _resume(self) -> tuple[Learner[Any], State] | None:
        """The saved model and its identity, once any amendment has been made and saved."""
        if not (self.saved and self.folder and self.history):
            return None
        saved, summary = self.saved, self.saved["summary"]
        model, identity = learner_from_state(saved["model"]), saved["identity"]
        name = f"the state in {self.folder.path}"
        revisions.finish(self.folder, self.history, saved, model.version)
        existing = Existing(name, identity, model, summary["odd_values"], bool(summary["waiting"]))
        try:
            change = amendment(self.settings, existing)
        except StateError:
            if summary["learned"] or summary["waiting"] or (model.n_learned and summary["events"]):
                raise
            log.info("%s learned nothing under other options; starting it afresh", name)
            self.saved = None
            return None
        if not change:
            return model, identity
        before, model = model, change.applied(model)
        undo = revisions.keep(
            self.folder, self.history, saved, before.version, revisions.BEFORE_AMENDMENT
        )
        self.saved = saved | {"identity": change.identity}
        if model is not before:
            self.saved = revisions.with_model(saved, model, change.identity)
        revisions.keep(
            self.folder, self.history, self.saved, model.version, f"amended to {change.note}"
        )
        log.warning("amended to %s; to undo that, roll back to %s", change.note, undo.time)
        return model, change.identity

    def _take_over(self) -> State:
        """What a new state gets from the one whose positions it goes on from."""
        settings, topics = self.settings, self._sources["source"].state().get("topics", {})
        before = settings.predecessor
        ids = [topic["id"] for topic in topics.values()]
        if not (before and (self._continues_file or before.has_read(ids))):
            return {}
        can_wait = settings.label_wait is not None
        return before.hand_over(settings.state if can_wait else None, self.model)

    def _open(
        self,
        name: str,
        address: str,
        decoder: EventDecoder,
        options: SourceOptions,
        resources: ExitStack,
    ) -> None:
        source = None if self.saved else self._continue_file(name, address, decoder, options)
        resume = (self.saved or {}).get(name)
        source = source or open_source(address, decoder, resume=resume, options=options)
        self._sources[name] = resources.enter_context(closing(source))

    def _continue_file(
        self, name: str, address: str, decoder: EventDecoder, options: SourceOptions
    ) -> Source | None:
        """The rest of a file whose start the predecessor has read. None for any other source."""
        before = self.settings.predecessor
        is_wanted = name == "source" or self._continues_file
        if not (before and is_wanted and name in before.state and Path(address).is_file()):
            return None
        try:
            source = FileSource(address, decoder, before.state[name], options)
        except StateError:
            return None
        if name == "source" and next(source.look_ahead(), None) is None:
            source.close()
            log.warning("%s has learned all of %s, which now counts twice", before.path, address)
            return None
        self._continues_file = True
        return source

    def _open_intake(self, saved: State) -> Intake:
        settings, source = self.settings, self._sources["source"]
        if settings.label_wait is None:
            return Intake(source, settings.unlabelled, **saved.get("intake", {}))
        entries = self._journal.read() if self._journal else []
        labels, clock = self._sources.get("labels"), saved.get("clock")
        return JoiningIntake(settings, source, labels, entries, clock, None, self.earlier_schemas)
