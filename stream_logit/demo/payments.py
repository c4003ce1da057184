"""Simulated card payments under review, labelled fraud or not. The fraud changes now and then."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

FIRST_CHANGE = 12_000
BETWEEN_CHANGES = 60_000

_SEED = 1
_USUAL_LOGIT = -1.1
_CHANNEL_LOGITS = {"web": 0.2, "app": 0.0, "store": -0.2}
_MEANS = {
    "amount": 120,
    "account_age_days": 700,
    "km_from_home": 40,
    "failed_attempts": 0.5,
    "new_device": 0.25,
}
_FIRST_WEIGHTS = {
    "amount": 0.016,
    "account_age_days": -0.0024,
    "km_from_home": 0.016,
    "failed_attempts": 0.45,
    "new_device": 1.5,
}
_CHANGES = (
    ("amount", -0.008),  # Thieves start to test cards on small sums.
    ("account_age_days", 0.0004),  # They take over old accounts instead of opening new ones.
    ("km_from_home", -0.016),  # They fake a place close to home.
)


def payments() -> Iterator[dict[str, Any]]:
    """The same endless stream on every call."""
    chance = random.Random(_SEED)
    for number, weights in enumerate(_true_weights()):
        payment = _payment(chance)
        is_fraud = chance.random() < _fraud_probability(payment, weights)
        yield {"id": f"pay-{number}", **payment, "label": is_fraud}


def _true_weights() -> Iterator[dict[str, float]]:
    """Those of each payment. The changes are made one by one, then undone one by one."""
    weights = _FIRST_WEIGHTS
    yield from itertools.repeat(weights, FIRST_CHANGE)
    undoing = [(name, _FIRST_WEIGHTS[name]) for name, _ in _CHANGES]
    for name, weight in itertools.cycle([*_CHANGES, *undoing]):
        weights = weights | {name: weight}
        yield from itertools.repeat(weights, BETWEEN_CHANGES)


def _payment(chance: random.Random) -> dict[str, Any]:
    def skewed(name: str) -> float:
        return chance.gammavariate(3, _MEANS[name] / 3)

    return {
        "amount": round(skewed("amount"), 2),
        "account_age_days": round(skewed("account_age_days")),
        "km_from_home": round(skewed("km_from_home"), 1) if chance.random() < 0.9 else None,
        "failed_attempts": sum(chance.random() < _MEANS["failed_attempts"] / 4 for _ in range(4)),
        "new_device": chance.random() < _MEANS["new_device"],
        "channel": chance.choice(list(_CHANNEL_LOGITS)),
    }


def _fraud_probability(payment: dict[str, Any], weights: dict[str, float]) -> float:
    logit = _USUAL_LOGIT + _CHANNEL_LOGITS[payment["channel"]]
    for name, weight in weights.items():
        if payment[name] is not None:
            logit += weight * (payment[name] - _MEANS[name])
    return 1 / (1 + math.exp(-logit))
