"""A worker's connections to its group."""

import re
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.service.group.ledger import Increment, Ledger
from stream_logit.service.group.model_log import ModelLog
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import POLL_SECONDS
from stream_logit.streams.kafka.address import Address, is_kafka
from stream_logit.streams.kafka.client import (
    KafkaError,
    Message,
    OutOfRangeError,
    Partition,
    Transactor,
)
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.reading import PATIENCE_SECONDS
from stream_logit.streams.kafka.sink import keyed_records, only_topic
from stream_logit.streams.kafka.survey import ensure_topic, require_topics


def check_group(settings: Settings) -> None:
    if not isinstance(settings.model, BayesianLearner):
        raise StreamLogitError(
            f"--group needs a Bayesian model: posteriors add, and the point estimates of "
            f"--model {settings.model.name} do not"
        )
    if not re.fullmatch(r"[\w.-]{1,200}", settings.group or "", re.ASCII):
        raise StreamLogitError("a group's name has letters, digits, '.', '_' or '-'")
    others = filter(None, [settings.labels, settings.output, settings.dead_letter])
    if not all(map(is_kafka, [settings.source, *others])):
        raise StreamLogitError(
            "with --group, SOURCE, --labels, --output and --dead-letter must be Kafka topics, "
            "as they commit in one transaction"
        )


class GroupConnection:
    """Holds the group's ledger, and commits to it."""

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self.worker = uuid.uuid4().hex
        self.last_seen = 0
        """The number of this worker's last increment to reach the ledger."""
        self._settings = settings
        source = Address.parse(settings.source)
        self.client = connect(source.servers, settings.reading.client)
        self.admin = resources.enter_context(closing(self.client.admin()))
        self.topics = [
            *source.topics,
            *(Address.parse(settings.labels).topics if settings.labels else ()),
        ]
        require_topics(self.admin, self.topics)
        self._transactor: Transactor | None = None
        resources.callback(self.drop_transactor)

        consumer = resources.enter_context(closing(self.client.consumer()))
        self._log = ModelLog(self.admin, consumer, self.own_topic("model"))
        self.ledger = self._join()
        for address in settings.destinations.values():
            ensure_topic(self.admin, self._topic_of(address), None)

    def own_topic(self, role: str) -> str:
        return f"stream-logit.{self._settings.group}.{role}"

    def messages(self, address: str, records: pl.DataFrame) -> list[Message]:
        topic = self._topic_of(address)
        return [Message(topic, key, value) for key, value in keyed_records(records)]

    def read(self, seconds: float = 0.0) -> bool:
        """Apply what the group has committed, and tell whether there was anything."""
        try:
            increments = self._log.read(seconds)
        except OutOfRangeError:
            self._recover()
            return True
        for increment in increments:
            self.ledger.apply(increment)
            if increment.worker == self.worker:
                self.last_seen = increment.number
        return bool(increments)

    def read_to_the_end(self) -> None:
        while not self._log.is_read_to_its_end():
            self.read(POLL_SECONDS)

    def commit(
        self,
        increment: Increment,
        messages: list[Message],
        offsets: Mapping[Partition, int],
        token: Any,
    ) -> None:
        """Return once the increment is back in the ledger, which alone proves the commit."""
        self._transact([*messages, *self._log.increment_messages(increment)], offsets, token)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.last_seen < increment.number:
            if time.monotonic() > deadline:
                raise KafkaError("a commit did not show up in the group's topic")
            self.read(POLL_SECONDS)

    def snapshot_if_due(self, field_types: dict[str, Any]) -> None:
        if self._log.is_snapshot_due:
            self.ledger.field_types = field_types
            self._transact(self._log.snapshot_messages(self.ledger), {}, None)
            self._log.trim()

    @property
    def is_prepared(self) -> bool:
        return self._transactor is not None

    def prepare(self) -> Transactor:
        """A new transactor first ends whatever the last one left open."""
        self._transactor = self._transactor or self.client.transactor(self.own_topic(self.worker))
        return self._transactor

    def _transact(
        self, messages: list[Message], offsets: Mapping[Partition, int], token: Any
    ) -> None:
        self.prepare().commit(messages, offsets, token)

    def drop_transactor(self) -> None:
        transactor, self._transactor = self._transactor, None
        if transactor:
            transactor.close()

    def _join(self) -> Ledger:
        settings = self._settings
        sources = {"SOURCE": sorted(self.topics)}
        ids = {name: topic.id for name, topic in self.admin.describe(self.topics).items()}
        while (ledger := self._log.recover()) is None:
            first = Ledger(settings.identity() | sources | {"topic_ids": ids}, settings.model)
            self._transact(self._log.snapshot_messages(first, is_first=True), {}, None)
        owner, fix = f"the group {settings.group!r}", "use its options, or another --group"
        settings.check_identity(ledger.identity, owner, fix, sources)
        for name, id in ids.items():
            if ledger.identity["topic_ids"][name] != id:
                raise StreamLogitError(
                    f"the topic {name!r} was recreated since {owner} began; start a new group, "
                    "with --initial-model to keep what was learned"
                )
        return ledger

    def _recover(self) -> None:
        """The monitor holds on to the model, so that object stays."""
        ledger = self._log.recover()
        if ledger is None or ledger.lineage != self.ledger.lineage:
            raise StreamLogitError(f"the topic {self.own_topic('model')!r} was deleted or replaced")
        self.ledger.model._become(ledger.model)
        ledger.model, self.ledger = self.ledger.model, ledger

    def _topic_of(self, address: str) -> str:
        parsed = Address.parse(address)
        if set(parsed.servers).isdisjoint(Address.parse(self._settings.source).servers):
            raise StreamLogitError(f"with --group, {address} must name the brokers of SOURCE")
        return only_topic(parsed)
