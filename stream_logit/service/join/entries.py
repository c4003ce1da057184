"""What is kept about an id while its event and its label look for each other."""

import enum
import functools
import json
import sys
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import current_version, migrated, versioned

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode

_LIST_OF_ONE = b"\x91"  # In MessagePack.
_MOST_ADDED_BYTES = 10_000  # A probability for each of 1,000 classes, a label, and the times.


class Stage(enum.IntEnum):
    WAITING = 0
    """The event has been scored, and not yet learned from."""
    EARLY = 1
    """Only the label has come."""
    LEARNED = 2
    EXPIRED = 3
    FORGOTTEN = 4


# Fields are saved under short names, as a million entries may wait.
_SAVED_NAMES = {
    "id": "i",
    "stage": "s",
    "partition": "p",
    "offset": "o",
    "turn": "t",
    "deadline": "d",
    "names": "n",
    "values": "v",
    "weight": "w",
    "served": "pr",
    "label": "l",
    "label_time": "lt",
    "segment": "sg",
    "labelled_fields": "lf",
    "baseline": "b",
}


class Entry(
    msgspec.Struct, rename=_SAVED_NAMES, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    id: str
    stage: Stage
    partition: str
    offset: int
    turn: int = 0
    """Orders the entries that fall due at one time."""
    deadline: float = 0.0
    """When the event stops waiting, or the early label does."""
    names: tuple[str, ...] = ()
    values: bytes = b""
    weight: float = 1.0
    served: bytes = b""
    """The probabilities that the event was given."""
    label: float | str | None = None
    label_time: float = 0.0
    segment: int = 0
    """The file of the journal that has this version of it."""
    labelled_fields: tuple[str, ...] = ()
    """Some of the fields of an event that brought its own label."""
    baseline: float | None = None

    def __post_init__(self) -> None:
        self.names, self.partition = _shared(self.names), sys.intern(self.partition)

    def features(self) -> dict[str, Any]:
        return dict(zip(self.names, _decode(self.values), strict=True))


def waiting_event(id: str, partition: str, offset: int, x: dict[str, Any], weight: float) -> Entry:
    try:
        values = _encode([*x.values()])
    except OverflowError:  # MessagePack's integers end at 64 bits, and the model wants floats.
        values = _encode(json.loads(json.dumps([*x.values()]), parse_int=float))
    return Entry(id, Stage.WAITING, partition, offset, 0, 0.0, tuple(x), values, weight)


@functools.lru_cache(maxsize=1024)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """A million events with the same fields keep one copy of their names."""
    return names


Changes = dict[str, Entry]
"""The latest entry of each id that changed."""


def current(versions: Iterable[Entry]) -> list[Entry]:
    """The last version of each entry, from all of them in order."""
    entries: Changes = {}
    for entry in versions:
        entries[entry.id] = entry
        if entry.stage == Stage.FORGOTTEN:
            del entries[entry.id]
    return list(entries.values())


_decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode


def entries_to_state(entries: list[Entry]) -> State:
    return versioned("waiting", {"changes": np.frombuffer(_encode(entries), np.uint8)})


def entries_from_state(state: State) -> list[Entry]:
    return _decode_entries(migrated("waiting", state)["changes"])


def entry_to_bytes(entry: Entry) -> bytes:
    """One byte for the version, and then a list of the entry. Every version must start so."""
    return bytes([current_version("waiting")]) + _encode([entry])


def entry_from_bytes(data: bytes) -> Entry:
    """Raises ValueError for what is no entry of any version."""
    if 1 < data[0] < ord(" ") and data[1:2] == _LIST_OF_ONE:
        state = {"version": data[0], "changes": data[1:]}
    else:  # Version 1 has no such byte, and no list around the entry.
        state = {"changes": _LIST_OF_ONE + data}
    try:
        (entry,) = entries_from_state(state)
    except (msgspec.DecodeError, TypeError) as error:
        raise ValueError(error) from None
    return entry


def fits(entry: Entry, size: int) -> bool:
    """Whether the entry and its key will take no more bytes than this, with a score and a label."""
    at_most = len(entry.values) + 8 * len(" ".join(entry.names) + entry.id)
    size -= _MOST_ADDED_BYTES
    return at_most <= size or len(entry_to_bytes(entry)) + len(entry.id.encode()) <= size
