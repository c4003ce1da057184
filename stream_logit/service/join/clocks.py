"""The time by which events wait for their labels."""

import math
import time

from stream_logit.arrays import Records
from stream_logit.native.compiling import batch_kernel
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

    def stamp(self, records: Records) -> None:
        self.catch_up(is_final=False)
        records["now"] = records["label_time"] = self.now
        records["event_time"] = time.time()

    def catch_up(self, is_final: bool) -> None:
        elapsed, self._read_at = time.monotonic() - self._read_at, time.monotonic()
        self.now = time.time() if is_final else min(self.now + 2 * min(elapsed, 0.5), time.time())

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
        self._wait = float(wait)

    def stamp(self, records: Records) -> None:
        """A record whose `event_time` is NaN gets the latest so far, or -inf if there is none."""
        present = time.time() + _CLOCK_SKEW
        self.now, self._leap = _follow(records, self.now, self._leap, self._wait, present)

    def catch_up(self, is_final: bool) -> None:
        """Nothing is left to read, so no record can contradict a leap."""
        if is_final or self._leap <= time.time() + _CLOCK_SKEW:
            self.now = max(self.now, self._leap)

    def to_state(self) -> State:
        return {"now": self.now, "leap": self._leap}


@batch_kernel
def _follow(
    records: Records, now: float, leap: float, wait: float, present: float
) -> tuple[float, float]:
    for record in records:
        time = record.event_time
        if math.isnan(time):
            time = max(now, leap)
        elif -math.inf < now <= present < time:
            leap = time
        else:
            now = max(now, leap) if leap - wait <= time else now
            now, leap = (now, time) if time > now + wait else (max(now, time), -math.inf)
        record.event_time, record.label_time, record.now = time, time, now
    return now, leap
