"""The time by which events wait for their labels."""

import math
import time
from collections.abc import Iterable

from stream_logit.persistence.archive import State

_CLOCK_SKEW = 300.0


class WallClock:
    """Events are stamped as they are read.

    Waits run out by a clock that stands still while the service is down or cut off, as labels are
    then held up too. Afterwards it runs at double speed until it is right again.
    """

    def __init__(self, state: State | None = None) -> None:
        self.now: float = state["now"] if state else time.time()
        self._read_at = time.monotonic()

    def start_batch(self, partition: str, backlogs: Iterable[str]) -> None:
        self._tick()

    def stamp(self, record_time: float, is_label: bool) -> float:
        return self.now if is_label else time.time()

    def stamp_ahead(self, partition: str, record_time: float) -> float:
        """The time of a label from a source of labels, which is read ahead of the events."""
        return -math.inf

    def catch_up(self, is_final: bool) -> None:
        self._tick()
        if is_final:
            self.now = time.time()

    def to_state(self) -> State:
        return {"now": self.now}

    def _tick(self) -> None:
        elapsed, self._read_at = time.monotonic() - self._read_at, time.monotonic()
        self.now = min(self.now + 2 * min(elapsed, 0.5), time.time())


class EventClock:
    """The time that the records tell: no further than any partition with a backlog has got.

    One wrong time could end every wait. So a leap of more than a wait counts only once the next
    record bears it out, and a time that has not come yet does not count.
    """

    def __init__(self, wait: float, state: State | None = None) -> None:
        self.now: float = state["now"] if state else -math.inf
        self._reached: dict[str, float] = dict(state["reached"]) if state else {}
        self._leaps: dict[str, float] = dict(state["leaps"]) if state else {}
        self._labels_reached: dict[str, float] = {}
        self._wait, self._partition, self._ceiling, self._present = wait, "", math.inf, math.inf

    def start_batch(self, partition: str, backlogs: Iterable[str]) -> None:
        reached = self._reached | self._labels_reached
        others = (reached.get(other, -math.inf) for other in backlogs if other != partition)
        self._partition, self._ceiling = partition, min(others, default=math.inf)
        self._present = time.time() + _CLOCK_SKEW

    def stamp(self, record_time: float, is_label: bool) -> float:
        """A record without a time gets that of its partition, or -inf if there is none yet."""
        partition = self._partition
        reached = self._reached.get(partition, -math.inf)
        if math.isnan(record_time):
            return max(reached, self._leaps.get(partition, reached))
        if -math.inf < reached <= self._present < record_time:
            self._leaps[partition] = record_time
            return record_time
        leap = self._leaps.pop(partition, -math.inf)
        if leap - self._wait <= record_time:
            reached = max(reached, leap)
        if record_time > reached + self._wait:
            self._leaps[partition] = record_time
        else:
            reached = max(reached, record_time)
        self._reached[partition] = reached
        self.now = max(self.now, min(reached, self._ceiling))
        return record_time

    def stamp_ahead(self, partition: str, record_time: float) -> float:
        is_timed = not math.isnan(record_time)
        reached = record_time if is_timed else math.inf  # Without times, it holds nothing back.
        self._labels_reached[partition] = max(self._labels_reached.get(partition, reached), reached)
        return record_time if is_timed else -math.inf

    def catch_up(self, is_final: bool) -> None:
        """Nothing is left to read, so no record can contradict a leap or hold time back."""
        latest = math.inf if is_final else time.time() + _CLOCK_SKEW
        leaps = (leap for leap in self._leaps.values() if leap <= latest)
        self.now = max([self.now, *leaps, *self._reached.values()])

    def to_state(self) -> State:
        return {"now": self.now, "reached": self._reached, "leaps": self._leaps}
