"""Simulated streams whose true weights and probabilities are known."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, softmax

SIGNALS = ["x0", "x1", "x2"]
_KEPT_NEGATIVES = 0.01


@dataclass(frozen=True)
class Cell:
    events: int = 20_000
    positives: float = 0.5
    signal: float = 1.0
    """The first weight, per standard deviation. The other two are smaller."""
    classes: int = 2
    unique_ids: int = 0
    """Fields that never repeat a value."""
    idle_ids: int = 0
    """Values of a field that has no effect."""
    real_ids: int = 0
    """Values of a field whose effects are standard normal."""
    noise: int = 0
    long_tail: bool = False
    clock: bool = False
    weights: str = ""
    """Either "random", or "negatives" to keep 1% of those, each with a weight of 100."""

    def __str__(self):
        changed = {k: v for k, v in vars(self).items() if v != getattr(Cell, k)}
        return ", ".join(f"{k}={v}" for k, v in changed.items()) or "plain"

    @property
    def useless_fields(self):
        return (
            [f"request{i}" for i in range(self.unique_ids)]
            + ["session"] * bool(self.idle_ids)
            + ["time"] * self.clock
        )


@dataclass
class Stream:
    events: pl.DataFrame
    labels: np.ndarray
    weights: np.ndarray
    probabilities: np.ndarray
    """The true ones, with a column for each class."""
    true_weights: np.ndarray
    """A row for each signal, per raw unit. Those of a softmax add up to zero."""
    deviations: np.ndarray

    def __getitem__(self, rows):
        rows = np.arange(len(self.labels))[rows]
        parts = ("events", "labels", "weights", "probabilities")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})


def simulate(cell, seed):
    rng, size = np.random.default_rng(seed), cell.events
    outputs = 1 if cell.classes == 2 else cell.classes
    z = rng.normal(size=(size, len(SIGNALS)))
    if cell.long_tail:
        z[:, 1] = np.exp(z[:, 1]) / np.sqrt(np.e * (np.e - 1))
    theta = cell.signal * np.array([[1.0], [0.6], [-0.3]])
    if outputs > 1:
        theta = theta * rng.normal(size=(len(SIGNALS), outputs))
        theta -= theta.mean(axis=1, keepdims=True)
    logits = z @ theta
    deviations = 10 ** rng.uniform(-3, 3, len(SIGNALS))
    columns = dict(zip(SIGNALS, ((z + np.array([5, 0, -20])) * deviations).T, strict=True))

    if cell.real_ids:
        users = rng.integers(cell.real_ids, size=size)
        logits += rng.normal(size=(cell.real_ids, outputs))[users]
        columns["user"] = users.astype(str)
    if cell.idle_ids:
        columns["session"] = rng.integers(cell.idle_ids, size=size).astype(str)
    if cell.clock:
        columns["time"] = 1.78e9 + 30.0 * np.arange(size)
    columns |= {f"request{i}": np.arange(size).astype(str) for i in range(cell.unique_ids)}
    columns |= {f"noise{i}": rng.normal(size=size) for i in range(cell.noise)}

    probabilities = _probabilities(logits, cell.positives)
    labels = (probabilities.cumsum(axis=1)[:, :-1] < rng.random((size, 1))).sum(axis=1)
    weights = rng.gamma(2, 1 / 2, size) if cell.weights == "random" else np.ones(size)
    events, true_weights = pl.DataFrame(columns), theta / deviations[:, None]
    stream = Stream(events, labels, weights, probabilities, true_weights, deviations)
    if cell.weights == "negatives":
        weights[labels == 0] = 1 / _KEPT_NEGATIVES
        return stream[rng.random(size) * weights < 1]
    return stream


def _probabilities(logits, positives):
    """Many classes have frequencies like Zipf's."""
    if logits.shape[1] > 1:
        return softmax(logits - np.log(np.arange(1, logits.shape[1] + 1)), axis=1)
    intercept = brentq(lambda b: expit(logits + b).mean() - positives, -60, 60, xtol=1e-3)
    return expit((logits + intercept) * [-1, 1])


def _cells():
    for positives, events in [(0.5, 20_000), (0.05, 50_000), (0.007, 100_000), (0.002, 300_000)]:
        base = Cell(events, positives)
        yield from (replace(base, signal=signal) for signal in (0.4, 1.0, 3.0))
        yield replace(base, unique_ids=3)
        yield replace(base, idle_ids=20_000)
        yield replace(base, real_ids=2_000)
        yield replace(base, noise=30)
        yield replace(base, long_tail=True)
        yield replace(base, clock=True)
        yield replace(base, weights="random")
    yield Cell(idle_ids=200)
    yield Cell(real_ids=20_000)
    yield from (Cell(5_000, signal=3.0, noise=noise) for noise in (100, 300))
    yield Cell(50_000, 0.01, noise=300)
    yield Cell(100_000, 0.007, unique_ids=1, idle_ids=20_000, clock=True, long_tail=True)
    yield Cell(500_000, 0.009, weights="negatives")
    yield Cell(500_000, 0.009, real_ids=500, weights="negatives")
    for classes in (3, 20, 100):
        base = Cell(classes=classes)
        yield base
        yield replace(base, signal=3.0)
        yield replace(base, real_ids=200)
        yield replace(base, unique_ids=1, idle_ids=2_000, clock=True)
    yield Cell(classes=5, noise=100, long_tail=True, weights="random")


CELLS = list(_cells())
