"""A member of a group.

It learns on its own copy of the shared model. Every moment or so it commits its positions, scores,
waiting events and evidence in one transaction, and takes a new copy. After a rebalance or any
failure it drops what is uncommitted and starts again from the group's log, which is the truth.
"""

import dataclasses
import logging
import threading
import time
from contextlib import ExitStack, closing
from typing import cast

from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.merge.evidence import follower
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.quality import Quality
from stream_logit.persistence.archive import State
from stream_logit.service.counts import Counts
from stream_logit.service.group.assignment import Assignment, Offsets
from stream_logit.service.group.checks import check_group, check_lineage, own_state
from stream_logit.service.group.connection import GroupConnection
from stream_logit.service.group.exchange import Exchange, Round
from stream_logit.service.group.history_sharing import HistorySharing
from stream_logit.service.group.ledger import IN_OFFSETS, Increment, Proposal
from stream_logit.service.group.readiness import Readiness
from stream_logit.service.group.transaction import Transaction
from stream_logit.service.identity import changed_options
from stream_logit.service.join.entries import Changes
from stream_logit.service.pacer import Pacer
from stream_logit.service.revisions import BEFORE_AMENDMENT, BEFORE_ROLLBACK, ROLLED_BACK
from stream_logit.service.settings import Settings
from stream_logit.service.worker import Worker
from stream_logit.streams.contract import POLL_SECONDS
from stream_logit.streams.kafka.hanging import HangingTransactions
from stream_logit.streams.kafka.membership import Lease, Membership
from stream_logit.streams.kafka.protocols import KafkaError
from stream_logit.streams.kafka.reader import Position

EXCHANGE_SECONDS = 0.25
MOST_EVENTS_PER_EXCHANGE = 50_000

log = logging.getLogger(__name__)


