"""A worker's connections to its group."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.service.group.ledger import Increment, Ledger, Proposal
from stream_logit.service.group.model_log import ModelLog, StaleLedgerError, own_topic
from stream_logit.service.group.transaction import Transaction, TransactionSink
from stream_logit.service.identity import Amendment, Existing, amendment, changed_options
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import POLL_SECONDS
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.protocols import KafkaError, Message, Partition, Transactor
from stream_logit.streams.kafka.reader import ABORT_SECONDS, Position
from stream_logit.streams.kafka.sink import only_topic
from stream_logit.streams.kafka.survey import Survey, first_offsets, patiently, survey
from stream_logit.streams.kafka.topics import ensure_topic, require_topics

SNAPSHOT_CHUNKS_PER_TRANSACTION = 8
_PATIENCE_SECONDS_WHEN_STOPPING = 4.0

log = logging.getLogger(__name__)


class GroupConnection:
    """Holds the group's ledger, and commits to it."""

    def __init__(self, settings: Settings, resources: ExitStack, stop: threading.Event) -> None:
        self.worker = uuid.uuid4().hex
        self._settings, self._stop = settings, stop
        source = Address.parse(settings.source)
        self.client = connect(source.servers, settings.reading.client)
        self.admin = resources.enter_context(closing(self.client.admin()))
        labels = Address.parse(settings.labels).topics if settings.labels else ()
        self.topics = [*source.topics, *labels]
        require_topics(self.admin, self.topics)
        self.first_partition = Partition(min(self.topics), 0)
        """Its owner does what only one worker should."""
        self.is_stale = False
        """The ledger is not to be used until `read` has recovered it."""
        self._transactor: Transactor | None = None
        self._last_id: str | None = None
        resources.callback(self.drop_transactor)

        self.log = ModelLog(self.client, self.admin, self.own_topic("model"))
        resources.callback(self.log.close)
        self.batch_bytes = self.log.room
        """The least that any topic of a transaction allows."""
        found = patiently(lambda: survey(self.admin, self.topics))
        self.ledger = patiently(lambda: self._join(found))
        self._partitions = sorted(map(str, found.ends))
        self._source_partitions = sum(found.topics[name].partitions for name in source.topics)

    @property
    def last_number(self) -> int:
        """That of this worker's last increment to reach the ledger."""
        return self.ledger.last_numbers.get(self.worker, 0)

    def own_topic(self, role: str) -> str:
        return own_topic(self._settings.group or "", role)

    def open_sink(self, address: str, transaction: Transaction) -> TransactionSink:
        parsed = Address.parse(address)
        if set(parsed.servers).isdisjoint(Address.parse(self._settings.source).servers):
            raise StreamLogitError(f"with --group, {address} must name the brokers of SOURCE")
        topic = ensure_topic(self.admin, only_topic(parsed), self._source_partitions)
        self.batch_bytes = min(self.batch_bytes, topic.room())
        return TransactionSink(topic, transaction)

    def read(self, seconds: float = 0.0) -> bool:
        """Apply what the group has committed, and tell whether there was anything."""
        try:
            if not self.is_stale:
                return self.log.read(self.ledger, seconds)
        except StaleLedgerError:
            self.is_stale = True
        self._recover()
        self.is_stale = False
        return True

    def read_to_the_end(self) -> None:
        end = self.log.end()
        self._read_until(
            lambda: self.log.has_reached(end), "the group's topic has an open transaction"
        )

    def read_back(self, number: int) -> None:
        """Return once our increment is in the ledger, which alone proves its commit."""
        self._read_until(
            lambda: self.last_number >= number, "a commit did not show up in the group's topic"
        )

    def propose_amendment(self) -> None:
        """If this worker's options are not the group's."""
        if self._amendment:
            log.warning("asking the group to change to %s", self._amendment.note)
            proposal = Proposal(self._amendment, self._partitions)
            increment = Increment(
                uuid.uuid4().hex, 1, revision=self.ledger.revision, proposal=proposal
            )
            try:
                self.prepare().commit(self.log.increment_messages(increment), {}, None)
            finally:
                self.drop_transactor()
            self._read_until(
                lambda: increment.worker in self.ledger.last_numbers,
                "an amendment did not show up in the group's topic",
            )

    def snapshot_if_due(self) -> None:
        if self.log.is_snapshot_due:
            self._write_snapshot(self.log.snapshot_messages(self.ledger))
            self.log.trim()

    @property
    def is_prepared(self) -> bool:
        return self._transactor is not None

    def prepare(self) -> Transactor:
        """A new transactor gets a new id, once whatever the last one left open has ended.

        If Kafka loses the marker of an abort, a later commit under that id would commit it too.
        """
        if not self._transactor:
            if self._last_id:
                self.client.transactor(self._last_id, self.batch_bytes).close()
            id = self.own_topic(uuid.uuid4().hex)
            self._transactor, self._last_id = self.client.transactor(id, self.batch_bytes), id
        return self._transactor

    def drop_transactor(self) -> None:
        transactor, self._transactor = self._transactor, None
        if transactor:
            transactor.close()

    def _write_snapshot(self, chunks: list[Message]) -> None:
        """A model may be too large for one transaction. Readers ignore an unfinished snapshot."""
        for first in range(0, len(chunks), SNAPSHOT_CHUNKS_PER_TRANSACTION):
            self.prepare().commit(chunks[first : first + SNAPSHOT_CHUNKS_PER_TRANSACTION], {}, None)

    def _read_until(self, is_done: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + ABORT_SECONDS
        while self.is_stale or not is_done():
            if self._stop.is_set():
                deadline = min(deadline, time.monotonic() + _PATIENCE_SECONDS_WHEN_STOPPING)
            if time.monotonic() > deadline:
                raise KafkaError(failure)
            self.read(POLL_SECONDS)

    def _join(self, found: Survey) -> Ledger:
        settings = self._settings
        sources = {"SOURCE": sorted(self.topics)}
        ids = {name: topic.id for name, topic in found.topics.items()}
        while (ledger := self.log.recover()) is None:
            starts = first_offsets(self.admin, found, settings.reading)
            model, before = settings.first_model(), settings.predecessor
            if before and before.has_read(ids.values()):
                before.hand_over()
            first = Ledger(
                settings.identity() | sources | {"topic_ids": ids},
                model,
                positions={str(partition): Position(at) for partition, at in starts.items()},
            )
            try:
                self._write_snapshot(self.log.snapshot_messages(first, is_first=True))
            finally:
                self.drop_transactor()  # The next must fit the other topics too.
        owner = f"the group {settings.group!r}"
        self._amendment = self._wanted_amendment(ledger, owner, sources)
        for name, id in ids.items():
            if ledger.identity["topic_ids"][name] != id:
                raise StreamLogitError(
                    f"the topic {name!r} was recreated since {owner} began; start a new group, "
                    "with --initial-model to keep what was learned"
                )
        return ledger

    def _wanted_amendment(self, ledger: Ledger, owner: str, sources: State) -> Amendment | None:
        """None also if another worker has proposed the same."""
        waits = self._settings.label_wait is not None
        existing = Existing(owner, ledger.identity, ledger.model, ledger.counts.odd_values, waits)
        pending = ledger.proposal and ledger.proposal.amendment
        if pending:
            ours = self._settings.identity()
            if changed_options(pending.identity, ours) and changed_options(ledger.identity, ours):
                raise StateError(
                    f"{owner} is being amended to {pending.note}; start a worker with those "
                    "options, or its old ones, to let that finish"
                )
            return None
        if change := amendment(self._settings, existing, sources):
            change.applied(ledger.model)  # So that a refusal stops this worker alone.
        return change

    def _recover(self) -> None:
        """The monitor holds on to the model, so that object stays while its revision does."""
        ledger = self.log.recover()
        if ledger is None or ledger.lineage != self.ledger.lineage:
            raise StreamLogitError(f"the topic {self.own_topic('model')!r} was deleted or replaced")
        if ledger.revision == self.ledger.revision:
            self.ledger.model.assign(ledger.model)
            ledger.model = self.ledger.model
        self.ledger = ledger
