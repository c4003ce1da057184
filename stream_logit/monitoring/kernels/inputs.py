"""CUSUM tests on each field's values, which need no labels."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Record
from stream_logit.monitoring.kernels import record
from stream_logit.monitoring.kernels.statistics import (
    BLOCK,
    RULER,
    evidence_of_shift,
    fading,
    measure,
    refit,
)
from stream_logit.native.compiling import batch_kernel, subroutine

PROFILES = 8192
"""Numbers take the odd places in the order that the learner met them. Field f takes place 2f."""
UNWATCHED, SHARED = 0, -1
"""In place of a profile. A shared column stands for names of any field."""

MISSING, ABSENT, NOVEL, MEAN = range(4)
"""The tests. The first three are on the share of events in which the field is so."""

PROFILE = record(
    floats=RULER
    + "shift squares values_seen mean_tests blocks dispersion past_events before after",
    integers="opened_at started_at last_seen last_novel warm_up found",
    counts=3,
    past_counts=3,
    evidence=5,
)
CLOCK = record(integers="events entries newest_column last_shared last_place next_place")

WARM_UP = 256
"""Events that a field's baseline gets before it is tested, unless `warm_up` asks for more."""

_BLOCK = 2 * BLOCK
_THRESHOLD = 20.0
_MAX_STEP = 12.0
"""One block cannot raise an alarm alone, so the last one shows what a change has led to."""
_MEAN_SHIFT = 0.5
_PLAIN_DISPERSION = 1.5
_DISPERSION_BLOCKS = 64
_MIN_VALUES = 16
_MIN_PRESENCE = 0.05
_RATE_SLACK = 0.02
_ODDS_RATIO = 3.0


@batch_kernel
def scan_inputs(
    profiles: NDArray,
    clocks: NDArray,
    profile_of: NDArray[np.int32],
    last_column: int,
    arrived: NDArray[np.bool_],
    targets: NDArray[np.int32],
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: Floats,
    start: int,
) -> int:
    """Feed events to each field's profile. Pause after a block that sets some profile's `found`.

    Returns the place to go on from, or -1 on reaching the end with no pause.
    """
    clock = clocks[0]
    for event in range(start, len(arrived)):
        first, last = np.uint64(starts[event]), np.uint64(starts[event + 1])
        newest = clock.newest_column
        if arrived[event]:
            clock.events += 1
            clock.entries += last - first
            now = clock.events
            for entry in range(first, last):
                column = columns[entry]
                place = profile_of[np.uint64(column)] if column > 0 else 2 * (-2 - column)
                if 0 < place < PROFILES:
                    profile = profiles[np.uint64(place)]
                    if profile.last_seen != now:
                        _attend(profile, clock, place, now)
                    if place & 1:
                        _add_number(profile, values[entry])
                    elif (column < 0 or column > newest) and profile.last_novel != now:
                        profile.last_novel = now
                        profile.counts[NOVEL] += 1
                elif place == SHARED:
                    clock.last_shared = now
        if targets[event] >= 0 and newest < last_column:
            for entry in range(first, last):
                clock.newest_column = max(clock.newest_column, columns[entry])
        if arrived[event] and clock.events % _BLOCK == 0 and _sweep(profiles, clock):
            return event + 1
    return -1


@subroutine
def _attend(profile: Record, clock: Record, place: int, now: int) -> None:
    if profile.last_seen == 0:
        profile.started_at = profile.opened_at = now - 1
        clock.last_place = max(clock.last_place, place)
    profile.last_seen = now
    profile.counts[ABSENT] -= 1  # Closing the block adds its number of events.


@subroutine
def _add_number(profile: Record, value: float) -> None:
    if math.isnan(value):
        profile.counts[MISSING] += 1
    else:
        z = measure(profile, value, 1.0)
        profile.shift += z
        profile.squares += z * z


