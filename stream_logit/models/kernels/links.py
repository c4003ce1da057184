"""From logits to probabilities, which are never exactly 0 or 1."""

import math
from typing import Any

import numpy as np

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.state import Floats

LARGEST_LOGIT = 34.0


@subroutine
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@subroutine
def probability(logit: float) -> float:
    return sigmoid(min(max(logit, -LARGEST_LOGIT), LARGEST_LOGIT))


@subroutine
def softmax(scores: Floats) -> None:
    """Turn scores into probabilities, in place."""
    top = -math.inf
    for score in scores:
        top = max(top, score)
    total = 0.0
    for k in range(len(scores)):
        scores[k] = math.exp(max(scores[k] - top, -LARGEST_LOGIT))
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total


@subroutine
def moderation(variance: Any) -> Any:
    """The k for which σ(k·m) is close to the mean of σ over N(m, variance)."""
    return 1 / np.sqrt(1 + math.pi / 8 * variance)


@subroutine
def moderated_softmax(logits: Floats, variances: Floats, pivot: int, out: Floats) -> None:
    """The mean of the softmax over independent normal logits, each taken against the pivot's."""
    for k in range(len(out)):
        out[k] = (logits[k] - logits[pivot]) * moderation(variances[k] + variances[pivot])
    softmax(out)
