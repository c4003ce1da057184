"""What the cluster says about some topics, asked once or kept fresh by a thread."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stream_logit.streams.kafka.protocols import Admin, KafkaError, Partition, Topic
from stream_logit.streams.options import SourceOptions

REFRESH_SECONDS = 1.0
OUTAGE_SECONDS = 4.0
"""A cluster that has not answered for this long is out."""

_PATIENCE_SECONDS = 20.0
"""Longer than a cluster takes to replace a dead broker as a leader."""
_PATIENCE_SECONDS_IF_DENIED = 3.0
"""A new ACL takes a moment to reach every broker."""


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    topics: dict[str, Topic]
    starts: dict[Partition, int]
    ends: dict[Partition, int]
    """As far as can be read: an open transaction hides all that follows its first record."""
    high_watermarks: dict[Partition, int]
    asked_at: float


def survey(admin: Admin, names: Sequence[str]) -> Survey:
    asked_at, topics = time.monotonic(), admin.describe(names)
    for name in names:
        if name not in topics:
            raise KafkaError(f"the topic {name!r} does not exist")
    partitions = [Partition(name, n) for name in names for n in range(topics[name].partitions)]
    starts, ends = (admin.offsets(partitions, end=end) for end in (False, True))
    high_watermarks = admin.offsets(partitions, end=True, committed=False)
    return Survey(topics, starts, ends, high_watermarks, asked_at)


def first_offsets(admin: Admin, found: Survey, options: SourceOptions) -> dict[Partition, int]:
    """Where a new state begins."""
    if not isinstance(start := options.start, str):
        return found.ends | patiently(lambda: admin.offsets_at(found.ends, start))
    offsets = dict(found.ends if start == "latest" else found.starts)
    for partition, end in found.ends.items():
        bookmark = options.bookmarks.get(str(partition))
        if bookmark and bookmark.topic_id == found.topics[partition.topic].id:
            offsets[partition] = min(max(bookmark.offset, found.starts[partition]), end)
    return offsets


def patiently[Result](request: Callable[[], Result]) -> Result:
    """Retry for a while: a topic may be new, or a broker may just have died."""
    start = time.monotonic()
    while True:
        try:
            return request()
        except KafkaError as error:
            is_denied = "authoriz" in str(error).lower()
            patience = _PATIENCE_SECONDS_IF_DENIED if is_denied else _PATIENCE_SECONDS
            if time.monotonic() - start > patience:
                raise
            time.sleep(0.1)


class Watcher:
    """A consumer's poll returns nothing both when idle and in an outage. This tells them apart."""

    def __init__(
        self, admin: Admin, names: Sequence[str], first: Survey, seconds: float = REFRESH_SECONDS
    ) -> None:
        self.latest = first
        self._admin = admin
        self._names, self._seconds = names, seconds
        self._asking_since: float | None = None
        self._failure: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="kafka-watcher", daemon=True)
        self._thread.start()

    def problem(self) -> str | None:
        since = self._asking_since
        if since is None or time.monotonic() - since < OUTAGE_SECONDS:
            return None
        return f"Kafka cannot be read: {self._failure or 'it does not answer'}"

    def close(self) -> None:
        """The admin client is closed by the thread, once any request has ended."""
        self._closing.set()
        self._thread.join(REFRESH_SECONDS)

    def _watch(self) -> None:
        while not self._closing.wait(self._seconds):
            self._asking_since = self._asking_since or time.monotonic()
            try:
                self.latest = survey(self._admin, self._names)
                self._asking_since = self._failure = None
            except Exception as error:  # Whatever went wrong, the next round may go right.
                self._failure = str(error)
                log.debug("Kafka did not describe %s: %s", self._names, error)
        self._admin.close()
