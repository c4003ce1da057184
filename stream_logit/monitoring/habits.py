"""Changes that a field makes all the time, as a weekday or a season does."""

import math
from typing import NamedTuple

from stream_logit.monitoring.alarm import KINDS, Alarm

WANDERING = 3.0
"""Blocks that vary this many times more than they would have a cycle or sessions in them."""

_ALARMS = 2
"""A fault and its repair are both news. A third such change soon after them is not."""
_LONGER = 4
_LARGER = 3
_PERIOD_SLACK = 1.5


class Run(NamedTuple):
    """Changes of one kind in one field, each soon after the last."""

    changes: int
    last_event: int
    longest_gap: int
    largest: float
    least_dispersion: float = math.inf
    pause: int = 0
    """The gap that ended the run before this one."""


class Habits:
    def __init__(self) -> None:
        self._runs: dict[tuple[int, str], Run] = {}

    def note(self, place: int, change: Alarm, dispersion: float) -> bool:
        """Add a change to its field's run, and tell whether it was to be expected.

        `dispersion` is how much the field's blocks have lately varied.
        """
        key, size = (place, change.kind), _size(change)
        run = self._runs.get(key)
        gap = change.event - run.last_event if run else 0
        if run is None or not _is_continued(run, change.event, dispersion):
            self._runs[key] = Run(1, change.event, 0, size, dispersion, gap)
            return False
        self._runs[key] = Run(
            changes=run.changes + 1,
            last_event=change.event,
            longest_gap=max(run.longest_gap, gap),
            largest=max(run.largest, size),
            least_dispersion=min(run.least_dispersion, dispersion),
            pause=run.pause,
        )
        return run.changes >= _ALARMS and size <= _LARGER * run.largest

    def is_restless(self, place: int, event: int, dispersion: float) -> bool:
        """Whether a field is expected to change."""
        runs = filter(None, (self._runs.get((place, kind)) for kind in KINDS))
        return any(run.changes >= _ALARMS and _is_continued(run, event, dispersion) for run in runs)

    def to_state(self) -> list[list]:
        return [[*key, *run] for key, run in self._runs.items()]

    def restore(self, state: list[list]) -> None:
        self._runs = {(place, kind): Run(*run) for place, kind, *run in state}


def _is_continued(run: Run, event: int, dispersion: float) -> bool:
    # A short peak is two changes close together, and the same long pause every day.
    is_periodic = run.pause / _PERIOD_SLACK <= event - run.last_event <= run.pause * _PERIOD_SLACK
    # The tests take a quick cycle for the field's usual variation, and seldom find its changes.
    has_wandered = dispersion > WANDERING * max(run.least_dispersion, 1.0)
    return run.changes == 1 or _is_going(run, event) or is_periodic or has_wandered


def _is_going(run: Run, event: int) -> bool:
    return event - run.last_event <= _LONGER * run.longest_gap


def _size(change: Alarm) -> float:
    """In the field's own unit, as its deviation may be different at each change."""
    return abs((change.after or 0.0) - (change.before or 0.0))
