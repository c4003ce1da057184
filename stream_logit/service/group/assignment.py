"""A worker's share of the events and labels, and of the events that wait."""

from collections.abc import Mapping
from contextlib import ExitStack, closing

from stream_logit.errors import StateError
from stream_logit.models.merge.evidence import events_per_exchange
from stream_logit.service.counts import Counts
from stream_logit.service.group.connection import GroupConnection
from stream_logit.service.group.ledger import IN_OFFSETS, UNUSABLE_STATE, Positions
from stream_logit.service.group.waiting_log import WaitingLog
from stream_logit.service.intake import Intake
from stream_logit.service.join.entries import Changes
from stream_logit.service.joining_intake import JoiningIntake
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import Reject
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.protocols import Message, Partition
from stream_logit.streams.kafka.reader import Position
from stream_logit.streams.kafka.share import TopicShare

Offsets = Mapping[Partition, int | None]


class Assignment:
    def __init__(self, settings: Settings, group: GroupConnection, resources: ExitStack) -> None:
        def open_share(address: str, decoder: EventDecoder) -> TopicShare:
            share = TopicShare(Address.parse(address), decoder, None, settings.reading)
            return resources.enter_context(closing(share))

        self._settings, self._group = settings, group
        self._events = open_share(settings.source, settings.decoder(group.ledger.model))
        self._labels = (
            open_share(settings.labels, settings.label_decoder()) if settings.labels else None
        )
        self._shares = [share for share in (self._events, self._labels) if share]
        self._unreadable: list[Reject] = []
        self._waiting = None
        if settings.label_wait is not None:
            topic = group.own_topic("waiting")
            self._waiting = WaitingLog(group.client, group.admin, topic, self._partition_counts())
            group.batch_bytes = min(group.batch_bytes, self._waiting.room)

    def take(self, committed: Offsets) -> Intake:
        """Read these partitions from their positions in the ledger, which must be up to date."""
        positions = self._starting_positions(committed)
        for share in self._shares:
            share.assign(positions)
        if not self._waiting:
            return Intake(self._events, self._settings.unlabelled)
        self._waiting.check_counts(self._partition_counts())
        self._unreadable = []
        entries = self._waiting.read({part.number for part in committed}, self._unreadable)
        room, earlier = self._waiting.room, self._group.ledger.earlier_schemas
        return JoiningIntake(
            self._settings, self._events, self._labels, entries, None, room, earlier
        )

    @property
    def is_first(self) -> bool:
        return self._group.first_partition in self.positions()

    def positions(self) -> dict[Partition, Position]:
        return {part: at for share in self._shares for part, at in share.own_positions.items()}

    def uncommitted_positions(self) -> Positions:
        known, own = self._group.ledger.positions, self.positions()
        changed = {str(part): at for part, at in own.items() if (known or {}).get(str(part)) != at}
        if known is not None or not own:
            return changed
        partitions = (part for share in self._shares for part in share.latest_survey.ends)
        return dict.fromkeys(map(str, partitions), IN_OFFSETS) | changed

    def unsent_rejects(self) -> list[Reject]:
        """The records of the group's own topics that are ours to send as dead letters."""
        name = str(self._group.log.partition)
        faults = self._group.ledger.unusable if self.is_first else []
        rejects = [Reject(name, offset, UNUSABLE_STATE, fault, b"") for offset, fault in faults]
        return rejects + [r for r in self._unreadable if r.offset >= self._offset(r.partition)]

    def lag(self, partitions: Offsets) -> dict[str, int]:
        """Counted from what is committed, so it grows while commits fail."""
        return {
            str(part): max(end - max(self._offset(part), found.starts[part]), 0)
            for found in (share.latest_survey for share in self._shares)
            for part, end in found.high_watermarks.items()
            if part in partitions
        }

    def is_group_at_end(self) -> bool:
        """Whether every partition is committed up to where it ended at this worker's start."""
        return all(
            max(self._offset(part), share.first_survey.starts[part]) >= end
            for share in self._shares
            for part, end in share.first_survey.ends.items()
        )

    def exchange_size(self, events_so_far: int) -> int:
        workers = len(self._events.latest_survey.ends) // max(len(self._events.own_positions), 1)
        return events_per_exchange(events_so_far, workers)

    def limit_steps(self, intake: Intake, size: int) -> None:
        for share in self._shares:
            share.batch_limit = size
        self._events.batch_limit = min(size, self.exchange_size(self._group.ledger.counts.events))
        if isinstance(intake, JoiningIntake):
            intake.waits_per_step = size

    def waiting_messages(self, intake: Intake, changes: Changes) -> list[Message]:
        if not (self._waiting and isinstance(intake, JoiningIntake)):
            return []
        self._waiting.check_pairs(intake.join)
        return self._waiting.messages(changes, intake.join)

    def _offset(self, partition: Partition | str) -> int:
        return (self._group.ledger.positions or {}).get(str(partition), IN_OFFSETS).offset

    def _starting_positions(self, committed: Offsets) -> dict[Partition, Position | None]:
        """Kafka's offsets, which expire, serve only where the ledger has no position."""
        known = self._group.ledger.positions
        positions = {part: None if at is None else Position(at) for part, at in committed.items()}
        inherited = []
        for partition in committed:
            position = IN_OFFSETS if known is None else known.get(str(partition))
            if position == IN_OFFSETS:
                inherited.append(partition)
            elif position:
                positions[partition] = position
        if not any(positions[partition] for partition in inherited):
            positions |= self._without_offsets(inherited)
        return positions

    def _without_offsets(self, partitions: list[Partition]) -> dict[Partition, Position]:
        """Either the group has read nothing yet, or Kafka has dropped its offsets."""
        ends = {
            part: end for share in self._shares for part, end in share.first_survey.ends.items()
        }
        if self._group.ledger.counts != Counts() and any(map(ends.get, partitions)):
            raise StateError(
                f"Kafka has dropped the offsets of the group {self._settings.group!r}, which an "
                "earlier release kept nowhere else; set them with kafka-consumer-groups.sh "
                "--reset-offsets (`stream-logit inspect` shows a worker's last positions), or "
                "start a new group, with --initial-model to keep what was learned"
            )
        is_late = self._settings.reading.start == "latest"
        return {part: Position(ends[part]) for part in partitions if is_late and part in ends}

    def _partition_counts(self) -> dict[str, int]:
        surveys = (share.latest_survey for share in self._shares)
        return {name: topic.partitions for found in surveys for name, topic in found.topics.items()}
