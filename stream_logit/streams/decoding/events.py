"""Turns JSON objects into events."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.persistence.archive import State
from stream_logit.streams.contract import EventBatch, Fields, Reason
from stream_logit.streams.decoding.batch_builder import BadRecordError, BatchBuilder, about
from stream_logit.streams.decoding.field_types import FieldTypes
from stream_logit.streams.decoding.json_records import MAX_DEPTH, TOO_DEEP, parse_records
from stream_logit.streams.decoding.roles import Role, Roles, label_reader
from stream_logit.streams.decoding.spelling import ZERO_DECIMALS, as_text, show
from stream_logit.streams.decoding.type_votes import Kind

DECLARATIONS = "$types"
"""An event may state its fields' types under this key, as in {"zip": "text"}."""

JsonObject = dict[str, Any]

_NUMERIC = frozenset({float, int, bool, type(None)})
_READY = {Kind.NUMBER: _NUMERIC, Kind.TEXT: frozenset({str, type(None)})}
_FIELDS_SHOWN = 50


class EventDecoder:
    def __init__(
        self, fields: Fields, resume: State | None = None, *, decimal: str | None = None
    ) -> None:
        self.fields = fields
        self.roles = Roles(fields)
        self.types = FieldTypes(resume, decimal)
        self.read_label = label_reader(fields)
        self.fields_seen: list[str] = []

    def state(self) -> State:
        return self.types.state()

    def note_fields(self, names: Sequence[str] | set[str]) -> None:
        recent = dict.fromkeys(name[:80] for name in chain(sorted(names), self.fields_seen))
        self.fields_seen = list(islice(recent, _FIELDS_SHOWN))

    def features(self, event: JsonObject) -> JsonObject:
        """One event's features, or ValueError. It changes nothing, and any thread may call it."""
        if not isinstance(event, dict):
            raise ValueError("an event must be a JSON object")
        return self._read_object(event, "", 1, {}, vote=False)

    def decode(
        self,
        partition: str,
        offsets: Sequence[int] | NDArray[np.int64],
        records: Sequence[bytes | None],
    ) -> EventBatch:
        builder = BatchBuilder(partition, offsets)
        events = parse_records(records, builder)
        names = set().union(*events)
        self.note_fields(names)
        columns = self._take_roles(events, names)
        if unready := self._unready_fields(events, names):
            for row, event in enumerate(events):
                found: dict[Role, Any] = {}
                try:
                    self._read_in_place(event, unready, found)
                except BadRecordError as error:
                    builder.reject([row], error.reason, str(error))
                for role, value in found.items():
                    columns[role][row] = value
        labels = self._read_roles(columns, builder)
        return builder.finish(events, labels, lambda row: records[row] or b"")

    def _take_roles(self, events: list[JsonObject], names: set[str]) -> dict[Role, list[Any]]:
        """Move the fields that are not features out of the events, and out of `names`."""
        columns: dict[Role, list[Any]] = defaultdict(lambda: [None] * len(events))
        for name in sorted(names):
            if (role := self.roles.of(name)) and role is not Role.CATEGORICAL:
                names.remove(name)
                values = [event.pop(name, None) for event in events]
                if role in columns:
                    pairs = zip(values, columns[role], strict=True)
                    values = [earlier if value is None else value for value, earlier in pairs]
                columns[role] = values
        return columns

    def _unready_fields(self, events: list[JsonObject], names: set[str]) -> set[str]:
        """The fields that need reading value by value. Found without a Python loop over values."""
        if DECLARATIONS in names:
            return names
        settled = self.types.settled
        unready = {name for name in names if self.roles.of(name) or self.types.takes_votes(name)}
        types = list(map(type, chain.from_iterable(map(dict.values, events))))
        if Kind.TEXT not in map(settled.get, names) and _NUMERIC.issuperset(types):
            return unready
        return unready | {
            name
            for name, held in _types_by_field(events, types)
            if held not in _READY[settled.get(name, Kind.NUMBER)]
        }

    def _read_in_place(
        self, event: JsonObject, names: Container[str], found: dict[Role, Any]
    ) -> None:
        if DECLARATIONS in event:
            self._declare(event.pop(DECLARATIONS))
        for name, value in event.items():
            if name in names:
                event[name] = self._read_value(name, value, 1, found, vote=True)

    def _declare(self, declarations: Any) -> None:
        try:
            for name, kind in declarations.items():
                self.types.declare(name, Kind(kind))
        except (AttributeError, ValueError):
            problem = 'it must map names to "number" or "text"'
            raise BadRecordError(Reason.BAD_VALUE, about(DECLARATIONS, problem)) from None

    def _read_object(
        self, node: JsonObject, prefix: str, depth: int, found: dict[Role, Any], *, vote: bool
    ) -> JsonObject:
        if depth > MAX_DEPTH:
            raise BadRecordError(Reason.TOO_DEEP, TOO_DEEP)
        features, settled = {}, self.types.settled
        for key, value in node.items():
            name = f"{prefix}{key}"
            role = self.roles.of(name)
            if role and role is not Role.CATEGORICAL:
                found[role] = value
            elif not role and name in settled and type(value) in _READY[settled[name]]:
                features[key] = value
            elif name != DECLARATIONS:
                features[key] = self._read_value(name, value, depth, found, vote=vote)
        return features

    def _read_value(
        self, name: str, value: Any, depth: int, found: dict[Role, Any], *, vote: bool
    ) -> Any:
        if isinstance(value, dict):
            return self._read_object(value, f"{name}.", depth + 1, found, vote=vote)
        if value is None or value != value:
            return None
        categorical = self.roles.of(name) is Role.CATEGORICAL
        try:
            if isinstance(value, list):
                return _read_list(value, categorical)
            if categorical:
                return as_text(value) or None
            if not isinstance(value, str | int | float):
                raise ValueError(f"{show(value)} is neither text nor a number")
            return self.types.read(name, value, vote=vote)
        except ValueError as error:
            raise BadRecordError(Reason.BAD_VALUE, about(name, error)) from None

    def _read_roles(self, columns: dict[Role, list[Any]], builder: BatchBuilder) -> Any:
        """Give the builder its ids, weights and times, and return the labels."""
        fields, types = self.fields, self.types
        labels = self._read_labels(columns[Role.LABEL], builder)
        if Role.ID in columns:
            builder.ids = pl.Series("id", _ids(columns[Role.ID], builder, fields.id), pl.String)
        if weight := fields.weight:
            builder.set_weights(
                _numbers(
                    columns[Role.WEIGHT], types.read_number, builder, Reason.BAD_WEIGHT, weight
                )
            )
        if time := fields.time:
            read = partial(types.read_moment, time, vote=True)
            builder.set_times(_numbers(columns[Role.TIME], read, builder, Reason.BAD_TIME, time))
        return labels if fields.multiclass else np.array(labels, np.float64)

    def _read_labels(self, values: list[Any], builder: BatchBuilder) -> list[Any]:
        with contextlib.suppress(ValueError, TypeError):
            return list(map(self.read_label, values))

        def read(value: Any) -> Any:
            return self.read_label(as_text(value) if isinstance(value, list | dict) else value)

        return builder.read_each(read, enumerate(values), Reason.BAD_LABEL, self.fields.label)


