"""Waiting events on disk. A checkpoint writes only what changed since the last one."""

import itertools
from pathlib import Path

from stream_logit.errors import StateError
from stream_logit.persistence import archive
from stream_logit.service.join.entries import (
    Changes,
    Entry,
    current,
    entries_from_state,
    entries_to_state,
)

_MOST_SEGMENTS = 256
_SEGMENT_ENTRIES = 50_000
_SLACK = 10_000


class Journal:
    """Numbered files of changes, to be read in order. A checkpoint lists those that are its own.

    The oldest file is retired by writing again what is still current in it, which is little, as
    entries mostly leave in the order that they came.
    """

    def __init__(self, folder: Path, state: archive.State | None) -> None:
        self._folder = folder
        self._sizes: dict[int, int] = dict(state["segments"]) if state else {}
        self._latest = state["latest"] if state else 0
        self._listed = [set(self._sizes)] * 2

    def read(self) -> list[Entry]:
        return current(entry for number in self._sizes for entry in self._read(number))

    def append(self, changes: Changes, entries: Changes) -> archive.State:
        """Write the changes, and return what the checkpoint must hold."""
        for number in list(self._sizes)[: 2 + len(changes) // _SEGMENT_ENTRIES] if changes else ():
            is_crowded = len(self._sizes) > _MOST_SEGMENTS
            if is_crowded or sum(self._sizes.values()) > 3 * len(entries) + _SLACK:
                for old in self._read(number):
                    if (entry := entries.get(old.id)) and entry.segment == number:
                        changes[old.id] = entry
                del self._sizes[number]
        unwritten = iter(changes.values())
        while segment := list(itertools.islice(unwritten, _SEGMENT_ENTRIES)):
            self._latest += 1
            for entry in segment:
                entry.segment = self._latest
            archive.write(self._path(self._latest), entries_to_state(segment))
            self._sizes[self._latest] = len(segment)
        return {"segments": list(self._sizes.items()), "latest": self._latest}

    def sweep(self) -> None:
        """After a checkpoint, delete the files that neither it nor the one before lists."""
        self._listed = [self._listed[-1], set(self._sizes)]
        kept = {self._path(number) for listed in self._listed for number in listed}
        for path in set(self._folder.glob("waiting.*")) - kept:
            path.unlink()

    def _read(self, number: int) -> list[Entry]:
        try:
            return entries_from_state(archive.read(self._path(number)))
        except FileNotFoundError:
            raise StateError(f"{self._path(number)} is missing, with events that wait") from None

    def _path(self, number: int) -> Path:
        return self._folder / f"waiting.{number:09d}"
