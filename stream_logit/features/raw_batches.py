"""The raw events that a learner with a schema is given, and the schema that suits its names."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import compress, takewhile
from typing import Any

import numpy as np

from stream_logit.features import frames
from stream_logit.features.batch_reading import Reading
from stream_logit.features.columns import Event
from stream_logit.features.field_types import MAX_FIELDS
from stream_logit.features.frames import Events, Prepared
from stream_logit.features.packed import PackedEvents
from stream_logit.features.packed_reader import PackedReader, packed_exactly
from stream_logit.features.schema import Schema
from stream_logit.features.spelling import respelled, show
from stream_logit.features.type_votes import Kind, Votes
from stream_logit.features.vocabulary import Vocabulary


def prepare(reader: PackedReader, batch: Events, *, learn: bool) -> Prepared:
    """Nothing given is changed. An array has no names for a schema to go by."""
    if (found := frames.as_dicts(batch)) is None:
        return Prepared(batch)
    return _prepare_dicts(reader, *found, learn=learn)


def plain_features(reader: PackedReader, record: Any) -> Event | None:
    """The quickest way for one event, if all its values are plain."""
    return reader.read_plain(reader.unwrap(record)) if type(record) is dict else None


def prepare_one(reader: PackedReader, record: Any, *, learn: bool) -> Event:
    (features,), errors, _ = _prepare_dicts(reader, [record], learn=learn)
    if errors:
        raise errors[0]
    return features


def _prepare_dicts(
    reader: PackedReader, records: list[Any], categorical: Sequence[str] = (), *, learn: bool
) -> Prepared:
    errors: dict[int, Exception] = {}
    before, reading = reader.schema, Reading(len(records))
    events: list[Event] = []
    for row, record in enumerate(records):
        try:
            events.append(_event(reader, record))
        except TypeError as error:
            events.append({})
            errors[row] = error
    try:
        for name in categorical:
            reader.types.suggest(name, Kind.TEXT)
        features = _read(reader, events, reading, learn)
    finally:
        if not learn and reader.schema is not before:
            reader.reset(before)
    refused = {row: ValueError(detail) for row, (_, detail) in reading.errors.items()}
    return Prepared(features, refused | errors, reading.odd_values)


def _read(
    reader: PackedReader, events: list[Event], reading: Reading, learn: bool
) -> Sequence[Event]:
    is_worth_it = len(events) > 1 and not reader.has_only_flat_fields
    maps = [*takewhile(bool, map(packed_exactly, events))] if is_worth_it else []
    if not maps or len(maps) < len(events):
        reader.read(events, reading, learn=learn)
        return events

    def copies(rows: list[int]) -> list[Event]:
        return [events[row].copy() for row in rows]

    return reader.read_packed(PackedEvents.joined(maps), reading, copies, learn=learn)


def fitted_to(schema: Schema, vocabulary: Vocabulary) -> Schema:
    """For a model that has learned without it: each field is read as the model knows it."""
    inputs = np.arange(1, len(vocabulary))
    names, fields = vocabulary.names(inputs), vocabulary.fields_of(inputs)
    numbers = [*map(str, compress(names, vocabulary.is_numeric(inputs)))]
    kinds = dict.fromkeys(filter(None, fields), Kind.TEXT) | dict.fromkeys(numbers, Kind.NUMBER)
    kinds |= {name: Kind.DATE for name in numbers if f"{name}.weekday" in kinds}
    types = {name: Votes.settled_as(kind) for name, kind in list(kinds.items())[:MAX_FIELDS]}
    categories = {str(name)[len(f) + 1 :] for name, f in zip(names, fields, strict=True) if f}
    return dataclasses.replace(
        schema, types=types | dict(schema.types), verbatim=bool(respelled(categories))
    )


def _event(reader: PackedReader, record: Any) -> Event:
    if not isinstance(record, Mapping):
        raise TypeError(f"an event is a dict of features, not {type(record).__name__}")
    event = reader.unwrap(copy := dict(record))
    if not isinstance(event, dict):
        raise TypeError(f"the event at {reader.schema.root!r} is {show(event)}, not an object")
    return event if event is copy else dict(event)
