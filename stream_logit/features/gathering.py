"""Which values of some objects are not features as they stand, gathered by field."""

import itertools
import sys
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from stream_logit.features.columns import Column, Event, column_of, values_of
from stream_logit.features.field_types import (
    MAX_FIELDS,
    FieldTypes,
    are_finite,
    has_finite_sum,
    outer_names,
)
from stream_logit.features.type_votes import Kind
from stream_logit.features.values import PLAIN_TYPES

_NUMBERS = frozenset({float, int, bool})
_SCALARS = PLAIN_TYPES - {list, dict}
_SMALLEST, _LARGEST = -sys.float_info.max, sys.float_info.max
_FEWEST_FOR_COLUMNS = 16


def shared_names(names: set[Any]) -> set[str]:
    """Those that may also come of another's object or date, as `a.b` does of `a`."""
    dotted = (name for name in names if type(name) is str and "." in name)
    return {name for name in dotted if not names.isdisjoint(outer_names(name))}


def runs_in_order(objects: list[Event], rows: Sequence[int], shared: set[str]) -> list[slice]:
    """Each event in which one of these names may be nested is a run of its own.

    So the values of a field vote in the order of their events, whichever way they come.
    """
    apart: set[int] = set()
    for outer in {outer for name in shared for outer in outer_names(name)}:
        types = map(type, values_of(objects, outer))
        apart.update(row for row, held in zip(rows, types, strict=True) if held not in _SCALARS)
    runs = itertools.groupby(rows, lambda row: row if row in apart else None)
    bounds = itertools.accumulate((len(list(run)) for _, run in runs), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def are_dense(objects: list[Event], names: set[Any]) -> bool:
    """Whether it pays to take them a field at a time."""
    return len(objects) >= _FEWEST_FOR_COLUMNS and len(names) <= 4 * fmean(map(len, objects[::8]))


def by_field(
    objects: list[Event], rows: Sequence[int], names: set[Any], shared: set[str], types: FieldTypes
) -> dict[Any, Column]:
    """Whole columns, of the fields that have any such value."""
    kinds = {name: types.plain.get(name) for name in names - shared if name not in types.inner}
    values = itertools.chain.from_iterable(map(dict.values, objects))
    if all(kinds.get(name) is Kind.NUMBER for name in names) and has_finite_sum(values):
        return {}
    checks = {Kind.NUMBER: are_finite, Kind.TEXT: types.are_tidy}
    return {
        name: column_of(objects, rows, name)
        for name in names
        if not ((kind := kinds.get(name)) and checks[kind](values_of(objects, name)))
    }


def by_object(
    objects: list[Event], rows: Sequence[int], names: set[Any], shared: set[str], types: FieldTypes
) -> dict[Any, Column]:
    """Only such values, for few objects or sparse names."""
    kinds = types.plain
    if len(types.votes) >= MAX_FIELDS and len(objects) > 1:  # Each other value is on its own.
        others = (name for name in names - types.votes.keys() if not types.roles.of(name))
        kinds = kinds | dict.fromkeys(others, Kind.NUMBER)
    if shared:
        kinds = {name: kinds[name] for name in names - shared if name in kinds}
    columns: dict[str, tuple[list[Event], list[int], list[Any]]] = {}
    kind_of, number, text = kinds.get, Kind.NUMBER, Kind.TEXT
    for holder, row in zip(objects, rows, strict=True):
        for name, value in holder.items():
            held, kind = type(value), kind_of(name)
            if kind is number:
                if held in _NUMBERS and _SMALLEST <= value <= _LARGEST:
                    continue
            elif kind is text and held is str and types.is_tidy(value):
                continue
            if name in columns:
                holders, own_rows, values = columns[name]
                holders.append(holder)
                own_rows.append(row)
                values.append(value)
            else:
                columns[name] = [holder], [row], [value]
    return {
        name: Column(*parts)
        for name, parts in columns.items()
        if name in shared or not types.count_plain_numbers(name, parts[1], parts[2])
    }
