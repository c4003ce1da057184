"""The pass that feeds each field's tests, which need no labels, and its tests on rates."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Record
from stream_logit.monitoring.kernels import levels, mixes, record
from stream_logit.monitoring.kernels.profiles import (
    ABSENT,
    MISSING,
    NOVEL,
    SUSPECT,
    THRESHOLD,
    UNDER_WAY,
    WARM_UP,
    accumulated,
    report,
)
from stream_logit.monitoring.kernels.statistics import BLOCK, fading
from stream_logit.native.compiling import batch_kernel, subroutine

PROFILES = 8192
"""Numbers take the odd places in the order that the learner met them. Field f takes place 2f."""
UNWATCHED, SHARED = 0, -1
"""In place of a profile. A shared column stands for names of any field."""

CLOCK = record(integers="events to_skip entries newest_column last_shared last_place next_place")

_BLOCK = 2 * BLOCK
_LONG_STREAM, _SKIPPED = 2**15, 2 * _BLOCK
"""To save time, a long stream skips this many events after a block that leaves all fields calm."""
_MIN_PRESENCE = 0.05
_RATE_SLACK = 0.02
_ODDS_RATIO = 3.0


@batch_kernel
def scan_inputs(
    profiles: NDArray,
    buffers: NDArray,
    shares: NDArray,
    clocks: NDArray,
    profile_of: NDArray[np.int32],
    bucket_of: NDArray[np.uint8],
    last_column: int,
    arrived: NDArray[np.bool_],
    versions: NDArray[np.int64],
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
        is_read = arrived[event] and not clock.to_skip
        clock.to_skip -= arrived[event] and not is_read
        if is_read:
            clock.events += 1
            clock.entries += last - first
            now = clock.events
            for entry in range(first, last):
                column, value = columns[entry], values[entry]
                place = profile_of[np.uint64(column)] if column > 0 else 2 * (-2 - column)
                if place > 0 and place & 1:
                    buffer = buffers[np.uint64(place >> 1)]
                    if not buffer.count & (levels.BUFFERED - 1):  # It is empty or full.
                        _attend(profiles[place], clock, place, now)
                        if buffer.count:
                            levels.take_in(profiles[place], buffer)
                    buffer.values[np.uint64(buffer.count)] = value
                    buffer.count += 1
                elif 0 < place < PROFILES:
                    profile, field = profiles[np.uint64(place)], shares[np.uint64(place >> 1)]
                    if profile.last_seen != now:
                        _attend(profile, clock, place, now)
                        profile.counts[ABSENT] -= 1  # Closing the block adds its number of events.
                    field.values += 1
                    if 0 < column <= newest:
                        mixes.add_category(field, bucket_of, column)
                    elif profile.last_novel != now:
                        profile.last_novel = now
                        profile.counts[NOVEL] += 1
                elif place == SHARED:
                    clock.last_shared = now
        if targets[event] >= 0 and newest < last_column:
            for entry in range(first, last):
                clock.newest_column = max(clock.newest_column, columns[entry])
        is_due = is_read and clock.events % _BLOCK == 0
        if is_due and _sweep(profiles, buffers, shares, clock, versions[event] + 1):
            return event + 1
    return -1


@subroutine
def _attend(profile: Record, clock: Record, place: int, now: int) -> None:
    if profile.last_seen == 0:
        profile.started_at = profile.opened_at = now - 1
        clock.last_place = max(clock.last_place, place)
    profile.last_seen = now


@subroutine
def _sweep(
    profiles: NDArray, buffers: NDArray, shares: NDArray, clock: Record, learned: int
) -> bool:
    """Test the fields in turn, absent ones too, at a cost in proportion to the block's size."""
    found, is_calm = False, True
    for _ in range(min(clock.last_place, _BLOCK + clock.entries // 2)):
        clock.next_place = clock.next_place + 1 if clock.next_place < clock.last_place else 1
        profile = profiles[clock.next_place]
        if not profile.last_seen:
            continue
        if clock.next_place & 1:
            levels.take_in(profile, buffers[clock.next_place >> 1])
            peak = _test_rates(profile, clock.events, False)
            if profile.mass >= levels.MIN_VALUES:
                levels.test_level(profile)
            profile.peak = max(peak, levels.level_peak(profile))
        else:
            field = shares[clock.next_place >> 1]
            is_hidden = _is_hidden(profile, field, clock)
            peak = _test_rates(profile, clock.events, is_hidden)
            if mixes.is_due(field):
                mixes.test_mix(profile, field, is_hidden, learned)
            profile.peak = max(peak, field.peak)
        if profile.peak <= SUSPECT:
            profile.calm_at = clock.events
        else:
            is_calm = False
        found |= profile.found > 0
    clock.entries = 0
    clock.to_skip = _SKIPPED if is_calm and clock.events >= _LONG_STREAM else 0
    return found


@subroutine
def _is_hidden(profile: Record, field: Record, clock: Record) -> bool:
    """Once the vocabulary is full, a field's new categories land in shared columns and look absent.

    So a field with many is excused, unless one whose names were mostly known has gone altogether.
    """
    if clock.last_shared <= profile.opened_at:
        return False
    is_growing = profile.past_counts[NOVEL] > _RATE_SLACK * profile.past_events
    was_present = profile.past_counts[ABSENT] < profile.past_events / 2
    has_vanished = was_present and not profile.counts[ABSENT]
    return is_growing or (field.used > mixes.OWN and not has_vanished)


@subroutine
def _test_rates(profile: Record, now: int, is_hidden: bool) -> float:
    """Close a block of events, and return the highest evidence."""
    events = now - profile.opened_at
    age = profile.opened_at - profile.started_at
    profile.opened_at = now
    profile.counts[ABSENT] += events
    peak = 0.0
    if age >= WARM_UP:
        for test in (MISSING, ABSENT, NOVEL):
            count = profile.counts[test]
            if count == 0 and profile.evidence[test] == 0:
                continue
            usual = profile.past_counts[test] / profile.past_events
            if test == ABSENT and (is_hidden or usual > 1 - _MIN_PRESENCE):
                continue
            # The log-likelihood ratio for the odds having grown by _ODDS_RATIO.
            rate = usual + _RATE_SLACK * (1 - usual)
            step = count * math.log(_ODDS_RATIO) - events * math.log1p((_ODDS_RATIO - 1) * rate)
            profile.evidence[test] = accumulated(profile.evidence[test], step)
            if profile.evidence[test] > THRESHOLD:
                report(profile, test, usual, min(count / events, 1.0))
            peak = max(peak, profile.evidence[test])
    keep = fading(events, age)
    for test in (MISSING, ABSENT, NOVEL):
        if peak <= UNDER_WAY:
            profile.past_counts[test] = keep * profile.past_counts[test] + profile.counts[test]
        profile.counts[test] = 0.0
    if peak <= UNDER_WAY:
        profile.past_events = keep * profile.past_events + events
    return peak
