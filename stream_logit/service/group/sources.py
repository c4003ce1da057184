"""A worker's share of the events and labels, and of the events that wait."""

from collections.abc import Mapping
from contextlib import ExitStack, closing

from stream_logit.models.merging import events_per_exchange
from stream_logit.service.group.connection import GroupConnection
from stream_logit.service.group.waiting_log import WaitingLog
from stream_logit.service.intake import Intake
from stream_logit.service.joining_intake import JoiningIntake
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import Fields
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.client import Message, Partition
from stream_logit.streams.kafka.share import TopicShare

Offsets = Mapping[Partition, int | None]


class GroupSources:
    def __init__(self, settings: Settings, group: GroupConnection, resources: ExitStack) -> None:
        def open_share(address: str, fields: Fields, types: object) -> TopicShare:
            share = TopicShare(
                Address.parse(address), fields, TopicShare.knowing(types), settings.reading
            )
            return resources.enter_context(closing(share))

        self._settings, self._first = settings, Partition(min(group.topics), 0)
        self._events = open_share(settings.source, settings.fields, group.ledger.field_types)
        self._labels = (
            open_share(settings.labels, settings.label_fields, None) if settings.labels else None
        )
        self._shares = [share for share in (self._events, self._labels) if share]
        self._waiting = None
        if settings.label_wait is not None:
            self._waiting = WaitingLog(
                group.client, group.admin, group.own_topic("waiting"), self._counts()
            )

    def take(self, committed: Offsets) -> Intake:
        for share in self._shares:
            share.take(committed)
        if not self._waiting:
            return Intake(self._events)
        self._waiting.check_counts(self._counts())
        entries = self._waiting.read({partition.number for partition in committed})
        clock = None
        # Event time comes back from the records. The wall clock goes on from the oldest wait.
        if not self._settings.fields.time and (ends := [e.deadline for e in entries if e.values]):
            clock = {"now": min(ends) - (self._settings.label_wait or 0)}
        return JoiningIntake(self._settings, self._events, self._labels, entries, clock)

    @property
    def is_first(self) -> bool:
        """Whether this worker holds the first partition, and so does what only one should."""
        return self._first in self.offsets()

    def offsets(self) -> dict[Partition, int]:
        return {part: offset for share in self._shares for part, offset in share.offsets.items()}

    def unread_partitions(self, committed: Offsets) -> list[Partition]:
        return [part for share in self._shares for part in share.unread_partitions(committed)]

    def exchange_size(self, events_so_far: int) -> int:
        workers = sum(self._events.partition_counts.values()) // max(len(self._events.offsets), 1)
        return events_per_exchange(events_so_far, workers)

    def limit_batches(self, size: int) -> None:
        self._events.batch_limit = size

    def waiting_messages(self, intake: Intake) -> list[Message]:
        if not (self._waiting and isinstance(intake, JoiningIntake)):
            return []
        self._waiting.check_pairs(intake.join.pairs)
        return self._waiting.messages(intake.join.take_changes())

    def _counts(self) -> dict[str, int]:
        return {name: n for share in self._shares for name, n in share.partition_counts.items()}
