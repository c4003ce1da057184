"""Whether something that should keep arriving has stopped, judged by its own rhythm."""

import heapq

SHORTEST_STOP_SECONDS = 15.0
_MEMORY_SECONDS = 7 * 86_400.0
_KEPT_PAUSES = 10


class Arrivals:
    """A pause is usual once it has come three times in a week, as between hourly batches."""

    def __init__(self, count: int, now: float) -> None:
        self.count, self.last_at = count, now
        self._pauses: list[tuple[float, float]] = []  # Lengths and ends, longest first.

    def note(self, count: int, now: float) -> bool:
        """Tell whether any have arrived."""
        if count == self.count:
            return False
        kept = [pause for pause in self._pauses if now - pause[1] < _MEMORY_SECONDS]
        self._pauses = heapq.nlargest(_KEPT_PAUSES, [*kept, (now - self.last_at, now)])
        self.count, self.last_at = count, now
        return True

    def have_stopped(self, now: float) -> bool:
        usual = self._pauses[2][0] if len(self._pauses) > 2 else 0.0
        return now - self.last_at > max(SHORTEST_STOP_SECONDS, 2 * usual)
