"""Entries as they are saved: many by columns in the journal, or one to a message in a group.

An entry's row is its id in UTF-8. While its event waits, there follow its `DETAILS`, the
probabilities that it was given as doubles, and its features as a map in MessagePack.
"""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Records
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import current_version, migrated, versioned
from stream_logit.persistence.records import by_name
from stream_logit.service.join.queues import NONE
from stream_logit.service.join.table import ENTRY, EXPIRED
from stream_logit.streams.blobs import Blobs, joined

DETAILS = np.dtype([("offset", "<i8"), ("weight", "<f8"), ("baseline", "<f8"), ("classes", "<i8")])

_CODED = ("label", "labelled_fields", "partition")
_PLAIN = ("stage", "turn", "deadline", "label_time")
SAVED = np.dtype([(name, ENTRY[name]) for name in (*_PLAIN, *_CODED, "id_size", "size")])

MOST_ADDED_BYTES = 12_000
"""In a message, to an event's id and features: the chances of 1,000 classes, a label and so on."""

_LIST_OF_ONE = b"\x91"  # In MessagePack.

Changes = NDArray[np.integer[Any]]
"""The slots of the entries that must be saved. They hold until the join's next step."""


class Codes:
    """Numbers for texts. The labels of a binary stream are their own codes."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._codes: dict[str | None, int] = {None: NONE}
        self.of(["0", "1"])

    def of(self, texts: list[Any]) -> NDArray[np.int32]:
        for text in dict.fromkeys(texts):
            if self._codes.setdefault(text, len(self.texts)) == len(self.texts):
                self.texts.append(text)
        return np.fromiter(map(self._codes.__getitem__, texts), np.int32, len(texts))

    def recode(self, codes: NDArray[Any], texts: list[str]) -> NDArray[np.int32]:
        """Ours for codes that stand for places among other texts."""
        used = np.flatnonzero(np.bincount(codes[codes != NONE]))
        ours = np.full(len(texts) + 1, NONE, np.int32)
        ours[used] = self.of([texts[code] for code in used.tolist()])
        return ours[codes]


def texts_of(codes: NDArray[Any], texts: list[str]) -> list[Any]:
    return [None if code == NONE else texts[code] for code in codes.tolist()]


class Entries(NamedTuple):
    """A later entry for an id replaces an earlier one. The rows lie end to end."""

    records: Records
    texts: list[str]
    rows: Blobs

    @property
    def ids(self) -> Blobs:
        return self.rows.split(self.records["id_size"])[0]


class Events(NamedTuple):
    """The parts of waiting events' rows."""

    ids: Blobs
    details: Records
    served: Blobs
    features: Blobs

    @classmethod
    def from_rows(cls, rows: Blobs, id_sizes: NDArray[Any]) -> Events:
        ids, rest = rows.split(id_sizes)
        head, rest = rest.split(DETAILS.itemsize)
        details = head.to_rows(DETAILS)
        return cls(ids, details, *rest.split(8 * details["classes"]))

    def to_rows(self) -> Blobs:
        return joined(self.ids, Blobs.of_rows(self.details), self.served, self.features)

    def probabilities(self, classes: int) -> Floats:
        """Classes that have appeared since had probability 0."""
        return self.served.to_rows(np.dtype(("<f8", (classes,))))


class Entry(msgspec.Struct, array_like=True):
    stage: Annotated[int, msgspec.Meta(ge=0, le=EXPIRED)]
    turn: int
    deadline: float
    label_time: float
    label: str | None
    labelled_fields: str | None
    partition: str
    id: bytes
    event: bytes
    """The rest of the row."""


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[Entry]).decode


def one_by_one(entries: Entries) -> Iterator[Entry]:
    records = entries.records
    return map(
        Entry,
        *(records[name].tolist() for name in _PLAIN),
        *(texts_of(records[name], entries.texts) for name in _CODED),
        *(part.to_list() for part in entries.rows.split(records["id_size"])),
        strict=True,
    )


def by_columns(each: Iterable[Entry]) -> Entries:
    entries, codes = list(each), Codes()
    records, rows = np.empty(len(entries), SAVED), Blobs.of_bytes([e.id + e.event for e in entries])
    for name in (*_PLAIN, *_CODED):
        values = [getattr(entry, name) for entry in entries]
        records[name] = codes.of(values) if name in _CODED else values
    records["id_size"], records["size"] = [len(entry.id) for entry in entries], rows.sizes
    return Entries(records, codes.texts, rows)


def entries_to_state(entries: Entries) -> State:
    records, texts, rows = entries
    return versioned("waiting", {"records": records, "texts": texts, "rows": rows.data})


def entries_from_state(saved: State) -> Entries:
    state = migrated("waiting", saved)
    if "changes" in state:  # The journal of an earlier version has them one by one.
        return by_columns(_decode(state["changes"]))
    records = by_name(state["records"], SAVED)
    return Entries(records, state["texts"], Blobs.end_to_end(state["rows"], records["size"]))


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
        (entry,) = _decode(migrated("waiting", state)["changes"])
    except (msgspec.DecodeError, TypeError) as error:
        raise ValueError(error) from None
    return entry
