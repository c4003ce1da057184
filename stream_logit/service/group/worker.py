"""A member of a group.

It learns on its own copy of the shared model. Every moment or so it commits its offsets, scores,
waiting events and evidence in one transaction, and takes a new copy. After a rebalance or any
failure it drops what is uncommitted and starts again from Kafka's record, which is the truth.
"""

import dataclasses
import logging
import time
from contextlib import ExitStack, closing

from stream_logit.errors import StateError
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.merging import evidence_since
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.progress import Progress
from stream_logit.persistence.archive import State
from stream_logit.service.counts import Counts
from stream_logit.service.diagnostics import InputDiagnostics
from stream_logit.service.group.connection import GroupConnection, check_group
from stream_logit.service.group.ledger import Increment
from stream_logit.service.group.renumbering import renumbered
from stream_logit.service.group.sources import GroupSources
from stream_logit.service.intake import Steps
from stream_logit.service.pacer import Pacer
from stream_logit.service.pipeline import Result, process
from stream_logit.service.settings import Settings
from stream_logit.service.worker import Worker, announce
from stream_logit.streams.contract import POLL_SECONDS, EventBatch
from stream_logit.streams.kafka.client import KafkaError, Message, Partition
from stream_logit.streams.kafka.membership import Lease, Membership

EXCHANGE_SECONDS = 0.25
MOST_EVENTS_PER_EXCHANGE = 50_000
_TROUBLING_FAILURES = 3
_REBALANCE_SECONDS = 15.0
"""A rebalance that takes longer than this makes the worker not ready."""

log = logging.getLogger(__name__)


@dataclasses.dataclass
class _Round:
    """Work that is not yet committed."""

    model: BayesianLearner
    common_columns: int
    results: list[Result] = dataclasses.field(default_factory=list)
    counts: Counts = dataclasses.field(default_factory=Counts)
    messages: list[Message] = dataclasses.field(default_factory=list)
    records: int = 0