@subroutine
def _sweep(profiles: NDArray, clock: Record) -> bool:
    """Test the fields in turn, absent ones too, at a cost in proportion to the block's size."""
    found = False
    for _ in range(min(clock.last_place, _BLOCK + clock.entries // 2)):
        clock.next_place = clock.next_place + 1 if clock.next_place < clock.last_place else 1
        profile = profiles[clock.next_place]
        if profile.last_seen:
            _test_rates(profile, clock.events, clock.last_shared > profile.opened_at)
            if profile.mass >= _MIN_VALUES:
                _test_mean(profile)
            found |= profile.found > 0
    clock.entries = 0
    return found


@subroutine
def _test_rates(profile: Record, now: int, overflowing: bool) -> None:
    events = now - profile.opened_at
    age = profile.opened_at - profile.started_at
    profile.opened_at = now
    profile.counts[ABSENT] += events
    # Once the vocabulary is full, a field's new categories land in shared columns and look absent.
    hidden = overflowing and profile.past_counts[NOVEL] > _RATE_SLACK * profile.past_events
    calm = True
    if age >= max(profile.warm_up, WARM_UP):
        for test in (MISSING, ABSENT, NOVEL):
            count = profile.counts[test]
            if count == 0 and profile.evidence[test] == 0:
                continue
            usual = profile.past_counts[test] / profile.past_events
            if test == ABSENT and (hidden or usual > 1 - _MIN_PRESENCE):
                continue
            # The log-likelihood ratio for the odds having grown by _ODDS_RATIO.
            rate = usual + _RATE_SLACK * (1 - usual)
            step = count * math.log(_ODDS_RATIO) - events * math.log1p((_ODDS_RATIO - 1) * rate)
            if _accumulate(profile, test, step):
                _report(profile, test, usual, min(count / events, 1.0))
            calm &= profile.evidence[test] <= _THRESHOLD / 2
    keep = fading(events, age)
    for test in (MISSING, ABSENT, NOVEL):
        if calm:
            profile.past_counts[test] = keep * profile.past_counts[test] + profile.counts[test]
        profile.counts[test] = 0.0
    if calm:
        profile.past_events = keep * profile.past_events + events


@subroutine
def _test_mean(profile: Record) -> None:
    count = profile.mass
    calm = True
    if profile.values_seen >= max(profile.warm_up, WARM_UP):
        profile.mean_tests += 1
        for side in range(2):
            shift = _MEAN_SHIFT * (1 - 2 * side)
            step = evidence_of_shift(shift, profile.shift, profile.squares, count)
            step /= max(profile.dispersion / _PLAIN_DISPERSION, 1.0)
            if _accumulate(profile, MEAN + side, step):
                now = profile.centre + profile.sum / count / profile.inverse_scale
                _report(profile, MEAN, profile.centre, now)
            calm &= profile.evidence[MEAN + side] <= _THRESHOLD / 2
    if calm:
        _note_dispersion(profile, count)
        refit(profile, fading(count, profile.values_seen), True)
        profile.values_seen += count
    profile.mass = profile.sum = profile.sum_of_squares = profile.shift = profile.squares = 0.0


@subroutine
def _note_dispersion(profile: Record, count: float) -> None:
    """How much more a block's mean varies than it would if its values were independent.

    Values that come in sessions, or wander, say less each, and the test weighs them so.
    """
    if profile.values_seen:  # The first block has no centre to vary from.
        profile.blocks += 1
        seen = profile.shift**2 / count
        if profile.mean_tests:  # A change that is under way must not pass for usual.
            seen = min(seen, 4 * max(profile.dispersion, 1.0))
        profile.dispersion += (seen - profile.dispersion) / min(profile.blocks, _DISPERSION_BLOCKS)


@subroutine
def _accumulate(profile: Record, test: int, step: float) -> bool:
    profile.evidence[test] = max(profile.evidence[test] + min(step, _MAX_STEP), 0.0)
    return profile.evidence[test] > _THRESHOLD


@subroutine
def _report(profile: Record, test: int, before: float, after: float) -> None:
    if not profile.found:
        profile.found = 1 + test
        profile.before = before
        profile.after = after
