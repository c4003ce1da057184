"""The arrays that hold what the join knows of each id, and how an entry is found and queued.

An entry keeps its slot until it is forgotten, and one of all zeros is forgotten. Its id and its
event lie in a `RowFile`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Integers, Record, Records
from stream_logit.native.compiling import batch_kernel, shared_subroutine, subroutine
from stream_logit.native.memory import prefetch
from stream_logit.service.join.queues import NONE, Queue, pop, push

FORGOTTEN, WAITING, EARLY, LEARNED, EXPIRED = range(5)
"""The stages of an entry. A waiting event has been scored. An early label lacks its event."""

ENTRY = np.dtype(
    [
        ("key", "u8", 2),  # a hash of the id, too long for two to be equal by chance
        ("turn", "i8"),  # orders the entries that fall due at one time; 0 once forgotten
        ("deadline", "f8"),  # when the event stops waiting, or the early label does
        ("label_time", "f8"),
        ("row", "i8"),  # where its row starts; until that is written, ~ its place in the batch
        ("size", "i4"),  # of the row
        ("segment", "i4"),  # the file of the journal that last took it, or 0 if it is unsaved
        ("label", "i4"),  # this and the next two are codes for text, or NONE
        ("labelled_fields", "i4"),  # some fields of an event that brought its own label
        ("partition", "i4"),
        ("id_size", "i4"),
        ("stage", "u1"),
        ("is_changed", "?"),
    ]
)

STATUS = np.dtype(
    [
        ("wait", "f8"),
        ("silence_is_negative", "?"),
        ("capacity", "i8"),
        ("remembered", "i8"),  # the most ids that are known after their wait
        ("now", "f8"),
        ("turn", "i8"),
        ("allowance", "i8"),  # how many more waits may end; the rest stay due
        ("stages", "i8", EXPIRED + 1),  # how many entries are in each, but for FORGOTTEN
        ("n_free", "i8"),
        ("n_changed", "i8"),
        ("n_steps", "i8"),
        ("pairs", "i8"),  # how often a label has met its id
        ("misplaced", "i8"),  # and was on a partition of another number
    ],
    align=True,
)

PARTITION = np.dtype(
    [
        ("number", "i8"),
        ("labels_reached", "f8"),  # all its labels before this time have been read
    ]
)


class Table(NamedTuple):
    status: Records
    entries: Records
    partitions: Records
    lookup: Integers  # a hash table of slots, at most half full
    free: Integers  # slots
    changed: Integers  # slots
    deadlines: Queue  # of events that wait until some time
    early_deadlines: Queue  # apart, as labels that are read ahead would put those out of order
    undated: Queue  # of what came before any time was known, or was read ahead without one
    labelled: Queue  # of events to learn at their labels' times
    early: Queue
    settled: Queue


QUEUES = Table._fields[-6:]
_AHEAD = 4


@subroutine
def find(table: Table, key: NDArray[np.uint64]) -> int:
    """The slot of an id's entry, which may be forgotten, or NONE."""
    return table.lookup[_position(table.lookup, table.entries, key)]


@subroutine
def look_ahead(table: Table, records: Records, place: int) -> None:
    """Have the processor fetch what `find` will read for the records that are soon to come."""
    if place + 2 * _AHEAD < len(records):
        prefetch(table.lookup, _home(table.lookup, records[place + 2 * _AHEAD].key))
        home = _home(table.lookup, records[place + _AHEAD].key)
        for slot in table.lookup[home : home + 2]:
            prefetch(table.entries, slot)


@subroutine
def slot_for(table: Table, key: NDArray[np.uint64]) -> int:
    """The same, with a free slot for a new id."""
    position, status = _position(table.lookup, table.entries, key), table.status[0]
    if table.lookup[position] == NONE:
        status.n_free -= 1
        table.lookup[position] = table.free[status.n_free]
        entry = table.entries[table.lookup[position]]
        entry.key[0], entry.key[1] = key[0], key[1]
    return table.lookup[position]


@shared_subroutine
def move(table: Table, slot: int, stage: int) -> None:
    """Give an entry a stage and a new turn."""
    entry, status = table.entries[slot], table.status[0]
    status.stages[entry.stage] -= 1
    status.stages[stage] += 1
    status.turn += 1
    entry.stage, entry.turn = stage, status.turn
    mark_changed(table, slot)
    _queue(table, slot)
    if status.stages[LEARNED] + status.stages[EXPIRED] > status.remembered:
        forget(table, pop(table.settled, table.entries, math.inf))


@subroutine
def forget(table: Table, slot: int) -> None:
    entry = table.entries[slot]
    table.status[0].stages[entry.stage] -= 1
    entry.stage, entry.turn, entry.size = FORGOTTEN, 0, entry.id_size
    mark_changed(table, slot)


@subroutine
def mark_changed(table: Table, slot: int) -> None:
    if not table.entries[slot].is_changed:
        table.entries[slot].is_changed = True
        table.changed[table.status[0].n_changed] = slot
        table.status[0].n_changed += 1


@subroutine
def queue_labelled(table: Table, slot: int) -> None:
    entry = table.entries[slot]
    if entry.label != NONE and not table.status[0].silence_is_negative:
        push(table.labelled, entry.label_time, entry.turn, slot)


@subroutine
def _queue(table: Table, slot: int) -> None:
    entry = table.entries[slot]
    if entry.stage >= LEARNED:
        push(table.settled, 0.0, entry.turn, slot)
        return
    dated = table.early_deadlines if entry.stage == EARLY else table.deadlines
    push(dated if entry.deadline < math.inf else table.undated, entry.deadline, entry.turn, slot)
    if entry.stage == EARLY:
        push(table.early, 0.0, entry.turn, slot)
    else:
        queue_labelled(table, slot)


@subroutine
def _position(lookup: Integers, entries: Records, key: NDArray[np.uint64]) -> int:
    """Where the hash table has this key, or else the empty place where it belongs."""
    position = _home(lookup, key)
    while lookup[position] != NONE and not _has_key(entries[lookup[position]], key):
        position = position + 1 if position + 1 < len(lookup) else 0
    return position


@subroutine
def _home(lookup: Integers, key: NDArray[np.uint64]) -> int:
    return int(np.int64(key[0] % np.uint64(len(lookup))))


@subroutine
def _has_key(entry: Record, key: NDArray[np.uint64]) -> bool:
    return entry.key[0] == key[0] and entry.key[1] == key[1]


@batch_kernel
def fill_lookup(lookup: Integers, entries: Records, is_free: NDArray[np.bool_]) -> None:
    for slot in range(len(entries)):
        if not is_free[slot]:
            lookup[_position(lookup, entries, entries[slot].key)] = slot


@batch_kernel
def restore(table: Table, saved: Records) -> None:
    """Take saved entries. Each replaces any earlier version."""
    status = table.status[0]
    for entry in saved:
        slot = slot_for(table, entry.key)
        status.stages[table.entries[slot].stage] -= 1
        status.stages[entry.stage] += 1
        status.turn = max(status.turn, entry.turn)
        table.entries[slot] = entry


@batch_kernel
def queue_restored(table: Table) -> None:
    for slot in range(len(table.entries)):
        if table.entries[slot].stage != FORGOTTEN:
            _queue(table, slot)


@batch_kernel
def withdraw(table: Table, slot: int) -> None:
    forget(table, slot)