class GroupWorker(Worker):
    model: BayesianLearner

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        check_group(settings)
        super().__init__(settings, resources)
        self._group = GroupConnection(settings, resources)
        self.model = self._group.ledger.model
        if self.saved and self.saved["lineage"] != self._group.ledger.lineage:
            raise StateError(
                f"Kafka no longer has the group that the state in {settings.state} belongs to; to "
                "go on from its model, pass that folder as --initial-model to a new group"
            )
        self.monitor, self.saved = self._restore_monitor(), None
        self._sources = GroupSources(settings, self._group, resources)
        self.intake = self._sources.take({})
        self.diagnostics = InputDiagnostics(settings, self.intake.source)
        member = self._group.client.member(settings.group or "", self._group.topics)
        self._membership = resources.enter_context(closing(Membership(member)))

        self._lease: Lease | None = None
        self._leased_at = time.monotonic()
        self._failure: str | None = None
        self._failures = 0
        self._round = self._new_round()
        self._in_doubt: tuple[Increment, _Round] | None = None
        self._sent = self._heard = 0
        self._committed: dict[Partition, int | None] = {}
        self._exchanges = Pacer(EXCHANGE_SECONDS, share=0.05)
        self._alarms: list[Alarm] = []
        self._shared_quality = self._quality()
        self._hear_alarms()

    @property
    def finished(self) -> bool:
        """With --exit-at-end, workers wait for each other, as a dead one's share may move."""
        if not (self._lease and self.intake.finished) or self._has_uncommitted_work():
            return False
        self._membership.watch(self._sources.unread_partitions({}))
        return not self._sources.unread_partitions(self._membership.watched)

    def work(self) -> None:
        try:
            self._work()
        except KafkaError as error:
            self._give_up(error)
            time.sleep(POLL_SECONDS)

    def progress(self) -> Progress:
        progress, problem = super().progress(), self._failure or self._membership.failure
        if not (problem or self._lease) and time.monotonic() - self._leased_at > _REBALANCE_SECONDS:
            problem = "the group has not finished rebalancing"
        return dataclasses.replace(progress, problem=progress.problem or problem)

    def summary(self) -> State:
        """The group's totals."""
        ledger = self._group.ledger
        weight, loss, correct = ledger.quality
        means = (loss / weight, correct / weight) if weight else (None, None)
        own = {"events": self.counts.events, "learned": self.counts.learned}
        return self._summarize(ledger.counts, *means) | {
            "alarms": ledger.alarm_count,
            "this_worker": own,
        }

    def stop(self) -> None:
        try:
            # The second exchange shares the alarms and the quality that the first one settled.
            for _ in range(2):
                if self._lease and self._has_uncommitted_work():
                    self._exchange(self._lease)
            self._group.read_to_the_end()
            self._settle()
        except KafkaError as error:
            log.warning("the last events are left for another worker: %s", error)
        super().stop()

    def _commit(self) -> State:
        return {"lineage": self._group.ledger.lineage}

    def _work(self) -> None:
        if not self._group.is_prepared:
            # Offsets can be trusted only once our last transaction has ended, one way or another.
            self._group.prepare()
            self._membership.renew()
        self._membership.join()
        lease = self._membership.lease
        if lease is not self._lease:
            self._start_over(lease)
        if lease is None:
            self._listen(POLL_SECONDS)
            return

        self._leased_at = time.monotonic()
        self._sources.limit_batches(self._sources.exchange_size(self._group.ledger.counts.events))
        if steps := self.intake.next_steps():
            self._learn(steps)
        if not self._has_uncommitted_work():
            self._listen(0.0)
            if not any(lag for source in self.intake.sources for lag in source.lag().values()):
                self._failure, self._failures = None, 0
        elif self._is_exchange_due():
            with self._exchanges.doing():
                self._exchange(lease)

    def _is_exchange_due(self) -> bool:
        return (
            self._exchanges.is_due
            or self._round.records >= MOST_EVENTS_PER_EXCHANGE
            or self._round.counts.learned >= self._sources.exchange_size(self.model.n_learned)
        )

    def _learn(self, steps: Steps) -> None:
        start = time.perf_counter()
        result = process(self._round.model, self.intake, steps)
        for name, records in result.outputs(self.settings):
            self._round.messages += self._group.messages(self.settings.destinations[name], records)
        self._round.results.append(dataclasses.replace(result, batch=EventBatch.empty()))
        self._round.counts.add(result.counts)
        self._round.records += len(result.scores.targets) + len(result.rejects)
        self.monitor.time_batch(time.perf_counter() - start)

    def _has_uncommitted_work(self) -> bool:
        has_news = bool(self._alarms) or self._quality() != self._shared_quality
        return has_news or bool(self._round.results) or self._sources.offsets() != self._committed

    def _exchange(self, lease: Lease) -> None:
        work, offsets = self._round, self._sources.offsets()
        self._sent += 1
        quality = [
            now - then for now, then in zip(self._quality(), self._shared_quality, strict=True)
        ]
        evidence = evidence_since(self.model, work.model) if work.counts.learned else None
        increment = Increment(
            self._group.worker, self._sent, work.counts, evidence, quality, list(self._alarms)
        )
        messages = work.messages + self._sources.waiting_messages(self.intake)

        self._in_doubt = increment, work
        self._group.commit(increment, messages, offsets, lease.token)
        self._committed, self._failure, self._failures = dict(offsets), None, 0
        self._settle()
        if self._sources.is_first:
            self._group.snapshot_if_due(self.intake.source.decoder.state())

    def _listen(self, seconds: float) -> None:
        if self._group.read(seconds):
            self._settle()

    def _settle(self) -> None:
        """Count our own work once it is in the ledger, and go on from the ledger's model."""
        if self._in_doubt and self._group.last_seen >= self._in_doubt[0].number:
            (increment, work), self._in_doubt = self._in_doubt, None
            self._alarms = self._alarms[len(increment.alarms) :]
            self._shared_quality = self._quality()
            self.counts.add(work.counts)
            for result in work.results:
                seen = renumbered(result, work.model, self.model, work.common_columns)
                self._alarms += self.monitor.detect(seen.scores, seen.arrived, seen.served)
                self.diagnostics.note(result)
        self._hear_alarms()
        self._round, self._has_news = self._new_round(), True

    def _hear_alarms(self) -> None:
        ledger = self._group.ledger
        news, self._heard = ledger.alarm_count - self._heard, ledger.alarm_count
        shown = {alarm.time for alarm in self.monitor.alarms} if news else set()
        for heard in ledger.alarms[-news:] if news else ():
            if heard.alarm.time not in shown:
                is_own = heard.workers[0] == self._group.worker
                alarm = dataclasses.replace(heard.alarm, event=self.monitor.events)
                self.monitor.record(alarm, is_own=is_own)
                if is_own:
                    announce(heard.alarm)

    def _start_over(self, lease: Lease | None) -> None:
        self._lease, self._round = None, self._new_round()
        self.intake = self._sources.take({})
        if lease:
            self._group.read_to_the_end()
            self._settle()
            self.intake = self._sources.take(lease.offsets)
            self._lease, self._committed = lease, dict(lease.offsets)
            log.info("reading %s", ", ".join(sorted(map(str, lease.offsets))) or "no partition")

    def _give_up(self, error: KafkaError) -> None:
        """Every rebalance makes a commit fail, so only a run of failures is news."""
        self._failures += 1
        if self._failures >= _TROUBLING_FAILURES:
            self._failure = f"commits fail: {error}"
        self._start_over(None)
        self._group.drop_transactor()

    def _new_round(self) -> _Round:
        return _Round(self.model.copy(), len(self.model.vocabulary))

    def _quality(self) -> list[float]:
        lifetime = self.monitor.lifetime
        return [lifetime.weight, lifetime.loss_sum, lifetime.correct_sum]
