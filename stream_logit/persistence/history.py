"""A state's history: copies of its checkpoints, the fewer the older they are.

Each has a small file beside it that describes it, and counts only once that is written.
"""

import logging
import threading
import time
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from stream_logit.errors import StateError
from stream_logit.persistence import archive
from stream_logit.persistence.archive import State
from stream_logit.persistence.checkpoints import CHECKPOINT

DEFAULT_BYTES = 10**9
INTERVAL_SECONDS = 60.0

_MOST_ENTRIES = 100
_LATEST_ENTRIES = 10
"""These do not expire."""
_OLDEST_SECONDS = 30 * 86400.0
_SNAPSHOT, _ENTRY = ".snapshot", ".entry"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HistoryEntry:
    milliseconds: int
    model_version: int
    events: int
    learned: int
    weight: float
    loss_sum: float
    """With `weight`, over the life of the state."""
    note: str
    """What is about to change the model, or just has. Such entries are the last to be dropped."""

    @property
    def time(self) -> str:
        return iso_time(self.milliseconds / 1000)


class History:
    def __init__(self, folder: Path, most_bytes: float = DEFAULT_BYTES) -> None:
        self._state, self._folder, self.most_bytes = folder, folder / "history", most_bytes
        self.entries: list[HistoryEntry] = []
        """Oldest first."""
        for path in sorted(self._folder.glob(f"*{_ENTRY}")):
            try:
                self.entries.append(HistoryEntry(**archive.read(path)))
            except (FileNotFoundError, StateError) as error:
                log.warning("leaving out a snapshot: %s", error)
        self._last = self.entries[-1] if self.entries else None
        self._lock = threading.RLock()

    def path(self, entry: HistoryEntry) -> Path:
        return self._folder / f"{entry.time.replace(':', '')}{_SNAPSHOT}"

    def sizes(self) -> dict[HistoryEntry, int]:
        with self._lock:
            return {e: self.path(e).stat().st_size for e in self.entries if self.path(e).exists()}

    def read(self, entry: HistoryEntry) -> bytes | None:
        """None if it was not kept, or has been dropped since."""
        with self._lock:
            return self.path(entry).read_bytes() if entry in self.entries else None

    def at(self, seconds: float) -> HistoryEntry:
        """The latest that is no later."""
        if not self.entries:
            raise StateError(f"{self._state} has no history")
        earlier = [entry for entry in self.entries if entry.milliseconds <= round(1000 * seconds)]
        if not earlier:
            raise StateError(
                f"{self._state} has no snapshot as early as {iso_time(seconds)}; "
                f"the oldest is from {self.entries[0].time}"
            )
        return earlier[-1]

    def is_due(self, model_version: int, *, at_stop: bool) -> bool:
        if not self._last:
            return True
        has_waited = time.time() - self._last.milliseconds / 1000 >= INTERVAL_SECONDS
        return model_version != self._last.model_version and (at_stop or has_waited)

    def add(self, checkpoint: State, model_version: int, note: str = "") -> HistoryEntry:
        """Copy the folder's checkpoint, which must be this one. The caller holds the folder."""
        now = max(int(1000 * time.time()), self._last.milliseconds + 1 if self._last else 0)
        summary, (weight, loss) = checkpoint["summary"], checkpoint["loss_sums"]
        entry = HistoryEntry(
            now, model_version, summary["events"], summary["learned"], weight, loss, note
        )
        data = (self._state / CHECKPOINT).read_bytes()
        if 0 < self.most_bytes < len(data):
            log.warning("no snapshot is kept, as one is larger than --history-size")
        self.insert(entry, data)
        return entry

    def insert(self, entry: HistoryEntry, checkpoint: bytes) -> None:
        """Any thread may call it."""
        with self._lock:
            if len(checkpoint) <= self.most_bytes and entry not in self.entries:
                self._folder.mkdir(exist_ok=True)
                archive.write_bytes(self.path(entry), [checkpoint])
                archive.write(self.path(entry).with_suffix(_ENTRY), asdict(entry))
                self.entries = sorted([*self.entries, entry], key=lambda each: each.milliseconds)
            self._last = max(self._last or entry, entry, key=lambda each: each.milliseconds)
            self._thin(int(1000 * time.time()))

    def _thin(self, now: int) -> None:
        self.entries = thinned(self.sizes(), now, self.most_bytes)
        kept = {self.path(entry).stem for entry in self.entries}
        for path in sorted(self._folder.glob("*"), key=lambda path: path.suffix != _ENTRY):
            if path.suffix in (_ENTRY, _SNAPSHOT, ".partial") and path.stem not in kept:
                path.unlink()


def thinned(sizes: dict[HistoryEntry, int], now: int, most_bytes: float) -> list[HistoryEntry]:
    """Drop the entry that leaves the smallest gap for its age, until the rest fit."""
    entries = list(sizes)
    while len(entries) > _LATEST_ENTRIES and now - entries[0].milliseconds > 1000 * _OLDEST_SECONDS:
        del entries[0]

    def worth(i: int) -> tuple[bool, bool, bool, float]:
        times = [entry.milliseconds for entry in entries[max(i - 1, 0) : i + 2]]
        gap = (times[-1] - times[0]) / (max(now - times[0], 0) + 1000 * INTERVAL_SECONDS)
        return i == len(entries) - 1, bool(entries[i].note), i == 0, gap

    while len(entries) > _MOST_ENTRIES or sum(map(sizes.__getitem__, entries)) > most_bytes:
        del entries[min(range(len(entries)), key=worth)]
    return entries


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
