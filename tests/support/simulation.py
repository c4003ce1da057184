"""Seeded streams with known weights, and slow, obvious ways to judge a learner on them."""

import pickle

import numpy as np
from scipy.special import expit

from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    SGDLogisticRegression,
    SGDSoftmaxRegression,
)

LEARNERS = [
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    SGDLogisticRegression,
    SGDSoftmaxRegression,
]


def linear(learner):
    return learner(max_terms=0) if "max_terms" in learner().options else learner()


def logistic_stream(size, weights, intercept=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, len(weights)))
    return X, rng.random(size) < expit(X @ weights + intercept)


def mixed_stream(size, seed=0):
    """Flat events with an offset number, a missing one, a flag and two categories."""
    rng = np.random.default_rng(seed)
    events, labels = [], []
    for _ in range(size):
        amount, age, country = rng.normal(), rng.normal(), str(rng.choice(["NO", "SE", "DK"]))
        events.append(
            {
                "amount": 500 + 100 * amount,
                "age": None if rng.random() < 0.2 else 40 + 10 * age,
                "is_new": bool(rng.random() < 0.3),
                "country": country,
                "shop": None if rng.random() < 0.1 else f"s{rng.zipf(1.5) % 400}",
            }
        )
        labels.append(bool(rng.random() < expit(1.5 * amount - age + (country == "NO"))))
    return events, labels


def learn_each(model, events, labels):
    for x, y in zip(events, labels, strict=True):
        model.learn_one(x, y)
    return model


def losses(model, events, labels):
    """The log loss of each event, scored before it is learned."""
    scores = model.score_and_learn(events, labels)
    assert not scores.rejected
    p = scores.probabilities[np.arange(len(labels)), scores.targets]
    return -np.log(np.where(p > 0, p, 0.5))


def slope(model, name):
    """A weight on the log odds of True, whichever the learner."""
    weights = model.weights
    return weights[True][name] - weights[False][name] if model.multiclass else weights[name]


def fingerprint(model):
    return pickle.dumps(model.to_state() | {"random": None})


def raw_payments(size, seed=0):
    """Events, labels and true probabilities. 0.7% are positive, and three fields are useless."""
    rng = np.random.default_rng(seed)
    size_z, risk = rng.normal(size=(2, size))
    channels = rng.integers(3, size=size)
    truth = expit(risk + 0.5 * size_z + np.array([0.0, 0.8, -0.5])[channels] - 5.8)
    times = np.datetime64("2026-01-01T00:00:00") + 30 * np.arange(size)
    columns = {
        "request": [rng.bytes(16).hex() for _ in range(size)],
        "user": [f"u{user}" for user in rng.integers(20_000, size=size)],
        "time": [f"{time}Z" for time in times.astype(str)],
        "amount": (500 + 100 * size_z).round(2).tolist(),
        "risk": risk.round(4).tolist(),
        "channel": np.array(["shop", "web", "app"])[channels].tolist(),
    }
    events = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return events, rng.random(size) < truth, truth
