"""A snapshot, arranged as the page draws it."""

import time
from typing import Any

from stream_logit.models.intervals import deviations
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.history import Band, Point
from stream_logit.monitoring.names import printable
from stream_logit.monitoring.snapshot import Snapshot, Weight

Json = dict[str, Any]

_DEVIATIONS = deviations(0.95)
_FIGURES = [name for name in Point._fields if name != "weights"]


def view(snapshot: Snapshot) -> Json:
    progress, recent, saved_at = (
        snapshot.progress,
        snapshot.recent,
        snapshot.progress.checkpointed_at,
    )
    return {
        "source": _valid(progress.source),
        "model": snapshot.model,
        "features": snapshot.features,
        "classes": len(snapshot.classes),
        "status": snapshot.health.status,
        "reason": _valid(snapshot.health.reason),
        "events": progress.events,
        "learned": progress.learned,
        "events_per_second": snapshot.events_per_second,
        "lag": sum(progress.lag.values()) if progress.lag else None,
        "rejected": {reason: count for reason, count in progress.rejected.items() if count},
        "odd_values": progress.odd_values,
        "skipped": progress.skipped,
        "waiting": progress.waiting if progress.label_outcomes else None,
        "checkpoint_age": None if saved_at is None else max(0.0, time.time() - saved_at),
        "recent": {
            "events": recent.events,
            "log_loss": recent.log_loss,
            "baseline_log_loss": recent.baseline_log_loss,
            "accuracy": recent.accuracy,
            "auc": recent.auc and recent.auc.value,
        },
        "calibration": [
            {
                "predicted": bin.predicted,
                "observed": bin.observed.value,
                "share": bin.share,
            }
            for bin in recent.calibration
        ],
        "alarm_count": sum(snapshot.alarm_counts.values()),
        "alarms": [_alarm(alarm) for alarm in reversed(snapshot.alarms)],
        "history": {
            name: [getattr(point, name) for point in snapshot.history] for name in _FIGURES
        },
        "weights": _weights(snapshot),
    }


def _alarm(alarm: Alarm) -> Json:
    return {
        "event": alarm.event,
        "time": alarm.time,
        "subject": "base rate" if alarm.feature is None else printable(alarm.feature),
        "direction": alarm.direction,
        "message": alarm.message,
    }


def _weights(snapshot: Snapshot) -> list[Json]:
    """Those that the history is recording have a `past`, with an entry for each of its points."""
    points = [{(b.feature, b.label): b for b in point.weights} for point in snapshot.history]
    rows = []
    for weight in snapshot.ranked_weights():
        key = weight.feature, weight.label
        is_recorded = points and key in points[-1]
        rows.append(
            {
                "feature": weight.feature,
                "label": weight.label,
                "scale": weight.scale,
                "is_intercept": weight.is_intercept,
                "alarmed": weight.alarmed,
                "now": _estimate(weight),
                "past": [_estimate(point.get(key)) for point in points] if is_recorded else None,
            }
        )
    return rows


def _estimate(weight: Weight | Band | None) -> tuple[float, float | None] | None:
    """The mean, and how far its 95% credible interval reaches on each side."""
    return weight and (weight.mean, None if weight.std is None else _DEVIATIONS * weight.std)


def _valid(text: str) -> str:
    """A file's name may hold bytes that are not Unicode."""
    return text.encode(errors="backslashreplace").decode()
