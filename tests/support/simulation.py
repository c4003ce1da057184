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
    return weights[True][name] - weights[False][name] if model._multiclass else weights[name]


def fingerprint(model):
    return pickle.dumps(model.to_state() | {"random": None})
