"""Waiting events on disk. A checkpoint writes only what changed since the last one."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from stream_logit.errors import StateError
from stream_logit.persistence import archive
from stream_logit.service.join.buffer import Join
from stream_logit.service.join.entries import Changes, Entries, entries_from_state, entries_to_state

_MOST_SEGMENTS = 256
_ENTRIES_PER_EXTRA_SEGMENT = 2000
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

    def read(self) -> Iterator[tuple[int, Entries]]:
        for number in self._sizes:
            try:
                yield number, entries_from_state(archive.read(self._path(number)))
            except FileNotFoundError:
                missing = self._path(number)
                raise StateError(f"{missing} is missing, with events that wait") from None

    def append(self, changes: Changes, join: Join) -> archive.State:
        """Write the changes, and return what the checkpoint must hold."""
        pieces = list(join.pieces(changes))
        if pieces and (retired := self._retire(2 * len(pieces), len(join))):
            pieces = list(join.pieces(join.saved_in(retired, along_with=changes)))
        with ThreadPoolExecutor(1, "journal") as thread:  # It writes while the next is gathered.
            writes: list[Future[None]] = []
            for slots in pieces:
                self._latest += 1
                state = entries_to_state(join.save(slots, self._latest))
                wait(writes[-1:])
                writes.append(thread.submit(archive.write, self._path(self._latest), state))
                self._sizes[self._latest] = len(slots)
        for write in writes:
            write.result()
        return {"segments": list(self._sizes.items()), "latest": self._latest}

    def sweep(self) -> None:
        """After a checkpoint, delete the files that neither it nor the one before lists."""
        self._listed = [self._listed[-1], set(self._sizes)]
        kept = {self._path(number) for listed in self._listed for number in listed}
        for path in set(self._folder.glob("waiting.*")) - kept:
            path.unlink()

    def _retire(self, most: int, entries: int) -> list[int]:
        """The oldest files, while there are too many or they hold too much that is outdated."""
        retired, total = [], sum(self._sizes.values())
        for number in list(self._sizes)[:most]:
            is_crowded = len(self._sizes) > _MOST_SEGMENTS + entries // _ENTRIES_PER_EXTRA_SEGMENT
            if is_crowded or total > 3 * entries + _SLACK:
                total -= self._sizes.pop(number)
                retired.append(number)
        return retired

    def _path(self, number: int) -> Path:
        return self._folder / f"waiting.{number:09d}"
