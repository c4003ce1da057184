"""One process that reads a whole source. Its checkpoint is the truth."""

from contextlib import ExitStack, closing
from dataclasses import replace

from stream_logit.models.saving import learner_from_state
from stream_logit.persistence.archive import State
from stream_logit.service.input_check import InputCheck
from stream_logit.service.intake import Intake
from stream_logit.service.join.entries import Changes
from stream_logit.service.join.journal import Journal
from stream_logit.service.joining_intake import JoiningIntake
from stream_logit.service.pipeline import Result
from stream_logit.service.settings import Settings
from stream_logit.service.worker import Worker, announce
from stream_logit.streams.contract import Source
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.source import FileSource
from stream_logit.streams.opening import open_sink, open_source
from stream_logit.streams.options import SourceOptions


class LoneWorker(Worker):
    def __init__(self, settings: Settings, resources: ExitStack, source: Source | None = None):
        """`source` stands in for the one that the settings name."""
        super().__init__(settings, resources)
        saved, reading = self.saved or {}, settings.reading
        self.model = learner_from_state(saved["model"]) if saved else settings.model
        settings.resume(self.model)
        self.monitor = self._restore_monitor()

        self._sources = {"source": source} if source else {}
        if not source:
            self._open("source", settings.source, settings.decoder(self.model), reading, resources)
        if settings.labels:
            decoder = settings.label_decoder(saved.get("label_schema"))
            self._open("labels", settings.labels, decoder, replace(reading, columns=()), resources)
        if isinstance(source := self._sources["source"], FileSource) and not self.counts.events:
            check = InputCheck(settings, source.decoder, self.model.n_learned > 0)
            check.look_ahead(source.look_ahead())
        self._journal = self.folder and Journal(self.folder.path, saved.get("journal"))
        self.intake = self._open_intake(saved)
        self.diagnostics = self._diagnose()

        self.sinks, partitions = {}, list(self.intake.source.positions())
        for name, address in settings.destinations.items():
            sink = open_sink(
                address, resume=saved.get(name), client=reading.client, source_partitions=partitions
            )
            self.sinks[name] = resources.enter_context(closing(sink))
        self.saved = None
        # A crash before the first batch must find where the sinks and a late start began.
        if self.sinks or reading.start != "earliest":
            self.checkpoint()

    def work(self) -> None:
        self.step(self.model)

    def summary(self) -> State:
        return self._summarize(self.counts, self.monitor.lifetime)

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

    def _open(
        self,
        name: str,
        address: str,
        decoder: EventDecoder,
        options: SourceOptions,
        resources: ExitStack,
    ) -> None:
        resume = (self.saved or {}).get(name)
        source = open_source(address, decoder, resume=resume, options=options)
        self._sources[name] = resources.enter_context(closing(source))

    def _open_intake(self, saved: State) -> Intake:
        settings, source = self.settings, self._sources["source"]
        if settings.label_wait is None:
            return Intake(source, settings.unlabelled, **saved.get("intake", {}))
        entries = self._journal.read() if self._journal else []
        return JoiningIntake(
            settings, source, self._sources.get("labels"), entries, saved.get("clock")
        )
