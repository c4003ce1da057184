"""Seeded streams of each shape."""

import numpy as np


def numeric(size, width, classes=2, seed=0):
    """A matrix of standard normal features, and labels from a true softmax model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, width))
    logits = X @ rng.normal(size=(width, classes)) * (2 / width) ** 0.5
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return X, y.astype(bool) if classes == 2 else y


def as_dicts(X):
    names = [f"x{i}" for i in range(X.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in X.tolist()]


def mixed(size, numbers=5, strings=5, seed=0):
    """Numbers beside string fields that have from 4 to about 1,000 levels."""
    rng = np.random.default_rng(seed)
    X, y = numeric(size, numbers, seed=seed)
    events = as_dicts(X)
    for field, levels in enumerate(np.geomspace(4, 1000, strings).astype(int)):
        for event, level in zip(events, rng.zipf(1.5, size) % levels, strict=True):
            event[f"s{field}"] = f"v{level}"
    return events, y.tolist()


def sparse(size, active=20, vocabulary=100_000, seed=0):
    """On/off features with Zipf frequencies, as in text."""
    rng = np.random.default_rng(seed)
    tokens = rng.zipf(1.2, (size, active)) % vocabulary
    y = rng.normal(size=vocabulary)[tokens].sum(axis=1) / 3 + rng.logistic(size=size) > 0
    return [{f"t{token}": 1.0 for token in row} for row in tokens.tolist()], y.tolist()
