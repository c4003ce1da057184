"""One event to a packed sparse row."""

import math
import operator
import struct
import sys
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from stream_logit.models.values import LARGEST_RAW_VALUE, Features, Flat, flatten
from stream_logit.models.vocabulary import (
    Name,
    Vocabulary,
    category_name,
    missing_name,
    name_order,
)

Packed = tuple[bytes, bytes]
"""Columns as int32 and their values as float64. No known column comes twice."""

_MISSES_PER_SHAPE = 32


class Encoder:
    """Most streams repeat one shape of event, which is packed without a Python loop."""

    def __init__(self, vocabulary: Vocabulary, raw: bool) -> None:
        self.vocabulary = vocabulary
        self.limit = LARGEST_RAW_VALUE if raw else sys.float_info.max
        self.flags_missing = not raw
        self._shape = _Shape([], [], vocabulary)
        self._misses = 0

    def pack(self, x: Features, grow: bool) -> Packed:
        """With `grow`, new names get columns. An event that is refused adds none."""
        shape = self._shape
        if type(x) is dict and len(x) == shape.size:
            try:
                numbers = shape.numbers(x)
                if math.hypot(*numbers) < self.limit:  # Also false for NaN.
                    if not shape.prefixes:
                        return shape.columns, shape.pack_values(*numbers)
                    names = map(operator.add, shape.prefixes, shape.strings(x))
                    columns = map(self.vocabulary.columns.__getitem__, names)
                    return (
                        shape.columns + shape.pack_columns(*columns),
                        shape.pack_values(*numbers) + shape.ones,
                    )
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        return self._pack_any(x, grow)

    def _pack_any(self, x: Features, grow: bool) -> Packed:
        flat = flatten(x, self.limit)
        if flat.missing:
            self._mark_missing(flat)
        columns: list[Any] = list(map(self.vocabulary.columns.get, flat.amounts))
        values = list(flat.amounts.values())
        if None in columns:
            columns, values = self._place_new_names(flat, columns, grow)
        elif self._misses <= 0:
            self._adopt_shape(x)
        self._misses -= 1
        return array("i", columns).tobytes(), array("d", values).tobytes()

    def _mark_missing(self, flat: Flat) -> None:
        """A missing number stands at its origin, and that it is missing is a category."""
        vocabulary = self.vocabulary
        for name in flat.missing:
            if vocabulary.is_numeric[vocabulary.columns.get(name, 0)]:
                flat.amounts.setdefault(name, math.nan)
                if self.flags_missing:
                    flat.amounts[missing_name(name)] = 1.0
                    flat.fields[missing_name(name)] = str(name)

    def _place_new_names(
        self, flat: Flat, columns: list[int | None], grow: bool
    ) -> tuple[list[int], list[float]]:
        known: dict[int, float] = {}
        new: list[Name] = []
        for column, (name, amount) in zip(columns, flat.amounts.items(), strict=True):
            if column:
                known[column] = amount
            else:
                new.append(name)
        if len(new) > 1:
            new.sort(key=name_order)  # The order of an event's keys changes nothing.

        place = self.vocabulary.add if grow else self.vocabulary.find
        unseen_columns, unseen_amounts = [], []
        for name in new:
            column, amount = place(name, flat.fields.get(name)), flat.amounts[name]
            if column > 0:
                known[column] = known.get(column, 0.0) + amount
            else:
                unseen_columns.append(column)
                unseen_amounts.append(amount)
        return [*known, *unseen_columns], [*known.values(), *unseen_amounts]

    def _adopt_shape(self, x: Features) -> None:
        """Now and then take on the shape of an event, so that the commonest comes to hold."""
        self._misses = _MISSES_PER_SHAPE
        columns = self.vocabulary.columns
        # Keys like these could give two fields the same name.
        if any(type(key) not in (str, int) or "=" in str(key) for key in x):
            return
        strings = [key for key in x if type(key) is str and isinstance(x[key], str)]
        numbers = [key for key in x if key in columns and not isinstance(x[key], str)]
        if len(strings) + len(numbers) == len(x):
            self._shape = _Shape(sorted(numbers, key=columns.__getitem__), strings, self.vocabulary)


class _Shape:
    """The keys of a flat event that holds only numbers and strings."""

    def __init__(self, numbers: list[Name], strings: list[str], vocabulary: Vocabulary) -> None:
        self.size = len(numbers) + len(strings)
        self.numbers, self.strings = _getter(numbers), _getter(strings)
        self.columns = array("i", [vocabulary.columns[name] for name in numbers]).tobytes()
        self.prefixes = [category_name(field, "") for field in strings]
        self.ones = array("d", [1.0] * len(strings)).tobytes()
        self.pack_values = struct.Struct(f"{len(numbers)}d").pack
        self.pack_columns = struct.Struct(f"{len(strings)}i").pack


def _getter(keys: Sequence[Name]) -> Callable[[Features], tuple[Any, ...]]:
    """`itemgetter`, but it always gives a tuple."""
    if len(keys) > 1:
        return operator.itemgetter(*keys)
    return (lambda x: (x[keys[0]],)) if keys else (lambda x: ())
