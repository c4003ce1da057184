"""Timing a recurring chore."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pacer:
    """Due `seconds` after it was last done, or later if it would take over `share` of the time."""

    def __init__(self, seconds: float, share: float) -> None:
        self._seconds, self._share = seconds, share
        self._last_cost, self._due_at = 0.0, -math.inf

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def doing(self) -> Iterator[None]:
        start_cpu = time.thread_time()
        yield
        # Waiting costs nothing, and one slow turn is no reason to slow down.
        cost = time.thread_time() - start_cpu
        self._due_at = time.monotonic() + max(
            self._seconds, min(cost, self._last_cost) / self._share
        )
        self._last_cost = cost
