"""The kernel's share of lists of objects: those that hold only plain numbers and categories.

`lists.total` has the rule: a field's numbers add up, and its categories make a bag.
"""

import math

from stream_logit.features import messagepack, plain_text
from stream_logit.features.messagepack import ARRAY_32, MAP, NULL, STRING, token
from stream_logit.features.plain_values import (
    CATEGORY,
    FEATURES,
    IGNORED,
    NUMBER,
    Fields,
    spell_key,
)
from stream_logit.native import strings
from stream_logit.native.compiling import shared_subroutine, subroutine
from stream_logit.native.strings import Text

_MOST_FIELDS = 32
"""The list is walked once for each."""


@shared_subroutine
def take_objects(fields: Fields, name_end: int, whole: Text, out: Text) -> bool:
    """All of the list's features, or none."""
    progress = fields.progress[0]
    before = progress.ends[FEATURES], progress.counts[FEATURES]
    fields.path[name_end] = ord(".")
    if _take_fields(fields, name_end + 1, whole, out):
        return True
    progress.ends[FEATURES], progress.counts[FEATURES] = before
    return False


@subroutine
def _take_fields(fields: Fields, prefix: int, whole: Text, out: Text) -> bool:
    turn, taken, (_, at, count) = fields.progress[0].turn, 0, token(whole, 0)
    for _ in range(count):
        kind, at, members = token(whole, at)
        if kind != MAP:
            return False
        for _ in range(members):
            start, stop, kind, at, _ = _member(whole, at)
            key = whole[start:stop]
            end = spell_key(fields, key, prefix) if NULL < kind <= STRING else -1
            if end < 0:
                return False
            field = fields.facts[strings.find(fields.names, fields.path[:end])]
            if field.reading not in (NUMBER, CATEGORY, IGNORED):
                return False
            if field.turn != turn and field.reading != IGNORED:
                field.turn, taken, is_text = turn, taken + 1, field.reading == CATEGORY
                if taken > _MOST_FIELDS or not _take_field(fields, end, key, is_text, whole, out):
                    return False
    return True


@subroutine
def _take_field(
    fields: Fields, name_end: int, wanted: Text, is_text: bool, whole: Text, out: Text
) -> bool:
    progress, (_, at, count) = fields.progress[0], token(whole, 0)
    if progress.ends[FEATURES] + len(whole) > progress.room:
        return False
    head = messagepack.write_string(out, progress.ends[FEATURES], fields.path[:name_end])
    end, found, total, text = head + messagepack.HEAD_BYTES, 0, 0.0, whole[:0]
    for _ in range(count):
        (kind, at, members), before = token(whole, at), found
        for _ in range(members if kind == MAP else 0):
            start, stop, kind, at, value = _member(whole, at)
            if not plain_text.are_equal(whole[start:stop], wanted):
                continue
            if is_text and kind == STRING and plain_text.is_tidy(whole[at - value : at]):
                text = whole[at - value : at]
                end = messagepack.write_string(out, end, text)
            elif not is_text and messagepack.is_number(kind):
                total += messagepack.as_number(kind, value)
            else:
                return False
            found += 1
        if found > before + 1:  # Of a key that is there twice, the last counts.
            return False
    if not is_text:
        end = messagepack.write_real(out, head, total)
    elif found == 1:
        end = messagepack.write_string(out, head, text)
    else:
        messagepack.write_head(out, head, ARRAY_32, found)
    progress.ends[FEATURES] = end
    progress.counts[FEATURES] += 1
    return math.isfinite(total)


@subroutine
def _member(whole: Text, at: int) -> tuple[int, int, int, int, int]:
    """Where a key starts and stops, and the token of its value: invalid unless the key is text."""
    kind, stop, size = token(whole, at)
    if kind != STRING:
        return stop, stop, messagepack.INVALID, stop, 0
    kind, end, value = token(whole, stop)
    return stop - size, stop, kind, end, value
