"""Rejects or odd values: in which fields, how common of late, and whether they still happen."""

import collections
from collections.abc import Mapping
from typing import Any, NamedTuple

# The recent share is the greater of those over these two spans.
_RECENT_RECORDS, _RECENT_SECONDS = 2000, 30.0
# A problem is over once both of these have passed without it, or else a great many records.
_QUIET_RECORDS, _QUIET_SECONDS, _MANY_RECORDS = 500, 10.0, 50_000

Causes = Mapping[str, Mapping[str, Any]]
"""By field, a `count` and the latest `example`."""


class DataProblem(NamedTuple):
    field: str
    total: int
    example: str
    last_at: float | None
    """None if it was last seen by an earlier process."""
    is_ongoing: bool


class _Totals(NamedTuple):
    time: float
    records: int
    bad: int


class DataProblems:
    def __init__(self, causes: Causes, records: int, now: float) -> None:
        self._causes = causes
        self._last_seen: dict[str, _Totals] = {}
        self._totals = collections.deque([_Totals(now, records, _total(causes))])

    def note(self, causes: Causes, records: int, now: float) -> None:
        totals, latest = self._totals, _Totals(now, records, _total(causes))
        changed = (field for field in causes if causes[field] != self._causes.get(field))
        self._last_seen |= dict.fromkeys(changed, latest)
        self._causes = causes
        if latest[1:] != totals[-1][1:]:
            totals.append(latest)
        while len(totals) > 1 and _is_past(totals[1], latest, _RECENT_RECORDS, _RECENT_SECONDS):
            totals.popleft()

    def recent(self) -> tuple[int, int]:
        """How many were bad, and out of how many records."""
        latest, oldest = self._totals[-1], self._totals[0]
        enough = (
            t for t in reversed(self._totals) if latest.records - t.records >= _RECENT_RECORDS
        )
        starts = oldest, next(enough, oldest)
        spans = [(latest.bad - start.bad, latest.records - start.records) for start in starts]
        return max(spans, key=lambda span: span[0] / max(span[1], 1))

    def listed(self, now: float) -> list[DataProblem]:
        """Those that still happen come first, and the commonest of them first."""
        latest, problems = self._totals[-1]._replace(time=now), []
        for field, cause in self._causes.items():
            seen = self._last_seen.get(field)
            is_over = not seen or _is_over(seen, latest)
            last_at = seen.time if seen else None
            problems.append(
                DataProblem(field, cause["count"], cause["example"], last_at, not is_over)
            )
        return sorted(problems, key=lambda problem: (not problem.is_ongoing, -problem.total))


def _total(causes: Causes) -> int:
    return sum(cause["count"] for cause in causes.values())


def _is_over(seen: _Totals, now: _Totals) -> bool:
    is_quiet = _is_past(seen, now, _QUIET_RECORDS, _QUIET_SECONDS)
    return is_quiet or now.records - seen.records >= _MANY_RECORDS


def _is_past(then: _Totals, now: _Totals, records: int, seconds: float) -> bool:
    return now.records - then.records >= records and now.time - then.time >= seconds
