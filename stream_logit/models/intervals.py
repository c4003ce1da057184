"""Credible intervals from a normal belief."""

from statistics import NormalDist
from typing import Any

import numpy as np

from stream_logit.models.kernels.links import LARGEST_LOGIT


def deviations(level: float) -> float:
    """How many standard deviations each side of the mean hold `level` of the belief."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}")
    return NormalDist().inv_cdf((1 + level) / 2)


def sigmoid(logit: Any) -> Any:
    return 1 / (1 + np.exp(-np.clip(logit, -LARGEST_LOGIT, LARGEST_LOGIT)))


def probability_interval(score: Any, logit: Any, std: Any, level: float) -> tuple[Any, Any]:
    """The central interval, stretched to the score where a far tail has pulled that mean out."""
    reach = deviations(level) * std
    return np.minimum(sigmoid(logit - reach), score), np.maximum(sigmoid(logit + reach), score)
