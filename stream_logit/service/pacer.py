"""Timing a recurring chore."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pacer:
    """Due every `seconds`, or less often if the chore would take over `share` of the time."""

    def __init__(self, seconds: float, share: float) -> None:
        self._seconds, self._share = seconds, share
        self._last_cost, self._due_at = 0.0, -math.inf

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def doing(self) -> Iterator[None]:
        start, start_cpu = time.monotonic(), time.thread_time()
        yield
        # Waiting costs nothing, and one slow turn is no reason to slow down.
        cost = time.thread_time() - start_cpu
        self._due_at = start + max(self._seconds, min(cost, self._last_cost) / self._share)
        self._last_cost = cost
