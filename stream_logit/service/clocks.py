"""The time by which events wait for their labels."""

import math
import time
from collections.abc import Iterable

from stream_logit.models.archive import State

_DAY = 86_400.0


class WallClock:
    """Records are stamped as they are read.

    Waits run out by a clock that stands still while the service is down or cut off, and catches up
    once the backlog is read. Otherwise events would expire with their labels still unread.
    """

    def __init__(self, state: State | None = None) -> None:
        self.now: float = state["now"] if state else time.time()
        self._read_at = time.monotonic()

    def start_batch(self, partition: str, backlogs: Iterable[str]) -> None:
        elapsed, self._read_at = time.monotonic() - self._read_at, time.monotonic()
        self.now = min(self.now + min(elapsed, 1.0), time.time())

    def stamp(self, record_time: float, is_label: bool) -> float:
        return self.now if is_label else time.time()

    def stamp_ahead(self, partition: str, record_time: float) -> float:
        """The time of a label from a source of labels, which is read ahead of the events."""
        return -math.inf

    def catch_up(self) -> None:
        self.now = time.time()

    def to_state(self) -> State:
        return {"now": self.now}


class EventClock:
    """The time that the records tell: no further than any partition with a backlog has got."""

    def __init__(self, wait: float, state: State | None = None) -> None:
        self.now: float = state["now"] if state else -math.inf
        self._reached: dict[str, float] = dict(state["reached"]) if state else {}
        self._longest_leap = max(100 * wait, _DAY)
        self._partition, self._ceiling = "", math.inf

    def start_batch(self, partition: str, backlogs: Iterable[str]) -> None:
        others = (self._reached.get(other, -math.inf) for other in backlogs if other != partition)
        self._partition, self._ceiling = partition, min(others, default=math.inf)

    def stamp(self, record_time: float, is_label: bool) -> float:
        """A record without a believable time gets that of its partition."""
        reached = self._reached.get(self._partition, self.now)
        if math.isnan(record_time) or self._is_absurd(record_time, reached):
            return reached if reached > -math.inf else math.inf
        self._reached[self._partition] = reached = max(reached, record_time)
        self.now = max(self.now, min(reached, self._ceiling))
        return record_time

    def stamp_ahead(self, partition: str, record_time: float) -> float:
        if math.isnan(record_time):
            self._reached[partition] = math.inf  # It cannot say how far it has got.
            return -math.inf
        self._reached[partition] = max(self._reached.get(partition, -math.inf), record_time)
        return record_time

    def catch_up(self) -> None:
        pass

    def to_state(self) -> State:
        return {"now": self.now, "reached": self._reached}

    def _is_absurd(self, record_time: float, reached: float) -> bool:
        """One record from the far future would end every wait, then and afterwards."""
        return (
            record_time - self._longest_leap > reached > -math.inf
            and record_time > time.time() + _DAY
        )
