"""The pairs of values of two fields, as the categories of a new one.

A quantity has too many values for that. It is counted in steps from its mean instead, so that each
category of the other field gets slopes of its own.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from stream_logit.features.field_types import MAX_FIELDS
from stream_logit.features.schema import Scale, Schema, folded, lineage
from stream_logit.features.spelling import as_text

MAX_PAIRS = 10_000

_MAX_CHARACTERS = 1 << 20
_SCALE_SIZE = 100
_STEPS_PER_DEVIATION = 2
_MOST_STEPS = 6

Cells = dict[int, Any]
"""The values of a field, by row."""


class _Value(NamedTuple):
    field: str
    categories: list[str]
    is_whole: bool


class Crosses:
    def __init__(self, schema: Schema) -> None:
        self.scales: Mapping[str, Scale] = schema.scales
        self._sides = {cross: [*map(folded, cross.split(":"))] for cross in schema.cross}
        self._named = set().union(*self._sides.values())

    def __bool__(self) -> bool:
        return bool(self._sides)

    def fields_among(self, names: Collection[str]) -> set[str]:
        """The crossed ones. An object or a vector stands for each of its fields."""
        return {name for name in names if not self._named.isdisjoint(lineage(name))}

    def cross(
        self, fields: dict[str, Cells], keep_scales: bool, on_error: Callable[[str, int, str], None]
    ) -> dict[str, Cells]:
        """Each new field, with a list of categories in the rows that have any."""
        sides: dict[str, dict[int, list[_Value]]] = {name: {} for name in self._named}
        for name in sorted(fields):
            values = self._values(name, fields[name], keep_scales)
            for side in self._named.intersection(lineage(name)):
                for row, value in values.items():
                    sides[side].setdefault(row, []).append(value)
        crossed: dict[str, Cells] = defaultdict(dict)
        for cross, (first, second) in self._sides.items():
            for row, left in sides[first].items():
                if not (right := sides[second].get(row)):
                    continue
                if _is_too_large(left, right):
                    on_error(cross, row, f"it has more than {MAX_PAIRS:,} pairs, or 1 MB of them")
                    continue
                for a in left:
                    for b in right:
                        crossed[f"{a.field}:{b.field}"][row] = _pairs(a, b)
        return crossed

    def _values(self, name: str, cells: Cells, keep_scale: bool) -> dict[int, _Value]:
        """A number has no steps until the field's first ones have given their scale."""
        size, mean, squares = scale = self.scales.get(name, Scale())
        values = {}
        for row, cell in cells.items():
            is_whole = False
            if isinstance(cell, str | list):
                # The escape makes a:b with c differ from a with b:c.
                texts = [cell] if isinstance(cell, str) else cell
                categories = [text.replace(":", r"\:") for text in texts]
            else:
                is_whole = cell % 1 == 0
                categories = [as_text(float(cell))] if is_whole else []
                if size >= _SCALE_SIZE and squares / size > 0:
                    categories += _steps(cell - mean, math.sqrt(squares / size), is_whole)
                elif keep_scale:
                    size, change = size + 1, cell - mean
                    mean += change / size
                    squares += change * (cell - mean)
            if categories:
                values[row] = _Value(name, categories, is_whole)
        if size > scale.size and (scale.size or len(self.scales) < MAX_FIELDS):
            self.scales = {**self.scales, name: Scale(size, mean, squares)}
        return values


def _steps(distance: float, deviation: float, is_whole: bool) -> list[str]:
    if is_whole and deviation < 1:  # Its few values say it all.
        return []
    count = round(min(_MOST_STEPS, _STEPS_PER_DEVIATION * abs(distance) / deviation))
    return ["(above)" if distance > 0 else "(below)"] * count


def _pairs(a: _Value, b: _Value) -> list[str]:
    if a.is_whole and b.is_whole:  # Both may be codes, so neither has steps.
        return [f"{a.categories[0]}:{b.categories[0]}"]
    return [f"{x}:{y}" for x in a.categories for y in b.categories]


def _is_too_large(left: list[_Value], right: list[_Value]) -> bool:
    if len(left) == len(right) == len(left[0].categories) == len(right[0].categories) == 1:
        return False
    a, b = ([text for value in side for text in value.categories] for side in (left, right))
    characters = len(b) * sum(map(len, a)) + len(a) * sum(map(len, b))
    return len(a) * len(b) > MAX_PAIRS or characters > _MAX_CHARACTERS
