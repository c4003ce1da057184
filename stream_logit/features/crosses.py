"""The pairs of values of two fields, as the categories of a new one.

A quantity has too many values for that. It is counted in steps from its mean instead, so that each
category of the other field gets slopes of its own.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import product
from typing import Any

from stream_logit.features.schema import Scale, Schema, folded, lineage
from stream_logit.features.spelling import as_text

MAX_PAIRS = 10_000

_SCALE_SIZE = 100
_STEPS_PER_DEVIATION = 2
_MOST_STEPS = 6

Values = list[Any]


class Crosses:
    def __init__(self, schema: Schema) -> None:
        self.scales: Mapping[str, Scale] = schema.scales
        self._sides = [[*map(folded, cross.split(":"))] for cross in schema.cross]

    def __bool__(self) -> bool:
        return bool(self._sides)

    def columns(
        self,
        names: Collection[str],
        column: Callable[[str], Values],
        keep_scales: bool,
        on_error: Callable[[str, int, str], None],
    ) -> Iterator[tuple[str, Values]]:
        """Each new field with a category, a list of them or None for every row."""
        lineages = {name: lineage(name) for name in sorted(names, key=str)}
        pairs = [
            pair
            for sides in self._sides
            for pair in product(*([n for n in lineages if side in lineages[n]] for side in sides))
        ]
        values = {name: column(name) for pair in pairs for name in pair}
        steps = {name: self._steps(name, values[name], keep_scales) for name in values}
        for a, b in pairs:
            name, crossed = f"{a}:{b}", []
            for row, cells in enumerate(zip(values[a], values[b], steps[a], steps[b], strict=True)):
                try:
                    crossed.append(_cross(*cells))
                except ValueError as error:
                    crossed.append(None)
                    on_error(name, row, str(error))
            yield name, crossed

    def _steps(self, name: str, values: Values, keep_scale: bool) -> list[int]:
        """How far each number is from the mean. 0 until the first ones have given the scale."""
        size, mean, squares = scale = self.scales.get(name, Scale())
        steps = [0] * len(values)
        for row, value in enumerate(values):
            if not isinstance(value, int | float):
                continue
            if size >= _SCALE_SIZE and squares > 0:
                distance = _STEPS_PER_DEVIATION * (value - mean) / math.sqrt(squares / size)
                steps[row] = round(max(-_MOST_STEPS, min(distance, _MOST_STEPS)))
            elif keep_scale:
                size, change = size + 1, value - mean
                mean += change / size
                squares += change * (value - mean)
        if size > scale.size:
            self.scales = {**self.scales, name: Scale(size, mean, squares)}
        return steps


def _cross(a: Any, b: Any, steps_a: int, steps_b: int) -> str | list[str] | None:
    if type(a) is str and type(b) is str:
        return f"{_escaped(a)}:{_escaped(b)}"
    if _is_whole(a) and _is_whole(b):  # Both may be codes.
        steps_a = steps_b = 0
    left, right = _categories(a, steps_a), _categories(b, steps_b)
    if len(left) * len(right) > MAX_PAIRS:
        raise ValueError(f"it has more than {MAX_PAIRS:,} pairs of values")
    return [f"{x}:{y}" for x in left for y in right] or None


def _categories(value: Any, steps: int) -> list[str]:
    if isinstance(value, str | list):
        return [*map(_escaped, [value] if isinstance(value, str) else value)]
    exact = [as_text(float(value))] if _is_whole(value) else []
    return exact + ["(above)" if steps > 0 else "(below)"] * abs(steps)


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | float) and value % 1 == 0


def _escaped(category: str) -> str:
    """So that a:b with c differs from a with b:c."""
    return category.replace(":", r"\:")
