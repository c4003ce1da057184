"""What a list means: a vector, a bag of categories, or a bag of objects."""

import operator
from functools import reduce
from itertools import chain
from typing import Any

from stream_logit.features.columns import Column, values_of
from stream_logit.features.field_types import FieldTypes, OnError, are_finite
from stream_logit.features.schema import Role
from stream_logit.features.spelling import as_text, words
from stream_logit.features.type_votes import Look, look_of
from stream_logit.features.values import as_plain


def read(
    name: str, column: Column, role: Role | None, types: FieldTypes, on_error: OnError
) -> Column:
    """Give each holder its bag of categories, and return the objects that are left to read.

    A vector is an object with positions for keys.
    """
    objects, with_bags = [], []
    for holder, row, items in zip(*column, strict=True):
        if type(items) is dict:
            objects.append((holder, row, items))
            continue
        if not {str}.issuperset(map(type, items)):
            items = items if are_finite(items) else list(map(as_plain, items))
            if not role and _is_vector(items):
                objects.append((holder, row, dict(enumerate(items))))
                continue
            objects += [(holder, row, item) for item in items if type(item) is dict]
            if not (items := _texts(items, row, on_error)):
                continue
        if role:
            items = words(" ".join(items)) if role is Role.TEXT else list(map(as_text, items))
        holder[name] = items
        with_bags.append(holder)
    if role is not Role.TEXT and (
        changes := types.respelled(set().union(*values_of(with_bags, name)))
    ):
        for holder in with_bags:
            holder[name] = [
                *filter(None, map(changes.get, holder[name], holder[name], strict=True))
            ]
    return Column(*map(list, zip(*objects, strict=True))) if objects else Column([], [], [])


def total(values: list[Any], role: Role | None) -> Any:
    """One field of the objects in a bag. Its categories make a bag, and its numbers their sum."""
    if len(values) == 1:
        return values[0]
    if bags := [[v] if isinstance(v, str) else v for v in values if isinstance(v, str | list)]:
        bag = list(chain.from_iterable(bags))
        return sorted(set(bag)) if role is Role.TEXT else bag
    numbers = [value for value in values if value is not None]
    # In order, as the kernel adds them. `sum` would round otherwise.
    return reduce(operator.add, numbers, 0.0) if numbers else None


def _is_vector(items: list[Any]) -> bool:
    """Beside a word, whole numbers are codes. Among measurements, a word is a bad value."""
    held = list(map(type, items))
    if dict in held or 2 * held.count(str) > len(held) - held.count(type(None)):
        return False
    has_word = str in held and any(type(x) is str and look_of(x) is Look.WORD for x in items)
    return not has_word or any(type(x) is float and x % 1 for x in items)


def _texts(items: list[Any], row: int, on_error: OnError) -> list[str]:
    texts = []
    for item in items:
        try:
            if item is not None and type(item) is not dict:
                texts.append(item if type(item) is str else as_text(item))
        except ValueError as error:
            on_error(row, str(error))
    return texts
