"""Where the loop leaves what HTTP threads read. They never touch the live model."""

import dataclasses
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stream_logit.models.learner import Learner
from stream_logit.monitoring.snapshot import Snapshot

HELD_UP_SECONDS = 5.0
STUCK_SECONDS = 600.0
"""Longer than any wait that ends by itself, of which a sink's for Kafka is the longest."""

_WATCH_SECONDS = 0.5

log = logging.getLogger(__name__)


class PublishedState:
    def __init__(self) -> None:
        self.scorer: Learner[Any] | None = None
        self.current_lag: Callable[[], dict[str, int]] = dict
        self._snapshot: Snapshot | None = None
        self._heartbeat_at = time.monotonic()

    def publish(self, snapshot: Snapshot, model: Learner[Any]) -> None:
        scorer = self.scorer
        if not scorer or scorer.version != model.version or scorer.schema is not model.schema:
            self.scorer = model.copy()
        self._snapshot = snapshot
        self.heartbeat()

    def heartbeat(self) -> None:
        self._heartbeat_at = time.monotonic()

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() - self._heartbeat_at > STUCK_SECONDS

    def snapshot(self) -> Snapshot | None:
        """The latest, or None while starting. A loop that is held up cannot say so itself."""
        snapshot, silence = self._snapshot, time.monotonic() - self._heartbeat_at
        if snapshot is None or silence < HELD_UP_SECONDS:
            return snapshot
        cause = snapshot.progress.problem or "reading, learning or writing is held up"
        problem = f"no progress for {silence:.0f} seconds; {cause}"
        progress = dataclasses.replace(snapshot.progress, problem=problem, lag=self.current_lag())
        health = snapshot.health.not_ready(problem, time.time() - silence)
        return dataclasses.replace(snapshot, progress=progress, health=health, events_per_second=0)


@contextmanager
def logging_problems(published: PublishedState) -> Iterator[None]:
    """Log each cause of not being ready once, and the recovery, even if the loop is held up."""
    done = threading.Event()

    def watch() -> None:
        logged: set[str | None] = set()
        while not done.wait(_WATCH_SECONDS):
            snapshot = published.snapshot()
            problem = snapshot.progress.problem if snapshot else None
            cause = problem and re.sub(r"\d+", "", problem)
            if problem and cause not in logged:
                log.warning("%s; waiting", problem)
                logged.add(cause)
            elif logged and not problem:
                log.info("reading again")
                logged.clear()

    threading.Thread(target=watch, name="readiness", daemon=True).start()
    try:
        yield
    finally:
        done.set()
