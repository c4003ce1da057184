"""What the loop reports about itself, for metrics, the dashboard and the closing summary."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Progress:
    """Counts are totals over the life of the state."""

    source: str
    events: int = 0
    learned: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    """By reason."""
    rejected_fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Like `odd_values`. A record with no one field at fault goes by its reason, in brackets."""
    skipped: int = 0
    """Records that left the topic before they were read."""
    deletes: int = 0
    odd_values: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By field, their `count` and the latest `example`."""
    label_outcomes: dict[str, int] = field(default_factory=dict)
    """What became of late labels and the events that waited for them, by outcome."""
    waiting: int = 0
    lag: dict[str, int] = field(default_factory=dict)
    checkpointed_at: float | None = None
    """Unix time of the last checkpoint, or of the start if none is written yet. None: no state."""
    problem: str | None = None
    """Why the service is not ready."""
    doubt: str | None = None
    """Why the stream cannot be what the user meant."""
    group: str | None = None
    group_events: int = 0
    """The other counts are then this worker's own."""

    @property
    def records(self) -> int:
        return self.events + sum(self.rejected.values())
