"""A histogram of the time that batches take."""

import bisect
from dataclasses import dataclass

BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


@dataclass(frozen=True)
class Latency:
    counts: tuple[int, ...] = (0,) * (len(BOUNDS) + 1)
    """Batches by the first of `BOUNDS` that they did not exceed. The last count is of the rest."""
    seconds: float = 0.0

    def including(self, seconds: float) -> Latency:
        counts = list(self.counts)
        counts[bisect.bisect_left(BOUNDS, seconds)] += 1
        return Latency(tuple(counts), self.seconds + seconds)
