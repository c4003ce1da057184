"""One field of many objects, read and written without a loop in Python."""

import collections
import operator
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

Event = dict[Any, Any]


class Column(NamedTuple):
    """One field's values, each with the object that holds it and the row of its event."""

    holders: list[Event]
    rows: Sequence[int]
    values: list[Any]

    def where(self, wanted: Iterable[bool]) -> Column:
        mask = list(wanted)
        return self if all(mask) else Column._make([*compress(part, mask)] for part in self)

    def put(self, name: str, values: Iterable[Any]) -> None:
        collections.deque(map(operator.setitem, self.holders, repeat(name), values), 0)

    def add(self, name: str, categories: list[Any]) -> None:
        """A new field, in the objects for which it has a category."""
        holders = compress(self.holders, categories)
        collections.deque(map(operator.setitem, holders, repeat(name), filter(None, categories)), 0)

    def drop(self, name: str) -> None:
        collections.deque(map(dict.pop, self.holders, repeat(name), repeat(None)), 0)


def column_of(objects: list[Event], rows: Sequence[int], name: str) -> Column:
    column = Column(objects, rows, values_of(objects, name))
    return column.where(map(operator.contains, objects, repeat(name)))


def values_of(objects: list[Event], name: str) -> list[Any]:
    return list(map(dict.get, objects, repeat(name)))
