"""A bounded record of the model's life, for charts."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Records
from stream_logit.monitoring.catalogue import Weight
from stream_logit.monitoring.names import printable
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name

CAPACITY = 300

# A weight as it is shown. It goes by a checksum of its name, as a term's column is reused.
BAND = np.dtype([("key", "u4"), ("mean", "f4"), ("std", "f4")])


class Point(NamedTuple):
    time: float
    events: int
    """On the same count as `Alarm.event`."""
    events_per_second: float
    lag: int | None
    gain: float | None
    gain_margin: float | None
    incumbent_gain: float | None
    """Ours over the incumbent."""
    kl: float | None
    bands: Records
    """Of the weights that were shortlisted then, by key."""


History = tuple[Point, ...]


def bands(weights: Sequence[Weight]) -> Records:
    found = np.empty(len(weights), BAND)
    found["key"] = [*map(weight_key, weights)]
    with np.errstate(over="ignore"):
        found["mean"] = np.array([weight.shown_mean for weight in weights])
        found["std"] = np.array([weight.shown_std for weight in weights], float)
    return found[np.argsort(found["key"])]


def past(history: History, weights: Sequence[Weight]) -> Floats:
    """For each weight, its mean and its deviation at each point, or NaN."""
    keys = np.array([*map(weight_key, weights)], np.uint32)
    table = np.full((len(keys), 2, len(history)), np.nan)
    for i, point in enumerate(history):
        if len(point.bands):
            found = point.bands.take(point.bands["key"].searchsorted(keys), mode="clip")
            table[:, :, i] = np.where(found["key"] == keys, [found["mean"], found["std"]], np.nan).T
    return table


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


def to_state(history: History) -> State:
    state = {name: [getattr(point, name) for point in history] for name in Point._fields[:-1]}
    joined = np.frombuffer(b"".join(point.bands.tobytes() for point in history), BAND)
    return state | {"bands": joined, "sizes": [len(point.bands) for point in history]}


def from_state(state: State) -> History:
    parts = np.split(by_name(state["bands"], BAND), np.cumsum(state["sizes"], dtype=int))[:-1]
    return tuple(map(Point, *(state[name] for name in Point._fields[:-1]), parts, strict=True))


def weight_key(weight: Weight) -> int:
    return zlib.crc32(f"{printable(weight.feature)}\0{weight.label}".encode())
