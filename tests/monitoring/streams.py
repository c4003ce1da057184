"""Simulated streams with a known change, and ways to run a monitor over them."""

import numpy as np
import polars as pl

from stream_logit import BayesianLogisticRegression
from stream_logit.models import saving
from stream_logit.monitoring.monitor import Monitor
from stream_logit.persistence import archive

LEARNERS = list(saving.LEARNERS.values())
CHANGE = 6000


class Stream:
    """Ten normal features `x` with a `logit`. `after` marks the events that follow the change."""

    def __init__(self, seed, length=16_000, change=CHANGE):
        self.random = np.random.default_rng(seed)
        self.length = length
        self.x = self.random.normal(size=(length, 10))
        self.weights = self.random.normal(0, 0.6, 10)
        self.after = np.arange(length) >= change

    @property
    def logit(self):
        return self.x @ self.weights

    def labels(self, extra_logit=0.0):
        return self.random.logistic(size=self.length) < self.logit + extra_logit

    def labels_after_moving(self, feature, shift):
        return self.labels(shift * self.after * self.x[:, feature])

    def frame(self, **more):
        return pl.DataFrame({f"x{i}": column for i, column in enumerate(self.x.T)} | more)


def watch(events, labels, weights=None, model=None):
    """A monitor that has seen the whole stream."""
    monitor = Monitor(BayesianLogisticRegression() if model is None else model)
    monitor.observe(monitor.model.score_and_learn(events, labels, weights))
    return monitor


def watch_with_late_labels(x, labels, delay, model):
    """Each batch is scored on arrival, and learned `delay` events later."""
    monitor, served = Monitor(model), []
    for start in range(0, len(labels), delay):
        scores = model.score_and_learn(x[start : start + delay])
        monitor.observe(scores)
        served.append(scores.probabilities)
        if start:
            late = slice(start - delay, start)
            scores = model.score_and_learn(x[late], labels[late])
            monitor.observe(scores, arrived=np.zeros(delay, bool), served=served[-2])
    return monitor, np.concatenate(served[:-1])


def restored(monitor):
    saved = archive.to_bytes({"model": monitor.model.to_state(), "monitor": monitor.to_state()})
    state = archive.from_bytes(saved, "memory")
    return Monitor.from_state(saving.learner_from_state(state["model"]), state["monitor"])


def findings(monitor):
    return [(alarm.kind, alarm.feature, alarm.direction) for alarm in monitor.alarms]
