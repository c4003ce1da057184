"""Simulated card payments, a few percent of them fraud. The fraud changes now and then."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

FIRST_CHANGE = 12_000
BETWEEN_CHANGES = 60_000

_SEED = 7
_USERS = 3000
_LARGE_AMOUNT = 300
"""Beyond this, a larger amount says nothing more."""
_USUAL_LOGIT = -4.4
_CHANNEL_LOGITS = {"web": 0.3, "app": 0.0, "store": -0.3}
_NEW_DEVICE_ABROAD = 3.5
"""Either alone is harmless, so only their product tells."""
_FIRST_WEIGHTS = {"amount": 0.014, "account_age": -0.002, "failed_attempts": 0.9}
_CHANGES = (
    ("amount", -0.018),  # Thieves start to test cards on small sums.
    ("account_age", 0.002),  # They take over old accounts instead of opening new ones.
    ("failed_attempts", -1.3),  # They have the right codes, and no longer guess.
)


def payments() -> Iterator[dict[str, Any]]:
    """The same endless stream on every call."""
    chance = random.Random(_SEED)
    users = [
        {"id": f"user-{number}", "account_age_days": round(chance.gammavariate(4, 175))}
        for number in range(_USERS)
    ]
    for number, weights in enumerate(_true_weights()):
        payment = _payment(chance, chance.choice(users))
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


def _payment(chance: random.Random, user: dict[str, Any]) -> dict[str, Any]:
    return {
        "amount": round(60 * chance.lognormvariate(0, 0.8), 2),
        "channel": chance.choice(list(_CHANNEL_LOGITS)),
        "abroad": chance.random() < 0.2,
        "user": dict(user),
        "device": {
            "new": chance.random() < 0.2,
            "failed_attempts": sum(chance.random() < 0.125 for _ in range(4)),
        },
    }


def _fraud_probability(payment: dict[str, Any], weights: dict[str, float]) -> float:
    device = payment["device"]
    logit = (
        _USUAL_LOGIT
        + _CHANNEL_LOGITS[payment["channel"]]
        + _NEW_DEVICE_ABROAD * (device["new"] and payment["abroad"])
        + weights["amount"] * (min(payment["amount"], _LARGE_AMOUNT) - 90)
        + weights["account_age"] * (payment["user"]["account_age_days"] - 700)
        + weights["failed_attempts"] * (device["failed_attempts"] - 0.5)
    )
    return 1 / (1 + math.exp(-logit))
