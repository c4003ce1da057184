"""What is kept about an id while its event and its label look for each other."""

import enum
from collections.abc import Iterable

import msgspec


class Stage(enum.IntEnum):
    WAITING = 0
    """The event has been scored, and not yet learned from."""
    EARLY = 1
    """Only the label has come."""
    LEARNED = 2
    EXPIRED = 3
    FORGOTTEN = 4


class Entry(msgspec.Struct, array_like=True, gc=False):
    """Its fields, in this order, are part of the saved format."""

    id: str
    stage: Stage
    partition: str
    offset: int
    turn: int = 0
    """Orders the entries that fall due at one time."""
    deadline: float = 0.0
    """When the event stops waiting, or the early label does."""
    features: bytes = b""
    weight: float = 1.0
    served: bytes = b""
    """The probabilities that the event was given."""
    label: float | str | None = None
    label_time: float = 0.0
    segment: int = 0
    """The file of the journal that has this version of it."""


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
