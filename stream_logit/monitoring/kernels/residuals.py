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
from stream_logit.monitoring.kernels import record, sizing, thresholds
from stream_logit.monitoring.kernels.statistics import (
    BLOCK,
    MEMORY,
    RULER,
    clip,
    evidence_of_shift,
    fading,
    measure,
    refit,
    standardized,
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
    integers="column settled_column since_refit count opened_at next_due is_sizing followed",
    scores_by_size=len(sizing.SIZES),
    evidence=len(SHIFTS),
    information_since_onset=len(SHIFTS),
)
OFFSET = record(floats="logits extra_odds score information")
"""A change of base rate that is under way, which centred features' residuals are cleared of."""
CLOCK = record(
    floats="mean_weight entries threshold dispersion block_squares event_squares blocks",
    integers="events version quiet_until recovered_at suspected_at",
)
DENSE = 0.9
"""A feature that this share of events have is centred, which sets it apart from the intercept."""

Error = tuple[float, float, float, float]
"""An event's residual, curvature, probability and weight."""

_MIN_COUNT = 16
_MIN_INFORMATION = 5.0
_AMPLE_AGE = 2048
"""A model that is nearly always sure gathers no information, but is tested all the same."""
_JUMP = 8.0
"""A block's mean z², which is 9 if every value is clipped."""
_REMEMBERED_INFORMATION = 600.0
_SETTLED = 256
"""Values after which a ruler is fitted to only one block in four, which saves time."""
_STALE = 50_000
"""Events after which a column that has not filled a block gives up its slot to another."""


@batch_kernel
def scan_residuals(
    tests: NDArray,
    offsets: NDArray,
    clocks: NDArray,
    first_class: int,
    probabilities: Floats,
    versions: NDArray[np.int64],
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
            if row[0].is_sizing:
                sizing.add(row[0], 1.0, plain[0], p, weight)
            clock.entries += 1 + last - first
            is_quick = (clock.events - 1) // BLOCK % 4 > 0 and not offset.logits
            for entry in range(first, last):
                _add_entry(row, clock, columns[entry], values[entry], plain, cleared, is_quick)
        if clock.events % BLOCK == 0:
            if versions[event] == clock.version:  # A frozen model never catches up.
                clock.recovered_at = clock.events
            clock.version = versions[event]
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
    row: NDArray,
    clock: Record,
    column: int,
    value: float,
    plain: Error,
    cleared: Error,
    is_quick: bool,
) -> None:
    if column < 0 or math.isnan(value):
        return
    slot = np.uint64(column & (SLOTS - 1))
    test = row[slot]
    if is_quick and test.settled_column == column:
        _add(test, standardized(test, value)[1], plain)
    elif test.column == column or _claim(test, slot, column, clock.events):
        residual, _, p, weight = error = cleared if test.presence > DENSE else plain
        z = measure(test, value, error[1])
        _add(test, z, error)
        if test.is_sizing:
            sizing.add(test, z, residual, p, weight)
    else:
        return
    if test.count == _MIN_COUNT:
        # The tests to run when the block ends form a list that hangs from the intercept's.
        test.next_due = row[0].next_due
        row[0].next_due = slot


@subroutine
def _add(test: Record, z: float, error: Error) -> None:
    score = error[0] * z
    test.count += 1
    test.score += score
    test.squares += score * score
    test.information += error[1] * z * z


@subroutine
def _claim(test: Record, slot: np.uint64, column: int, now: int) -> bool:
    is_vacant = test.column == 0 or now - test.opened_at > _STALE
    if slot == 0 or not is_vacant or test.count >= _MIN_COUNT:
        return False
    _reassign(test, column, now - 1)
    return True


@subroutine
def _reassign(test: Record, column: int, now: int) -> None:
    test.column = column
    test.inverse_scale = test.glimpses = test.past_mass = 0.0
    test.mass = test.sum = test.sum_of_squares = 0.0
    test.is_sizing = test.settled_column = 0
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
    if clock.events % thresholds.PERIOD == 0:
        thresholds.set_threshold(tests, clock)
        thresholds.set_dispersion(clock)
    for output in range(len(tests)):
        row = tests[output]
        slot, curvature = 0, row[0].information
        while row[slot].count:
            test = row[slot]
            _close(test, clock, curvature)
            slot, test.next_due = test.next_due, 0
        _follow_base_rate(offsets[output], row[0], clock)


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
def _close(test: Record, clock: Record, curvature: float) -> None:
    evidence = 0.0
    has_baseline = test.past_information >= _MIN_INFORMATION or test.age >= _AMPLE_AGE
    ready = has_baseline and clock.events > clock.quiet_until
    # A feature that has jumped far from its centre is a matter for the input tests.
    if ready and not (test.presence > DENSE and test.information > _JUMP * curvature):
        evidence = _weigh(test, clock)
        if evidence > clock.threshold and not clock.suspected_at:
            clock.suspected_at = clock.events
    if evidence > sizing.FIRST * clock.threshold or test.heading:
        sizing.follow(test, _heading(test), evidence / clock.threshold)
    test.since_refit += test.count
    keep = 1.0 if test.settled_column and not test.mass else _refit(test, clock.events)
    # A change under way must not pass into the baseline that it is measured against.
    if evidence <= clock.threshold / 2:
        test.age += test.count
        test.past_count = keep * test.past_count + test.count
        test.past_score = keep * test.past_score + test.score
        test.past_squares = keep * test.past_squares + test.squares
        test.past_information = keep * test.past_information + test.information
        thresholds.add_block(clock, test)
    test.last_score = test.score
    test.settled_column = test.column if test.age > _SETTLED and not test.is_sizing else 0
    _open(test, clock.events)


@subroutine
def _refit(test: Record, now: int) -> float:
    """Update the ruler and the feature's presence. Return the share of the past to keep."""
    count, test.since_refit = test.since_refit, 0
    # Where positives are rare, the same information takes more events.
    memory = _REMEMBERED_INFORMATION * test.past_count / max(test.past_information, 1e-9)
    keep = fading(count, test.age, max(memory, MEMORY))
    presence = test.count / (now - test.opened_at)
    test.presence = presence + (test.presence - presence) * test.age / (test.age + count)
    refit(test, keep, test.presence > DENSE)
    return keep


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
    highest, discount = 0.0, 1 / max(clock.dispersion, 1.0)
    for i in range(len(SHIFTS)):
        shift = SHIFTS[i]
        # Learning shrinks a bias, so only a score beyond both it and zero is news.
        bias = max(usual, 0.0) if shift > 0 else min(usual, 0.0)
        so_far = test.information_since_onset[i] if test.evidence[i] > 0 else 0.0
        test.information_since_onset[i] = so_far + test.information
        step = evidence_of_shift(shift, test.score - bias, test.squares, variance)
        step *= TRUST[i] * discount
        test.evidence[i] = max(test.evidence[i] + step, 0.0)
        highest = max(highest, test.evidence[i])
    return highest
