"""The simulated payments, as they fall due."""

import itertools
import math
import time
from typing import Any

from stream_logit.demo.payments import payments

_MOST_AT_ONCE = 5000
_TICK_SECONDS = 0.05


class Feed:
    """Its clock starts at the first `take`, so a slow start loses none of the stream."""

    def __init__(self, rate: float, duration: float | None = None) -> None:
        self.taken = 0
        self.finished = False
        self._rate = rate
        self._duration = math.inf if duration is None else duration
        self._payments = payments()
        self._started_at: float | None = None

    @property
    def backlog(self) -> int:
        return math.ceil(self._rate * self._elapsed()) - self.taken

    def take(self) -> list[dict[str, Any]]:
        """The payments that are due, after a short wait unless the reader is behind."""
        if self._started_at is None:
            self._started_at = time.monotonic()
        if self.backlog < _MOST_AT_ONCE:
            time.sleep(_TICK_SECONDS)
        self.finished = self._elapsed() >= self._duration
        due = list(itertools.islice(self._payments, min(self.backlog, _MOST_AT_ONCE)))
        self.taken += len(due)
        return due

    def fraction_done(self) -> float | None:
        return self._elapsed() / self._duration if 0 < self._duration < math.inf else None

    def _elapsed(self) -> float:
        if self._started_at is None:
            return 0.0
        return min(time.monotonic() - self._started_at, self._duration)
