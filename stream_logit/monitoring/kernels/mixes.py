"""CUSUM tests on the share that each category has of its field's values.

The first categories to be seen get a bucket each, and the others share a few. A shared bucket is
tested only for a rise, and a majority vote tells which of its categories made that.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Record
from stream_logit.monitoring.kernels import record
from stream_logit.monitoring.kernels.profiles import (
    MIX,
    SUSPECT,
    THRESHOLD,
    UNDER_WAY,
    WARM_UP,
    accumulated,
    discount,
    dispersion_with,
    report,
)
from stream_logit.monitoring.kernels.statistics import evidence_of_shift, fading
from stream_logit.native.compiling import subroutine

OWN, SHARED = 32, 16
_BUCKETS = OWN + SHARED

SHARES = record(
    floats="values values_seen blocks dispersion new_values long_values scatter peak",
    integers="used named",
    columns=_BUCKETS,
    votes=_BUCKETS,
    counts=_BUCKETS,
    new_counts=_BUCKETS,
    long_totals=_BUCKETS,
    usual=_BUCKETS,
    rising=_BUCKETS,
    falling=_BUCKETS,
)

_MIN_VALUES = 48
_SHIFT = 0.3
_LONG_BLOCK = 256
_LEAST_VARIANCE = 0.02
"""That of a category with a share of 2%. A rarer one must move as far to matter."""


@subroutine
def add_category(shares: Record, bucket_of: NDArray[np.uint8], column: int) -> None:
    """`bucket_of` counts from 1, and has 0 for a category that has yet to be given one."""
    if not bucket_of[np.uint64(column)]:
        if shares.used < OWN:
            shares.columns[shares.used] = column
            bucket_of[column] = shares.used = shares.used + 1
        else:
            bucket_of[column] = 1 + OWN + (column * 0x9E3779B1 >> 20) % SHARED
            shares.used = _BUCKETS
    bucket = np.uint64(bucket_of[np.uint64(column)]) - np.uint64(1)
    shares.counts[bucket] += 1
    if shares.peak > SUSPECT and bucket >= OWN:
        if not shares.votes[bucket]:
            shares.columns[bucket] = column
        shares.votes[bucket] += 1 if shares.columns[bucket] == column else -1


@subroutine
def is_due(shares: Record) -> bool:
    """A block has enough values for its buckets."""
    return shares.values >= max(_MIN_VALUES, 8 * shares.used)


@subroutine
def test_mix(profile: Record, shares: Record, is_hidden: bool, learned: int) -> None:
    """Close a block of values. While some may be hidden in shared columns, only learn from it."""
    values, was_suspect = shares.values, shares.peak > SUSPECT
    is_tested = shares.values_seen >= 2 * WARM_UP and not is_hidden
    shares.new_values = shares.new_values + values if was_suspect else 0.0
    trust = discount(shares.dispersion, shares.blocks)
    shares.peak = chi_square = freedom = 0.0
    for i in range(shares.used):
        count, usual = shares.counts[i], shares.usual[i]
        shares.new_counts[i] = shares.new_counts[i] + count if was_suspect else 0.0
        shares.votes[i] *= was_suspect
        precision = 1 / max(usual * (1 - usual), _LEAST_VARIANCE)
        total = (count - values * usual) * math.sqrt(precision)
        squares = (count * (1 - 2 * usual) + values * usual * usual) * precision
        shares.long_totals[i] += total
        chi_square += total * total
        freedom += usual * (1 - usual) * precision
        if is_tested:
            rise = evidence_of_shift(_SHIFT, total, squares, values)
            shares.rising[i] = accumulated(shares.rising[i], rise * trust)
            fall = evidence_of_shift(-_SHIFT, total, squares, values) if i < OWN else 0.0
            shares.falling[i] = accumulated(shares.falling[i], fall * trust)
            shares.peak = max(shares.peak, shares.rising[i], shares.falling[i])

    freedom = max(freedom, 1.0)
    shares.long_values += values
    if shares.long_values >= _LONG_BLOCK:
        _test_scatter(shares, freedom, is_tested)
    shares.peak = max(shares.peak, shares.scatter)
    if shares.peak > THRESHOLD:
        _report(profile, shares)
    if shares.peak <= UNDER_WAY:
        _learn_baseline(shares, chi_square / (values * freedom), is_tested)
    # A category counts only once it has been learned, so a baseline is no older than the labels.
    shares.values_seen = min(shares.values_seen, learned)
    shares.values = 0.0
    for i in range(shares.used):
        shares.counts[i] = 0.0


@subroutine
def _test_scatter(shares: Record, freedom: float, is_tested: bool) -> None:
    """Many small moves show only together: as a chi-square, on a longer block, that has tripled."""
    chi_square = 0.0
    for i in range(shares.used):
        chi_square += shares.long_totals[i] ** 2 / shares.long_values
        shares.long_totals[i] = 0.0
    step = chi_square / (3 * max(shares.dispersion, 1.0)) - freedom * math.log(3) / 2
    is_tested &= shares.used <= OWN and shares.values_seen >= 8 * _LONG_BLOCK
    step *= discount(shares.dispersion, shares.blocks)
    shares.scatter = accumulated(shares.scatter, step) if is_tested else 0.0
    shares.long_values = 0.0


@subroutine
def _report(profile: Record, shares: Record) -> None:
    """Of the shares that have clearly moved, name the one that moved most. A rise wins a tie."""
    largest = -1.0
    for i in range(shares.used):
        move = shares.new_counts[i] / shares.new_values - shares.usual[i]
        size = max(move, -0.7 * move)
        if max(shares.rising[i], shares.falling[i], shares.scatter) > UNDER_WAY and size > largest:
            shares.named, largest = i, size
    after = shares.new_counts[shares.named] / shares.new_values
    report(profile, MIX, shares.usual[shares.named], after)


@subroutine
def _learn_baseline(shares: Record, dispersion: float, is_tested: bool) -> None:
    if shares.values_seen:
        shares.blocks += 1
        shares.dispersion = dispersion_with(shares.dispersion, dispersion, shares.blocks, is_tested)
    rate = 1 - fading(shares.values, shares.values_seen)
    for i in range(shares.used):
        shares.usual[i] += rate * (shares.counts[i] / shares.values - shares.usual[i])
    shares.values_seen += shares.values
