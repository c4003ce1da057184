"""Priority queues of entries, by a time and then by turn.

An entry that moves on gets a new turn. No queue is searched for it: its old items are stale.
"""

from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Record, Records
from stream_logit.native.compiling import batch_kernel, shared_subroutine, subroutine
from stream_logit.service.join import pages

_ITEM = np.dtype([("time", "f8"), ("turn", "i8"), ("slot", "i4")])
NONE = -1


class Queue(NamedTuple):
    """Most items come in order, and join the run. The others go to a binary heap.

    Items are numbered from 1. Item 0 has their count for a `slot`, and in the run its `turn` counts
    those that have left.
    """

    run: Records
    heap: Records


def new_queue() -> Queue:
    return Queue(pages.zeros(1, _ITEM), pages.zeros(1, _ITEM))


def with_room(queue: Queue, entries: Records, count: int) -> Queue:
    """If it lacks room for so many more items, drop the stale ones, and perhaps let it grow."""

    def grown(items: Records, is_heap: bool) -> Records:
        if items[0]["slot"] + count < len(items):
            return items
        _drop_stale(items, entries, is_heap)
        needed = int(items[0]["slot"]) + 1 + count
        return pages.grown(items, 3 * needed // 2) if 4 * needed >= 3 * len(items) else items

    return Queue(grown(queue.run, False), grown(queue.heap, True))


@shared_subroutine
def push(queue: Queue, time: float, turn: int, slot: int) -> None:
    run = queue.run
    is_behind = run[0].turn < run[0].slot and _is_before(time, turn, run[run[0].slot])
    _add(queue.heap if is_behind else run, is_behind, time, turn, slot)


@shared_subroutine
def pop(queue: Queue, entries: Records, until: float) -> int:
    """The slot of the first entry with a time up to `until`, or NONE."""
    run, heap = queue
    while heap[0].slot or run[0].turn < run[0].slot:
        is_in_run = run[0].turn < run[0].slot and not (
            heap[0].slot and _is_before(heap[1].time, heap[1].turn, run[run[0].turn + 1])
        )
        first = run[run[0].turn + 1] if is_in_run else heap[1]
        if first.time > until:
            break
        turn, slot = first.turn, first.slot
        if is_in_run:
            run[0].turn += 1
        else:
            _drop_first(heap)
        if entries[slot].turn == turn:
            return slot
    return NONE


@subroutine
def _add(items: Records, is_heap: bool, time: float, turn: int, slot: int) -> None:
    items[0].slot += 1
    at = items[0].slot
    while is_heap and at > 1 and _is_before(time, turn, items[at // 2]):
        items[at], at = items[at // 2], at // 2
    items[at].time, items[at].turn, items[at].slot = time, turn, slot


@subroutine
def _drop_first(heap: Records) -> None:
    last, at, child = heap[heap[0].slot], 1, 2
    heap[0].slot -= 1
    while child <= heap[0].slot:
        right = heap[child + 1]  # At worst, that is `last`.
        child += _is_before(right.time, right.turn, heap[child])
        if not _is_before(heap[child].time, heap[child].turn, last):
            break
        heap[at], at, child = heap[child], child, 2 * child
    heap[at] = last


@subroutine
def _is_before(time: float, turn: int, item: Record) -> bool:
    return (time < item.time) | ((time == item.time) & (turn < item.turn))  # with no branch


@batch_kernel
def _drop_stale(items: Records, entries: Records, is_heap: bool) -> None:
    left, count = items[0].turn, items[0].slot
    items[0].turn = items[0].slot = 0
    for item in items[1 + left : 1 + count]:
        if entries[item.slot].turn == item.turn:
            _add(items, is_heap, item.time, item.turn, item.slot)
