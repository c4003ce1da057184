"""How far a weight has moved, by the exact likelihood at a few sizes.

A step from the score alone would understate large changes, and overstate a rise of a rare label.
Only a test that already has some evidence is sized, on the events that follow. That costs little,
and chance has not selected those events.
"""

import math

import numpy as np

from stream_logit.arrays import Record
from stream_logit.native.compiling import shared_subroutine, subroutine

SIZES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
"""Each is twice the last."""
ENOUGH_EVENTS = 48
"""A large change can pass the threshold in fewer, which do not tell its size."""

FIRST, _LAST = 1 / 3, 2.0
"""The stretch of a test's progress that is sized. Later, the model has learned much of a change."""
_PRIOR_MEAN, _PRIOR_VARIANCE = 1.0, 4.0


@subroutine
def follow(test: Record, heading: float, progress: float) -> None:
    """Size a rise for a heading of 1, or a fall for -1. `progress` is 1 at the threshold."""
    heading *= progress > FIRST
    if heading != test.heading:
        test.heading, test.followed = heading, 0
        for i in range(len(SIZES)):
            test.scores_by_size[i] = 0.0
    test.is_sizing = heading != 0 and (progress < _LAST or test.followed < ENOUGH_EVENTS)


@shared_subroutine
def add(test: Record, z: float, residual: float, p: float, weight: float) -> None:
    """Add the score that the event would have had, were the weight moved by each size."""
    test.followed += 1
    odds_ratio = math.exp(test.heading * SIZES[0] * z)
    for i in range(len(SIZES)):
        moved = p * odds_ratio / (1 - p + p * odds_ratio)
        test.scores_by_size[i] += (residual - weight * (moved - p)) * z
        odds_ratio *= odds_ratio


def size(test: Record, learned: int) -> float:
    """The likeliest size under a wide normal prior, and what the model had learned of it."""
    sizes, scores = np.array(SIZES), test["heading"] * test["scores_by_size"]
    slopes = scores - (sizes - _PRIOR_MEAN) / _PRIOR_VARIANCE
    # A model moves by a score over its information. Half of this score came before the average
    # event, and about as much again before the first.
    score = max(2 * scores[0] - scores[1], 0.0)
    per_event = test["presence"] * test["past_information"] / max(test["past_count"], 1)
    return float(np.interp(0, -slopes, sizes) + score / max(learned * per_event, 2 * score, 1.0))
