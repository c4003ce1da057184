"""CUSUM tests for "this weight moved", one per feature and output.

With residual r = y − p and standardised feature z, the score r·z has mean zero while the weight is
right, and about δ·p(1 − p)·z² once it is off by δ. An event only adds to sums; the tests run on
blocks of events. A model that is young or misspecified has biased, overdispersed scores, so each
test also remembers its score's usual mean and variance, and looks for a departure from those.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Record
from stream_logit.monitoring.kernels import record, sizing
from stream_logit.monitoring.kernels.statistics import (
    BLOCK,
    MEMORY,
    RULER,
    clip,
    evidence_of_shift,
    fading,
    measure,
    refit,
)
from stream_logit.native.compiling import batch_kernel, subroutine

SHIFTS = (0.35, -0.35, 0.9, -0.9)
"""The changes that each test is tuned to, in logits per standard deviation."""
TRUST = (0.78, 0.78, 1.0, 1.0)
"""What a nat of each counts for. A model's own small errors look like a small change."""
SLOTS = 8192
"""A column is tested in slot `column % SLOTS`. Slot 0 is the intercept's."""

BASELINE = "age past_count past_score past_squares past_information"
TEST = record(
    floats=RULER + "score squares information presence last_score heading " + BASELINE,
    integers="column count opened_at next_due is_sizing followed",
    scores_by_size=len(sizing.SIZES),
    evidence=len(SHIFTS),
    information_since_onset=len(SHIFTS),
)
OFFSET = record(floats="logits extra_odds score information")
"""A change of base rate that is under way, which centred features' residuals are cleared of."""
CLOCK = record(
    floats="mean_weight entries threshold dispersion block_squares event_squares blocks",
    integers="events quiet_until recovered_at suspected_at",
)
DENSE = 0.9
"""A feature that this share of events have is centred, which sets it apart from the intercept."""

Error = tuple[float, float, float, float]
"""An event's residual, curvature, probability and weight."""

_MIN_COUNT = 8
_MIN_INFORMATION = 5.0
_JUMP = 3.0
_REMEMBERED_INFORMATION = 600.0
_THRESHOLD = 8.3
"""Nats, for one test per event."""
_AMPLE_INFORMATION = 0.1
_SHORT_STREAM, _LONG_STREAM = 20_000, 240_000
_REVIEW = 8 * BLOCK
_STALE = 50_000
"""Events after which a column that has not filled a block gives up its slot to another."""


@batch_kernel
def scan_residuals(
    tests: NDArray,
    offsets: NDArray,
    clocks: NDArray,
    first_class: int,
    probabilities: Floats,
    targets: NDArray[np.int32],
    weights: Floats,
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: Floats,
    start: int,
    stop: int,
) -> int:
    """Feed events to `tests[output, slot]`. Pause after a block that ends under suspicion.

    Returns the place to go on from, or -1 on reaching `stop` with no pause.
    """
    clock = clocks[0]
    for event in range(start, stop):
        if targets[event] < 0 or weights[event] <= 0:
            continue
        clock.events += 1
        weight = _relative_weight(clock, weights[event])
        first, last = np.uint64(starts[event]), np.uint64(starts[event + 1])
        for output in range(len(tests)):
            p = probabilities[event, first_class + output]
            if p == 0 and first_class == 0:
                continue  # The class has not appeared yet.
            y = targets[event] == first_class + output
            row, offset = tests[output], offsets[output]
            plain = _error(y, p, weight)
            cleared = _error(y, _offset(p, offset), weight) if offset.logits else plain
            offset.score += cleared[0]
            offset.information += cleared[1]
            _add(row[0], 1.0, plain)
            clock.entries += 1 + last - first
            for entry in range(first, last):
                _add_entry(row, clock, columns[entry], values[entry], plain, cleared)
        if clock.events % BLOCK == 0:
            _close_block(tests, offsets, clock)
            if clock.suspected_at:
                return event + 1
    return -1


