"""A bounded record of the model's life, for charts."""

from typing import NamedTuple

import numpy as np

CAPACITY = 300


class Band(NamedTuple):
    """A weight at one moment, in the user's units."""

    feature: str
    label: str | None
    mean: float
    std: float | None


class Point(NamedTuple):
    time: float
    events: int
    """On the same count as `Alarm.event`."""
    events_per_second: float
    lag: int | None
    log_loss: float | None
    baseline_log_loss: float | None
    kl: float | None
    uncertainty: float | None
    weights: tuple[Band, ...]
    """Those that mattered most then, so a weight's line may have gaps."""


History = tuple[Point, ...]


def extended(history: History, point: Point) -> History:
    """The history with one more point, thinned so that recent points lie closest together."""
    if len(history) >= 2 and history[-2].events == point.events:
        history = history[:-1]  # Two points describe an idle spell of any length.
    history = (*history, point)
    if len(history) <= CAPACITY:
        return history
    events = np.array([point.events for point in history], float)
    gap_if_dropped = events[2:] - events[:-2]
    age = events[-1] - events[:-2] + 1
    drop = 1 + int(np.argmin(gap_if_dropped / np.sqrt(age)))
    return history[:drop] + history[drop + 1 :]


def from_lists(points: list[list]) -> History:
    """Rebuild a history that was saved as JSON."""
    return tuple(
        Point._make([*figures, tuple(map(Band._make, weights))]) for *figures, weights in points
    )
