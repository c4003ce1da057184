"""A thread that fetches the snapshots which a worker's folder lacks, and publishes its own."""

import logging
import queue
import threading
import time
from contextlib import closing

from stream_logit.errors import StreamLogitError
from stream_logit.persistence.history import INTERVAL_SECONDS, History, HistoryEntry, thinned
from stream_logit.service.group.connection import GroupConnection
from stream_logit.service.group.history_topic import HistoryTopic, Listing
from stream_logit.streams.kafka.protocols import KafkaError

_STOP_SECONDS = 5.0

log = logging.getLogger(__name__)


class HistorySharing:
    """A failure costs only copies of snapshots."""

    def __init__(self, group: GroupConnection, history: History) -> None:
        self._topic = HistoryTopic(group.client, group.own_topic("history"), group.ledger.lineage)
        self._history, self._known = history, history.entries
        self._queue: queue.SimpleQueue[tuple[HistoryEntry, bytes] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="history", daemon=True)
        self._thread.start()

    def publish(self, entry: HistoryEntry) -> None:
        """In an outage, only the snapshots with a note pile up."""
        is_wanted = entry.note or self._queue.qsize() < 2
        if is_wanted and self._thread.is_alive() and (checkpoint := self._history.read(entry)):
            self._queue.put((entry, checkpoint))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(_STOP_SECONDS)

    def _work(self) -> None:
        topic, history = self._topic, self._history
        try:
            with closing(topic.client.admin()) as admin:
                for entry, checkpoint in topic.read(admin, self._lacking(topic.open(admin))):
                    history.insert(entry, checkpoint)
                while snapshot := self._queue.get():
                    try:
                        topic.write(admin, *snapshot, history.most_bytes)
                    except KafkaError as error:
                        log.warning("a snapshot is only in this worker's folder: %s", error)
        except (StreamLogitError, OSError) as error:
            log.warning("this worker does not share the group's history: %s", error)

    def _lacking(self, listings: list[Listing]) -> list[Listing]:
        """Without those of which it took its own, and those that it would drop at once."""
        others = [
            each for each in listings if not any(_is_alike(each.entry, e) for e in self._known)
        ]
        sizes = {each.entry: each.size for each in others} | self._history.sizes()
        sizes = dict(sorted(sizes.items(), key=lambda item: item[0].milliseconds))
        kept = thinned(sizes, int(1000 * time.time()), self._history.most_bytes)
        return [each for each in others if each.entry in kept]


def _is_alike(one: HistoryEntry, other: HistoryEntry) -> bool:
    is_near = abs(one.milliseconds - other.milliseconds) < 1000 * INTERVAL_SECONDS / 2
    is_same = one.model_version == other.model_version
    return one.note == other.note and (is_same or (is_near and not one.note))