def _types_by_field(events: list[JsonObject], types: list[type]) -> set[tuple[str, type]]:
    """The distinct (name, type) pairs, given the type of every value in turn."""
    names, shape = list(chain.from_iterable(events)), list(events[0])
    if names != shape * len(events):
        return set(zip(names, types, strict=True))
    return {(name, held) for at, name in enumerate(shape) for held in set(types[at :: len(shape)])}


def _read_list(items: list[Any], categorical: bool) -> list[Any]:
    if not {list, dict}.isdisjoint(map(type, items)):
        raise ValueError("a list cannot hold lists or objects")
    return list(map(as_text, items)) if categorical else items


def _ids(values: list[Any], builder: BatchBuilder, name: str) -> list[str | None]:
    def read(value: object) -> str | None:
        return None if value is None else as_text(value) or None

    types = set(map(type, values))
    if types == {int}:
        return list(map(str, values))
    if types == {str} and all(values):
        joined = "".join(values)
        if not any(ending in joined for ending in ZERO_DECIMALS):
            return values
    return builder.read_each(read, enumerate(values), Reason.BAD_ID, name)


def _numbers(
    values: list[Any],
    read_text: Callable[[str], float | None],
    builder: BatchBuilder,
    reason: Reason,
    name: str,
) -> NDArray[np.float64]:
    def read(value: object) -> float | None:
        if isinstance(value, list | dict):
            raise ValueError(f"{show(value)} is not a number")
        if isinstance(value, str):
            return read_text(value)
        return float(value) if isinstance(value, int | float) else None

    if _NUMERIC.issuperset(map(type, values)):
        with contextlib.suppress(OverflowError):
            return np.array(values, np.float64)
    return np.array(builder.read_each(read, enumerate(values), reason, name), np.float64)
