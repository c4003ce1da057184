"""CUSUM tests on a number's mean, and on its spread: the mean distance from its centre.

A long tail hides a change of scale from both, so such a number's logarithm is tested too.
"""

import math

import numpy as np

from stream_logit.arrays import Floats, Record
from stream_logit.monitoring.kernels import record
from stream_logit.monitoring.kernels.profiles import (
    ABSENT,
    MEAN,
    MISSING,
    SPREAD,
    SUSPECT,
    THRESHOLD,
    UNDER_WAY,
    WARM_UP,
    accumulated,
    discount,
    dispersion_with,
    report,
)
from stream_logit.monitoring.kernels.statistics import (
    clip,
    evidence_of_shift,
    fading,
    glimpse,
    refit,
    standardized,
)
from stream_logit.native.compiling import shared_subroutine, subroutine, summing_subroutine

BUFFERED = 64
BUFFER = record(integers="count", values=BUFFERED)
"""A number's latest values. Summed together, they cost a fraction of what each would alone."""
MIN_VALUES = 16

_SHIFT = 0.5
_NORMAL_DISTANCE_VARIANCE = 1 - 2 / math.pi
_LONG_TAIL = 0.68
"""The usual distance in standard deviations is 0.8 for a normal, and 0.74 for an exponential."""
_LEAST_LOG_DEVIATION = 0.5


@shared_subroutine
def take_in(profile: Record, buffer: Record) -> None:
    """Empty a number's buffer into its profile."""
    values, count, first = buffer.values, buffer.count, 0
    profile.counts[ABSENT] -= count
    while first < count and profile.inverse_scale == 0:
        if math.isnan(values[first]):
            profile.counts[MISSING] += 1
        else:
            glimpse(profile, values[first])
        first += 1
    _add_sums(profile, values, first, count)
    if _has_long_tail(profile):
        _add_logs(profile, values, first, count)
    if profile.peak > SUSPECT:
        for i in range(first, count):
            _add_to_new_level(profile, values[i])
    if count and not math.isnan(values[count - 1]):
        profile.latest = values[count - 1]
    buffer.count = 0


@summing_subroutine
def _add_sums(profile: Record, values: Floats, first: int, last: int) -> None:
    mass = total = sum_of_squares = shift = squares = distance = 0.0
    for i in range(np.uint64(first), np.uint64(last)):
        is_present = not math.isnan(values[i])
        wide, z = standardized(profile, values[i] if is_present else profile.centre)
        mass += 1.0 if is_present else 0.0
        total, sum_of_squares = total + wide, sum_of_squares + wide * wide
        shift, squares, distance = shift + z, squares + z * z, distance + abs(z)
    profile.counts[MISSING] += last - first - mass
    profile.mass += mass
    profile.sum += total
    profile.sum_of_squares += sum_of_squares
    profile.shift += shift
    profile.squares += squares
    profile.distance += distance


@subroutine
def _has_long_tail(profile: Record) -> bool:
    is_wide = 0 < profile.centre * profile.inverse_scale < 2
    return is_wide and 0 < profile.usual_distance < _LONG_TAIL


@subroutine
def _log_deviation(profile: Record) -> float:
    return max(math.sqrt(profile.log_variance), _LEAST_LOG_DEVIATION)


@subroutine
def _add_logs(profile: Record, values: Floats, first: int, last: int) -> None:
    limit = 3 * _log_deviation(profile) if profile.logs_seen else math.inf
    for i in range(first, last):
        if values[i] > 0:
            step = math.log(values[i]) - profile.log_centre
            if profile.peak > SUSPECT:
                profile.new_log_count += 1
                profile.new_log_shift += step
            step = clip(step, limit)
            profile.log_count += 1
            profile.log_shift += step
            profile.log_squares += step * step


@subroutine
def _add_to_new_level(profile: Record, value: float) -> None:
    """The ruler clips what is far off, so a new level is taken from raw values."""
    if not math.isnan(value):
        value = clip(value, 1e100)
        step = value - profile.new_mean
        profile.new_count += 1
        profile.new_mean += step / profile.new_count
        profile.new_squares += step * (value - profile.new_mean)


@subroutine
def test_level(profile: Record) -> None:
    """Close a block of values."""
    count, usual = profile.mass, profile.usual_distance
    # Each distance from the centre, less the usual one, in standard deviations of those.
    variance = max(1 - usual * usual, _NORMAL_DISTANCE_VARIANCE)
    excess = (profile.distance - count * usual) / math.sqrt(variance)
    squares = (profile.squares - usual * (2 * profile.distance - count * usual)) / variance
    # Where a tail is long, logarithms show best whether values come in sessions.
    dispersion = max(profile.dispersion, profile.log_dispersion)
    if profile.values_seen >= WARM_UP:
        profile.mean_tests += 1
        trust = discount(dispersion, profile.blocks)
        _weigh(profile, 0, profile.shift, profile.squares, count, trust)
    if profile.distances_seen >= 2 * WARM_UP:
        trust = discount(max(dispersion, profile.spread_dispersion), profile.blocks)
        _weigh(profile, 2, excess, squares, count, trust)
    _test_logs(profile)

    if _counts_up(profile):
        for i in range(len(profile.level_evidence)):
            profile.level_evidence[i] = 0.0

    evidence = level_peak(profile)
    if evidence > THRESHOLD:
        _report(profile)
    if not evidence:  # This block may yet hold the start of a change.
        profile.old_centre, profile.old_inverse_scale = profile.centre, profile.inverse_scale
    if evidence <= SUSPECT:
        profile.new_count = profile.new_mean = profile.new_squares = 0.0
        profile.new_log_count = profile.new_log_shift = 0.0
    if evidence <= UNDER_WAY:
        _learn_baseline(profile, excess)
        _learn_logs(profile)
    profile.mass = profile.sum = profile.sum_of_squares = 0.0
    profile.shift = profile.squares = profile.distance = 0.0
    profile.log_count = profile.log_shift = profile.log_squares = 0.0


