"""A snapshot, arranged as the page draws it."""

import time
from typing import Any

from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.history import Point
from stream_logit.monitoring.names import printable, valid
from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.monitoring.summary import figures

Json = dict[str, Any]

_FIGURES = [name for name in Point._fields if name != "bands"]
_MOST_GAPS = 100


def view(snapshot: Snapshot) -> Json:
    progress, health, columns = snapshot.progress, snapshot.health, snapshot.alarmed_columns()
    return {
        "now": time.time(),
        "source": valid(progress.source),
        "group": progress.group and valid(progress.group),
        "model": snapshot.model,
        "features": snapshot.features,
        "status": health.status,
        "reason": valid(health.reason),
        "since": health.since,
        "failures": [f._replace(reason=valid(f.reason))._asdict() for f in health.failures],
        "events": progress.events,
        "group_events": progress.group_events,
        "learned": progress.learned,
        "events_per_second": snapshot.events_per_second,
        "lag": sum(progress.lag.values()) if progress.lag else None,
        "skipped": progress.skipped,
        "waiting": progress.waiting if progress.label_outcomes else None,
        "label_outcomes": {name: n for name, n in progress.label_outcomes.items() if n},
        "checkpointed_at": progress.checkpointed_at,
        "labelled_at": health.labelled_at,
        "recent": figures(snapshot.recent),
        "problems": [
            problem._replace(example=valid(problem.example))._asdict() | {"is_reject": is_reject}
            for is_reject, problems in ((True, health.rejects), (False, health.odd_values))
            for problem in problems
        ],
        "gaps": [g._replace(field=valid(g.field))._asdict() for g in snapshot.gaps[-_MOST_GAPS:]],
        "alarm_count": sum(snapshot.alarm_counts.values()),
        "alarms": [_alarm(alarm, columns.get(alarm)) for alarm in reversed(snapshot.alarms)],
        "history": {
            name: [getattr(point, name) for point in snapshot.history] for name in _FIGURES
        },
    }


def _alarm(alarm: Alarm, column: int | None) -> Json:
    return {
        "event": alarm.event,
        "time": alarm.time,
        "kind": alarm.kind,
        "subject": "base rate" if alarm.feature is None else valid(alarm.feature),
        "column": column,
        "label": None if alarm.label is None else printable(alarm.label),
        "direction": alarm.direction,
        "message": alarm.message,
    }
