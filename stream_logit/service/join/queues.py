"""Binary heaps of entries, by a time and then by turn.

An entry that moves on gets a new turn. No queue is searched for it: its old items are stale.
"""

import numpy as np

from stream_logit.arrays import Records
from stream_logit.native.compiling import batch_kernel, shared_subroutine, subroutine
from stream_logit.service.join import pages

ITEM = np.dtype([("time", "f8"), ("turn", "i8"), ("slot", "i4")])
"""Items are numbered from 1. The `slot` of item 0 is their count."""

NONE = -1


def with_room(queue: Records, entries: Records, count: int) -> Records:
    """If it lacks room for so many more items, drop the stale ones, and perhaps let it grow."""
    if queue[0]["slot"] + count < len(queue):
        return queue
    _drop_stale(queue, entries)
    used = int(queue[0]["slot"]) + 1
    is_tight = 4 * (used + count) >= 3 * len(queue)
    return pages.grown(queue, 3 * (used + count) // 2) if is_tight else queue


@shared_subroutine
def push(queue: Records, time: float, turn: int, slot: int) -> None:
    queue[0].slot += 1
    at = queue[0].slot
    while at > 1 and _is_before(time, turn, queue[at // 2].time, queue[at // 2].turn):
        queue[at], at = queue[at // 2], at // 2
    queue[at].time, queue[at].turn, queue[at].slot = time, turn, slot


@shared_subroutine
def pop(queue: Records, entries: Records, until: float) -> int:
    """The slot of the first entry with a time up to `until`, or NONE."""
    while queue[0].slot and queue[1].time <= until:
        turn, slot = queue[1].turn, queue[1].slot
        _drop_first(queue)
        if entries[slot].turn == turn:
            return slot
    return NONE


@subroutine
def _drop_first(queue: Records) -> None:
    last, at, child = queue[queue[0].slot], 1, 2
    queue[0].slot -= 1
    while child <= queue[0].slot:
        left, right = queue[child], queue[child + 1]
        child += child < queue[0].slot and _is_before(right.time, right.turn, left.time, left.turn)
        if not _is_before(queue[child].time, queue[child].turn, last.time, last.turn):
            break
        queue[at], at, child = queue[child], child, 2 * child
    queue[at] = last


@subroutine
def _is_before(time: float, turn: int, other_time: float, other_turn: int) -> bool:
    return time < other_time or (time == other_time and turn < other_turn)


@batch_kernel
def _drop_stale(queue: Records, entries: Records) -> None:
    count, queue[0].slot = queue[0].slot, 0
    for at in range(1, count + 1):
        if entries[queue[at].slot].turn == queue[at].turn:
            push(queue, queue[at].time, queue[at].turn, queue[at].slot)
