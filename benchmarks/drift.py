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
    runs: int = RUNS,
) -> list:
    waits: dict[str, list[float]] = {name: [] for name in ("ours", *PEERS)}
    sizes, extra = [], 0
    for seed in range(runs):
        feature = None if base_rate else seed % world.features
        signed = shift if seed // world.features % 2 else -shift
        stream = world.stream(seed, at + EVENTS_AFTER_CHANGE, [(at, feature, signed)])
        alarms, losses, errors = watch(learner(), *stream)
        after = [alarm for alarm in alarms if alarm.event > at]
        extra += len(alarms) - bool(after)
        sizes += [abs(a.shift) for a in after[:1] if a.feature == feature and a.shift * signed > 0]
        rang = {name: peer_alarms(name, losses, errors) for name in PEERS}
        for name, events in {"ours": (alarm.event for alarm in after), **rang}.items():
            waits[name].append(next((e - at for e in events if e > at), math.inf))
    medians = [statistics.median(values) for values in waits.values()]
    shown = [f"{m:,.0f}" if m < math.inf else "never" for m in medians]
    return [*shown, f"{len(sizes)}/{runs}", f"{statistics.median(sizes):.2f}", extra]


def input_delays(draw: Callable[[np.random.Generator, np.ndarray], np.ndarray]) -> list:
    """`draw` makes a field that bears on no label, given which events follow its change."""
    waits, kinds, at = [], [], 10_000
    for seed in range(RUNS):
        x, y = World().stream(seed, at + 3000)
        field = draw(np.random.default_rng(RUNS + seed), np.arange(len(y)) >= at)
        alarms = watch(BayesianLogisticRegression(), pl.DataFrame(x).with_columns(f=field), y)[0]
        found = [alarm for alarm in alarms if alarm.feature == "f" and alarm.event > at]
        waits.append(found[0].event - at if found else math.inf)
        kinds += [alarm.kind for alarm in found[:1]]
    kind = statistics.mode(kinds)
    return [f"{statistics.median(waits):,.0f}", f"`{kind}`", f"{kinds.count(kind)}/{RUNS}"]


def mix(before: list[int], after: list[int]) -> Callable[..., np.ndarray]:
    def draw(random: np.random.Generator, is_after: np.ndarray) -> np.ndarray:
        old, new = (
            random.choice(len(odds), len(is_after), p=np.divide(odds, sum(odds)))
            for odds in (before, after)
        )
        return np.where(is_after, new, old).astype(str)

    return draw


def lognormal_amount(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The risk is linear in the amount's logarithm."""
    x, y = World(features=4, intercept=-4).stream(seed, 200_000)
    x[:, 0] = np.exp(3 + 1.5 * x[:, 0])
    return x, y


def repeated(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each event comes three times on average."""
    x, y = World().stream(seed, 35_000)
    places = np.arange(len(y)).repeat(np.random.default_rng(seed).geometric(1 / 3, len(y)))
    return x[places[:100_000]], y[places[:100_000]]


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

    _heading("Median delay in events", "Change", "Ours", *PEERS, "Named", "Size", "Other alarms")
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
    _row(bayes.__name__, "weight by 1, 200 runs", *delays(bayes, plain, 1, runs=200))
    _row(bayes.__name__, "weight by 1, at 200,000", *delays(bayes, plain, 1, 200_000, runs=20))

    _heading("Changes in an input", "Change", "Median delay", "Kind", "Found")
    for title, draw in [
        ("mean by 1 deviation", lambda random, after: random.normal(after)),
        ("spread by half as much again", lambda random, after: random.normal(0, 1 + after / 2)),
        ("lognormal amount doubles", lambda random, after: random.lognormal(after * math.log(2))),
        ("the same, sigma 1.3", lambda random, after: random.lognormal(after * math.log(2), 1.3)),
        ("two categories, from 50% to 70%", mix([1, 1], [3, 7])),
        ("one of 200 categories takes 20%", mix([1] * 200, [1] * 199 + [50])),
    ]:
        _row(bayes.__name__, title, *input_delays(draw))

    _heading("False alarms", "Stream", "Events", "Ours", *PEERS)
    for learner, title, world in [
        *((learner, "simulated", plain) for learner in BINARY),
        *((learner, "simulated, 3 classes", three) for learner in MULTINOMIAL),
        (bayes, "simulated, about 1% positives", rare),
        (bayes, "simulated, 100 features", World(features=100)),
    ]:
        streams = (world.stream(seed, 200_000) for seed in range(10))
        _row(learner.__name__, title, *false_alarms(learner, streams))
    for title, streams in [
        ("150 streams of 20,000", (plain.stream(seed, 20_000) for seed in range(1000, 1150))),
        ("lognormal amount", map(lognormal_amount, range(10))),
        ("repeated events", map(repeated, range(10))),
    ]:
        _row(bayes.__name__, title, *false_alarms(bayes, streams))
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
