"""Reads raw events that are packed: a kernel takes their plain values, and Python the rest."""

from collections.abc import Callable
from typing import Any, Self

import msgspec
import numpy as np

from stream_logit.arrays import Mask
from stream_logit.features.batch_reading import Reading
from stream_logit.features.columns import Event
from stream_logit.features.dates import CALENDAR
from stream_logit.features.events import AS_GIVEN, DECLARATIONS, EventReader
from stream_logit.features.field_types import MAX_FIELDS, MAX_NAME_LENGTH, outer_names
from stream_logit.features.packed import PackedEvents
from stream_logit.features.plain_events import NOT_TAKEN, TAKEN
from stream_logit.features.plain_fields import ROLES_SET_ASIDE, PlainFields, Taken
from stream_logit.features.plain_values import FEATURES, FIRST_ROLE, REST
from stream_logit.features.schema import Schema
from stream_logit.features.type_votes import Kind

EventsOf = Callable[[list[int]], list[Event]]
"""The events of some rows, out of their envelopes, as dicts that may be changed."""

_MOST_KNOWN = 2 * MAX_FIELDS
_FIELDS_FOR_FREE = 200
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class PackedReader(EventReader):
    """It gives exactly what `read` gives, wherever batches end."""

    _unwraps = False
    """Whether packed records are still in their envelopes."""

    def __init__(self, schema: Schema) -> None:
        self._known: dict[str, None] = {}
        self._met: set[str] = set()
        """The names of the last batch that the plain fields may lack."""
        super().__init__(schema)

    @classmethod
    def expecting_fields(cls, schema: Schema) -> Self:
        """One that is quick from its first event on, but does not note which fields turn up."""
        self, dated = cls(schema), [n for n, v in schema.types.items() if v.kind is Kind.DATE]
        names = [*schema.types, *(name for _, name in schema.named_fields())]
        names += [outer for name in names for outer in outer_names(name)]
        names += [f"{name}.{part}" for name in [*dated, schema.time] if name for part in CALENDAR]
        self._meet(set(names))
        return self

    def reset(self, schema: Schema) -> None:
        if self._known and schema != self._schema:
            self._known.clear()  # Its options may name other fields, which are yet to be noted.
        super().reset(schema)
        self._plain: PlainFields | None = None
        self._is_behind = True
        """Whether new `PlainFields` might take more."""
        self._n_read = _FIELDS_FOR_FREE
        """Events that Python has read since the last were made, which pay for the next."""

    def read_packed(
        self,
        records: PackedEvents,
        reading: Reading,
        events_of: EventsOf,
        is_typed: Mask | None = None,
        *,
        learn: bool = True,
    ) -> PackedEvents:
        """The features of each record. One without bytes is left to `events_of`."""
        is_typed = np.zeros(len(records), np.bool_) if is_typed is None else is_typed
        if plain := self._plain_fields():
            before, taken = self.schema, plain.take(records, is_typed)
            rows = np.flatnonzero(taken.outcomes != TAKEN)
            rest, part = self._read_rest(taken, rows, reading, events_of, is_typed, learn)
            if self._has_held():
                _set_aside(records, taken, reading)
                reading.times = taken.times if self._schema.time else None
                reading.add(part, rows.tolist())
                features = taken.part(FEATURES)
                return features.updated(rows, PackedEvents.of(rest))  # It sheds the spare room.
            self.reset(before)
        events = events_of(list(range(len(records))))
        self.read(events, reading, learn=learn)
        return PackedEvents.of(events)

    @property
    def has_only_flat_fields(self) -> bool:
        """Whether they are numbers and categories, which Python checks faster than it packs."""
        types, schema = self.types, self._schema
        is_derived = schema.text or schema.time or schema.categorical
        return not (is_derived or types.inner) and len(types.plain) == len(types.votes)

    def read_plain(self, event: Any) -> Event | None:
        """The features of one event, if all its values are plain."""
        plain = self._plain_fields()
        features = plain and plain.take_one(packed_exactly(event))
        return _decode(features) if features else None

    def read(self, events: list[Event], reading: Reading, *, learn: bool = True) -> None:
        self._met.clear()
        super().read(events, reading, learn=learn)
        self._n_read += len(events)

    def _meet(self, names: set[Any]) -> None:
        super()._meet(names)
        for name in names.difference(self._plain.known if self._plain else self._known):
            if type(name) is str and len(name) <= MAX_NAME_LENGTH:
                self._met.add(name)
                if len(self._known) < _MOST_KNOWN:
                    self._known[name], self._is_behind = None, True

    def _plain_fields(self) -> PlainFields | None:
        if self._met or self.types.changed:
            self._has_held()
        if self._is_behind and self._n_read >= len(self._known) > 0:
            self._plain = PlainFields(
                self._known, self, self._schema.root if self._unwraps else None
            )
            self._is_behind, self._n_read = False, 0
        return self._plain

    def _has_held(self) -> bool:
        """Whether the plain fields still hold, after what Python has read since the last call."""
        met, changed = self._met, self.types.changed
        self._met, self.types.changed = set(), set()
        if self._plain and not self._plain.holds_after(met, changed):
            self._plain = None
        self._is_behind |= bool(changed) or not self._plain
        return bool(self._plain)

    def _read_rest(
        self,
        taken: Taken,
        rows: Any,
        reading: Reading,
        events_of: EventsOf,
        is_typed: Mask,
        learn: bool,
    ) -> tuple[list[Event], Reading]:
        is_whole = taken.outcomes[rows] == NOT_TAKEN
        part = Reading(len(rows), reading.has_fixed_fields, has_more=(~is_whole).tolist())
        if not len(rows):
            return [], part
        events = taken.part(REST)[rows].to_dicts()
        for place in np.flatnonzero(is_typed[rows]).tolist():
            events[place][DECLARATIONS] = AS_GIVEN
        if places := np.flatnonzero(is_whole).tolist():
            for place, event in zip(places, events_of(rows[places].tolist()), strict=True):
                events[place] = event
        self.read(events, part, learn=learn)
        return events, part


def packed_exactly(record: Any) -> bytes:
    """No bytes for an object that would come back as another, such as a date without a zone."""
    try:
        return packed if _decode(packed := _encode(record)) == record else b""
    except TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError:
        return b""


def _set_aside(records: PackedEvents, taken: Taken, reading: Reading) -> None:
    for slot, role in enumerate(ROLES_SET_ASIDE, FIRST_ROLE):
        starts, stops = taken.spans[:, slot].T
        if (is_given := stops > starts).all() and len(starts):
            reading.roles[role] = PackedEvents(records.data, starts, stops).to_dicts()
        elif is_given.any():
            values = np.full(len(starts), None)
            values[is_given] = PackedEvents(records.data, starts, stops)[is_given].to_dicts()
            reading.roles[role] = values.tolist()
