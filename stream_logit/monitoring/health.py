"""One word on how the model is doing, and why."""

from typing import Literal, NamedTuple

from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.quality import Quality

_ENOUGH_LABELS = 200
# A change is news until both of these have passed.
_NEWS_EVENTS = 5000
_NEWS_SECONDS = 5.0


class Health(NamedTuple):
    status: Literal["starting", "healthy", "drifting", "degraded", "failing"]
    reason: str


def assess(
    progress: Progress, recent: Quality, worse_than_baseline: bool, news: Alarm | None
) -> Health:
    """The gravest verdict that applies."""
    if progress.problem:
        return Health("failing", progress.problem)
    if not progress.events and any(progress.rejected.values()):
        return Health("failing", "Every record so far was rejected.")
    if progress.doubt:
        return Health("degraded", f"{progress.doubt[:1].upper()}{progress.doubt[1:]}.")
    if news:
        return Health("drifting", news.message)
    if not progress.events:
        return Health("starting", "Waiting for the first event.")
    if recent.events < _ENOUGH_LABELS:
        return Health("starting", f"Too few labels to judge the model: {recent.events} so far.")
    losses = (
        f"Recent log loss is {recent.log_loss:.3f}, "
        f"against {recent.baseline_log_loss:.3f} for the base rate alone."
    )
    return Health("degraded" if worse_than_baseline else "healthy", losses)


def is_news(alarm: Alarm, events: int, now: float) -> bool:
    return events - alarm.event < _NEWS_EVENTS or now - alarm.time < _NEWS_SECONDS
