"""One event to a packed sparse row."""

import functools
import math
import operator
import struct
import sys
from collections.abc import Callable, Collection
from typing import Any

from stream_logit.models.values import LARGEST_RAW_VALUE, Features, Flat, as_name, flatten
from stream_logit.models.vocabulary import (
    Name,
    Vocabulary,
    category_name,
    missing_name,
    name_order,
)

Packed = tuple[bytes, bytes]
"""Columns as int32 and their values as float64. No known column comes twice."""

_MISSES_PER_SHAPE = 128


class Encoder:
    """Most streams repeat one shape of event, which is packed without a Python loop."""

    def __init__(self, vocabulary: Vocabulary, raw: bool) -> None:
        self.vocabulary = vocabulary
        self.limit = LARGEST_RAW_VALUE if raw else sys.float_info.max
        self.flags_missing = not raw
        self._shape: _Shape | None = None
        self._misses = 0
        self._last: tuple[Flat, list[Any], Packed, int] = Flat({}), [], (b"", b""), 0
        """An event is learned right after it is scored, so the work is kept for the next call."""

    def pack(self, x: Features, grow: bool) -> Packed:
        """With `grow`, new names get columns. An event that is refused adds none."""
        shape = self._shape
        if shape and type(x) is dict and len(x) == shape.size and shape.first_key in x:
            try:
                cells = shape.cells(x)
                last_cells, packed = shape.last
                if cells == last_cells:
                    return packed
                numbers = cells[: shape.numbers]
                if math.hypot(*numbers) < self.limit:  # Also false for NaN.
                    packed = shape.columns, shape.pack_values(*numbers)
                    if shape.prefixes:
                        names = map(operator.add, shape.prefixes, cells[shape.numbers :])
                        columns = map(self.vocabulary.columns.__getitem__, names)
                        packed = packed[0] + shape.pack_columns(*columns), packed[1] + shape.ones
                    shape.last = cells, packed
                    return packed
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        return self._pack_any(x, grow)

    def _pack_any(self, x: Features, grow: bool) -> Packed:
        vocabulary = self.vocabulary
        flat, known, packed, size = self._last
        try:
            is_last = size == len(vocabulary.names) and x is not None and x == flat.replica
        except (TypeError, ValueError):  # It holds an array, which has no plain equality.
            is_last = False
        if not is_last:
            flat = flatten(x, self.limit)
            if flat.missing:
                self._mark_missing(flat)
            known = [*map(vocabulary.columns.get, flat.amounts)]
        elif all(known) or not grow:
            return packed

        size, columns = len(vocabulary.names), known
        values: Collection[float] = flat.amounts.values()
        if not all(known):
            columns, values = self._place_new_names(flat, known[:], grow)
        elif self._misses <= 0:
            self._adopt_shape(x)
        self._misses -= 1
        pack_columns, pack_values = _packers(len(columns))
        packed = pack_columns(*columns), pack_values(*values)
        self._last = flat, known, packed, size
        return packed

    def _mark_missing(self, flat: Flat) -> None:
        """A missing number stands at its origin, and that it is missing is a category."""
        vocabulary = self.vocabulary
        for name in map(as_name, flat.missing):
            if vocabulary.is_numeric[vocabulary.columns.get(name, 0)]:
                flat.amounts.setdefault(name, math.nan)
                if self.flags_missing:
                    flat.amounts[missing_name(name)] = 1.0
                    flat.fields[missing_name(name)] = name

    def _place_new_names(
        self, flat: Flat, columns: list[Any], grow: bool
    ) -> tuple[list[int], Collection[float]]:
        vocabulary, keys = self.vocabulary, [*flat.amounts]
        new, start = [], -1
        for _ in range(columns.count(None)):
            start = columns.index(None, start + 1)
            new.append(start)
        if grow and len(new) > 1:  # The order of an event's keys changes nothing.
            new.sort(key=lambda i: name_order(as_name(keys[i])))
        place, may_repeat = vocabulary.add if grow else vocabulary.find, False
        for i in new:
            key = keys[i]
            field = str(flat.fields[key]) if key in flat.fields else None
            columns[i] = column = place(key if type(key) is str else as_name(key), field)
            may_repeat |= column > 0 and vocabulary.names[column] is not key
        if may_repeat:
            return _merge_repeats(columns, flat.amounts.values())
        return columns, flat.amounts.values()

    def _adopt_shape(self, x: Features) -> None:
        """Now and then take on the shape of an event, so that the commonest comes to hold."""
        self._misses = _MISSES_PER_SHAPE
        columns = self.vocabulary.columns
        # Keys like these could give two fields the same name.
        if not x or any(type(key) not in (str, int) or "=" in str(key) for key in x):
            return
        strings = [key for key in x if type(key) is str and isinstance(x[key], str)]
        numbers = [key for key in x if key in columns and not isinstance(x[key], str)]
        if len(strings) + len(numbers) == len(x):
            self._shape = _Shape(sorted(numbers, key=columns.__getitem__), strings, self.vocabulary)


class _Shape:
    """The keys of a flat event that holds only numbers and strings."""

    def __init__(self, numbers: list[Name], strings: list[str], vocabulary: Vocabulary) -> None:
        keys = [*numbers, *strings]
        self.size, self.numbers, self.first_key = len(keys), len(numbers), keys[0]
        self.cells = operator.itemgetter(*keys) if len(keys) > 1 else lambda x: (x[keys[0]],)
        self.columns = _packers(len(numbers))[0](*[vocabulary.columns[name] for name in numbers])
        self.pack_values = _packers(len(numbers))[1]
        self.prefixes = [category_name(field, "") for field in strings]
        self.pack_columns, pack_ones = _packers(len(strings))
        self.ones = pack_ones(*[1.0] * len(strings))
        self.last: tuple[tuple[Any, ...], Packed] = (), (b"", b"")


@functools.lru_cache(maxsize=1024)
def _packers(size: int) -> tuple[Callable[..., bytes], Callable[..., bytes]]:
    return struct.Struct(f"{size}i").pack, struct.Struct(f"{size}d").pack


def _merge_repeats(columns: list[int], values: Collection[float]) -> tuple[list[int], list[float]]:
    """Names that share a column add up. Unseen names each keep their entry."""
    known: dict[int, float] = {}
    unseen = []
    for column, value in zip(columns, values, strict=True):
        if column > 0:
            known[column] = known.get(column, 0.0) + float(value)
        else:
            unseen.append((column, value))
    entries = [*known.items(), *unseen]
    return [column for column, _ in entries], [value for _, value in entries]
