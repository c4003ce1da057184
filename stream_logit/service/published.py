"""Where the loop leaves what HTTP threads read. They never touch the live model."""

import dataclasses
import time
from typing import Any, NamedTuple

from stream_logit.models.learner import Learner
from stream_logit.monitoring.health import Health
from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.streams.contract import Decoder

HELD_UP_SECONDS = 5.0
STUCK_SECONDS = 600.0
"""Longer than any wait that ends by itself, of which a sink's for Kafka is the longest."""


class Scorer(NamedTuple):
    model: Learner[Any]
    decoder: Decoder


class PublishedState:
    def __init__(self) -> None:
        self.scorer: Scorer | None = None
        self._snapshot: Snapshot | None = None
        self._heartbeat_at = time.monotonic()

    def publish(self, snapshot: Snapshot, model: Learner[Any], decoder: Decoder) -> None:
        if not self.scorer or self.scorer.model.n_learned != model.n_learned:
            self.scorer = Scorer(model.copy(), decoder)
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
        problem = f"no progress for {silence:.0f} seconds; an output or Kafka may not be answering"
        progress = dataclasses.replace(snapshot.progress, problem=problem)
        health = Health("failing", problem)
        return dataclasses.replace(snapshot, progress=progress, health=health, events_per_second=0)