@subroutine
def _error(y: bool, p: float, weight: float) -> Error:
    return weight * (y - p), weight * p * (1 - p), p, weight


@subroutine
def _offset(p: float, offset: Record) -> float:
    return p * (1 + offset.extra_odds) / (1 + p * offset.extra_odds)


@subroutine
def _relative_weight(clock: Record, weight: float) -> float:
    """A sample weight as a multiple of the usual one, so that their unit does not matter."""
    if weight == clock.mean_weight:
        return 1.0
    if clock.events > 1:
        weight = min(weight, 30 * clock.mean_weight)
    clock.mean_weight += (weight - clock.mean_weight) / min(clock.events, 1000)
    return weight / clock.mean_weight


@subroutine
def _add_entry(
    row: NDArray, clock: Record, column: int, value: float, plain: Error, cleared: Error
) -> None:
    if column < 0 or math.isnan(value):
        return
    slot = np.uint64(column & (SLOTS - 1))
    test = row[slot]
    if test.column != column:
        vacant = test.column == 0 or clock.events - test.opened_at > _STALE
        if slot == 0 or not vacant or test.count >= _MIN_COUNT:
            return
        _reassign(test, column, clock.events - 1)
    error = cleared if cleared[0] != plain[0] and test.presence > DENSE else plain
    _add(test, measure(test, value, error[1]), error)
    if test.count == _MIN_COUNT:
        # The tests to run when the block ends form a list that hangs from the intercept's.
        test.next_due = row[0].next_due
        row[0].next_due = slot


@subroutine
def _add(test: Record, z: float, error: Error) -> None:
    residual, curvature, p, weight = error
    score = residual * z
    test.count += 1
    test.score += score
    test.squares += score * score
    test.information += curvature * z * z
    if test.is_sizing:
        sizing.add(test, z, residual, p, weight)


@subroutine
def _reassign(test: Record, column: int, now: int) -> None:
    test.column = column
    test.inverse_scale = test.glimpses = test.past_mass = 0.0
    test.mass = test.sum = test.sum_of_squares = 0.0
    test.is_sizing = False
    test.age = 0.0  # The next block then replaces the baseline.
    test.past_information = test.last_score = test.heading = 0.0
    for i in range(len(SHIFTS)):
        test.evidence[i] = 0.0
    _open(test, now)


@subroutine
def _open(test: Record, now: int) -> None:
    test.opened_at = now
    test.count = 0
    test.score = test.squares = test.information = 0.0


@subroutine
def _close_block(tests: NDArray, offsets: NDArray, clock: Record) -> None:
    if clock.events % _REVIEW == 0:
        _set_threshold(tests, clock)
        _set_dispersion(clock)
    for output in range(len(tests)):
        row = tests[output]
        slot = 0
        while row[slot].count:
            test = row[slot]
            _close(test, clock)
            slot, test.next_due = test.next_due, 0
        _follow_base_rate(offsets[output], row[0], clock)


@subroutine
def _set_threshold(tests: NDArray, clock: Record) -> None:
    """Raise it with the tests per event, and with the rival classes whose errors reach each.

    With rare labels chance has fewer tries in as many events, so it is lower. It also rises with
    the stream's length, as a rate of false alarms that a file never shows would tire a service.
    """
    rivals, information = -1, 1e-5
    for output in range(len(tests)):
        intercept = tests[output, 0]
        rivals += intercept.count > 0
        information = max(information, intercept.past_information / max(intercept.past_count, 1.0))
    tries = max(clock.entries / _REVIEW, 1.0) * max(rivals, 1)
    tries *= min(max(clock.events / _SHORT_STREAM, 1.0), _LONG_STREAM / _SHORT_STREAM)
    rarity = min(max(information / _AMPLE_INFORMATION, 0.03), 1.0)
    clock.threshold = _THRESHOLD + math.log(tries) + 0.4 * math.log(rarity)
    clock.entries = 0.0


