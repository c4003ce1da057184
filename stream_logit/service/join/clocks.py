"""The time by which events wait for their labels."""

import math
import time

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

    def start_batch(self) -> None:
        elapsed, self._read_at = time.monotonic() - self._read_at, time.monotonic()
        self.now = min(self.now + 2 * min(elapsed, 0.5), time.time())

    def stamp(self, record_time: float, is_label: bool) -> float:
        return self.now if is_label else time.time()

    def catch_up(self, is_final: bool) -> None:
        self.start_batch()
        if is_final:
            self.now = time.time()

    def to_state(self) -> State:
        return {"now": self.now}


class EventClock:
    """The time that the records tell. A source gives them in order of time.

    One wrong time could end every wait. So a leap of more than a wait counts only once the next
    record confirms it, and a time that has not come yet does not count.
    """

    def __init__(self, wait: float, state: State | None = None) -> None:
        self.now: float = state["now"] if state else -math.inf
        self._leap: float = state["leap"] if state else -math.inf
        self._wait, self._present = wait, math.inf

    def start_batch(self) -> None:
        self._present = time.time() + _CLOCK_SKEW

    def stamp(self, record_time: float, is_label: bool) -> float:
        """A record without a time gets the latest so far, or -inf if there is none yet."""
        if math.isnan(record_time):
            return max(self.now, self._leap)
        leap, self._leap = self._leap, -math.inf
        if -math.inf < self.now <= self._present < record_time:
            self._leap = record_time
            return record_time
        if leap - self._wait <= record_time:
            self.now = max(self.now, leap)
        if record_time > self.now + self._wait:
            self._leap = record_time
        else:
            self.now = max(self.now, record_time)
        return record_time

    def catch_up(self, is_final: bool) -> None:
        """Nothing is left to read, so no record can contradict a leap."""
        if is_final or self._leap <= time.time() + _CLOCK_SKEW:
            self.now = max(self.now, self._leap)

    def to_state(self) -> State:
        return {"now": self.now, "leap": self._leap}
