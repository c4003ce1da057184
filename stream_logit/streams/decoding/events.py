"""Turns records into a batch of events, with their labels, ids and weights."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.arrays import Mask
from stream_logit.features.columns import Event
from stream_logit.features.packed import PackedEvents
from stream_logit.features.packed_reader import PackedReader
from stream_logit.features.schema import Role, Schema, folded, lineage
from stream_logit.features.spelling import ZERO_DECIMALS, as_text, show
from stream_logit.streams.contract import DELETE, EventBatch, Reason
from stream_logit.streams.decoding.batch_builder import BatchBuilder
from stream_logit.streams.decoding.json_packing import pack_json
from stream_logit.streams.decoding.json_records import parse_records
from stream_logit.streams.decoding.labels import label_reader
from stream_logit.streams.decoding.raw_records import RawRecords
from stream_logit.streams.kept import KEY, kept_columns


class Framing(Protocol):
    """Reads records by the schemas that their frames name."""

    def pack(self, records: RawRecords) -> tuple[PackedEvents, Mask]:
        """Those that a kernel can read, and which of all are framed."""

    def parse(self, record: bytes) -> Any: ...


class EventDecoder(PackedReader):
    """`required` has each option whose field the source must have, with that field."""

    _unwraps = True

    def __init__(
        self,
        schema: Schema,
        *,
        multiclass: bool = False,
        required: Sequence[tuple[str, str]] = (),
        keep: Sequence[str] = (),
    ) -> None:
        self.keep = keep
        super().__init__(schema)
        self.multiclass, self.required = multiclass, required
        self.read_label = label_reader(schema.positive, multiclass, self.negatives_seen)

    def reset(self, schema: Schema) -> None:
        super().reset(schema)
        self._named.update(map(folded, self.keep))

    def keeps(self, name: str) -> bool:
        """Whether a column has any part of a field that is kept."""
        own = lineage(name)
        return any(folded(kept) in own or own[0] in lineage(kept) for kept in self.keep)

    def set_kept(self, events: list[Event], builder: BatchBuilder) -> None:
        builder.kept = kept_columns(events, self.keep)
        if KEY in self.keep:
            builder.kept = builder.kept.with_columns(pl.Series(KEY, builder.keys, pl.Binary))

    def fork(self, schema: Schema) -> Self:
        """A decoder for a look ahead. The names and labels that either has seen count for both."""
        twin = type(self)(
            schema, multiclass=self.multiclass, required=self.required, keep=self.keep
        )
        twin.names_seen, twin.named_seen = self.names_seen, self.named_seen
        twin.read_label = self.read_label
        return twin

    def decode(
        self,
        partition: str,
        offsets: Sequence[int] | NDArray[np.int64],
        records: Sequence[bytes | None],
        framing: Framing | None = None,
        keys: Sequence[bytes | None] = (),
    ) -> EventBatch:
        builder = BatchBuilder(partition, offsets)
        builder.keys = keys
        builder.has_fixed_fields = framing is not None
        raw, parse = RawRecords.of(records), framing.parse if framing else None

        def events_of(rows: list[int]) -> list[Event]:
            some, has_deletes = [records[row] for row in rows], bool(self._schema.root)
            objects = parse_records(some, rows, builder, parse, has_deletes=has_deletes)
            return self._events(rows, objects, builder)

        if self.keep:
            self.set_kept(events_of(list(range(builder.size))), builder)
        packed, is_typed = framing.pack(raw) if framing else (pack_json(raw), None)
        events = self.read_packed(packed, builder, events_of, is_typed)
        return self._finish(events, builder, lambda row: records[row] or b"")

    def decode_objects(
        self, objects: list[Event], builder: BatchBuilder, record_of: Callable[[int], bytes]
    ) -> EventBatch:
        events = self._events(range(builder.size), objects, builder)
        if self.keep:
            self.set_kept(events, builder)
        self.read(events, builder)
        return self._finish(PackedEvents.of(events), builder, record_of)

    def _finish(
        self, events: PackedEvents, builder: BatchBuilder, record_of: Callable[[int], bytes]
    ) -> EventBatch:
        schema = self._schema
        roles, nothing = builder.roles, [None] * builder.size
        labels = self._labels(roles.get(Role.LABEL, nothing), builder)
        if Role.ID in roles:
            builder.ids = pl.Series("id", _ids(roles[Role.ID], builder, schema.id), pl.String)
        if schema.weight:
            refuse = functools.partial(builder.refuse, Reason.BAD_WEIGHT, schema.weight)
            values = roles.get(Role.WEIGHT, nothing)
            weights = self.types.read_numbers(range(builder.size), values, refuse)
            builder.set_weights(np.array(weights, np.float64))
        if schema.baseline:
            odd = functools.partial(builder.odd, schema.baseline)
            values = roles.get(Role.BASELINE, nothing)
            given = self.types.read_numbers(range(builder.size), values, odd)
            builder.set_baselines(schema.baseline, np.array(given, np.float64))
        if schema.time and builder.times is None:
            builder.times = np.full(builder.size, np.nan)
        if not self.multiclass:
            return builder.finish(events, np.array(labels, np.float64), record_of)
        return builder.finish(events, labels, record_of)

    def _events(
        self, rows: Sequence[int], records: list[Event], builder: BatchBuilder
    ) -> list[Event]:
        if not self._schema.root:
            return records
        return [self._event(*pair, builder) for pair in zip(rows, records, strict=True)]

    def _event(self, row: int, record: Event, builder: BatchBuilder) -> Event:
        root, event = self._schema.root, self.unwrap(record)
        if event is None:
            builder.reject([row], DELETE, f"{root!r} is null")
        elif not isinstance(event, dict):
            builder.refuse(Reason.NOT_AN_OBJECT, root or "", row, f"{show(event)} is no object")
        elif event is record and ("root", root) in self.required:
            for name in record:
                self.note(name, is_inside_root=False)
            builder.reject([row], Reason.NOT_AN_OBJECT, f"the record has no {root!r} for --root")
        else:
            return event
        return {}

    def _labels(self, values: list[Any], builder: BatchBuilder) -> list[Any]:
        with contextlib.suppress(ValueError, TypeError):
            if self.multiclass or self._schema.positive:  # Then true is not 1, but to a dict it is.
                return list(map(self.read_label, values))
            return list(map({v: self.read_label(v) for v in set(values)}.__getitem__, values))

        def read(value: Any) -> Any:
            return self.read_label(value if value is None else as_text(value))

        return builder.read_each(read, values, Reason.BAD_LABEL, self._schema.label)


def _ids(values: list[Any], builder: BatchBuilder, name: str) -> list[str | None]:
    def read(value: object) -> str | None:
        return None if value is None else as_text(value) or None

    types = set(map(type, values))
    if types == {int}:
        return list(map(str, values))
    if types == {str} and all(values):
        joined = "".join(values)
        if not any(ending[0] in joined and ending in joined for ending in ZERO_DECIMALS):
            return values
    return builder.read_each(read, values, Reason.BAD_ID, name)
