"""The kernel that takes from raw events the values whose reading is not in doubt.

Such a value is in a field of a settled type, and spelled in the commonest way. It casts no vote and
cannot be odd, so taking it changes nothing for the others. Those are left, under their full names,
for `EventReader`, which has the rules.
"""

import math

from stream_logit.arrays import Floats, Mask
from stream_logit.features import messagepack, plain_text
from stream_logit.features.lexicon import spell_digits
from stream_logit.features.messagepack import (
    ARRAY,
    HEAD_BYTES,
    MAP,
    MAP_32,
    NULL,
    REAL,
    STRING,
    token,
)
from stream_logit.features.packed import Places
from stream_logit.features.plain_lists import take_objects
from stream_logit.features.plain_values import (
    FEATURES,
    FIRST_ROLE,
    REST,
    SET_ASIDE,
    Fields,
    add_calendar,
    spell_key,
    take_value,
)
from stream_logit.features.type_votes import SMALL_NUMBER
from stream_logit.native import strings
from stream_logit.native.compiling import batch_kernel, subroutine
from stream_logit.native.pins import Pin, pinned
from stream_logit.native.strings import Text

TAKEN, PARTLY_TAKEN, NOT_TAKEN = range(3)

PATH_BYTES = 256
RESERVE = 8 * PATH_BYTES
"""Room for a name, and for the calendar parts of a date and of the time."""


@batch_kernel
def take_plain(
    fields_at: Pin[Fields],
    data: Text,
    starts: Places,
    stops: Places,
    is_typed: Mask,
    out: Text,
    spans: Places,
    times: Floats,
    outcomes: Text,
) -> int:
    """Returns how many events were not wholly taken. Each half of `out` is for one span.

    In an event that `is_typed`, each value has its field's type.
    """
    fields = pinned(fields_at)
    progress, halves, n_left = fields.progress[0], (out[: len(out) // 2], out[len(out) // 2 :]), 0
    progress.ends[FEATURES] = progress.ends[REST] = 0
    progress.room = len(out) // 2 - RESERVE - HEAD_BYTES * len(starts)
    strings.index(fields.names)
    for i in range(len(starts)):
        progress.turn += 1
        progress.n_nulls, progress.time, progress.time_field = 0, math.nan, 0
        own = spans[i]
        for k in range(len(own)):
            own[k, 0] = own[k, 1] = progress.ends[k] if k < FIRST_ROLE else 0
        for k in range(FIRST_ROLE):
            progress.counts[k] = 0
            progress.ends[k] += HEAD_BYTES
        event = data[: stops[i]]
        at = _find_root(fields, event, starts[i])
        is_taken = at >= 0 and _take_event(fields, event, at, is_typed[i], halves, own)
        has_values = progress.counts[FEATURES] > progress.n_nulls
        # Without a value it may be a late label, and then even its time gives no features.
        is_taken &= has_values or not (progress.counts[FEATURES] or progress.counts[REST])
        if is_taken and has_values and abs(progress.time) >= SMALL_NUMBER:
            end, time = strings.copy(fields.time, fields.path, 0), fields.facts[progress.time_field]
            add_calendar(fields, time, end, progress.time, halves[FEATURES])
        outcome = PARTLY_TAKEN if progress.counts[REST] else TAKEN
        outcomes[i], times[i] = (outcome, progress.time) if is_taken else (NOT_TAKEN, math.nan)
        n_left += outcomes[i] != TAKEN
        for k in range(len(own)):
            if k < FIRST_ROLE and is_taken and progress.counts[k]:
                messagepack.write_head(halves[k], own[k, 0], MAP_32, progress.counts[k])
                own[k, 1] = progress.ends[k]
            elif k < FIRST_ROLE:
                halves[k][own[k, 0]] = messagepack.EMPTY_MAP
                own[k, 1] = progress.ends[k] = own[k, 0] + 1
            elif not is_taken:
                own[k, 1] = own[k, 0]
    return n_left


@subroutine
def _find_root(fields: Fields, event: Text, at: int) -> int:
    """Where the event starts within its envelope, or -1."""
    root, step = fields.root, 0
    while step < len(root) and at >= 0:
        _, step, wanted = token(root, step)
        kind, at, count = token(event, at)
        found = -1
        for _ in range(count if kind == MAP else 0):
            kind, at, size = token(event, at)
            if kind != STRING:
                return -1
            if plain_text.are_equal(event[at - size : at], root[step - wanted : step]):
                found = at
            at = messagepack.skip(event, at, fields.skipped)
            if at < 0:
                return -1
        at = found
    return at


@subroutine
def _take_event(
    fields: Fields, event: Text, at: int, is_typed: bool, out: tuple[Text, Text], spans: Places
) -> bool:
    path, progress = fields.path, fields.progress[0]
    kind, at, left = token(event, at)
    if kind != MAP:
        return False
    depth, prefix, position = 0, 0, -1  # A vector is an object with positions for keys.
    while left or depth:
        if not left:
            depth -= 1
            parent = fields.parents[depth]
            left, prefix, position = parent[0], parent[1], parent[2]
            continue
        left -= 1
        if position >= 0:
            end, position = spell_digits(path, prefix, position), position + 1
        else:
            kind, at, size = token(event, at)
            end = spell_key(fields, event[at - size : at], prefix) if kind == STRING else -1
            if end < 0:
                return False
        number = strings.find(fields.names, path[:end])
        field = fields.facts[number]
        if number and field.turn == progress.turn:
            return False
        field.turn = progress.turn

        start = at
        kind, at, value = token(event, at)
        is_vector = kind == ARRAY and not field.has_role and _is_vector(event, at, value)
        if field.is_open and (kind == MAP or is_vector) and depth < len(fields.parents):
            parent = fields.parents[depth]
            parent[0], parent[1], parent[2] = left, prefix, position
            depth, left, prefix, position = depth + 1, value, end + 1, 0 if is_vector else -1
            path[end] = ord(".")
            continue
        if kind in (ARRAY, MAP, messagepack.INVALID):
            at = messagepack.skip(event, start, fields.skipped)
        # A text's words take at most twice its size.
        if at < 0 or max(progress.ends[0], progress.ends[1]) + 2 * (at - start) > progress.room:
            return False
        may_hold_objects = kind == ARRAY and value > 0 and field.is_open
        if field.reading == SET_ASIDE:
            is_scalar = NULL <= kind <= STRING and not math.isnan(
                messagepack.as_number(kind, value)
            )
            if spans[field.slot, 1] or not is_scalar:
                return False
            spans[field.slot, 0], spans[field.slot, 1] = start, at
        elif not (
            take_value(fields, number, end, event[start:at], is_typed, out[FEATURES])
            or (may_hold_objects and take_objects(fields, end, event[start:at], out[FEATURES]))
        ):
            name_end = messagepack.write_string(out[REST], progress.ends[REST], path[:end])
            progress.ends[REST] = strings.copy(event[start:at], out[REST], name_end)
            progress.counts[REST] += 1
    return True


@subroutine
def _is_vector(event: Text, at: int, size: int) -> bool:
    for _ in range(size):
        kind, at, _ = token(event, at)
        if not NULL <= kind <= REAL:
            return False
    return size > 0
