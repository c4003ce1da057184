"""Drift alarms beside river's detectors: delay, naming and false alarms.

python -m benchmarks.drift [DATA_FOLDER]
"""

import itertools
import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from river import drift
from scipy.special import softmax

from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    SGDLogisticRegression,
    SGDSoftmaxRegression,
)
from stream_logit.models.learner import Learner
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.monitor import Monitor

BINARY = (BayesianLogisticRegression, SGDLogisticRegression)
MULTINOMIAL = (BayesianSoftmaxRegression, SGDSoftmaxRegression)
PEERS = {"ADWIN": drift.ADWIN, "DDM": drift.binary.DDM, "Page-Hinkley": drift.PageHinkley}

EVENTS_AFTER_CHANGE = 20_000
RUNS = 40
SHUFFLES = 5
BATCH = 4096


@dataclass(frozen=True)
class World:
    """Normal features and a softmax. Class 0's logit is zero, and a change is to class 1's."""

    features: int = 10
    classes: int = 2
    intercept: float = 0.0
    correlation: float = 0.0

    def stream(
        self,
        seed: int,
        length: int,
        changes: Sequence[tuple[int, int | None, float]] = (),
    ) -> tuple[np.ndarray, np.ndarray]:
        """A change is an event, a feature or None for the intercept, and the weight's shift."""
        random = np.random.default_rng(seed)
        weights = random.normal(0, 2 / math.sqrt(self.features), (self.features, self.classes))
        x = math.sqrt(1 - self.correlation) * random.normal(size=(length, self.features))
        x += math.sqrt(self.correlation) * random.normal(size=(length, 1))
        logits = x @ weights + self.intercept
        logits[:, 0] = 0
        for event, feature, shift in changes:
            logits[event:, 1] += shift * (1 if feature is None else x[event:, feature])
        below = softmax(logits, axis=1).cumsum(axis=1)[:, :-1] < random.random((length, 1))
        return x, below.sum(axis=1)


def watch(model: Learner, events: Any, labels: Any) -> tuple[list[Alarm], np.ndarray, np.ndarray]:
    """Our alarms, and what the peers read: the model's loss and error on each event."""
    monitor = Monitor(model)
    alarms, losses, errors = [], [], []
    for start in range(0, len(labels), BATCH):
        scores = model.score_and_learn(events[start : start + BATCH], labels[start : start + BATCH])
        alarms += monitor.observe(scores)
        given = scores.probabilities[np.arange(len(scores.targets)), scores.targets]
        losses.append(-np.log(np.where(given > 0, given, 0.5)))  # 0: the first of its class
        errors.append(scores.probabilities.argmax(axis=1) != scores.targets)
    return alarms, np.concatenate(losses), np.concatenate(errors)


