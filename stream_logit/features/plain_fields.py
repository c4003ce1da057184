"""What the kernel for plain values is told of fields, and for how long that holds."""

import functools
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from stream_logit.arrays import Floats, Mask
from stream_logit.features import dates, messagepack, names, plain_events, plain_values
from stream_logit.features.crosses import Crosses
from stream_logit.features.events import EventReader
from stream_logit.features.field_types import outer_names
from stream_logit.features.packed import PackedEvents, Places
from stream_logit.features.plain_text import MOST_WORDS
from stream_logit.features.plain_values import FIRST_ROLE, LEFT, Fields
from stream_logit.features.schema import FEATURE_ROLES, LIST_ROLES, Role
from stream_logit.features.type_votes import Kind, Votes
from stream_logit.native.pins import Pin, call, entry_point
from stream_logit.native.strings import Text

ROLES_SET_ASIDE = (Role.LABEL, Role.ID, Role.WEIGHT, Role.BASELINE)

_LARGEST_SINGLE = 1 << 16
_BY_ROLE = {
    Role.CATEGORICAL: plain_values.CATEGORY,
    Role.TEXT: plain_values.WORDS,
    Role.IGNORE: plain_values.IGNORED,
    **dict.fromkeys(ROLES_SET_ASIDE, plain_values.SET_ASIDE),
}
_BY_KIND = {
    Kind.NUMBER: plain_values.NUMBER,
    Kind.TEXT: plain_values.CATEGORY,
    Kind.DATE: plain_values.DATE,
}


def _encode(value: str | None) -> bytes:
    """A name with a lone surrogate is never found, as no packed event has one."""
    return msgspec.msgpack.encode(value and value.encode(errors="replace").decode())


class Taken(NamedTuple):
    out: Text
    spans: Places
    times: Floats
    outcomes: Text

    @classmethod
    def blank(cls, size: int, n_bytes: int) -> Taken:
        room = 3 * n_bytes + messagepack.HEAD_BYTES * size + 2 * plain_events.RESERVE
        spans = np.empty((size, FIRST_ROLE + len(ROLES_SET_ASIDE), 2), np.int64)
        return cls(np.empty(2 * room, np.uint8), spans, np.empty(size), np.empty(size, np.uint8))

    def part(self, span: int) -> PackedEvents:
        """Each event's `FEATURES`, or its `REST`."""
        return PackedEvents(self.out.reshape(2, -1)[span], *self.spans[:, span].T)


class PlainFields:
    """For some fields that have been read before, with the types that they have now."""

    def __init__(self, known: Collection[str], reader: EventReader, root: str | None) -> None:
        self.known = set(known)
        self._schema = schema = reader.schema
        self._roles, self._crosses = schema.roles, Crosses(schema)
        self._outer = {outer for name in known for outer in outer_names(name)}
        self._times = [name for name in known if self._roles.of(name) is Role.TIME]
        self._nulls = bytearray()
        facts = [np.zeros((), plain_values.FIELD).item(), *(self._facts(n, reader) for n in known)]
        keys = b"".join(map(_encode, root.split(".") if root else ()))
        self._fields = Pin(
            Fields(
                names.new_names(*names.joined(known)),
                np.array(facts, plain_values.FIELD),
                np.frombuffer(bytearray(keys), np.uint8),
                np.frombuffer(bytearray(names.spell(schema.time or "")), np.uint8),
                np.frombuffer(self._nulls, np.uint8),
                np.zeros(1, plain_values.PROGRESS),
                has_points=schema.decimal != ",",
                path=np.empty(plain_events.PATH_BYTES, np.uint8),
                parents=np.empty((messagepack.DEEPEST, 3), np.int64),
                skipped=np.empty(messagepack.DEEPEST, np.int64),
                words=np.empty((MOST_WORDS, 3), np.int64),
            )
        )

    def take(self, records: PackedEvents, is_typed: Mask) -> Taken:
        taken = Taken.blank(len(records), records.n_bytes)
        arrays = records.data, records.starts, records.stops, is_typed
        call(plain_events.take_plain, self._fields, *arrays, *taken)
        return taken

    def take_one(self, record: bytes) -> memoryview | None:
        """Its features, unless any value is left. The next call overwrites them."""
        if not 0 < len(record) <= _LARGEST_SINGLE:
            return None
        text, stops, taken, run = self._single
        text[: len(record)], stops[0] = record, len(record)
        return None if run() else taken.out.data[: taken.spans.item(1)]

    @functools.cached_property
    def _single(self) -> tuple[bytearray, Places, Taken, Callable[[], int]]:
        """Making these for each event would take longer than reading it."""
        text, taken = bytearray(_LARGEST_SINGLE), Taken.blank(1, _LARGEST_SINGLE)
        starts, stops = np.zeros((2, 1), np.int64)
        arrays = np.frombuffer(text, np.uint8), starts, stops, np.zeros(1, np.bool_), *taken
        kernel = entry_point(plain_events.take_plain, self._fields, *arrays)
        return text, stops, taken, functools.partial(kernel, self._fields, *arrays)

    def holds_after(self, new: Iterable[str], changed: Iterable[str]) -> bool:
        """Whether values would be taken alike, given some new names and some changed types."""
        if any(
            name in self._outer or self._roles.of(name) not in (None, *LIST_ROLES) for name in new
        ):
            return False
        before = self._schema.types
        for name in changed:
            if name in before and before[name].settled and name in self.known:
                return False
            if name not in before and not self.known.isdisjoint(outer_names(name)):
                return False  # A null object now stands for one more field.
        return True

    def _facts(self, name: str, reader: EventReader) -> tuple[int, ...]:
        role, start = self._roles.of(name), len(self._nulls)
        is_open = role in FEATURE_ROLES and not self._may_be_crossed_or_derived(name)
        reading, parts = self._reading(name, role, is_open), 0
        if reading in (plain_values.DATE, plain_values.TIME) and self._schema.calendar:
            calendar = [f"{name}.{part}" for part in dates.CALENDAR]
            roles = enumerate(map(self._roles.of, calendar))
            parts = sum(1 << k for k, own in roles if own in FEATURE_ROLES)
            if not self.known.issuperset(calendar) or self._crosses.fields_among(calendar):
                reading = LEFT
        missing = [name, *reader.missing_with(name)] if is_open else []
        for own in missing:
            self._nulls += _encode(own) + _encode(None)
        slot = FIRST_ROLE + ROLES_SET_ASIDE.index(role) if role in ROLES_SET_ASIDE else 0
        return reading, slot, parts, is_open, bool(role), start, len(self._nulls), len(missing), 0

    def _reading(self, name: str, role: Role | None, is_open: bool) -> int:
        votes = self._schema.types.get(name, Votes())
        if role is Role.TIME:
            is_plain = self._times == [self._schema.time] and votes.settled and not votes.is_compact
            return plain_values.TIME if is_plain else LEFT
        if role in FEATURE_ROLES and not is_open:
            return LEFT
        return _BY_ROLE[role] if role else _BY_KIND[votes.kind] if votes.settled else LEFT

    def _may_be_crossed_or_derived(self, name: str) -> bool:
        if self._crosses and (":" in name or self._crosses.fields_among([name])):
            return True
        return "." in name and name.rpartition(".")[0] == self._schema.time
