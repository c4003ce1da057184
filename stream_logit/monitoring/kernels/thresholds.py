"""How much evidence the weight tests need on a stream."""

import math

from numpy.typing import NDArray

from stream_logit.arrays import Record
from stream_logit.monitoring.kernels.statistics import BLOCK, fading
from stream_logit.native.compiling import subroutine

PERIOD = 8 * BLOCK

_THRESHOLD = 8.7
"""Nats, for one test per event."""
_AMPLE_INFORMATION = 0.1
"""A mean p(1 - p) below which labels count as rare."""
_SHORT_STREAM, _LONG_STREAM = 20_000, 160_000


@subroutine
def set_threshold(tests: NDArray, clock: Record) -> None:
    """Raise it with the tests per event, and with the rival classes whose errors reach each.

    With rare labels chance has fewer tries in as many events, so it is lower. It also rises with
    the stream's length, as a rate of false alarms that a file never shows would tire a service.
    """
    rivals, information = -1, 1e-5
    for output in range(len(tests)):
        intercept = tests[output, 0]
        rivals += intercept.count > 0
        information = max(information, intercept.past_information / max(intercept.past_count, 1.0))
    tries = max(clock.entries / PERIOD, 1.0) * max(rivals, 1) ** 2
    tries *= min(max(clock.events / _SHORT_STREAM, 1.0), _LONG_STREAM / _SHORT_STREAM)
    rarity = min(max(information / _AMPLE_INFORMATION, 0.03), 1.0)
    clock.threshold = _THRESHOLD + math.log(tries) + 0.4 * math.log(rarity)
    clock.entries = 0.0


@subroutine
def add_block(clock: Record, test: Record) -> None:
    """A score's square, with its covariance with the last one, against that of its events."""
    clock.blocks += 1
    clock.block_squares += test.score * (test.score + 2 * test.last_score)
    clock.event_squares += test.squares


@subroutine
def set_dispersion(clock: Record) -> None:
    """How much more scores vary than those of independent events, less two standard errors."""
    if clock.event_squares:
        clock.dispersion = clock.block_squares / clock.event_squares
        clock.dispersion -= 2 * math.sqrt(6 / clock.blocks)
    keep = fading(PERIOD, clock.events)
    clock.block_squares *= keep
    clock.event_squares *= keep
    clock.blocks *= keep
