"""Changes that a field makes all the time, as a weekday or a season does."""

from typing import NamedTuple

from stream_logit.monitoring.alarm import Alarm

_ALARMS = 2
"""A fault and its repair are both news. A third such change soon after them is not."""
_LONGER = 4
_LARGER = 3


class Run(NamedTuple):
    """Changes of one kind in one field, each soon after the last."""

    changes: int
    last_event: int
    longest_gap: int
    largest: float


class Habits:
    def __init__(self) -> None:
        self._runs: dict[tuple[int, str], Run] = {}

    def note(self, place: int, change: Alarm) -> bool:
        """Add a change to its field's run, and tell whether it was to be expected."""
        key, size = (place, change.kind), _size(change)
        run = self._runs.get(key)
        if run is None or (run.changes > 1 and not _is_going(run, change.event)):
            self._runs[key] = Run(1, change.event, 0, size)
            return False
        gap = max(run.longest_gap, change.event - run.last_event)
        self._runs[key] = Run(run.changes + 1, change.event, gap, max(run.largest, size))
        return run.changes >= _ALARMS and size <= _LARGER * run.largest

    def restless(self, event: int) -> set[int]:
        """The places of the fields that are expected to change."""
        runs = self._runs.items()
        return {
            place for (place, _), run in runs if run.changes >= _ALARMS and _is_going(run, event)
        }

    def to_state(self) -> list[list]:
        return [[*key, *run] for key, run in self._runs.items()]

    def restore(self, state: list[list]) -> None:
        self._runs = {(place, kind): Run(*run) for place, kind, *run in state}


def _is_going(run: Run, event: int) -> bool:
    return event - run.last_event <= _LONGER * run.longest_gap


def _size(change: Alarm) -> float:
    """In the field's own unit, as its deviation may be different at each change."""
    return abs((change.after or 0.0) - (change.before or 0.0))