class GroupWorker(Worker):
    model: BayesianLearner

    def __init__(self, settings: Settings, resources: ExitStack, stop: threading.Event) -> None:
        check_group(settings)
        super().__init__(settings, resources)
        self.saved = own_state(settings, self.saved)
        self._group = group = GroupConnection(settings, resources, stop)
        check_lineage(settings, self.saved, group.ledger.lineage)
        self.counts = Counts.from_state(self.saved["counts"]) if self.saved else Counts()
        self._transaction = Transaction()
        self.sinks = sinks = {
            name: group.open_sink(address, self._transaction)
            for name, address in settings.destinations.items()
        }
        self._sharing = None
        if self.history and self.history.most_bytes:
            self._sharing = resources.enter_context(closing(HistorySharing(group, self.history)))
        self.model = cast(BayesianLearner, settings.model)  # Until the ledger's is adopted.
        self._reading = resources.enter_context(ExitStack())
        self._revision = self.saved["revision"] if self.saved else group.ledger.revision
        self._adopt_ledger(settings, self.saved)
        self.saved = None
        group.propose_amendment()

        written = [group.log.partition.topic, *(sink.topic.name for sink in sinks.values())]
        written += [group.own_topic("waiting")] if settings.label_wait is not None else []
        hanging = HangingTransactions(group.client.admin(), written)
        resources.callback(hanging.close)
        member = group.client.member(settings.group or "", group.topics)
        self._membership = resources.enter_context(closing(Membership(member)))
        self._readiness = Readiness(self._membership, hanging)
        self._lease: Lease | None = None
        self._last_share: Offsets = {}
        """The partitions of the latest lease, also while a rebalance lasts."""
        self._round = self._new_round()
        self._exchange = Exchange(group, self.monitor)
        self._commits = Pacer(EXCHANGE_SECONDS, share=0.05)

    @property
    def finished(self) -> bool:
        """With --exit-at-end, workers wait for each other, as a dead one's share may move."""
        is_done = self._lease and self.intake.finished and not self._has_uncommitted_work()
        ledger = self._group.ledger
        is_revising = ledger.proposal or ledger.revision != self._revision
        return bool(is_done) and not is_revising and self._assignment.is_group_at_end()

    def work(self) -> None:
        try:
            self._work()
        except KafkaError as error:
            self._readiness.note_failure(error)
            self._start_over(None)
            self._group.drop_transactor()
            time.sleep(POLL_SECONDS)

    def lag(self) -> dict[str, int]:
        lease = self._membership.lease
        return self._assignment.lag(lease.offsets if lease else self._last_share)

    def progress(self) -> Progress:
        progress, problem = super().progress(), self._readiness.problem(has_lease=bool(self._lease))
        return dataclasses.replace(
            progress,
            problem=progress.problem or problem,
            group=self.settings.group,
            group_events=self._group.ledger.counts.events,
        )

    def summary(self) -> State:
        """The group's totals."""
        ledger = self._group.ledger
        own = {"events": self.counts.events, "learned": self.counts.learned}
        return self._summarize(ledger.counts) | {
            "alarms": ledger.alarm_count,
            "this_worker": own,
        }

    def stop(self) -> None:
        try:
            # The second commit shares the alarms and the quality that the first one settled.
            for _ in range(2):
                if self._lease and self._has_uncommitted_work():
                    self.commit()
            self._group.read_to_the_end()
        except KafkaError as error:
            log.warning("any uncommitted events are left for another worker: %s", error)
        self._settle()
        self._follow_revision()
        super().stop()

    @property
    def _lifetime(self) -> Quality:
        return self._group.ledger.quality

    def _adopt_ledger(self, settings: Settings, saved: State | None) -> None:
        """Take its model, and read by these options. If Kafka fails, nothing has changed."""
        ledger = self._group.ledger
        with ExitStack() as reading:
            assignment = Assignment(settings, self._group, reading)
            self._assignment, self.intake = assignment, assignment.take({})
            self._reading.close()
            self._reading.push(reading.pop_all())
        is_same_model = self._revision == ledger.revision or self.model is ledger.model
        self.settings, self.model, self.identity = settings, ledger.model, ledger.identity
        self.monitor = self._restore_monitor(saved, is_same_model=is_same_model)
        self.diagnostics, self._revision = self._diagnose(saved), ledger.revision

    def _follow_revision(self) -> None:
        """The history gets the model before an amendment or a rollback, and the one after it."""
        ledger = self._group.ledger
        if ledger.revision == self._revision:
            return
        self._start_over(None)
        self._checkpoint(
            BEFORE_ROLLBACK if ledger.note.startswith(ROLLED_BACK) else BEFORE_AMENDMENT
        )
        settings = self.settings
        if changed_options(ledger.identity, settings.identity()):
            settings = settings.following(ledger.identity, ledger.model)
        self._adopt_ledger(settings, {"monitor": self.monitor.to_state(), "fields": []})
        self._round = self._new_round()
        self._checkpoint(ledger.note)
        log.warning("the group was %s", ledger.note)

    def _pause(self, proposal: Proposal) -> None:
        if set(proposal.partitions).isdisjoint(map(str, self._assignment.positions())):
            self._read_log(POLL_SECONDS)
        else:
            self.commit()

    def _work(self) -> None:
        if not self._group.is_prepared:
            # Positions can be trusted only once our last transaction has ended, either way.
            self._group.prepare()
            self._membership.renew()
        self._follow_revision()
        self._membership.join()
        lease = self._membership.lease
        if lease is not self._lease:
            self._start_over(lease)
        if lease is None:
            self._read_log(POLL_SECONDS)
            return
        if self._group.ledger.revision != self._revision:
            return
        if proposal := self._group.ledger.proposal:
            self._pause(proposal)
            return

        self._assignment.limit_steps(self.intake, self._transaction.step_size)
        self._send_unusable_records()
        if result := self.step(self._round.model):
            self.send(result)
            self._round.add(result)
        if not self._has_uncommitted_work():
            self._read_log(0.0)
            if not any(source.backlog() for source in self.intake.sources):
                self._readiness.note_success()
        elif self._is_commit_due():
            with self._commits.doing():
                self.commit()

    def _is_commit_due(self) -> bool:
        return (
            self._commits.is_due
            or self._transaction.is_full(self.intake.change_count)
            or self._round.records >= MOST_EVENTS_PER_EXCHANGE
            or self._round.counts.learned >= self._assignment.exchange_size(self.model.n_learned)
        )

    def _has_uncommitted_work(self) -> bool:
        work = self._round
        has_news = work.results or work.sent_positions or self._exchange.has_news(self.monitor)
        return bool(has_news or self._assignment.uncommitted_positions())

    def _checkpoint(self, note: str = "") -> None:
        """The folder holds only a copy of the model, so no commit waits for it."""
        ledger = self._group.ledger
        own: State = {"lineage": ledger.lineage, "revision": self._revision}
        if ledger.positions:
            known = {name: at.offset for name, at in ledger.positions.items() if at != IN_OFFSETS}
            topics = self._group.topics
            own["positions"] = {n: at for n, at in known.items() if n.rpartition("/")[0] in topics}
        entry = None if self._group.is_stale else self._save(own, note)
        if entry and self._sharing and self._group.first_partition in self._last_share:
            self._sharing.publish(entry)

    def _write_waiting(self, changes: Changes) -> State:
        self._transaction.add(self._assignment.waiting_messages(self.intake, changes))
        return {}

    def _write_model_and_positions(self, written: State) -> None:
        """The offsets go to Kafka too, which is how it refuses a worker that has lost its lease."""
        assert self._lease
        increment, transaction = self._new_increment(), self._transaction
        offsets = {part: at.offset for part, at in self._assignment.positions().items()}
        messages = transaction.messages + self._group.log.increment_messages(increment)
        start = time.monotonic()
        try:
            self._group.prepare().commit(messages, offsets, self._lease.token)
        finally:
            transaction.note_duration(time.monotonic() - start)
            transaction.clear()

    def _confirm(self) -> None:
        self._group.read_back(self._exchange.number)
        self._readiness.note_success()
        self._settle()

    def _clean_up(self) -> None:
        if self._assignment.is_first:
            self._group.snapshot_if_due()

    def _new_increment(self) -> Increment:
        ours, shared = self.intake.source.schema, self.model.schema
        is_news = ours is not shared and not self.settings.no_learn
        return self._exchange.increment(
            self._round,
            self.monitor,
            positions=self._assignment.uncommitted_positions() | self._round.sent_positions,
            schema=ours.since(shared).to_state() if shared and is_news else None,
            revision=self._revision,
            paused=[*map(str, self._assignment.positions())] if self._group.ledger.proposal else [],
        )

    def _read_log(self, seconds: float) -> None:
        if self._group.read(seconds):
            self._settle()

    def _settle(self) -> None:
        """Count our own work once it is in the ledger, and go on from the ledger's model."""
        if work := self._exchange.settle(self.monitor):
            self.counts.add(work.counts)
            for result in work.results:
                self.diagnostics.note(result)
        self._round, self._has_news = self._new_round(), True

    def _send_unusable_records(self) -> None:
        """Once in each round, as the commit of the round marks them as sent."""
        work = self._round
        if not work.sent_positions and (rejects := self._assignment.unsent_rejects()):
            rejects = rejects[: self._transaction.step_size]
            self._send_dead_letters(rejects)
            self.diagnostics.log_rejects(rejects)
            work.counts.count_rejects(rejects)
            work.sent_positions = {r.partition: Position(r.offset + 1) for r in rejects}

    def _start_over(self, lease: Lease | None) -> None:
        self._lease, self._round = None, self._new_round()
        self._transaction.clear()
        self.intake = self._assignment.take({})
        if lease:
            self._last_share = lease.offsets
            self._group.read_to_the_end()
            self._settle()
            self.intake, self._lease = self._assignment.take(lease.offsets), lease
            log.info("reading %s", ", ".join(sorted(map(str, lease.offsets))) or "no partition")

    def _new_round(self) -> Round:
        """Fields are read by the group's schema, whatever this worker had made of them."""
        model = follower(self.model)
        self.settings.resume(model)
        if model.schema and model.schema is not self.intake.source.schema:
            self.intake.source.decoder.reset(model.schema)
        return Round(model, len(self.model.vocabulary))
