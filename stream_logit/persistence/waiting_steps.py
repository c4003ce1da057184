"""The longer migrations of waiting events.

From version 3 on, a message of a group holds `changes`, and a file of the journal holds the same
by columns, as `records`, `texts` and `rows`. A later step must take either.
"""

import math
import struct
from typing import Any

import msgspec

from stream_logit.persistence.archive import State

_WAITING, _STAGES = 0, 5


class _Named(msgspec.Struct, forbid_unknown_fields=True):
    id: str = msgspec.field(name="i")
    stage: int = msgspec.field(name="s")
    partition: str = msgspec.field(name="p")
    offset: int = msgspec.field(name="o")
    turn: int = msgspec.field(name="t", default=0)
    deadline: float = msgspec.field(name="d", default=0.0)
    names: list[str] = msgspec.field(name="n", default=[])
    values: bytes = msgspec.field(name="v", default=b"")
    weight: float = msgspec.field(name="w", default=1.0)
    served: bytes = msgspec.field(name="pr", default=b"")
    label: float | str | None = msgspec.field(name="l", default=None)
    label_time: float = msgspec.field(name="lt", default=0.0)
    segment: int = msgspec.field(name="sg", default=0)
    labelled_fields: list[str] = msgspec.field(name="lf", default=[])
    baseline: float | None = msgspec.field(name="b", default=None)


def pack_events(state: State) -> State:
    """An event's parts were fields of its entry, a label could be a number, and FORGOTTEN was 4."""
    entries = msgspec.msgpack.decode(state["changes"], type=list[_Named])
    return {"changes": msgspec.msgpack.encode(list(map(_packed, entries)))}


def _packed(old: _Named) -> list[Any]:
    event = b""
    if old.stage == _WAITING:
        baseline = math.nan if old.baseline is None else old.baseline
        details = struct.pack("<qddq", old.offset, old.weight, baseline, len(old.served) // 8)
        features = dict(zip(old.names, msgspec.msgpack.decode(old.values), strict=True))
        event = details + old.served + msgspec.msgpack.encode(features)
    label = f"{old.label:.0f}" if isinstance(old.label, float) else old.label
    fields = "".join(f"{name}\0" for name in old.labelled_fields) or None
    stage, timing = (old.stage + 1) % _STAGES, [old.turn, old.deadline, old.label_time]
    return [stage, *timing, label, fields, old.partition, old.id.encode(), event]