@subroutine
def _test_logs(profile: Record) -> None:
    if profile.log_count and profile.logs_seen >= 2 * WARM_UP:
        deviation = _log_deviation(profile)
        total, squares = profile.log_shift / deviation, profile.log_squares / deviation**2
        trust = discount(profile.log_dispersion, profile.log_blocks)
        _weigh(profile, 4, total, squares, profile.log_count, trust)
    else:
        profile.level_evidence[4] = profile.level_evidence[5] = 0.0


@subroutine
def level_peak(profile: Record) -> float:
    evidence = profile.level_evidence
    return max(evidence[0], evidence[1], evidence[2], evidence[3], evidence[4], evidence[5])


@subroutine
def _counts_up(profile: Record) -> bool:
    """From block to block a clock, a date or a weekday rises, and only seldom starts again."""
    if profile.values_seen:
        profile.rises += profile.latest > profile.sampled
        profile.falls += profile.latest < profile.sampled
    profile.sampled = profile.latest
    return profile.rises >= 4 + 2 * profile.falls


@subroutine
def _weigh(
    profile: Record, first: int, total: float, squares: float, count: float, trust: float
) -> None:
    evidence = profile.level_evidence
    for side in range(2):
        step = evidence_of_shift(_SHIFT * (1 - 2 * side), total, squares, count)
        evidence[first + side] = accumulated(evidence[first + side], step * trust)


@subroutine
def _report(profile: Record) -> None:
    """A mean that moves also takes values away from the old centre, so it is named first."""
    evidence = profile.level_evidence
    deviation = math.sqrt(profile.new_squares / max(profile.new_count - 1, 1.0))
    mean = _new_mean(profile, deviation)
    of_logs = evidence[4] if mean > profile.old_centre else evidence[5]
    if max(evidence[0], evidence[1], of_logs) > SUSPECT:
        report(profile, MEAN, profile.old_centre, mean)
    else:
        report(profile, SPREAD, 1 / profile.old_inverse_scale, deviation)


@subroutine
def _new_mean(profile: Record, deviation: float) -> float:
    """Logarithms size a change of scale better, if the values' own mean allows that it is one."""
    of_logs = max(profile.level_evidence[4], profile.level_evidence[5])
    if not profile.new_log_count or of_logs <= SUSPECT:
        return profile.new_mean
    factor = math.exp(profile.new_log_shift / profile.new_log_count)
    error = max(deviation, factor / profile.old_inverse_scale) / math.sqrt(profile.new_count)
    scaled = factor * profile.old_centre
    return scaled if abs(scaled - profile.new_mean) < 2 * error else profile.new_mean


@subroutine
def _learn_baseline(profile: Record, excess: float) -> None:
    count, old_inverse_scale = profile.mass, profile.inverse_scale
    if profile.values_seen:  # The first block has no centre to vary from.
        profile.blocks += 1
        profile.dispersion = dispersion_with(
            profile.dispersion, profile.shift**2 / count, profile.blocks, profile.mean_tests > 0
        )
        if profile.distances_seen:
            profile.spread_dispersion = dispersion_with(
                profile.spread_dispersion,
                excess**2 / count,
                profile.distances_seen / count,
                profile.distances_seen >= 2 * WARM_UP,
            )
        keep = fading(count, profile.distances_seen)
        profile.usual_distance += (1 - keep) * (profile.distance / count - profile.usual_distance)
        profile.distances_seen += count
    refit(profile, fading(count, profile.values_seen), True)
    profile.values_seen += count
    profile.usual_distance = min(
        profile.usual_distance * profile.inverse_scale / old_inverse_scale, 1.0
    )


@subroutine
def _learn_logs(profile: Record) -> None:
    count, seen = profile.log_count, profile.logs_seen
    if not _has_long_tail(profile):
        profile.logs_seen = profile.log_blocks = profile.log_dispersion = 0.0
        return
    if not count:
        return
    if seen:
        profile.log_blocks += 1
        dispersion = (profile.log_shift / _log_deviation(profile)) ** 2 / count
        profile.log_dispersion = dispersion_with(
            profile.log_dispersion, dispersion, profile.log_blocks, seen >= 2 * WARM_UP
        )
    rate = 1 - fading(count, seen)
    step = rate * profile.log_shift / count
    squares = (1 - rate) * profile.log_variance + rate * profile.log_squares / count
    profile.log_centre += step
    profile.log_variance = max(squares - step * step, 0.0)
    profile.logs_seen += count
