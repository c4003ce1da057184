"""What each record and each moment does to the entries, and so which steps the model takes.

When silence means negative, every event is learned at the end of its wait, whether or not a label
came. Learning the positives at once would put them ahead of their negatives.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Record, Records
from stream_logit.native.compiling import batch_kernel, shared_subroutine, subroutine
from stream_logit.service.join.queues import NONE, pop
from stream_logit.service.join.table import (
    EARLY,
    EXPIRED,
    FORGOTTEN,
    LEARNED,
    WAITING,
    Table,
    find,
    forget,
    look_ahead,
    mark_changed,
    move,
    queue_labelled,
    slot_for,
)

OUTCOMES = (
    "joined",
    "early",
    "duplicate",
    "late",
    "unmatched",
    "expired",
    "negative",
    "repeated_event",
    "ambiguous",
    "no_id",
    "over_capacity",
)
TALLY = np.dtype([(outcome, "i8") for outcome in OUTCOMES])

RECORD = np.dtype(
    [
        ("key", "u8", 2),
        ("event_time", "f8"),  # its time if it turns out to be an event
        ("label_time", "f8"),  # or a label; -inf for one that was read ahead and does not say
        ("now", "f8"),  # what the clock says once it has seen the record
        ("label", "i4"),
        ("labelled_fields", "i4"),
        ("partition", "i4"),
        ("slot", "i4"),  # set to the entry that it starts
        ("id_size", "i4"),
        ("has_id", "?"),
        ("is_bare", "?"),  # it has no features
        ("is_too_large", "?"),  # to wait; cleared if it would not wait anyway
    ],
    align=True,
)

STEP = np.dtype(
    [
        ("row", "i8"),  # as in an entry
        ("turn", "i8"),  # of the entry in `slot`, if the event arrives and waits
        ("slot", "i4"),
        ("size", "i4"),
        ("label", "i4"),
        ("partition", "i4"),
        ("labelled_fields", "i4"),  # of the event that this one repeats without a label
        ("id_size", "i4"),
        ("arrives", "?"),
    ],
    align=True,
)

NEGATIVE = 0
"""The code of that label."""


class Plan(NamedTuple):
    steps: Records
    outcomes: Records


@batch_kernel
def read_events(
    table: Table, plan: Plan, records: Records, horizon: float, is_lenient: bool, has_labels: bool
) -> None:
    """No wait ends after the horizon. If `is_lenient`, what that holds up may pass the capacity."""
    for place, record in enumerate(records):
        look_ahead(table, records, place)
        is_label = record.label != NONE and (record.is_bare or _awaits_label(table, record))
        record.is_too_large &= record.has_id and not is_label
        _end_waits(table, plan, min(record.now, horizon))
        if not record.has_id:
            plan.outcomes[0].no_id += record.label == NONE or record.is_bare
            if not is_label:
                _arrive(table, plan, place, record.label)
        elif is_label:
            _add_label(table, plan, record, place)
            if has_labels:
                _drop_oldest_labels(table, plan)
        elif not record.is_too_large:
            _add_event(table, plan, record, place, is_lenient and horizon < record.now)


@batch_kernel
def read_labels(table: Table, plan: Plan, records: Records) -> None:
    """Records of a source of labels, which is read ahead and does not move the clock."""
    _drop_oldest_labels(table, plan)
    for place, record in enumerate(records):
        look_ahead(table, records, place)
        if not record.has_id:
            plan.outcomes[0].no_id += 1
        elif record.label == NONE:
            plan.outcomes[0].unmatched += 1
        else:
            _add_label(table, plan, record, place)


@batch_kernel
def pass_time(table: Table, plan: Plan, now: float, is_caught_up: bool) -> None:
    """Once there are no more events for now, labels that were read ahead need not hold back."""
    status = table.status[0]
    while is_caught_up and now > -math.inf and status.allowance > 0:
        slot = pop(table.undated, table.entries, math.inf)
        if slot == NONE:
            break
        status.allowance -= 1
        table.entries[slot].deadline = _deadline(table, now)
        move(table, slot, table.entries[slot].stage)
    if is_caught_up:
        _learn_labelled(table, plan, math.inf)
    _end_waits(table, plan, now)


@subroutine
def _add_event(table: Table, plan: Plan, record: Record, place: int, is_lenient: bool) -> None:
    """It may bring its own label."""
    status, outcomes, slot = table.status[0], plan.outcomes[0], slot_for(table, record.key)
    entry, time = table.entries[slot], record.event_time
    step = plan.steps[_arrive(table, plan, place, NONE)]
    # An id whose wait is long over may be used again.
    if entry.stage == WAITING or (entry.stage in (LEARNED, EXPIRED) and time <= entry.deadline):
        outcomes.repeated_event += 1
        if record.label == NONE:
            step.labelled_fields = entry.labelled_fields
        else:
            _attach(table, plan, slot, record.label, time, False)
        return

    early_label = entry.label if entry.stage == EARLY else NONE
    early_time, early_partition = entry.label_time, entry.partition
    is_full = status.stages[WAITING] >= status.capacity and not is_lenient
    outcomes.over_capacity += is_full
    _start(entry, record, place, slot, _deadline(table, time))
    entry.label, entry.labelled_fields = NONE, record.labelled_fields
    move(table, slot, EXPIRED if is_full else WAITING)
    step.slot, step.turn = NONE if is_full else slot, entry.turn
    if early_label != NONE:
        _note_match(table, entry, early_partition, early_time)
        _attach(table, plan, slot, early_label, early_time, early_time <= time)
    if record.label != NONE:  # It is due at once, wherever the clock stands.
        _attach(table, plan, slot, record.label, -math.inf, False)


@shared_subroutine
def _add_label(table: Table, plan: Plan, record: Record, place: int) -> None:
    slot, time = slot_for(table, record.key), record.label_time
    entry, partition = table.entries[slot], table.partitions[record.partition]
    partition.labels_reached = max(partition.labels_reached, time)
    if entry.stage != FORGOTTEN:
        _note_match(table, entry, record.partition, time)
        _attach(table, plan, slot, record.label, time, False)
        return
    _start(entry, record, place, slot, _deadline(table, time) if time > -math.inf else math.inf)
    entry.label, entry.label_time, entry.labelled_fields = record.label, time, NONE
    move(table, slot, EARLY)


@subroutine
def _start(entry: Record, record: Record, place: int, slot: int, deadline: float) -> None:
    entry.row, entry.id_size, entry.partition = ~place, record.id_size, record.partition
    entry.deadline, entry.label_time, record.slot = deadline, 0.0, slot


@shared_subroutine
def _attach(table: Table, plan: Plan, slot: int, label: int, time: float, is_early: bool) -> None:
    entry, outcomes = table.entries[slot], plan.outcomes[0]
    if entry.label != NONE:
        outcomes.duplicate += 1
    elif entry.stage == EXPIRED or time > entry.deadline:
        outcomes.late += 1
    else:
        outcomes.early += is_early
        outcomes.joined += not is_early
        entry.label, entry.label_time = label, time
        mark_changed(table, slot)
        queue_labelled(table, slot)


@subroutine
def _note_match(table: Table, entry: Record, code: int, label_time: float) -> None:
    """A label without a time was written after its event, and so were all that follow it."""
    status, partition = table.status[0], table.partitions[code]
    status.pairs += 1
    status.misplaced += partition.number != table.partitions[entry.partition].number
    if label_time == -math.inf and entry.stage != EARLY and entry.deadline < math.inf:
        partition.labels_reached = max(partition.labels_reached, entry.deadline - status.wait)


@subroutine
def _drop_oldest_labels(table: Table, plan: Plan) -> None:
    """Keep to the capacity. The oldest early labels are the likeliest to have no event."""
    while table.status[0].stages[EARLY] > table.status[0].capacity:
        plan.outcomes[0].over_capacity += 1
        forget(table, pop(table.early, table.entries, math.inf))


@shared_subroutine
def _end_waits(table: Table, plan: Plan, now: float) -> None:
    table.status[0].now, before = max(table.status[0].now, now), np.nextafter(now, -math.inf)
    _learn_labelled(table, plan, now)
    _expire_events(table, plan, before)
    _expire_labels(table, plan, before)


@subroutine
def _expire_events(table: Table, plan: Plan, until: float) -> None:
    status, outcomes = table.status[0], plan.outcomes[0]
    while status.allowance > 0:
        slot = pop(table.deadlines, table.entries, until)
        if slot == NONE:
            return
        is_silent = table.entries[slot].label == NONE
        outcomes.negative += is_silent and status.silence_is_negative
        outcomes.expired += is_silent and not status.silence_is_negative
        _settle(table, plan, slot)


@subroutine
def _expire_labels(table: Table, plan: Plan, until: float) -> None:
    while table.status[0].allowance > 0:
        slot = pop(table.early_deadlines, table.entries, until)
        if slot == NONE:
            return
        plan.outcomes[0].unmatched += 1
        table.status[0].allowance -= 1
        forget(table, slot)


@subroutine
def _learn_labelled(table: Table, plan: Plan, now: float) -> None:
    while table.status[0].allowance > 0:
        slot = pop(table.labelled, table.entries, now)
        if slot == NONE:
            return
        _settle(table, plan, slot)


@shared_subroutine
def _settle(table: Table, plan: Plan, slot: int) -> None:
    """The id stays known, without its event."""
    entry, status = table.entries[slot], table.status[0]
    if entry.label != NONE or status.silence_is_negative:
        step = plan.steps[status.n_steps]
        status.n_steps += 1
        step.row, step.size, step.id_size = entry.row, entry.size, entry.id_size
        step.label, step.partition = max(entry.label, NEGATIVE), entry.partition
        step.slot, step.labelled_fields, step.arrives = NONE, NONE, False
    status.allowance -= 1
    entry.size = entry.id_size
    move(table, slot, EXPIRED if entry.label == NONE else LEARNED)


@subroutine
def _arrive(table: Table, plan: Plan, place: int, label: int) -> int:
    step = plan.steps[table.status[0].n_steps]
    step.row, step.label, step.arrives = ~place, label, True
    step.slot, step.labelled_fields = NONE, NONE
    table.status[0].n_steps += 1
    return table.status[0].n_steps - 1


@subroutine
def _awaits_label(table: Table, record: Record) -> bool:
    slot = find(table, record.key) if record.has_id else NONE
    return (
        slot != NONE and table.entries[slot].stage == WAITING and table.entries[slot].label == NONE
    )


@subroutine
def _deadline(table: Table, time: float) -> float:
    """A record that comes behind its time still gets a whole wait. Without any time, no end."""
    start = max(time, table.status[0].now)
    return start + table.status[0].wait if start > -math.inf else math.inf
