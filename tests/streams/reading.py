"""Reads sources into plain rows that tests can compare."""

import contextlib
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from stream_logit import Schema
from stream_logit.persistence import archive
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.opening import open_source
from stream_logit.streams.options import SourceOptions

CALENDAR = (".hour", ".weekday")


class Row(NamedTuple):
    offset: int
    features: dict
    label: float | str | None
    id: str | None
    weight: float | None
    time: float | None


@dataclass
class Reading:
    rows: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    odd_values: list = field(default_factory=list)
    stops: list = field(default_factory=list)
    """After each batch: the state as a checkpoint restores it, and the numbers of rows so far."""
    state: dict | None = None

    def add(self, batch):
        events = batch.events
        count = len(batch.offsets)
        columns = [
            batch.offsets,
            events.to_dicts() if isinstance(events, pl.DataFrame) else list(events),
            *(batch.labels, batch.ids, batch.weights, batch.times),
        ]
        columns = [[None] * count if column is None else list(column) for column in columns]
        for values in zip(*columns, strict=True):
            self.rows.append(Row(*(None if value != value else value for value in values)))
        self.rejects += batch.rejects
        self.odd_values += batch.odd_values
        return self

    @property
    def features(self):
        return [row.features for row in self.rows]

    @property
    def labels(self):
        return [row.label for row in self.rows]

    @property
    def offsets(self):
        return [row.offset for row in self.rows]

    @property
    def faults(self):
        return [(reject.offset, reject.reason) for reject in self.rejects]

    @property
    def odd(self):
        return [(odd.offset, odd.field) for odd in self.odd_values]

    @property
    def exactly(self):
        """What the model makes of the rows. A null category is none. Offsets are left out."""
        return [
            ({n: v for n, v in row.features.items() if v or not n.endswith(CALENDAR)}, *row[2:])
            for row in self.rows
        ]

    def column(self, name):
        return [row.features[name] for row in self.rows]


def drain(source, until=None):
    reading, deadline = Reading(), time.monotonic() + 60
    while not (until(reading) if until else source.finished):
        assert time.monotonic() < deadline, "the source is stuck"
        if batch := source.poll():
            reading.add(batch)
            reading.stops.append((saved(source), len(reading.rows), len(reading.rejects)))
    reading.state = saved(source)
    return reading


def opened(address, schema=None, resume=None, multiclass=False, **options):
    schema = Schema.from_state(resume["schema"]) if resume else schema or Schema()
    required = set(schema.named_fields()) - set(Schema().named_fields())
    decoder = EventDecoder(schema, multiclass=multiclass, required=sorted(required))
    source = open_source(str(address), decoder, resume=resume, options=SourceOptions(**options))
    return contextlib.closing(source)


def read(address, schema=None, resume=None, **options):
    with opened(address, schema, resume, exit_at_end=True, **options) as source:
        return drain(source)


def saved(source):
    state = source.state() | {"schema": source.schema.to_state()}
    return archive.from_bytes(archive.to_bytes(state), "a test")
