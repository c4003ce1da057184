"""What a kernel knows of fields, and the features that it makes of one plain value."""

import math
from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Record, Records
from stream_logit.features import dates, messagepack, plain_text
from stream_logit.features.lexicon import spell_digits
from stream_logit.features.messagepack import (
    ARRAY,
    HEAD_BYTES,
    INTEGER,
    NULL,
    REAL,
    STRING,
    TIMESTAMP,
    token,
)
from stream_logit.features.packed import Places
from stream_logit.native import strings
from stream_logit.native.compiling import shared_subroutine, subroutine
from stream_logit.native.strings import StringTable, Text

LEFT, NUMBER, CATEGORY, WORDS, DATE, TIME, IGNORED, SET_ASIDE = range(8)
"""How a field's numbers and text are read."""

FIELD = np.dtype(
    [
        ("reading", "u1"),
        ("slot", "u1"),  # of the span of a value that is set aside
        ("calendar", "u1"),  # a bit for each part of `dates.CALENDAR` that a date gives
        ("is_open", "?"),  # its objects and lists give features
        ("has_role", "?"),
        ("null_start", "i8"),  # of the features that a null gives, among `nulls`
        ("null_stop", "i8"),
        ("null_count", "i8"),
        ("turn", "i8"),  # of the event that last had it
    ],
    align=True,
)
PROGRESS = np.dtype(
    [
        ("turn", "i8"),
        ("room", "i8"),
        ("ends", "i8", 2),  # of the features and of the rest, as are the counts of their members
        ("counts", "i8", 2),
        ("n_nulls", "i8"),
        ("time", "f8"),
        ("time_field", "i8"),
    ]
)

FEATURES, REST, FIRST_ROLE = range(3)
"""The spans of an event. Those of roles are in the input."""

_DOT = ord(".")
_SPARE_BYTES = 40
"""After a name: for a position or a calendar part, and the slack."""
_CYCLES = np.array([(length, len(names)) for length, names in dates.CALENDAR.values()])
_SPELLINGS = np.zeros((len(_CYCLES), 1 + _CYCLES[:, 1].max(), 16), np.uint8)
"""For each part, its ending of a name and then its categories, each after its size."""
for _spellings, (_part, (_, _names)) in zip(_SPELLINGS, dates.CALENDAR.items(), strict=True):
    for _spelling, _text in zip(_spellings, [f".{_part}", *_names], strict=False):
        _spelling[: 1 + len(_text)] = [len(_text), *_text.encode()]

_in_seconds, _place_in_cycle = subroutine(dates.in_seconds), subroutine(dates.place_in_cycle)


class Fields(NamedTuple):
    """What is known of fields by their full names. Number 0 stands for all others."""

    names: StringTable
    facts: Records
    root: Text
    """The keys that lead to the event, as MessagePack."""
    time: Text
    nulls: Text
    progress: Records
    has_points: bool  # as decimal marks
    path: Text
    parents: Places  # for each level of nesting: the members left, the prefix, the next position
    skipped: Places
    words: Places


@subroutine
def spell_key(fields: Fields, key: Text, prefix: int) -> int:
    """Where the name ends in the path, or -1. A key with a dot might name part of another field."""
    if prefix + len(key) + _SPARE_BYTES > len(fields.path):
        return -1
    for i, byte in enumerate(key):
        if byte == _DOT and strings.find(fields.names, fields.path[: prefix + i]):
            return -1
        fields.path[prefix + i] = byte
    return prefix + len(key)


@subroutine
def take_value(
    fields: Fields, number: int, name_end: int, whole: Text, is_typed: bool, out: Text
) -> bool:
    field, progress = fields.facts[number], fields.progress[0]
    reading, (kind, at, value) = field.reading, token(whole, 0)
    text = whole[at - value : at] if kind == STRING else whole[:0]
    if reading == IGNORED or (reading == TIME and kind == NULL):
        return True
    seconds = math.nan
    if reading in (DATE, TIME):
        if kind == TIMESTAMP:
            seconds = plain_text.exact_seconds(value)
        elif kind == STRING and not (is_typed and reading == DATE):
            seconds = plain_text.iso_seconds(text)
        elif kind in (INTEGER, REAL) and reading == TIME:
            seconds = _in_seconds(messagepack.as_number(kind, value))
    if reading == TIME:
        if abs(seconds) < dates.LARGEST_SECONDS:
            progress.time, progress.time_field = seconds, number
        return progress.time_field > 0

    if kind == NULL:
        members = fields.nulls[field.null_start : field.null_stop]
        if not len(members) or progress.ends[FEATURES] + len(members) > progress.room:
            return False
        progress.ends[FEATURES] = strings.copy(members, out, progress.ends[FEATURES])
        progress.counts[FEATURES] += field.null_count
        progress.n_nulls += field.null_count
        return True

    start, end = messagepack.write_string(out, progress.ends[FEATURES], fields.path[:name_end]), -1
    if kind == ARRAY and field.is_open and reading != WORDS and _are_tidy(whole, at):
        end, progress.n_nulls = strings.copy(whole, out, start), progress.n_nulls + (not value)
    elif reading == CATEGORY and kind == STRING and plain_text.is_tidy(text):
        end = strings.copy(whole, out, start)
    elif reading == NUMBER and messagepack.is_number(kind):
        if math.isfinite(messagepack.as_number(kind, value)):
            end = strings.copy(whole, out, start)
    elif reading == NUMBER and kind == STRING and fields.has_points and not is_typed:
        amount = plain_text.decimal(text, out[start:])
        end = messagepack.write_real(out, start, amount) if math.isfinite(amount) else -1
    elif reading == CATEGORY and kind == INTEGER and (field.has_role or not is_typed):
        end = spell_digits(out, start + 1, value)
        messagepack.write_string_head(out, start, end - start - 1)
    elif reading == WORDS and kind == STRING:
        end = plain_text.write_words(out, start, text, fields.words)
        progress.n_nulls += end == start + HEAD_BYTES
    elif not math.isnan(seconds):
        progress.ends[FEATURES] = messagepack.write_real(out, start, seconds)
        add_calendar(fields, field, name_end, seconds, out)
        end = progress.ends[FEATURES]
    if end >= 0:
        progress.ends[FEATURES] = end
        progress.counts[FEATURES] += 1
    return end >= 0


@shared_subroutine
def add_calendar(fields: Fields, field: Record, name_end: int, seconds: float, out: Text) -> None:
    progress = fields.progress[0]
    for k in range(len(_CYCLES)):
        if field.calendar >> k & 1:
            place = _place_in_cycle(seconds, _CYCLES[k, 0], _CYCLES[k, 1])
            ending, category = _SPELLINGS[k, 0], _SPELLINGS[k, 1 + int(place)]
            name = fields.path[: strings.copy(ending[1 : 1 + ending[0]], fields.path, name_end)]
            end = messagepack.write_string(out, progress.ends[FEATURES], name)
            end = messagepack.write_string(out, end, category[1 : 1 + category[0]])
            progress.ends[FEATURES] = end
            progress.counts[FEATURES] += 1


@subroutine
def _are_tidy(values: Text, at: int) -> bool:
    while at < len(values):
        kind, at, size = token(values, at)
        if kind != STRING or not plain_text.is_tidy(values[at - size : at]):
            return False
    return True