def peer_alarms(name: str, losses: np.ndarray, errors: np.ndarray) -> Iterator[int]:
    detector = PEERS[name]()
    for event, value in enumerate((errors if name == "DDM" else losses).tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            yield event


def delays(
    learner: Callable[[], Learner],
    world: World,
    shift: float,
    at: int = 10_000,
    *,
    base_rate: bool = False,
) -> list:
    waits: dict[str, list[float]] = {name: [] for name in ("ours", *PEERS)}
    named = extra = 0
    for seed in range(RUNS):
        feature = None if base_rate else seed % world.features
        signed = shift if seed // world.features % 2 else -shift
        stream = world.stream(seed, at + EVENTS_AFTER_CHANGE, [(at, feature, signed)])
        alarms, losses, errors = watch(learner(), *stream)
        after = [alarm for alarm in alarms if alarm.event > at]
        extra += len(alarms) - bool(after)
        named += any(
            (alarm.feature, alarm.shift > 0) == (feature, signed > 0) for alarm in after[:1]
        )
        rang = {name: peer_alarms(name, losses, errors) for name in PEERS}
        for name, events in {"ours": (alarm.event for alarm in after), **rang}.items():
            waits[name].append(next((e - at for e in events if e > at), math.inf))
    medians = [statistics.median(values) for values in waits.values()]
    return [*(f"{m:,.0f}" if m < math.inf else "never" for m in medians), f"{named}/{RUNS}", extra]


def false_alarms(learner: Callable[[], Learner], streams: Iterator[tuple[Any, Any]]) -> list:
    counts, total = np.zeros(1 + len(PEERS), int), 0
    for events, labels in streams:
        alarms, losses, errors = watch(learner(), events, labels)
        counts += [len(alarms), *(len(list(peer_alarms(name, losses, errors))) for name in PEERS)]
        total += len(labels)
    return [f"{total:,}", *counts]


def shuffled(path: Path, seed: int) -> tuple[Any, list]:
    """A CSV file's events and labels. A lone column of text becomes its words."""
    frame = pl.read_csv(path, infer_schema_length=None).sample(fraction=1, shuffle=True, seed=seed)
    events, labels = frame.drop("label"), frame["label"].to_list()
    if events.dtypes == [pl.String]:
        texts = events.to_series().fill_null("")
        return [{"word": sorted(set(re.findall(r"\w+", text.lower())))} for text in texts], labels
    return events, labels


def microseconds_per_event() -> float:
    x, y = World().stream(0, 250 * BATCH)
    model = BayesianLogisticRegression()
    monitor, spent = Monitor(model), 0.0
    for start in range(0, len(y), BATCH):
        scores = model.score_and_learn(x[start : start + BATCH], y[start : start + BATCH])
        began = time.process_time()
        monitor.observe(scores)
        spent += time.process_time() - began
    return 1e6 * spent / len(y)


def main(folder: Path | None = None) -> None:
    plain, three = World(), World(classes=3)
    bayes, rare = BayesianLogisticRegression, World(intercept=-6)

    _heading("Median delay in events", "Change", "Ours", *PEERS, "Named", "Other alarms")
    for learner, title, *setting in [
        *((learner, "weight by 1", plain, 1) for learner in BINARY),
        *((learner, "weight by 1, 3 classes", three, 1) for learner in MULTINOMIAL),
        (bayes, "weight by 0.5", plain, 0.5),
        (bayes, "weight by 2", plain, 2),
        (bayes, "weight by 1, correlation 0.8", World(correlation=0.8), 1),
        (bayes, "weight by 1, at event 2,000", plain, 1, 2000),
        (bayes, "weight by 1, about 1% positives", rare, 1),
        (bayes, "the same, at event 50,000", rare, 1, 50_000),
    ]:
        _row(learner.__name__, title, *delays(learner, *setting))
    _row(bayes.__name__, "intercept by 1", *delays(bayes, plain, 1, base_rate=True))

    _heading("False alarms", "Stream", "Events", "Ours", *PEERS)
    for learner, title, world in [
        *((learner, "simulated", plain) for learner in BINARY),
        *((learner, "simulated, 3 classes", three) for learner in MULTINOMIAL),
        (bayes, "simulated, about 1% positives", rare),
        (bayes, "simulated, 100 features", World(features=100)),
    ]:
        streams = (world.stream(seed, 200_000) for seed in range(10))
        _row(learner.__name__, title, *false_alarms(learner, streams))
    for path in sorted(Path(folder).glob("*.csv.gz")) if folder else ():
        copies = [shuffled(path, seed) for seed in range(SHUFFLES)]
        for learner in BINARY if len(set(copies[0][1])) == 2 else MULTINOMIAL:
            title = f"{path.name.removesuffix('.csv.gz')}, shuffled"
            _row(learner.__name__, title, *false_alarms(learner, iter(copies)))

    print(f"\nMonitoring costs {microseconds_per_event():.3f} µs an event at 10 features.")


def _heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    _row("Learner", *columns)
    _row(*itertools.repeat("---", 1 + len(columns)))


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
