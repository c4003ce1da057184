"""What becomes of features that were read by one schema, once another replaces it."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from stream_logit.arrays import Mask
from stream_logit.features.columns import Event
from stream_logit.features.dates import CALENDAR
from stream_logit.features.names import Name
from stream_logit.features.schema import FEATURE_ROLES, Role, Schema, folded, lineage
from stream_logit.features.spelling import as_text, words
from stream_logit.features.type_votes import Kind, Look, Votes, look_of


class Change(Enum):
    NONE = auto()
    DROPPED = auto()
    TO_CATEGORIES = auto()
    TO_WORDS = auto()
    TO_OWN_TYPE = auto()
    """Of a field that was --categorical."""


def change_of(before: Schema, after: Schema, field: str) -> Change:
    was, role = before.roles.of(field), after.roles.of(field)
    if _is_crossed(before, field):
        is_same = all(before.roles.of(side) is after.roles.of(side) for side in field.split(":"))
        return Change.NONE if is_same and _is_crossed(after, field) else Change.DROPPED
    date, _, part = field.rpartition(".")
    if (
        part in CALENDAR
        and _is_date(before, date)
        and after.roles.of(date) not in (None, Role.TIME)
    ):
        return Change.DROPPED
    if role not in FEATURE_ROLES or (was is Role.TEXT and role is not was):
        return Change.DROPPED
    if _is_shut_in(after, field) and not _is_shut_in(before, field):
        return Change.DROPPED
    if role is was:
        return Change.NONE
    if _is_date(before, field):  # Its seconds do not say how it was spelled.
        return Change.DROPPED
    changes = {Role.CATEGORICAL: Change.TO_CATEGORIES, Role.TEXT: Change.TO_WORDS}
    return changes[role] if role else Change.TO_OWN_TYPE


def is_lost(
    before: Schema,
    after: Schema,
    names: Sequence[Name],
    fields: Sequence[str | None],
    is_numeric: Mask,
) -> Mask:
    """For some inputs of a learner, whether no event will have them again."""
    change = functools.cache(functools.partial(change_of, before, after))

    def check(name: str, field: str | None, is_number: bool) -> bool:
        if field is None:
            return is_number and change(name) not in (Change.NONE, Change.TO_OWN_TYPE)
        if change(field) is Change.TO_OWN_TYPE:
            return look_of(name[len(field) + 1 :]) not in (None, Look.WORD, Look.CODE)
        return change(field) in (Change.DROPPED, Change.TO_WORDS)

    return np.fromiter(
        map(check, map(str, names), fields, is_numeric, strict=True), bool, len(names)
    )


def reread_types(before: Schema, after: Schema) -> Schema:
    """`after`, without the types of the fields that have another role."""
    kept = (name for name in after.types if before.roles.of(name) is after.roles.of(name))
    return after.replaced(types={name: after.types[name] for name in kept})


def rereader(before: Schema, after: Schema) -> Callable[[Event], Event]:
    """From an event's features by one schema, to those by the other. What it lacks is missing."""
    change = functools.cache(functools.partial(change_of, before, after))
    unread = (name for name in after.types if change_of(after, before, name) is Change.DROPPED)
    missing = dict.fromkeys(name for name in unread if after.types[name].kind is not Kind.TEXT)

    def reread(event: Event) -> Event:
        kept = ((name, x) for name, x in event.items() if change(name) is not Change.DROPPED)
        return missing | {name: _reread(x, change(name), after.types.get(name)) for name, x in kept}

    return reread


def _reread(value: Any, change: Change, votes: Votes | None) -> Any:
    if change is Change.NONE or value is None:
        return value
    if change is Change.TO_OWN_TYPE:
        is_number = isinstance(value, str) and not (votes and votes.kind is Kind.TEXT)
        with contextlib.suppress(ValueError):
            return float(value) if is_number else value
        return None if votes else value
    if isinstance(value, list):
        return words(" ".join(value)) if change is Change.TO_WORDS else value
    return words(as_text(value)) if change is Change.TO_WORDS else as_text(value)


def _is_crossed(schema: Schema, field: str) -> bool:
    first, _, second = field.partition(":")
    pairs = (map(folded, cross.split(":")) for cross in schema.cross)
    return any(a in lineage(first) and b in lineage(second) for a, b in pairs)


def _is_shut_in(schema: Schema, field: str) -> bool:
    """An ignored object is not opened for a field that has a role of its own."""
    return Role.IGNORE in map(schema.roles.of, lineage(field)[1:])


def _is_date(schema: Schema, field: str) -> bool:
    votes = schema.types.get(field)
    return schema.roles.of(field) is Role.TIME or bool(votes and votes.kind is Kind.DATE)