@subroutine
def _set_dispersion(clock: Record) -> None:
    """How much more scores vary than those of independent events, less two standard errors."""
    if clock.event_squares:
        clock.dispersion = clock.block_squares / clock.event_squares
        clock.dispersion -= 2 * math.sqrt(6 / clock.blocks)
    keep = fading(_REVIEW, clock.events)
    clock.block_squares *= keep
    clock.event_squares *= keep
    clock.blocks *= keep


@subroutine
def _follow_base_rate(offset: Record, intercept: Record, clock: Record) -> None:
    """A damped Newton step. Left in, a large offset would look like a change in strong weights."""
    evidence = 0.0
    for i in range(len(SHIFTS)):
        evidence = max(evidence, intercept.evidence[i])
    if evidence > clock.threshold / 2:
        step = offset.score / (offset.information + 1)
        offset.logits = clip(offset.logits + clip(step, 2.0), 20.0)
        offset.extra_odds = math.expm1(offset.logits)
        offset.information *= 0.5
    else:
        offset.logits = offset.information = 0.0
    offset.score = 0.0


@subroutine
def _close(test: Record, clock: Record) -> None:
    evidence = 0.0
    ready = clock.events > clock.quiet_until and test.past_information >= _MIN_INFORMATION
    # A feature that has jumped far from its centre is a matter for the input tests.
    if ready and not (test.presence > DENSE and abs(test.sum) > _JUMP * test.mass):
        evidence = _weigh(test, clock)
        if evidence > clock.threshold and not clock.suspected_at:
            clock.suspected_at = clock.events
    sizing.follow(test, _heading(test), evidence / clock.threshold if evidence else 0.0)
    # Where positives are rare, the same information takes more events.
    memory = _REMEMBERED_INFORMATION * test.past_count / max(test.past_information, 1e-9)
    keep = fading(test.count, test.age, max(memory, MEMORY))
    presence = test.count / (clock.events - test.opened_at)
    test.presence = presence + (test.presence - presence) * test.age / (test.age + test.count)
    refit(test, keep, test.presence > DENSE)
    # A change under way must not pass into the baseline that it is measured against.
    if evidence <= clock.threshold / 2:
        test.age += test.count
        clock.blocks += 1
        clock.block_squares += test.score * (test.score + 2 * test.last_score)
        clock.event_squares += test.squares
        test.past_count = keep * test.past_count + test.count
        test.past_score = keep * test.past_score + test.score
        test.past_squares = keep * test.past_squares + test.squares
        test.past_information = keep * test.past_information + test.information
    test.last_score = test.score
    _open(test, clock.events)


@subroutine
def _heading(test: Record) -> float:
    best = 0
    for i in range(len(SHIFTS)):
        best = i if test.evidence[i] > test.evidence[best] else best
    return math.copysign(1.0, SHIFTS[best])


@subroutine
def _weigh(test: Record, clock: Record) -> float:
    """Add the block to each CUSUM, and return the highest."""
    share = test.count / test.past_count
    # A usual score within its own noise counts as none, unless the model is still catching up.
    deviation = math.sqrt(max(test.past_squares, test.past_information))
    noise = deviation * (2.0 if clock.events > clock.recovered_at else 0.5)
    usual = share * (test.past_score - clip(test.past_score, noise))
    excess = test.past_squares - test.past_information - 2 * deviation
    variance = test.information + share * max(excess, 0.0)
    highest = 0.0
    for i in range(len(SHIFTS)):
        shift = SHIFTS[i]
        # Learning shrinks a bias, so only a score beyond both it and zero is news.
        bias = max(usual, 0.0) if shift > 0 else min(usual, 0.0)
        so_far = test.information_since_onset[i] if test.evidence[i] > 0 else 0.0
        test.information_since_onset[i] = so_far + test.information
        step = evidence_of_shift(shift, test.score - bias, test.squares, variance)
        step *= TRUST[i] / max(clock.dispersion, 1.0)
        test.evidence[i] = max(test.evidence[i] + step, 0.0)
        highest = max(highest, test.evidence[i])
    return highest
