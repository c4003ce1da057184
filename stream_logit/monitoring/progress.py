"""What the loop reports about itself, for metrics, the dashboard and the closing summary."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Progress:
    """Counts are totals over the life of the state."""

    source: str
    events: int = 0
    learned: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    """By reason."""
    skipped: int = 0
    """Records that left the topic before they were read."""
    label_outcomes: dict[str, int] = field(default_factory=dict)
    """What became of late labels and the events that waited for them, by outcome."""
    waiting: int = 0
    lag: dict[str, int] = field(default_factory=dict)
    checkpointed_at: float | None = None
    """Unix time of the last checkpoint, or of the start if none is written yet. None: no state."""
    problem: str | None = None
    """Why the service is not ready."""
