"""Raw events to flat features, by a schema. A batch is read a field at a time."""

import collections
import dataclasses
import functools
import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features import dates, gathering, lists
from stream_logit.features.batch_reading import Reading
from stream_logit.features.columns import Column, Event
from stream_logit.features.crosses import Cells, Crosses
from stream_logit.features.field_types import (
    MAX_NAME_LENGTH,
    FieldTypes,
    are_finite,
)
from stream_logit.features.reading import DEEPEST_NESTING
from stream_logit.features.schema import FEATURE_ROLES, Role, Schema, folded, lineage
from stream_logit.features.spelling import as_text, show, words
from stream_logit.features.type_votes import SMALL_NUMBER, Kind
from stream_logit.features.values import PLAIN_TYPES, as_name, as_plain

DECLARATIONS = "$types"
"""An event may state its fields' types under this key, as in {"zip": "text"}."""
AS_GIVEN = object()
"""In place of declarations: each value has its field's type."""
TOO_DEEP = f"the record is nested more than {DEEPEST_NESTING} deep"

_NONE = type(None)
_NAMES_KEPT = 1000
_MOST_NULL_FIELDS = 4096


class EventReader:
    """It learns the types of fields as it reads. One thread at a time may use it."""

    def __init__(self, schema: Schema) -> None:
        self.names_seen: dict[str, bool] = {}
        """The first fields that turned up, and whether each was inside the root."""
        self.named_seen: set[str] = set()
        """The fields that the schema names and that have turned up, in folded spelling."""
        self.negatives_seen: set[str] = set()
        """The first labels other than the schema's positive one, quoted."""
        self.reset(schema)

    def reset(self, schema: Schema) -> None:
        self._schema, self.roles = schema, schema.roles
        self.types, self._crosses = FieldTypes(schema), Crosses(schema)
        self._named = {folded(name) for _, name in schema.named_fields()}
        self._nulls: list[tuple[str, set[int]]] = []

    @property
    def schema(self) -> Schema:
        """With all that has been learned so far."""
        was, types, scales = self._schema, self.types.freeze(), self._crosses.scales
        if types is not was.types or scales is not was.scales or self.types.decimal != was.decimal:
            decimal = self.types.decimal
            self._schema = dataclasses.replace(was, types=types, scales=scales, decimal=decimal)
        return self._schema

    @property
    def fields_seen(self) -> list[str]:
        return list(self.names_seen)

    @property
    def root_seen(self) -> str:
        """The root, once a record has had it."""
        root = self._schema.root or ""
        return root if folded(root) in self.named_seen else ""

    def note(self, name: str, *, is_inside_root: bool = True) -> None:
        if self.names_seen.get(name) is not is_inside_root:
            if is_inside_root:
                self.named_seen.update(self._named.intersection(lineage(name)))
            if len(self.names_seen) < _NAMES_KEPT:
                self.names_seen[name] = is_inside_root

    def unwrap(self, record: Event) -> Any:
        """What is at the schema's root: None if that is null, and the record if it has none."""
        if not (root := self._schema.root):
            return record
        inner: Any = record
        for part in root.split("."):
            if not isinstance(inner, dict):
                return inner
            key = part if part in inner else {folded(k): k for k in inner}.get(folded(part))
            if key is None:  # A frame may have flattened it.
                pairs = ((self.name_in_root(str(name)), value) for name, value in record.items())
                return {name: value for name, value in pairs if name} or record
            inner = as_plain(inner[key])
        self.named_seen.add(folded(root))
        if isinstance(inner, dict) and record.get(DECLARATIONS) is AS_GIVEN:
            inner[DECLARATIONS] = AS_GIVEN
        return inner

    def name_in_root(self, name: str) -> str | None:
        """`amount` for `after.amount`, if the root is `after`."""
        root = folded(self._schema.root or "")
        if not root or root not in lineage(name)[1:]:
            return None
        self.named_seen.add(root)
        return name.split(".", root.count(".") + 1)[-1]

    def read(self, events: list[Event], reading: Reading, *, learn: bool = True) -> None:
        """Turn each event into its features, in place. The objects within it are left alone.

        Unless it may `learn`, each event is read as it would be if it came next in the stream.
        """
        self.types.keeps_votes, start = learn, 0
        for declarations, size in _declarations(events):
            rows = range(start, start := start + size)
            self._declare(declarations, rows, reading)
            self._read_objects(events[rows.start : rows.stop], rows, 1, reading)
            self._fill_nulls(events)
        self.types.trusts_values = False
        has_more = reading.has_more or [False] * len(events)
        if reading.has_fixed_fields and {Role.ID, Role.LABEL} <= reading.roles.keys():
            roles = reading.roles[Role.ID], reading.roles[Role.LABEL]
            for event, more, id, label in zip(events, has_more, *roles, strict=True):
                if more or None in (id, label):
                    continue
                if all(value is None or value == [] for value in event.values()):
                    event.clear()
        if (time := self._schema.time) and (values := reading.roles.pop(Role.TIME, None)):
            self.read_times(values, reading)
            # A late label may have a time, and must stay without features.
            column = Column(events, range(len(events)), values)
            column = column.where(map(operator.or_, map(bool, events), has_more, strict=True))
            assert reading.times is not None
            for name, categories in self.calendar(time, reading.times[column.rows]):
                column.add(name, categories)
        if self._crosses:
            fields = {name: Cells() for name in self.crossed_fields(set().union(*events))}
            for row, event in enumerate(events):
                for name in fields.keys() & event.keys():
                    if event[name] is not None:
                        fields[name][row] = event[name]
            for name, cells in self.cross(fields, reading).items():
                for row, categories in cells.items():
                    events[row][name] = categories

    def read_scalars(
        self, name: str, rows: Sequence[int], values: list[Any], reading: Reading
    ) -> Iterator[tuple[str, list[Any]]]:
        """The features that come of a field's numbers, dates and text. None of these is null."""
        role = self.roles.of(name)
        if role is Role.TEXT:
            yield name, [words(as_text(value)) for value in values]
        elif role is Role.CATEGORICAL:
            yield name, self.types.categories(list(map(as_text, values)))
        else:
            on_error = functools.partial(reading.odd, name)
            results, seconds = self.types.read(name, rows, values, on_error)
            yield name, results
            if seconds is not None:
                yield from self.calendar(name, seconds)

    def read_times(self, values: list[Any], reading: Reading) -> None:
        """The time field's value, or None, for every row."""
        name = self._schema.time or ""
        refuse = functools.partial(reading.refuse, "bad_time", name)
        column = Column(values, range(len(values)), values)
        if not {str, int, float, datetime}.issuperset(map(type, values)):
            for row, value in enumerate(values):
                if isinstance(value, list | dict) or type(value) not in PLAIN_TYPES:
                    refuse(row, f"{show(value)} is not a time")
            column = column.where(
                v is not None and row not in reading.errors for row, v in enumerate(values)
            )
        times = self.types.read_times(name, column.rows, column.values, refuse)
        reading.times = times if len(times) == len(values) else np.full(len(values), np.nan)
        if reading.times is not times:
            reading.times[column.rows] = times

    def calendar(self, name: str, seconds: Floats) -> Iterator[tuple[str, list[Any]]]:
        if name == self._schema.time:  # A small time counts from some other start than 1970.
            seconds = np.where(np.abs(seconds) < SMALL_NUMBER, np.nan, seconds)
        for part in dates.CALENDAR if self._schema.calendar else ():
            self.note(inner := f"{name}.{part}")
            self._meet({inner})
            if self.roles.of(inner) in FEATURE_ROLES:
                yield inner, dates.calendar(part, seconds)

    def missing_with(self, name: str) -> Sequence[str]:
        """A null object stands for each field that it has had before being missing."""
        inner = self.types.inner.get(name, ())
        return inner if len(inner) <= _MOST_NULL_FIELDS else ()

    def crossed_fields(self, names: Collection[str]) -> set[str]:
        fields = self._crosses.fields_among(names) if self._crosses else set()
        for name in fields:
            self.note(name)
        return fields

    def cross(self, fields: dict[str, Cells], reading: Reading) -> dict[str, Cells]:
        return self._crosses.cross(fields, self.types.keeps_votes, reading.odd)

    def _meet(self, names: set[Any]) -> None:
        if len(self.names_seen) < _NAMES_KEPT:
            for name in sorted(map(str, names.difference(self.names_seen))):
                self.note(name)

    def _declare(self, declarations: Any, rows: range, reading: Reading) -> None:
        self.types.trusts_values = declarations is AS_GIVEN
        if declarations is None or declarations is AS_GIVEN:
            return
        try:
            for name, kind in declarations.items():
                self.types.declare(name, Kind(kind))
        except AttributeError, TypeError, ValueError:
            for row in rows:
                reading.odd(DECLARATIONS, row, 'it must map names to "number", "text" or "date"')

    def _read_objects(
        self, objects: list[Event], rows: Sequence[int], depth: int, reading: Reading
    ) -> None:
        """Their keys are full names already."""
        if depth > DEEPEST_NESTING:
            for row in rows:
                reading.refuse("too_deep", "", row, TOO_DEEP)
            return
        names = set().union(*objects)
        self._meet(names)
        shared = gathering.shared_names(names)
        if shared and len(runs := gathering.runs_in_order(objects, rows, shared)) > 1:
            for run in runs:
                self._read_objects(objects[run], rows[run], depth, reading)
            return
        gather = gathering.by_object
        if gathering.are_dense(objects, names):
            gather = gathering.by_field
            for name in sorted(names.difference(self.types.plain), key=str):
                if (role := self.roles.of(name)) not in FEATURE_ROLES:
                    self.note(name)
                    names.remove(name)
                    values = list(map(dict.pop, objects, repeat(name), repeat(None)))
                    reading.set_aside(role, Column(objects, rows, values))
        columns = gather(objects, rows, names, shared, self.types)
        for name in sorted(columns, key=str):
            self._read_field(name, columns[name], depth, reading)

    def _read_field(self, key: Any, column: Column, depth: int, reading: Reading) -> None:
        name = key if type(key) is str else str(as_name(key))
        self.note(name)
        role = self.roles.of(name)
        if name is not key or role not in FEATURE_ROLES:
            column.drop(key)
        if role not in FEATURE_ROLES:
            reading.set_aside(role, column)
            return
        held = set(map(type, column.values))
        if not held <= PLAIN_TYPES or (float in held and not are_finite(column.values)):
            column = column._replace(values=list(map(as_plain, column.values)))
            held = set(map(type, column.values))

        containers = held & {_NONE, dict, list} | held - PLAIN_TYPES
        if scalar_types := held - containers:
            part = column
            if containers:
                part = column.where(map(scalar_types.__contains__, map(type, column.values)))
            for feature, values in self.read_scalars(name, part.rows, part.values, reading):
                (part.put if feature == name else part.add)(feature, values)
        objects = []
        for kind in containers:
            part = column.where(map(operator.is_, map(type, column.values), repeat(kind)))
            if kind is dict or kind is list:
                objects.append(kind)
                continue
            part.put(name, repeat(None))
            self._nulls.append((name, set(part.rows)))
            for row, value in zip(part.rows, part.values, strict=True) if kind is not _NONE else ():
                reading.odd(name, row, f"a {type(value).__name__} is neither text nor a number")
        if objects:
            part = column.where(map(objects.__contains__, map(type, column.values)))
            part.drop(name)
            if list in objects:
                part = lists.read(
                    name, part, role, self.types, functools.partial(reading.odd, name)
                )
            if len(name) <= MAX_NAME_LENGTH:  # Each field within would repeat a longer one.
                self._read_inner(name, part, depth, reading)
                return
            for row in set(part.rows):
                reading.odd(name, row, f"an object's name has over {MAX_NAME_LENGTH} characters")

    def _read_inner(self, name: str, column: Column, depth: int, reading: Reading) -> None:
        """The features of objects join those of their holders. Several in one holder add up."""
        if reading.errors:  # An object that holds itself is not followed down every branch.
            column = column.where(row not in reading.errors for row in column.rows)
        keys = set().union(*column.values)
        full_name = {key: f"{name}.{as_name(key)}" for key in keys}.__getitem__
        inner = [dict(zip(map(full_name, o), o.values())) for o in column.values]  # noqa: B905
        if inner:
            self._read_objects(inner, column.rows, depth + 1, reading)
        if not any(map(operator.is_, column.holders, column.holders[1:], strict=False)):
            collections.deque(map(dict.update, column.holders, inner, strict=True), 0)
            return
        parts = collections.defaultdict(list)
        following = [*column.holders[1:], None]
        for holder, next_holder, features in zip(column.holders, following, inner, strict=True):
            for key, value in features.items():
                parts[key].append(value)
            if next_holder is not holder:
                holder.update((key, lists.total(parts[key], self.roles.of(key))) for key in parts)
                parts.clear()

    def _fill_nulls(self, events: list[Event]) -> None:
        nulls, self._nulls, first_rows = self._nulls, [], self.types.first_rows
        for name, rows in nulls:
            for inner_name in self.missing_with(name):
                first = first_rows.get(inner_name, -1)
                for row in rows:
                    if row > first:
                        events[row].setdefault(inner_name, None)
        first_rows.clear()


def _declarations(events: list[Event]) -> list[tuple[Any, int]]:
    """Take them out. Each comes with the number of events up to the next that differs."""
    if not any(map(operator.contains, events, repeat(DECLARATIONS))):
        return [(None, len(events))]
    runs = itertools.groupby([event.pop(DECLARATIONS, None) for event in events])
    return [(given, len(list(run))) for given, run in runs]
